// What the names of native functions and libraries say.
#pragma once

#include "base/common.h"

/** A symbol as its source has it, to free(): C++ and Rust demangled, without parameters, version or ".cold". */
NEVER_NULL char *native_demangle(const char *symbol);

/** Whether the file at @path is part of .NET, or of the C and C++ runtime below it. */
bool native_is_runtime_file(const char *path);

/** The same, or any other library of the system's. */
bool native_is_framework_file(const char *path);

/** Whether a function was compiled into someone's library from a standard library. Either argument may be NULL. */
bool native_is_standard_function(const char *function, const char *source);
