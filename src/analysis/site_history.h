// What each site of an activity held at a few dozen moments, evenly spaced however long the activity is.
#pragma once

#include "analysis/trend.h"
#include "model/fate.h"

#define MOST_CHECKPOINTS 48

struct site_state {
	int64_t held;  // as measures_held()
	int64_t count; // of what is live, in units of COUNT_ONE
	int64_t allocated, dirty;
	int64_t allocated_count; // in the same units
	int64_t unread; // what a mapping site has gained since `dirty` was last read, which can be many ticks ago
};
DEFINE_VEC(site_state_vec, struct site_state);

enum level {
	LEVEL_RESIDENT,
	LEVEL_ANONYMOUS,
	LEVEL_LIMIT,
	LEVEL_SOCKETS,
	LEVEL_ASSEMBLIES,
	LEVEL_THREADS,
	LEVEL_DESCRIPTORS,
	LEVEL_COUNT,
};

enum gc_class {
	GCS_ALL,
	GCS_FULL,
	GCS_INDUCED,
	GCS_FOR_LARGE, // a large object began them
	GC_CLASS_COUNT,
};

struct gc_tally {
	int64_t count, pause;
};

struct checkpoint {
	int64_t time;
	struct gc_tally gcs[GC_CLASS_COUNT]; // so far
	int64_t snapshot_pause;              // so far. A GC that was under way counts it as its own
	uint64_t levels[LEVEL_COUNT];        // the latest readings, or 0 before the first
	struct site_state_vec sites;
};

static inline struct site_state checkpoint_state(const struct checkpoint *checkpoint, uint32_t site)
{
	return site < checkpoint->sites.count ? checkpoint->sites.items[site] : (struct site_state){ 0 };
}

/** When they began, or 0. */
struct last_gcs {
	int64_t any, full;
};

/** Its sink starts afresh with each new activity. */
struct site_history {
	struct tick_sink sink;
	int64_t from, to; // may be set before the first tick, to leave out the rest. `to` is 0 for the end
	struct checkpoint stored[MOST_CHECKPOINTS], latest;
	unsigned stored_count;
	int64_t start, end;  // of the time that ticks cover
	struct last_gcs gcs; // from a tick before the latest, so that what they freed is known
	int64_t lost;        // the time after the start for which the changes of sites are lost to damage
	struct fate_log fate;

	// Private:
	int64_t started_at, spacing, last_time;
	struct last_gcs latest_gcs;
	// A tick waits for the next, since the last of a process that exits shows it freeing what it had leaked.
	struct tick waiting;
	bool is_waiting;
};

struct site_history site_history_make(void);
void site_history_deinit(struct site_history *history);

/** As many checkpoints as a trend takes, from the first to the last. */
struct checkpoints {
	const struct checkpoint *at[TREND_MOST_SAMPLES];
	unsigned count;
};

/** Chooses among those that have a reading of @level. */
struct checkpoints site_history_choose(const struct site_history *history, enum level level);

/** The last of all checkpoints at or before @time, or NULL. */
const struct checkpoint *site_history_before(const struct site_history *history, int64_t time);

/** Whether the number that @level counts keeps rising, by trend_count_keeps_rising(). Gives its first and last. */
bool site_history_keeps_rising(const struct site_history *history, enum level level, uint64_t *first, uint64_t *last);
