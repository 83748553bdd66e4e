// An activity over time: a line of values for each reading, account or group of sites, and what happened meanwhile.
#pragma once

#include "analysis/tick_range.h"
#include "model/fate.h"

#define GC_GENERATIONS 3

#define LINE_GCS "gcs"
#define LINE_GC_PAUSE "gc_pause"
#define LINE_OTHERS "<others>"

DEFINE_VEC(double_vec, double);

struct timeline_line {
	const char *name, *unit;  // as in struct series; they belong to the timeline
	struct double_vec values; // by tick: NAN where there is none
};
DEFINE_VEC(timeline_line_vec, struct timeline_line);

struct gc_totals {
	uint64_t count, background, by_generation[GC_GENERATIONS];
	double pause; // nanoseconds
};

struct timeline {
	struct tick_sink sink;
	struct activity *activity; // owned; marks borrow from it
	struct tick_range range;
	struct u64_vec times; // by tick
	struct timeline_line_vec lines;
	struct gc_totals gc;
	struct mark_vec gcs; // those with the longest pauses, in order of time
	struct mark_vec libraries;
	bool has_exit;
	int64_t exit_code;
	struct fate_log fate; // of the whole activity

	// Private:
	size_t most_gcs;
	int64_t least_kept_pause;        // once there are that many
	struct u32_vec line_of_series;   // or MAP_ABSENT
	struct string_pool names, units; // the id of a name is the index of its line
};

/** Its sink needs no changes. It keeps @most_gcs, or all if that is 0. */
struct timeline timeline_make(int64_t from, int64_t to, size_t most_gcs);
/** After the last tick. */
void timeline_finish(struct timeline *timeline);
void timeline_deinit(struct timeline *timeline);

/** NULL if there is none. */
const struct timeline_line *timeline_find(const struct timeline *timeline, const char *name);

/** The name of the line of what an account holds: "live_managed", "live_malloc" or "resident_mmap". */
const char *timeline_account_line(enum account account);

enum site_grouping {
	SITES_BY_FUNCTION, // that of stack_own_frame()
	SITES_BY_TYPE,
};

struct site_group {
	int64_t held, most;
};
DEFINE_VEC(site_group_vec, struct site_group);

/**
 * Makes a timeline's lines the memory that groups of one account's sites hold. Its sink needs changes, and takes the
 * ticks twice: before and after site_timeline_choose().
 */
struct site_timeline {
	struct tick_sink sink;
	struct timeline *timeline;
	enum account account;
	enum site_grouping by;

	// Private:
	struct string_pool names; // the id of a name is the index of its group
	struct site_group_vec groups;
	struct u32_vec group_of; // by site
	struct u32_vec chosen;
	int64_t held;
	bool has_chosen, has_others;
	bool has_seen_all; // each group's `most` is up to date, but for the changes of the present tick
};

struct site_timeline site_timeline_make(struct timeline *timeline, enum account account, enum site_grouping by);
/** The @top groups that ever held most get a line each, or all if that is 0, and the others share one. */
void site_timeline_choose(struct site_timeline *sites, size_t top);
void site_timeline_deinit(struct site_timeline *sites);
