// How many bytes can be reached from each of many sets of objects. Each set is a bit, so one search serves 64.
#pragma once

#include "model/snapshot.h"

#define REACH_SETS 64

struct reach {
	const struct snapshot *snapshot;
	unsigned set_count;
	uint64_t *sets; // by node: the sets that reach it
};

/** @reach may be deinitialised whether or not this succeeds. */
MUST_USE struct error *reach_init(struct reach *reach, const struct snapshot *snapshot);
void reach_deinit(struct reach *reach);

/** There must be fewer than REACH_SETS. */
void reach_add_set(struct reach *reach, const uint32_t *nodes, size_t count);

/** Gives the bytes of each set with all that it reaches, in the order that they were added, and forgets the sets. */
MUST_USE struct error *reach_measure(struct reach *reach, uint64_t bytes[REACH_SETS]);
