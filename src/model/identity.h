// Which objects of one snapshot are the same as those of another, though GCs have moved them.
//
// When a snapshot first sees an object, the object gets a serial number that it keeps for life. Neighbours get numbers
// as far apart as their addresses, so a run of objects that stays together takes one entry.
#pragma once

#include "base/vec.h"

struct identity_run {
	uint64_t address, size;
	uint64_t serial; // of an object at `address`
	// The last snapshot after which a background GC may have put another object here unreported; 0 for none.
	uint32_t doubted_after;
};
DEFINE_VEC(identity_run_vec, struct identity_run);

/** Zeroed, nothing is known. */
struct identity {
	uint64_t series;              // serial numbers compare only between snapshots of one series
	uint32_t number;              // of this snapshot in the series, from 1
	uint32_t gaps;                // how often events have been lost since the series began
	struct identity_run_vec runs; // by address; they overlap neither in addresses nor in serial numbers
};

static inline bool identity_is_shared(const struct identity *a, const struct identity *b)
{
	return a->series && a->series == b->series;
}
