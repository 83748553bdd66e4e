// The IL offsets of precompiled code, which the runtime's events leave out. They are in the assembly's own image, or in
// a composite one that has the code of many: docs/design/coreclr/botr/readytorun-format.md of dotnet/runtime.
#pragma once

#include "symbols/code_position.h"
#include "symbols/pe.h"

/** One assembly's precompiled code. If there is none, the functions below find nothing. */
struct ready_to_run {
	const struct pe_file *pe; // that has the code
	struct reader entry_points;
};

struct ready_to_run ready_to_run_of(const struct pe_file *assembly);

/** The name of the file beside @assembly that has its code instead, or NULL. */
const char *ready_to_run_composite_name(const struct pe_file *assembly);

/** The part of @composite that was compiled from the very build that @assembly describes. */
struct ready_to_run ready_to_run_part_of(const struct pe_file *composite, const struct metadata *assembly);

/** Where the image was loaded, if @size bytes at @start were the code of MethodDef @row. 0 if it is generic. */
uint64_t ready_to_run_base(const struct ready_to_run *code, uint32_t row, uint64_t start, uint64_t size);

/** Where @native_offset lies in the map of the method at @rva. */
bool ready_to_run_position(const struct ready_to_run *code, uint64_t rva, uint32_t native_offset,
			   struct code_position *ret);

struct precompiled_code {
	uint32_t row; // of the MethodDef table
	uint32_t rva, size;
};

/** The method whose main body holds @rva. Generic methods are not found. It tries every row, so it is slow. */
bool ready_to_run_code_at(const struct ready_to_run *code, uint32_t row_count, uint64_t rva,
			  struct precompiled_code *ret);
