// What a process did while it was recorded, a second at a time: readings, GCs, and what each allocation site changed.
//
// A site is a stack that allocates from one account: the GC heap (then with one type), malloc, or mmap. Sites, stacks
// and series are only ever added, so a tick may refer to any that exist when it is made.
// Every string belongs to `stacks->strings`, comes from the target, and may hold any byte but NUL.
#pragma once

#include "model/profile.h"
#include "model/snapshot.h"

/** Files store the numbers of accounts, measures and marks: add to the end only. */
enum account {
	ACCOUNT_MANAGED,
	ACCOUNT_MALLOC,
	ACCOUNT_MMAP,
	ACCOUNT_COUNT,
};

/** "managed", "malloc" or "mmap". */
const char *account_name(enum account account);

struct account_facts {
	bool recorded;
	bool has_lifetimes;       // without, nothing is ever seen to be freed, so only what was allocated is known
	bool from_start;          // else what the process allocated before the recording is missing
	bool is_biased;           // sampled at fixed distances, which favours some objects: the error has no bound
	uint64_t sample_interval; // the mean bytes from one sample to the next, or 0 if each allocation is counted
};

// Functions of frames that stand for no code.
#define FRAME_UNRESOLVED "<unresolved>" // an address without a name
#define FRAME_UNTRACKED "<untracked>"   // alone in its stack: memory whose allocation was not seen
#define FRAME_TRUNCATED "<truncated>"   // outermost: the callers were not kept

struct site {
	enum account account;
	uint32_t stack;   // never STACK_NONE
	const char *type; // of a managed site; else ""
};
DEFINE_VEC(site_vec, struct site);

/** Counts are in these units, since a sample stands for a fractional number of allocations. */
#define COUNT_ONE 1024

/** Each is the change during a tick, but for the two of the peak. */
enum measure {
	MEASURE_ALLOCATED_BYTES,
	MEASURE_ALLOCATED_COUNT,
	MEASURE_LIVE_BYTES, // of managed objects: those not yet collected. Of mmap: accessible address space
	MEASURE_LIVE_COUNT,
	MEASURE_TEMPORARY_COUNT, // malloc: freed before the thread's next call. Managed: dead at their first GC
	// What was live when the whole account was at its highest in the tick, less what is live at the tick's end.
	MEASURE_PEAK_BYTES,
	MEASURE_PEAK_COUNT,
	// Resident bytes of a mmap site.
	MEASURE_PRIVATE_DIRTY,
	MEASURE_PRIVATE_CLEAN,
	MEASURE_SHARED,
	MEASURE_COUNT,
};

static inline bool measure_is_of_peak(enum measure measure)
{
	return measure == MEASURE_PEAK_BYTES || measure == MEASURE_PEAK_COUNT;
}

/** The memory that @values, by measure, stand for: live bytes, or for mmap resident ones. */
static inline int64_t measures_held(enum account account, const int64_t *values)
{
	if (account != ACCOUNT_MMAP)
		return values[MEASURE_LIVE_BYTES];
	return values[MEASURE_PRIVATE_DIRTY] + values[MEASURE_PRIVATE_CLEAN] + values[MEASURE_SHARED];
}

struct site_change {
	uint32_t site;
	int64_t values[MEASURE_COUNT];
};
DEFINE_VEC(site_change_vec, struct site_change);

/** For @totals that have an item for each site in turn: that of @site. Those that are added start at zero. */
struct site_change *site_totals_at(struct site_change_vec *totals, uint32_t site);

/** Adds all of @change but its peak to the totals of its site. */
void site_totals_add(struct site_change_vec *totals, const struct site_change *change);

#define SERIES_RESIDENT "resident"
#define SERIES_PEAK_RESIDENT "peak_resident"
#define SERIES_ANONYMOUS "anonymous" // resident and in no file, plus swapped out
#define SERIES_CONTAINER "container"
#define SERIES_LIMIT "limit"
// What the container is charged for, besides the process.
#define SERIES_CONTAINER_OTHERS "container_others"
#define SERIES_CONTAINER_CACHE "container_page_cache"
#define SERIES_CONTAINER_TMPFS "container_tmpfs"
#define SERIES_CONTAINER_KERNEL "container_kernel"
#define SERIES_CONTAINER_SOCKETS "container_sockets"
#define SERIES_HEAP "heap"
#define SERIES_HEAP_COMMITTED "heap_committed"
#define SERIES_HEAP_LIMIT "heap_limit" // the GC's hard limit
#define SERIES_GEN0 "gen0"
#define SERIES_GEN1 "gen1"
#define SERIES_GEN2 "gen2"
#define SERIES_LARGE "loh"
#define SERIES_PINNED "poh"
#define SERIES_THREADS "threads"
#define SERIES_DESCRIPTORS "descriptors"
#define SERIES_SOCKETS "sockets"
#define SERIES_ASSEMBLIES "assemblies"

/** The series that analyses look for at each tick. Files store only their names. */
enum series_kind {
	READING_OTHER,
	READING_RESIDENT,
	READING_ANONYMOUS,
	READING_CONTAINER,
	READING_LIMIT,
	READING_CONTAINER_OTHERS,
	READING_CONTAINER_CACHE,
	READING_CONTAINER_TMPFS,
	READING_CONTAINER_KERNEL,
	READING_CONTAINER_SOCKETS,
	READING_HEAP,
	READING_HEAP_COMMITTED,
	READING_HEAP_LIMIT,
	READING_THREADS,
	READING_DESCRIPTORS,
	READING_SOCKETS,
	READING_ASSEMBLIES,
	READING_KIND_COUNT,
};

/** Something that is read over and over. */
struct series {
	const char *name; // a SERIES_ name, or a counter's "System.Runtime/threadpool-queue-length"
	const char *unit; // "bytes", "" for a plain number, or a counter's own
	enum series_kind kind;
};
DEFINE_VEC(series_vec, struct series);

struct reading {
	uint32_t series;
	double value;
};
DEFINE_VEC(reading_vec, struct reading);

enum mark_kind {
	MARK_GC,               // value: the generation; text: the reason; duration: all of its pauses
	MARK_BACKGROUND_GC,    // the same
	MARK_SNAPSHOT,         // value: its number, from 1; duration: its pause
	MARK_LIBRARY_LOADED,   // text: the path
	MARK_LIBRARY_UNLOADED, // the same
	MARK_EXIT,             // value: the exit code, 128 + N for signal N, or -1 if unknown
	MARK_END,              // the recorder finished as it should
	MARK_OOM_KILL,         // value: the limit, or 0 for the machine's memory; text: a doubt, if there is one
	MARK_KIND_COUNT,
};

#define GC_REASON_INDUCED "induced"
#define GC_REASON_LARGE "large allocation"
#define GC_REASON_OUT_OF_LARGE "out of large space"
/** How the reason of a GC begins that is the last before an OutOfMemoryException, unless it frees enough. */
#define GC_REASON_OUT_OF "out of "

/** Something that happened. */
struct mark {
	enum mark_kind kind;
	int64_t time, duration; // nanoseconds
	int64_t value;
	const char *text; // or ""
};
DEFINE_VEC(mark_vec, struct mark);

/** About a second: from the tick before, or the start, until `time`. A zeroed tick is empty and ready. */
struct tick {
	int64_t time; // nanoseconds since the activity began
	struct reading_vec readings;
	struct mark_vec marks;
	struct site_change_vec changes; // at most one for each site

	// Only the reader of a recording sets these.
	int64_t held[ACCOUNT_COUNT]; // the measures_held() of all sites at its end, whether or not changes are read
	bool lacks_changes;          // they are lost to damage
	bool is_catch_up;            // it has nothing but the sum of the changes that were lost or dropped before it
};

void tick_deinit(struct tick *tick);

/** What ticks refer to. */
struct activity {
	struct process_identity process;
	int64_t started_at; // nanoseconds since 1970
	struct account_facts accounts[ACCOUNT_COUNT];
	struct profile *stacks; // frames, stacks, strings and warnings; it has no samples
	struct site_vec sites;
	struct series_vec series;
	bool is_being_recorded; // set by the reader of a file that a recorder still writes to

	// Private:
	struct map site_ids, series_ids;
};

/** @process is copied. */
NEVER_NULL struct activity *activity_create(const struct process_identity *process);
/** Accepts NULL. */
void activity_destroy(struct activity *activity);

static inline void drop_activity(struct activity **activity)
{
	activity_destroy(*activity);
}

/** These return the index of an equal one if there is one. Strings are copied. */
uint32_t activity_add_site(struct activity *activity, enum account account, uint32_t stack, const char *type);
uint32_t activity_add_series(struct activity *activity, const char *name, const char *unit);

/** Adds its series to @activity too, if that is new. */
void tick_add_reading(struct tick *tick, struct activity *activity, const char *name, const char *unit, double value);

/** The stack of @caller, which may be STACK_NONE, with one more frame that has only a name. */
uint32_t activity_add_named_frame(struct activity *activity, uint32_t caller, const char *name);

/** Adds a warning, unless it has been given before. */
PRINTF_LIKE(2) void activity_warn(struct activity *activity, const char *format, ...);

/** Takes ticks as they are made or read. The activity may have grown, or changed its facts, since the last call. */
struct tick_sink {
	struct error *(*put)(struct tick_sink *sink, const struct activity *activity, const struct tick *tick);
};
