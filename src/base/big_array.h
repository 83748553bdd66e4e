// Arrays that grow with the heap under study. They are zeroed, use huge pages, and share one memory budget: past it,
// an array is backed by a scratch file, so that the work gets slower instead of being killed.
//
//	AUTO(drop_big_array) uint32_t *parent = NULL;
//	TRY(BIG_ARRAY_CREATE(&parent, node_count));
#pragma once

#include "base/error.h"

#define BIG_ARRAY_MARGIN 64

/** *@variable is a pointer of any type. The margin past the end may be read and written. */
MUST_USE struct error *big_array_create(void *variable, uint64_t count, size_t item_size);
#define BIG_ARRAY_CREATE(variable, count) big_array_create(variable, count, sizeof(**(variable)))

/**
 * The @size bytes of @fd that follow a margin at @offset, which is a whole page, and precede another. Changes stay in
 * memory. NULL if they cannot be mapped.
 */
void *big_array_map(int fd, uint64_t offset, uint64_t size);

/**
 * For an array that will be little used, or only in order: unless there is room for @bytes_needed, it moves to a
 * scratch file and leaves its memory to others. Its address stays. Other threads may read it meanwhile, but none may
 * write.
 */
void big_array_set_aside(void *array, uint64_t bytes_needed);

/** In bytes. */
uint64_t big_array_size(const void *array);

/** Accepts NULL. */
void big_array_destroy(void *array);

/** Destroys the array that *@variable points to and sets it to NULL, so it also frees an AUTO variable early. */
void drop_big_array(void *variable);

/** Sets where the budget comes from. @room tells how many more bytes may be used now. Without it there is no limit. */
void big_array_set_budget(uint64_t (*room)(void));

/** The largest array that would be put in memory now. */
uint64_t big_array_room(void);
