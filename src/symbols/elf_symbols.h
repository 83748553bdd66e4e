// The functions of ELF symbol tables, by address.
#pragma once

#include "base/vec.h"
#include "symbols/elf_file.h"

struct elf_symbol {
	uint64_t start, end;
	const char *name; // mangled; it lies in the file
};
DEFINE_VEC(elf_symbol_vec, struct elf_symbol);

/** Adds those of @elf, which may be NULL. */
void elf_symbols_add(struct elf_symbol_vec *symbols, Elf *elf);

/** After the last is added. Of several names for one function, the one that callers write stays. */
void elf_symbols_sort(struct elf_symbol_vec *symbols);

/** NULL unless a function holds @address. In a stripped file, the nearest one before it is seldom right. */
const char *elf_symbols_find(const struct elf_symbol_vec *symbols, uint64_t address);
