// Which live objects two snapshots have in common, by their identity. Those of the first alone are dead, and those of
// the second alone are new.
#pragma once

#include "model/snapshot.h"

enum object_fate {
	FATE_NEW,
	FATE_SURVIVED,
	FATE_DEAD,
	FATE_COUNT,
};

/** As --only spells them. */
extern const char *const fate_names[FATE_COUNT];

/** Bitsets by node, in big arrays. Zeroed, it holds nothing. */
struct survival {
	struct memo_entry *loan;
	const struct snapshot *second; // the one called `after`
	uint64_t *before, *after;      // the survivors in each snapshot
	uint64_t *doubtful;            // those in `after` that may be a new object of the same type and size instead
	bool has_gaps;                 // events were lost in between, so the error has no bound
};

/**
 * The two share an identity and have PART_ADDRESSES, and both or neither have a memo. Deinitialise @survival whether or
 * not this succeeds.
 */
MUST_USE struct error *survival_init(struct survival *survival, const struct snapshot *before,
				     const struct snapshot *after);
void survival_deinit(struct survival *survival);

/** How many survivors are doubtful, among @types, which is by type index of the second snapshot, or NULL for all. */
uint64_t survival_count_doubtful(const struct survival *survival, const bool *types);
