// Finds the loaded file in which an address lies, and its unwind table.
#include <dlfcn.h>
#include <link.h>

#include "agent/hooks.h"
#include "agent/unwind_rule.h"

#define ARM_ENTRY_SIZE 8

/** glibc 2.35 and later; unlike dl_iterate_phdr(), it takes no lock. */
static __typeof__(_dl_find_object) *find_object;

void native_rules_prepare(void)
{
	find_object = dlsym(RTLD_DEFAULT, "_dl_find_object");
}

static int match_file(struct dl_phdr_info *file, size_t size, void *context)
{
	(void)size;
	struct loaded_file *wanted = context;
	bool matches = false;
	wanted->name = file->dlpi_name;
	wanted->table = NULL;
	for (const ElfW(Phdr) *header = file->dlpi_phdr; header < file->dlpi_phdr + file->dlpi_phnum; header++) {
		uintptr_t start = file->dlpi_addr + header->p_vaddr;
		matches |= header->p_type == PT_LOAD && wanted->address - start < header->p_memsz;
		if (header->p_type == DLFO_EH_SEGMENT_TYPE) {
			wanted->table = (const uint8_t *)start;
			wanted->entry_count = header->p_memsz / ARM_ENTRY_SIZE;
		}
	}
	return matches;
}

static bool find_file(struct loaded_file *file)
{
	if (!find_object)
		return dl_iterate_phdr(match_file, file);
	struct dl_find_object found;
	if (find_object((void *)file->address, &found) != 0)
		return false;
	file->name = found.dlfo_link_map->l_name;
	file->table = found.dlfo_eh_frame;
#if DLFO_STRUCT_HAS_EH_COUNT
	file->entry_count = (size_t)found.dlfo_eh_count;
#endif
	return true;
}

bool native_rule_at(uintptr_t return_address, struct unwind_rule *ret)
{
	struct loaded_file file = { .address = return_address - 1 };
	if (!find_file(&file))
		return false;
	bool is_runtime = hooks_is_runtime_file(file.name) || strstr(file.name, "/libclr");
	*ret = FRAME_POINTER_RULE(RULE_NATIVE | (is_runtime ? RULE_RUNTIME : 0));
	unwind_table_describe(&file, ret);
	return true;
}
