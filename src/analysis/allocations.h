// What each site of an activity allocated during a time, what it had at that time's peak, and what at its end.
//
//	AUTO(allocations_deinit) struct allocations allocations = allocations_make(from, to);
//	TRY(source_read_activity(source, true, &allocations.sink, &allocations.activity));
//	allocations_finish(&allocations);
#pragma once

#include "analysis/tick_range.h"

/** The moment at which an account had the most live bytes. */
struct account_peak {
	int64_t bytes, time; // the end of the tick that it was in

	// Private:
	int64_t live_bytes;
	uint64_t number; // rises with each new peak
};

struct allocations {
	struct tick_sink sink;
	struct activity *activity; // owned
	struct tick_range range;
	int64_t known_from; // the first moment with all totals, if that is not the start
	bool has_ticks;
	bool has_origins;   // see allocations_use_origins()
	int64_t origins_at; // for the caller: when that snapshot was taken, or 0 if unknown

	// By site. Those of the peak are here what was live at the account's peak, and not a difference.
	struct site_change_vec sites;
	struct account_peak peaks[ACCOUNT_COUNT];

	// Private:
	struct u64_vec peak_numbers; // by site: the peak that it has saved its values for
	int64_t known_until;
	bool has_changes;
};

struct allocations allocations_make(int64_t from, int64_t to);
void allocations_finish(struct allocations *allocations);
void allocations_deinit(struct allocations *allocations);

/** The values of a site by measure, which may be one that was added to the activity just now. */
static inline int64_t *allocations_of(struct allocations *allocations, uint32_t site)
{
	return site_totals_at(&allocations->sites, site)->values;
}

/**
 * Replaces what is live in the managed account by the objects of @snapshot that roots reach, which must have origins.
 * Objects without one belong to <untracked>. Where origins are a sample, that is itself an estimate, which is made only
 * if @estimates_untracked. Without an activity, it makes one.
 */
MUST_USE struct error *allocations_use_origins(struct allocations *allocations, const struct snapshot *snapshot,
					       bool estimates_untracked);

/** Zeroes the values of all other managed sites. @pattern is as for type_pattern_match(); no match is an error. */
MUST_USE struct error *allocations_keep_type(struct allocations *allocations, const char *pattern);

/** A value in units of COUNT_ONE, rounded. What a recorder did not see allocated may make it negative, which is 0. */
static inline int64_t whole_count(int64_t count)
{
	return (MAX(count, 0) + COUNT_ONE / 2) / COUNT_ONE;
}

/** How far, relative to it, the truth may be from an estimate that rests on so many @samples, 19 times in 20. */
double sampling_error(double samples);

/** At most, of an estimate of @bytes in @count allocations of any sizes. */
double sampling_variance(double bytes, double count, uint64_t interval);

/** sampling_error() of an estimate that has @variance. NAN if either is 0. */
double estimate_error(double estimate, double variance);
