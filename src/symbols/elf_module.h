// A library or executable of the target, with whatever symbols and DWARF there are for it.
#pragma once

#include "symbols/elf_file.h"

struct elf_module;

/** Closes @fd. If the file is of no use, the client is told why and the result is NULL. */
struct elf_module *elf_module_load(struct elf_client *client, int fd, const char *path, bool with_dwarf);

/** Gives the client the frames at @offset of the file, innermost first: none if nothing is known. */
void elf_module_find(struct elf_module *module, uint64_t offset);
