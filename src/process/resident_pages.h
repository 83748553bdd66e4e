// The pages that a process had in memory during one pass over it, to ask about any range of bytes afterwards.
#pragma once

#include "model/memory_map.h"
#include "process/process.h"

/** Zeroed, it has none. */
struct resident_pages {
	struct address_range_vec runs; // by address
	struct u64_vec before;         // for each run, the bytes of those before it
	uint64_t total;
};

MUST_USE struct error *resident_pages_read(struct resident_pages *pages, const struct process *process,
					   const struct mappings *mappings);
void resident_pages_deinit(struct resident_pages *pages);

uint64_t resident_bytes_in(const struct resident_pages *pages, uint64_t start, uint64_t end);

/** The lowest resident part of the range. If there is none, it starts and ends at @end. */
struct address_range resident_run_in(const struct resident_pages *pages, uint64_t start, uint64_t end);
