// The heapwhy to send to another machine: this one, or for another processor heapwhy-CPU, beside it or in
// ../lib/heapwhy.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

// It has no name there, and is started through a descriptor.
#define VIA_EXECUTABLE_FD 9
#define VIA_EXECUTABLE_PATH "/proc/self/fd/9"

struct via_executable {
	char *path;
	struct buffer bytes; // what the kernel loads, without symbols and debug information
};

/** @machine is what `uname -sm` says there, and then `getconf LONG_BIT` if it has that. */
MUST_USE struct error *via_executable_init(struct via_executable *executable, const char *machine);
void via_executable_deinit(struct via_executable *executable);
