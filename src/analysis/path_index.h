// The holder of every object of a snapshot, and of a baseline: what makes the paths of any set quick to find.
#pragma once

#include "analysis/census.h"

struct indexed_heap {
	uint32_t *holder_of; // by live node
	struct census census;
};

/** Read-only once built. */
struct path_index {
	struct memo_entry *loan;
	struct holder_tree tree;
	struct indexed_heap now, baseline;
};

/** @baseline may be NULL. @index may be deinitialised whether or not this succeeds. */
MUST_USE struct error *path_index_init(struct path_index *index, const struct snapshot *snapshot,
				       const struct snapshot *baseline);
void path_index_deinit(struct path_index *index);

/** The detours on the paths to the live @members, as a bitset of links in a big array that the caller owns. */
MUST_USE struct error *path_index_find_detours(const struct path_index *index, const struct snapshot *snapshot,
					       const uint64_t *members, uint64_t **ret);
