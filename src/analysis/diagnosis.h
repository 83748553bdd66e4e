// The answer to "why": a verdict and findings, from the snapshots of one process, given one at a time.
#pragma once

#include "analysis/history.h"

#define DIAGNOSIS_PARTS (PART_ALL & ~PART_IDENTITY)

enum verdict {
	VERDICT_UNKNOWN,
	VERDICT_LEAK,
	VERDICT_NO_LEAK,
};

/** "unknown", "leak" or "no-leak". */
const char *verdict_name(enum verdict verdict);

/** What a recorder saw. Zeroed, there was none. */
struct activity_summary {
	struct process_identity process;
	int64_t duration;
	bool has_trend;                 // there are ticks enough
	bool has_native, has_lifetimes; // of malloc and mmap; of managed objects
	bool sees_all;                  // that is needed for a verdict without snapshots
	uint64_t resident_before, resident_now, limit;
};

/** An inspector that could not run. */
struct unavailable {
	const char *subject, *needs;
};
DEFINE_VEC(unavailable_vec, struct unavailable);

/** Why a verdict was taken back. */
enum lack {
	LACK_NONE,
	LACK_TIME,   // something grew like a leak, but in too short a window
	LACK_STACKS, // some of their events or ticks are lost
	LACK_HEAP,   // a snapshot is unsound
};

struct diagnosis {
	enum verdict verdict;
	enum lack lack;
	struct limit limit;              // the first that a finding reaches
	enum growth_test test;           // that the findings passed
	struct finding_vec findings;     // the worst first
	struct finding_vec other_growth; // what else ended higher than it began, in a series that could have a verdict
	struct finding_vec observations; // of inspectors, until diagnosis_conclude() ranks them with the findings
	struct unavailable_vec unavailable;
	bool has_costly;                // the costly inspectors have run
	size_t omitted, others_omitted; // past the most that were asked for
	const char *noisiest;           // with no leak: the holder that fell most in one interval, or NULL
	int64_t largest_fall;
	int64_t window; // that of the snapshots, or of the ticks if there are none; 0 if it is not known
	struct activity_summary activity;
	struct profile *stacks;     // of the findings, or NULL
	struct string_pool strings; // the findings' paths use those of the history too
};

struct inspection;

struct diagnosis_options {
	size_t top; // the most findings, or 0 for all
	bool shows_values;

	// Unless NULL, it is shown each snapshot that is diagnosed, after the inspectors.
	struct error *(*visit)(void *context, struct inspection *inspection);
	void *context;
};

enum snapshot_place {
	PLACE_NOT_LAST,
	PLACE_MAY_BE_LAST, // if the target ends
	PLACE_LAST,
};

/**
 * Adds @snapshot, which should have DIAGNOSIS_PARTS, to a history that is not full. If it may be the last, @diagnosis
 * is replaced by that of the whole history. See conclusion.h for what follows the last.
 */
MUST_USE struct error *history_add(struct history *history, const struct snapshot *snapshot, enum snapshot_place place,
				   const struct diagnosis_options *options, struct diagnosis *diagnosis);

/** With no leak: the largest growth that has not levelled off either, or NULL. */
static inline const struct finding *diagnosis_undecided(const struct diagnosis *diagnosis)
{
	const struct finding_vec *others = &diagnosis->other_growth;
	return diagnosis->verdict == VERDICT_NO_LEAK && others->count && others->items[0].is_undecided ? others->items
												       : NULL;
}

/** Makes the profile for the findings' stacks, if there is none yet. */
NEVER_NULL struct profile *diagnosis_stacks(struct diagnosis *diagnosis);

void diagnosis_deinit(struct diagnosis *diagnosis);
