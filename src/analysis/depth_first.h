// The depth-first search that dominators start from, and the step that finds them. Private to analysis/dominators.
//
// The search gives each live object a *number*, in order of arrival. Number 0 is a start that refers to all roots.
#pragma once

#include "model/snapshot.h"

/** A reference to an object that the search had already reached. */
struct extra_edge {
	uint32_t from; // a number
	uint32_t to;   // a node
};

struct depth_first {
	uint32_t count;   // of numbers
	uint32_t *node;   // by number
	uint32_t *parent; // by number: a lower number

	struct extra_edge *extras;
	size_t extra_count;
	uint64_t *shared; // a bitset, by node: the targets of the extra edges

	uint64_t *leading_roots; // as in struct dominator_tree
};

/** Each scratch has room for an item for each node. @search may be deinitialised whether or not this succeeds. */
MUST_USE struct error *depth_first_init(struct depth_first *search, const struct snapshot *snapshot, uint32_t *scratch,
					uint32_t *more_scratch);
void depth_first_deinit(struct depth_first *search);

/** Changes each `parent` to the immediate dominator, and uses up the extra edges. Each scratch has `count` items. */
MUST_USE struct error *depth_first_find_dominators(struct depth_first *search, uint32_t node_count, uint32_t *scratch,
						   uint32_t *more_scratch);
