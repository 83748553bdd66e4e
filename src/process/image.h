// A process at one moment: the memory that was copied during a pause or lies in a core, and its threads.
// What cannot change, such as code and metadata, is not copied; it is read from `rest` when it is wanted.
#pragma once

#include "process/memory.h"
#include "process/thread.h"

struct extent {
	uint64_t address, size;
	const uint8_t *data;
};
DEFINE_VEC(extent_vec, struct extent);

struct image {
	struct memory memory;      // reads the extents, and what lies between them from `rest`
	struct extent_vec extents; // by address, without overlaps
	struct memory *rest;
	bool rest_is_running; // so that it may have moved on from the extents
	uint64_t reads_of_rest;
	struct thread_vec threads;
	// Private: the last pages that came from `rest`.
	uint64_t *cached_addresses;
	uint8_t *cached_pages;
};

struct image image_make(struct memory *rest);
void image_deinit(struct image *image);

/** Extents must come in order of address. One that continues the last, in address and in data, is joined to it. */
void image_add(struct image *image, struct extent extent);

/** These bytes in place, if one extent holds them all; otherwise NULL. */
const uint8_t *image_bytes(const struct image *image, uint64_t address, uint64_t size);

/** How many of these bytes, from the first on, the extents hold. */
uint64_t image_own_size(const struct image *image, uint64_t address, uint64_t size);

/** The first address from @address on that the extents hold, or UINT64_MAX. */
uint64_t image_next_own(const struct image *image, uint64_t address);

/** Reads from the extents alone. Returns how many bytes, from the first on, they hold. */
size_t image_read_own(const struct image *image, uint64_t address, void *data, size_t size);
