// The IL offsets of precompiled code, which the runtime's events leave out. They are in the assembly's own image:
// docs/design/coreclr/botr/readytorun-format.md of dotnet/runtime.
#pragma once

#include "symbols/pe.h"

/**
 * The IL offset at @native_offset in the precompiled code of MethodDef @row, which was loaded at @start. Code that
 * stands for no IL counts as the last that does. Instances of generic code are not found.
 */
bool ready_to_run_il_offset(const struct pe_file *pe, uint32_t row, uint64_t start, uint32_t native_offset,
			    uint32_t *ret);
