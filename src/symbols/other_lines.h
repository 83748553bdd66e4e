// The lines that a call in optimised code may belong to, besides the one that the JIT's map gives.
//
// The map leaves statements out, and their code then counts as a neighbour's: .NET 10 drops most that begin by making
// an array, .NET 8 and later move a value that is used once into the statement that uses it, and no runtime marks a
// statement that begins with a value on the IL stack. What the call did tells them apart: the type that it allocated,
// or the method that it reached. So a call moves to a nearby statement that does just that, if the map's own line
// cannot have, or if the call is the last of its entry and so must be the array that is made there.
//
// A place is named before anything is known of what it did. So the result is a short text, "57 Byte[];56 Load();", of
// lines in the same file, each with its effect (effects.h). The first that fits holds. Traces store it.
#pragma once

#include "symbols/code_position.h"
#include "symbols/pdb.h"
#include "symbols/pe.h"

/** Appends that text for the call that ends at @position in row @method of the MethodDef table. */
void other_lines_append(const struct pe_file *pe, const struct metadata *metadata, const struct pdb *pdb,
			uint32_t method, struct code_position position, struct buffer *text);

/** The line in @other_lines for a call that allocated @type, or that reached @function. 0 if the map's own stands. */
uint32_t other_lines_of_type(const char *other_lines, const char *type);
uint32_t other_lines_of_call(const char *other_lines, const char *function);
