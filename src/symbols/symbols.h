// Source lines, from Portable PDBs.
//
// An assembly's PDB is looked for inside it, beside it, and then under the user's symbols folder. Only one with the
// id that the assembly names is used. Each is loaded once. No look-up fails: a missing PDB gives no lines, and one that
// cannot be used gives a warning as well. Strings last as long as the `struct symbols`. For one thread at a time.
#pragma once

#include "base/vec.h"
#include "symbols/code_position.h"

#define PDB_GUID_SIZE 16

struct symbols;
struct assembly_symbols;

/** Opens a file by the target's name for it. Gives a descriptor that passes to the caller, or -1. */
typedef int symbols_opener(void *context, const char *path);

/** @folder is the user's --symbols, on this machine, or NULL. Without @open, the target's files are not tried. */
NEVER_NULL struct symbols *symbols_create(symbols_opener *open, void *context, const char *folder);
/** Accepts NULL. */
void symbols_destroy(struct symbols *symbols);

static inline void drop_symbols(struct symbols **symbols)
{
	symbols_destroy(*symbols);
}

/** Whole sentences, at most one for each assembly looked up so far. They hold text from the target. */
const struct text_vec *symbols_warnings(const struct symbols *symbols);

/** What an assembly, or a trace's module event, says of its PDB. */
struct pdb_reference {
	uint8_t guid[PDB_GUID_SIZE]; // as it lies in the file or the event
	const char *path;            // where the compiler wrote it; may be ""
};

/**
 * The symbols of the assembly at @path, or NULL if it has none. @expected may be NULL. With it, the assembly itself
 * need not exist, and another build at @path is not believed.
 */
struct assembly_symbols *symbols_of_assembly(struct symbols *symbols, const char *path,
					     const struct pdb_reference *expected);

/** The same for the file alone, whether or not it has a PDB: it gives no lines. NULL unless it is that build. */
struct assembly_symbols *symbols_of_image(struct symbols *symbols, const char *path,
					  const struct pdb_reference *expected);

struct source_line {
	const char *file; // as the PDB has it
	uint32_t line;
};

// These accept NULL for @assembly, and find nothing then.

/** The statement at @il_offset of a MethodDef. Code that the compiler added counts as the statement before it. */
bool symbols_line_at(struct assembly_symbols *assembly, uint32_t method_token, uint32_t il_offset,
		     struct source_line *ret);

/** For the call that ends at @position, the text of other_lines.h. NULL if there are none, or without the assembly. */
const char *symbols_other_lines(struct assembly_symbols *assembly, uint32_t method_token,
				struct code_position position);

/** Where a method's body begins. */
bool symbols_first_line(struct assembly_symbols *assembly, uint32_t method_token, struct source_line *ret);

// For ReadyToRun code. These need the assembly itself, and its composite image if it has one.

/** Where the assembly's code was loaded, if that of this MethodDef took @size bytes at @start; or 0. */
uint64_t symbols_image_base(struct assembly_symbols *assembly, uint32_t method_token, uint64_t start, uint64_t size);
/** The position of @offset in the code of a method that starts @rva after that base. */
bool symbols_precompiled_position(struct assembly_symbols *assembly, uint64_t rva, uint32_t offset,
				  struct code_position *ret);

struct precompiled_method {
	uint32_t token, rva, size;
	const char *type, *name; // as the runtime's events would have them
};

/** The method whose code is @rva after that base, unless it is generic. Slow. */
bool symbols_precompiled_method_at(struct assembly_symbols *assembly, uint64_t rva, struct precompiled_method *ret);

struct await_line {
	int32_t state; // the value of <>1__state while the method is suspended here
	struct source_line source;
};
DEFINE_VEC(await_line_vec, struct await_line);

/** Appends the awaits of the state machine with this TypeDef token. The states are read from the assembly's IL. */
void symbols_list_awaits(struct assembly_symbols *assembly, uint32_t type_token, struct await_line_vec *awaits);
