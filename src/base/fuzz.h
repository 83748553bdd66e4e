// For fuzz targets: each src/FOLDER/fuzz/NAME_fuzz.c, which scripts/fuzz finds and runs from the inputs in seeds/NAME.
#pragma once

#include <sys/mman.h>

#include "base/file.h"

/** What a target defines. It returns 0, and aborts where a promise is broken. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/** At the start of a line: in this target, other files that call @function get @stand_in. */
#define FUZZ_REPLACE(function, stand_in)                                                                     \
	_Static_assert(__builtin_types_compatible_p(__typeof__(function), __typeof__(stand_in)), #stand_in); \
	__typeof__(function) __wrap_##function __attribute__((alias(#stand_in)))

/** The input as a file, to close(). */
static inline int fuzz_file_create(const uint8_t *data, size_t size)
{
	int fd = memfd_create("input", MFD_CLOEXEC);
	if (error_discard(file_write_all(fd, data, size, "input")))
		abort();
	return fd;
}
