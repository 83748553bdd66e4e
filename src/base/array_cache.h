// Big arrays that one command has worked out, kept on disk for the next. That maps them, and checks them against their
// checksums. Nothing here can fail: what cannot be stored is not, and what is missing or damaged is worked out again.
#pragma once

#include "base/common.h"

#define ARRAY_SET_MOST 6

/** Arrays that are stored and loaded together. */
struct array_set {
	const char *name;
	uint32_t *count;                 // a number that belongs to them, or NULL
	void *variables[ARRAY_SET_MOST]; // the addresses of pointers to big arrays, up to the first NULL
};

struct array_cache;

/**
 * For the arrays that follow from one input, of which @key is a hash. @folder is made if need be, and is kept within
 * @most_bytes. Returns NULL unless it is the user's alone. Nothing is stored in one that is not on a disk.
 */
struct array_cache *array_cache_open(const char *folder, uint64_t key, uint64_t most_bytes);
/** Waits for what is being stored. These all accept NULL, which keeps nothing. */
void array_cache_close(struct array_cache *cache);

/** Sets the variables, or else leaves them alone. */
bool array_cache_load(const struct array_cache *cache, const struct array_set *set);

/** Any thread may store. */
void array_cache_store(const struct array_cache *cache, const struct array_set *set);

/** Once for each cache. The arrays and the count must stay as they are until it is closed. */
void array_cache_store_in_background(struct array_cache *cache, const struct array_set *set);
