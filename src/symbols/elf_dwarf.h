// Source lines and inlined calls, from DWARF through libdw. A unit is parsed when the first address in it is asked for.
#pragma once

#include "symbols/elf_file.h"

struct elf_dwarf;

/** @path is where @elf was found. If its DWARF cannot be used, the client is told why and the result is NULL. */
struct elf_dwarf *elf_dwarf_load(struct elf_client *client, Elf *elf, const char *path);

/**
 * Gives the client the frames at @address, innermost first, and tells whether there were any. @function, unless NULL,
 * is the name of the outermost.
 */
bool elf_dwarf_find(struct elf_dwarf *dwarf, uint64_t address, const char *function);
