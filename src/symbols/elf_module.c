#include "symbols/elf_module.h"

#include "symbols/elf_dwarf.h"
#include "symbols/elf_search.h"
#include "symbols/elf_symbols.h"
#include "symbols/native.h"
#include "symbols/native_names.h"

struct elf_module {
	struct elf_client *client;
	Elf *elf;
	struct elf_symbol_vec symbols;
	struct elf_dwarf *dwarf; // or NULL
	bool is_stripped;        // and it is the user's, who can do something about that
};

/** Assemblies hold precompiled code, which is not named from here. */
static bool is_assembly(Elf *elf)
{
	size_t size = 0;
	const char *bytes = elf_rawfile(elf, &size);
	return bytes && size >= 2 && memcmp(bytes, "MZ", 2) == 0;
}

struct elf_module *elf_module_load(struct elf_client *client, int fd, const char *target_path, bool with_dwarf)
{
	AUTO(drop_memory) char *path = xstrdup(target_path); // the client's next message overwrites it
	Elf *elf = elf_file_map(fd);
	if (!elf_file_is_whole(elf)) {
		if (!is_assembly(elf))
			elf_complain(client, "the file is damaged.");
		elf_end(elf);
		return NULL;
	}
	struct elf_module *module = xcalloc(1, sizeof(*module));
	*module = (struct elf_module){ .client = client, .elf = elf };

	struct debug_file debug = { 0 };
	if (!elf_file_has_dwarf(elf))
		debug = elf_find_debug_file(client, elf, path);
	Elf *more_symbols = debug.elf ? debug.elf : elf_file_unpack_symbols(elf);
	elf_symbols_add(&module->symbols, elf);
	elf_symbols_add(&module->symbols, more_symbols);
	elf_symbols_sort(&module->symbols);
	module->is_stripped = !more_symbols && !elf_file_section(elf, ".symtab") && !native_is_framework_file(path);

	// Lines of the C library are not worth the 10 MB that they take, unless the user has asked for them.
	Elf *described = debug.elf ? debug.elf : elf;
	if (with_dwarf && elf_file_has_dwarf(described) && !(debug.is_of_system && native_is_runtime_file(path)))
		module->dwarf = elf_dwarf_load(client, described, debug.elf ? debug.path : path);
	free(debug.path);
	return module;
}

void elf_module_find(struct elf_module *module, uint64_t offset)
{
	uint64_t address = offset & ~NATIVE_TABLE;
	if (address == offset && !elf_file_address_of(module->elf, offset, &address)) {
		elf_complain(module->client, "the file is damaged, or was changed after it was loaded.");
		return;
	}
	const char *symbol = elf_symbols_find(&module->symbols, address);
	AUTO(drop_memory) char *function = symbol ? native_demangle(symbol) : NULL;
	if (module->dwarf && elf_dwarf_find(module->dwarf, address, function))
		return;
	if (function)
		module->client->put_frame(module->client, function, NULL, 0);
	else if (module->is_stripped)
		elf_complain(module->client, "the file is stripped. Pass its debug file with --symbols DIR.");
}
