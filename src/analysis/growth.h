// Which holders are to blame for the growth across some censuses.
//
// Growth is passed up the tree from the objects that multiply to the first holder that does not: from the strings to
// their orders, from the orders to the one list that has them. That holder is blamed, and its growth goes no further,
// so no byte is blamed twice, and a small leak is found beside a large cache under the same root.
#pragma once

#include "analysis/trend.h"

#define GROWER_NONE UINT32_MAX

enum growth_test {
	GROWTH_STEADY, // like a leak, steadily or in steps
	GROWTH_NET,    // by more than noise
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
	bool is_undecided; // in GROWTH_NET: it has not levelled off, and is too much to ignore
};
DEFINE_VEC(grower_vec, struct grower);

struct growth {
	const struct holder_tree *tree;
	struct grower_vec growers; // the worst first
	uint32_t holder_count;     // when it was found

	// The holder that fell most in one interval, if any did. A slow leak could hide in it.
	uint32_t noisiest;
	int64_t largest_fall;

	// By holder.
	uint32_t *grower_of;  // the index of the grower that its growth was passed to, or GROWER_NONE
	int64_t *passed;      // the growth that it passed up, or was blamed for
	uint64_t *multiplies; // a bitset: it grows by having more objects at the end of its own path
};

/**
 * What the growers of @explained hold is left out, unless that is NULL. @growth may be deinitialised whether or not
 * this succeeds.
 */
MUST_USE struct error *growth_find(struct growth *growth, const struct holder_tree *tree, const struct sample *samples,
				   unsigned sample_count, enum growth_test test, const struct growth *explained);
void growth_deinit(struct growth *growth);

/** The holder at or above @holder that would be blamed if its objects multiplied. */
uint32_t growth_site_of(const struct growth *growth, uint32_t holder);

/** Holders that were added to the tree after the growth was found do not. */
bool growth_multiplies(const struct growth *growth, uint32_t holder);
