// Finds separate debug files, in the places where gdb looks and anywhere under the user's symbols folder.
// A file is used only if its build id, or else its checksum, is the one that was asked for.
#pragma once

#include "symbols/elf_file.h"

struct debug_file {
	Elf *elf; // NULL if none was found
	char *path;
	bool is_of_system; // from the target's /usr/lib/debug
};

/** The debug file of @elf, which the target has at @path. */
struct debug_file elf_find_debug_file(struct elf_client *client, Elf *elf, const char *path);

/** The DWARF that dwz moved out of the file at @path, which calls it @link. */
struct debug_file elf_find_shared_dwarf(struct elf_client *client, const char *path, const char *link,
					struct build_id id);
