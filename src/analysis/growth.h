// Which holders are to blame for the growth across some censuses.
//
// Growth is passed up the tree from the objects that multiply to the first holder that does not: from the strings to
// their orders, from the orders to the one list that has them. That holder is blamed, and its growth goes no further,
// so no byte is blamed twice, and a small leak is found beside a large cache under the same root.
#pragma once

#include "analysis/trend.h"

#define GROWER_NONE UINT32_MAX

enum growth_test {
	GROWTH_STEADY, // by trend_keeps_growing()
	GROWTH_NET,    // by trend_has_grown()
	GROWTH_SIZE,   // from nothing to the last census
};

struct sample {
	int64_t taken_at;
	struct census census;
};

struct grower {
	uint32_t holder;
	uint32_t subject; // the holder, at or below it, of the objects that best say what it is filling with
	struct trend trend;
};
DEFINE_VEC(grower_vec, struct grower);

struct growth {
	const struct holder_tree *tree;
	struct grower_vec growers; // the worst first
	uint32_t holder_count;     // when it was found

	// By holder.
	uint32_t *grower_of;  // the index of the grower that its growth was passed to, or GROWER_NONE
	int64_t *passed;      // the growth that it passed up, or was blamed for
	uint64_t *multiplies; // a bitset: it grows by having more objects at the end of its own path
};

/** @growth may be deinitialised whether or not this succeeds. */
MUST_USE struct error *growth_find(struct growth *growth, const struct holder_tree *tree, const struct sample *samples,
				   unsigned sample_count, enum growth_test test);
void growth_deinit(struct growth *growth);

/** The holder at or above @holder that would be blamed if its objects multiplied. */
uint32_t growth_site_of(const struct growth *growth, uint32_t holder);

/** Holders that were added to the tree after the growth was found do not. */
bool growth_multiplies(const struct growth *growth, uint32_t holder);
