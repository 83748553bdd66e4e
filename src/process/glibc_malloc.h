// Reads the state of glibc's malloc from outside a running process, without symbols and without its locks.
// The structures are those of malloc/malloc.c and malloc/arena.c, for 64 bits.
//
// Chunks in a thread's cache count as in use, as they do for mallinfo2().
#pragma once

#include "process/memory.h"
#include "process/resident_pages.h"

struct arena_heap {
	uint64_t start, end;
	uint32_t arena;
};
DEFINE_VEC(arena_heap_vec, struct arena_heap);

struct glibc_malloc {
	// Set by the caller:
	struct memory *memory;
	const struct mappings *mappings;
	const struct resident_pages *pages;

	struct malloc_arena_vec arenas; // none, if the process uses another allocator
	struct arena_heap_vec heaps;
	bool missed_free;  // some lists of free chunks were too long, or kept changing
	bool missed_heaps; // some arena has memory that was not found
	uint64_t reads;
};

void glibc_malloc_read_arenas(struct glibc_malloc *state);

/** Appends the blocks with a mapping of their own that lie in a range of anonymous memory. */
void glibc_malloc_find_mapped(struct glibc_malloc *state, uint64_t start, uint64_t end,
			      struct address_range_vec *blocks);

void glibc_malloc_deinit(struct glibc_malloc *state);
