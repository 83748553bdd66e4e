// The IL offsets of precompiled code, which the runtime's events leave out. They are in the assembly's own image:
// docs/design/coreclr/botr/readytorun-format.md of dotnet/runtime.
#pragma once

#include "symbols/code_position.h"
#include "symbols/pe.h"

/** Where the image was loaded, if the code of MethodDef @row lay at @start. 0 if it has none, as generic ones do not.
 */
uint64_t ready_to_run_base(const struct pe_file *pe, uint32_t row, uint64_t start);

/** Where @native_offset lies in the map of the method at @rva. */
bool ready_to_run_position(const struct pe_file *pe, uint64_t rva, uint32_t native_offset, struct code_position *ret);

struct precompiled_code {
	uint32_t row; // of the MethodDef table
	uint32_t rva, size;
};

/** The method whose main body holds @rva. Generic methods are not found. It tries every row, so it is slow. */
bool ready_to_run_code_at(const struct pe_file *pe, uint32_t row_count, uint64_t rva, struct precompiled_code *ret);
