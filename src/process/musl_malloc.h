// Reads the state of musl's malloc from outside a running process, without symbols and without its lock.
// The structures are those of src/malloc/mallocng/meta.h, from musl 1.2.1 on, for 64 bits.
//
// Each group of equal slots has a record. The records fill a list of pages, the first of which begins the [heap].
#pragma once

#include "process/memory.h"
#include "process/resident_pages.h"

/** Zeroed, it has found nothing. */
struct musl_malloc {
	struct malloc_arena arena;       // all groups together; its address is 0 if the process has none
	struct address_range_vec groups; // and the pages of their records; by address, with neighbours joined
	struct address_range_vec large;  // blocks with a mapping of their own; the same
	bool is_cut_short;
};

void musl_malloc_read(struct musl_malloc *state, struct memory *memory, const struct mappings *mappings,
		      const struct resident_pages *pages);
void musl_malloc_deinit(struct musl_malloc *state);
