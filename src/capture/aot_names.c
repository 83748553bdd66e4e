#include "capture/aot_names.h"

#include "clr/runtime.h"
#include "process/elf_image.h"
#include "symbols/native.h"

#define TABLE_PREFIX "vtable for "
#define CORE_PREFIX "S_P_CoreLib_"
#define ARRAY_PREFIX "__Array<"

struct aot_names {
	struct native_symbols *symbols;
	struct string_pool strings;
	struct native_place program;
	struct elf_image image; // only its headers: the file is closed
	uint64_t bias;          // a loaded address, less the linker's
};

struct aot_names *aot_names_create(const struct process *process, const char *folder)
{
	// The caller's list of mappings may be another thread's to renew.
	AUTO(drop_process) struct process *own = NULL;
	if (error_discard(process_open(process->pid, &own)) || runtime_form_of(own) != RUNTIME_NATIVE_AOT)
		return NULL;
	const struct mapping *first = mappings_find_program(&own->mappings);
	AUTO(drop_fd) int fd = process_open_program(own);
	struct aot_names *names = xcalloc(1, sizeof(*names));
	elf_image_of_file(fd, &names->image);
	names->symbols = native_symbols_create(process_open_file, (void *)process, folder);
	names->program = (struct native_place){ string_pool_add(&names->strings, first->path), .inode = first->inode };
	names->bias = first->start - elf_image_linked_base(&names->image);
	return names;
}

void aot_names_destroy(struct aot_names *names)
{
	if (!names)
		return;
	native_symbols_destroy(names->symbols);
	string_pool_deinit(&names->strings);
	free(names);
}

/** The outermost, where calls were inlined. */
static struct frame frame_at(struct aot_names *names, uint64_t offset)
{
	AUTO(frame_vec_deinit) struct frame_vec frames = { 0 };
	struct native_place place = names->program;
	place.offset = offset;
	native_symbols_find(names->symbols, &place, &frames);
	return frames.items[frames.count - 1];
}

bool aot_is_framework_symbol(const char *symbol)
{
	static const char *const prefixes[] = { "S_P_", "System_", "Microsoft_AspNetCore_", "Microsoft_Extensions_",
						"Rh",   "String__" };
	for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
		if (starts_with(symbol, prefixes[i]))
			return true;
	return strstr(symbol, "__StartupCodeMain");
}

bool aot_is_gc_symbol(const char *symbol)
{
	return starts_with(symbol, "WKS::") || starts_with(symbol, "SVR::") ||
	       starts_with(symbol, "GCToOSInterface::") || (starts_with(symbol, "Virtual") && strstr(symbol, "Inner"));
}

const char *aot_names_type(struct aot_names *names, uint64_t table, bool *is_framework)
{
	uint64_t address = names ? table - names->bias : NATIVE_TABLE;
	const char *symbol = address < NATIVE_TABLE ? frame_at(names, address | NATIVE_TABLE).function : NULL;
	if (!symbol || !starts_with(symbol, TABLE_PREFIX))
		return NULL;
	symbol += strlen(TABLE_PREFIX);
	symbol += starts_with(symbol, "Boxed_") ? strlen("Boxed_") : 0;
	size_t length = strlen(symbol), ranks = 0;
	for (; starts_with(symbol, ARRAY_PREFIX) && length > strlen(ARRAY_PREFIX) + 1; ranks++) {
		symbol += strlen(ARRAY_PREFIX);
		length -= strlen(ARRAY_PREFIX) + 1;
	}
	// String, Object and the primitive types go without their assembly and namespace.
	bool is_basic = !memchr(symbol, '_', length);
	*is_framework = is_basic || aot_is_framework_symbol(symbol);
	AUTO(buffer_deinit) struct buffer name = { 0 };
	buffer_append_text(&name, is_basic ? "System." : "");
	for (const char *at = symbol; at < symbol + length;) {
		if (starts_with(at, CORE_PREFIX))
			at += strlen(CORE_PREFIX);
		else
			buffer_append_u8(&name, (uint8_t)*at++);
	}
	if (strcmp(buffer_text(&name), "System.UInt8") == 0) {
		name.size = 0;
		buffer_append_text(&name, "System.Byte");
	}
	while (ranks--)
		buffer_append_text(&name, "[]");
	return string_pool_add(&names->strings, buffer_text(&name));
}

bool aot_names_exist(struct aot_names *names)
{
	uint64_t start = 0;
	return names && elf_image_offset_of(&names->image, names->image.entry, &start) && start < NATIVE_TABLE &&
	       frame_at(names, start).function;
}
