// Names and source lines of native code, from ELF symbols and DWARF.
//
// Debug information is looked for in the file, then by build id and debug link among the target's files and under the
// user's symbols folder. No look-up fails, and each is made once. For one thread at a time.
//
// The files are parsed in a child process (native_worker.h), which comes and goes as needed. So the opener may be asked
// for a file again at any look-up, and the caller must not take that child's end for another's.
#pragma once

#include "model/frame.h"
#include "symbols/symbols.h"

struct native_symbols;

/** The arguments are those of symbols_create(). */
NEVER_NULL struct native_symbols *native_symbols_create(symbols_opener *open, void *context, const char *folder);
/** Accepts NULL. */
void native_symbols_destroy(struct native_symbols *symbols);

static inline void drop_native_symbols(struct native_symbols **symbols)
{
	native_symbols_destroy(*symbols);
}

/** Where a file is mapped. The inode, unless 0, tells a file from a later one of the same name. */
struct native_place {
	const char *path;
	uint64_t inode;
	uint64_t offset; // in the file, of any byte of an instruction: for a caller, its return address less 1
	bool is_quiet;   // no warning, since the user has no debug file to give for it
};

/** In an offset: the rest is the linker's address of a method table of Native AOT, which is named "vtable for T". */
#define NATIVE_TABLE ((uint64_t)1 << 62)

/**
 * Replaces @frames by the function at @place, after those that were inlined there: innermost first. Names are
 * demangled and have no parameters; the assembly is the file's name. Without a symbol, the one frame has a NULL
 * function. The strings last as long as @symbols.
 */
void native_symbols_find(struct native_symbols *symbols, const struct native_place *place, struct frame_vec *frames);

/** Whole sentences, at most one for each file. They hold text from the target. */
const struct text_vec *native_symbols_warnings(const struct native_symbols *symbols);
