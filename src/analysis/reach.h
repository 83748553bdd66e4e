// How many bytes can be reached from each of many sets of objects. Each set is a bit, so one search serves 64.
#pragma once

#include "model/snapshot.h"

#define REACH_SETS 64

struct reach {
	const struct snapshot *snapshot;
	unsigned set_count;
	// Private:
	void *sets;        // by node: the sets that reach it
	bool is_wide;      // they take 64 bits. Until there are more sets, 16 save three quarters of the memory traffic
	uint64_t *pending; // a bitset: the nodes that have gained a set since their references were followed
	bool *is_touched;  // by task of a loop over the nodes: whether any of them has a set
	uint32_t *queue;
};

/** @reach may be deinitialised whether or not this succeeds. After any error that is all that it is good for. */
MUST_USE struct error *reach_init(struct reach *reach, const struct snapshot *snapshot);
void reach_deinit(struct reach *reach);

/**
 * There must be fewer than REACH_SETS. @reached_by has a bit for each earlier set that is known to reach all of
 * @nodes. It may be 0: it only saves the search from finding that out.
 */
MUST_USE struct error *reach_add_set(struct reach *reach, const uint32_t *nodes, size_t count, uint64_t reached_by);

/** Gives the bytes of each set with all that it reaches, in the order that they were added, and forgets the sets. */
MUST_USE struct error *reach_measure(struct reach *reach, uint64_t bytes[REACH_SETS]);
