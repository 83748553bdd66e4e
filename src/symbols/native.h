// Names and source lines of native code, from ELF symbols and DWARF.
//
// Debug information is looked for in the file, then by build id and debug link among the target's files and under the
// user's symbols folder. Each file is loaded once. No look-up fails. For one thread at a time.
#pragma once

#include "model/frame.h"
#include "symbols/symbols.h"

struct native_symbols;

/** The arguments are those of symbols_create(). */
NEVER_NULL struct native_symbols *native_symbols_create(symbols_opener *open, void *context, const char *folder);
/** Accepts NULL. */
void native_symbols_destroy(struct native_symbols *symbols);

/** Where a file is mapped. The inode tells a file from a later one of the same name. */
struct native_place {
	const char *path;
	uint64_t inode;
	uint64_t offset; // of an instruction, in the file
};

/**
 * Replaces @frames by the function at @place, after those that were inlined there: innermost first. Names are
 * demangled and have no parameters; the assembly is the file's name. Without a symbol, the one frame has a NULL
 * function. The strings last as long as @symbols.
 */
void native_symbols_find(struct native_symbols *symbols, const struct native_place *place, struct frame_vec *frames);

/** Whole sentences, at most one for each file. They hold text from the target. */
const struct text_vec *native_symbols_warnings(const struct native_symbols *symbols);
