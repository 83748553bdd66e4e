// How large a heap was between its snapshots, by the allocations and deaths that a recorder samples.
#pragma once

#include "analysis/allocations.h"

/** The sink may take its ticks on another thread than that of the snapshots. The results need both to be done. */
struct heap_peak {
	struct tick_sink sink;

	// Private, of the ticks:
	struct allocations allocations;
	int64_t started_at; // of their activity
	uint64_t sampled, freed;

	// Private, of the snapshots:
	uint32_t pid;
	uint64_t last_heap, last_live;
	uint64_t largest_heap, most_garbage;
	uint64_t largest_step; // what was live in one, plus all that the next has more
};

struct heap_peak heap_peak_make(void);
void heap_peak_deinit(struct heap_peak *peak);

/** With @is_at_exit, the garbage includes all that the program's variables held. */
void heap_peak_add_snapshot(struct heap_peak *peak, const struct snapshot *snapshot, uint64_t live, bool is_at_exit);

/** The most that the heap had, garbage included. */
uint64_t heap_peak_bytes(const struct heap_peak *peak);

/**
 * The part of it that may well have been live at once. What is dead in a snapshot may be the remains of a peak just
 * before, so garbage counts as ordinary only if it gathered step by step, or if GCs freed as much again.
 */
uint64_t heap_peak_unexplained(const struct heap_peak *peak);
