// Files packed with gzip, zstd or xz, as cores often are.
#pragma once

#include "base/error.h"

struct unpack_target {
	int fd; // an empty regular file
	/** Called as the file grows, with the bytes read and written so far. An error ends the work. */
	struct error *(*check)(struct unpack_target *target, uint64_t packed, uint64_t unpacked);
};

bool compressed_recognise(int fd);

/** @from is a regular file that is recognised. */
MUST_USE struct error *compressed_unpack(int from, struct unpack_target *to);
