// Redirects calls to the hooks by changing the addresses that the loader has stored in each library.
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include "agent/agent.h"
#include "agent/hooks.h"

#define MOST_TRIES 100

#ifdef __LP64__
typedef Elf64_Rela relocation_entry;
#define RELOCATIONS DT_RELA
#define RELOCATIONS_SIZE DT_RELASZ
#define RELOCATION_TYPE ELF64_R_TYPE
#define RELOCATION_SYMBOL ELF64_R_SYM
#else
typedef Elf32_Rel relocation_entry;
#define RELOCATIONS DT_REL
#define RELOCATIONS_SIZE DT_RELSZ
#define RELOCATION_TYPE ELF32_R_TYPE
#define RELOCATION_SYMBOL ELF32_R_SYM
#endif

struct library {
	uintptr_t base, start, end;
	uintptr_t read_only_start, read_only_end; // the pages that the loader protected after relocating
	const struct dl_phdr_info *file;
	const ElfW(Sym) * symbols;
	const char *names;
	struct {
		const relocation_entry *first;
		size_t size;
	} relocations[2];
	bool has_own_allocator; // it was bound to the C library's, which is not the default
};

struct pass {
	unsigned long long load_count;
	bool removes, is_current;
};

static _Atomic unsigned long long patched_load_count;

/** glibc adds the base to the dynamic section's addresses, and musl does not. */
static void *address_in(const struct library *library, uintptr_t value)
{
	return (void *)(value < library->base ? library->base + value : value);
}

static void read_dynamic_section(struct library *library, const ElfW(Dyn) * entry)
{
	for (; entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag == DT_SYMTAB)
			library->symbols = address_in(library, entry->d_un.d_ptr);
		else if (entry->d_tag == DT_STRTAB)
			library->names = address_in(library, entry->d_un.d_ptr);
		else if (entry->d_tag == RELOCATIONS || entry->d_tag == DT_JMPREL)
			library->relocations[entry->d_tag == DT_JMPREL].first = address_in(library, entry->d_un.d_ptr);
		else if (entry->d_tag == RELOCATIONS_SIZE || entry->d_tag == DT_PLTRELSZ)
			library->relocations[entry->d_tag == DT_PLTRELSZ].size = entry->d_un.d_val;
	}
}

static struct library describe(const struct dl_phdr_info *file)
{
	struct library library = { .base = file->dlpi_addr, .start = UINTPTR_MAX, .file = file };
	for (const ElfW(Phdr) *header = file->dlpi_phdr; header < file->dlpi_phdr + file->dlpi_phnum; header++) {
		uintptr_t start = library.base + header->p_vaddr, end = start + header->p_memsz;
		if (header->p_type == PT_LOAD) {
			library.start = MIN(library.start, start);
			library.end = end;
		} else if (header->p_type == PT_GNU_RELRO) {
			library.read_only_start = start & ~(page_size() - 1);
			library.read_only_end = end & ~(page_size() - 1);
		} else if (header->p_type == PT_DYNAMIC) {
			read_dynamic_section(&library, (const ElfW(Dyn) *)start);
		}
	}
	return library;
}

static bool lies_in(const struct library *library, const void *address)
{
	return (uintptr_t)address >= library->start && (uintptr_t)address < library->end;
}

static bool is_data(const struct library *library, uintptr_t address)
{
	const struct dl_phdr_info *file = library->file;
	for (const ElfW(Phdr) *header = file->dlpi_phdr; header < file->dlpi_phdr + file->dlpi_phnum; header++)
		if (header->p_type == PT_LOAD && address - library->base - header->p_vaddr < header->p_memsz)
			return header->p_flags & PF_W && address % sizeof(void *) == 0;
	return false;
}

static void replace(const struct library *library, void *_Atomic *slot, void *old, void *new)
{
	uintptr_t page = (uintptr_t)slot & ~(page_size() - 1);
	bool is_protected = page >= library->read_only_start && page < library->read_only_end;
	if (is_protected && SYSTEM_CALL(SYS_mprotect, page, page_size(), PROT_READ | PROT_WRITE) < 0)
		return;
	atomic_compare_exchange_strong(slot, &old, new);
	if (is_protected)
		SYSTEM_CALL(SYS_mprotect, page, page_size(), PROT_READ);
}

static bool find_hooks(const struct library *library, const char *name, struct hook ret[ALLOCATOR_COUNT])
{
	if (operators_find(name, ret))
		return true;
	if (*name == '_' || !hooks_find(name, ret))
		return false;
	// What dlsym() finds depends on who calls it, so only the runtime's is replaced. A preloaded agent needs no
	// more.
	return strcmp(name, "dlsym") == 0 ? hooks_is_runtime_file(library->file->dlpi_name) : !is_preloaded;
}

static void patch_slot(struct library *library, const relocation_entry *relocation, bool removes)
{
	unsigned type = RELOCATION_TYPE(relocation->r_info);
	if (type != RELOCATION_CALL && type != RELOCATION_ADDRESS && type != RELOCATION_DATA)
		return;
	const ElfW(Sym) *symbol = &library->symbols[RELOCATION_SYMBOL(relocation->r_info)];
	const char *name = library->names + symbol->st_name;
	void *_Atomic *slot = (void *_Atomic *)(library->base + relocation->r_offset);
	struct hook hooks[ALLOCATOR_COUNT];
	if (!find_hooks(library, name, hooks) || !is_data(library, (uintptr_t)slot))
		return;

	void *present = *slot;
	for (unsigned i = 0; i < ALLOCATOR_COUNT; i++) {
		if (!hooks[i].real || present != (removes ? hooks[i].hook : hooks[i].real))
			continue;
		library->has_own_allocator |= i != ALLOCATOR_DEFAULT;
		replace(library, slot, present, removes ? hooks[i].real : hooks[i].hook);
		return;
	}
	// A call that has not been made yet leads to a stub in the library itself.
	bool is_unbound = type == RELOCATION_CALL && lies_in(library, present) &&
			  (uintptr_t)present != library->base + symbol->st_value;
	if (is_unbound && !removes && !library->has_own_allocator)
		replace(library, slot, present, hooks[ALLOCATOR_DEFAULT].hook);
}

static int patch_library(struct dl_phdr_info *file, size_t size, void *context)
{
	(void)size;
	struct pass *pass = context;
	pass->is_current = file->dlpi_adds == pass->load_count;
	if (!pass->is_current)
		return 1;
	// Two threads must not protect a page under each other, and only glibc's loader keeps them apart here.
	static struct lock patching;
	if (!lock_take(&patching))
		return 1;
	struct library library = describe(file);
	for (unsigned i = 0; i < LENGTH(library.relocations) && !lies_in(&library, patch_library); i++)
		for (size_t j = 0; j < library.relocations[i].size / sizeof(relocation_entry); j++)
			patch_slot(&library, &library.relocations[i].first[j], pass->removes);
	lock_release(&patching);
	return 0;
}

static int count_loads(struct dl_phdr_info *file, size_t size, void *count)
{
	(void)size;
	*(unsigned long long *)count = file->dlpi_adds;
	return 1;
}

static void patch_all(bool removes)
{
	struct pass pass = { .removes = removes };
	for (unsigned tries = 0; tries < MOST_TRIES && !pass.is_current; tries++) {
		dl_iterate_phdr(count_loads, &pass.load_count);
		if (!removes && pass.load_count == patched_load_count)
			return;
		// A library is listed before it is relocated. dladdr() waits for any dlopen() that is under way.
		Dl_info unused;
		dladdr(patch_all, &unused);
		dl_iterate_phdr(patch_library, &pass);
	}
	patched_load_count = pass.is_current && !removes ? pass.load_count : 0;
}

void patches_apply(void)
{
	patch_all(false);
}

void patches_remove(void)
{
	patch_all(true);
}
