// How a recorded process ended, and above all whether that was for lack of memory, by the last ticks of its activity.
#pragma once

#include "model/activity.h"

enum fate_kind {
	FATE_UNKNOWN, // it outlived the recording, as far as that shows
	FATE_EXITED,
	FATE_OOM_KILLED,
	FATE_HEAP_EXHAUSTED, // an OutOfMemoryException at the GC's hard limit
};

/** Sizes are the last readings, or 0. */
struct fate_readings {
	uint64_t resident, anonymous, container, limit;
	uint64_t heap, heap_committed, heap_limit;
	uint64_t others, cache, tmpfs, kernel, sockets; // of the container
};

#define FATE_DOUBT_SIZE 200

struct fate {
	enum fate_kind kind;
	char doubt[FATE_DOUBT_SIZE]; // "" if it is certain
	bool is_cut_off;             // the recorder did not see the end, and the kind is what its last readings suggest
	int64_t time;                // since the activity began
	int64_t wall_time;           // since 1970
	int64_t exit_code;           // as in MARK_EXIT
	uint64_t limit;              // that it met; 0 if the machine ran out of memory
	struct fate_readings last;
	uint64_t heap;       // at the end, if the growth of its last seconds was all the heap's
	int64_t snapshot_at; // of the last that was taken, since 1970; or 0. The file may have dropped it
};

static inline bool fate_is_out_of_memory(const struct fate *fate)
{
	return fate->kind == FATE_OOM_KILLED || fate->kind == FATE_HEAP_EXHAUSTED;
}

/** The runtime aborts on an exception that nobody catches. In a container's first process, abort() ends in a fault. */
bool fate_is_crash(const struct fate *fate);

#define FATE_LAST_TICKS 10

/** A zeroed log is ready. It starts afresh with each new activity. */
struct fate_log {
	struct fate marked;
	int64_t started_at;
	int64_t exhausted_at;                  // when a GC last ran because the heap could not grow, or 0
	uint64_t rise;                         // of the container, in the last tick
	int64_t outside_heap[FATE_LAST_TICKS]; // resident bytes, in the last ticks that have them
	size_t tick_count;
	bool has_end;
};

/** The tick needs no changes. */
void fate_log_add(struct fate_log *log, const struct activity *activity, const struct tick *tick);

/** After the last tick of @activity. */
struct fate fate_of(const struct fate_log *log, const struct activity *activity);

/** The GC's counter of what it has committed is only as of its last collection. */
static inline uint64_t fate_heap_bytes(const struct fate_readings *readings)
{
	return MAX(readings->heap, readings->heap_committed);
}

/** What the container is charged for and cannot give back. */
uint64_t fate_pinned_bytes(const struct fate_readings *readings);

/** "oom-kill" or "gc-hard-limit", for one that ran out of memory. */
const char *fate_kind_name(enum fate_kind kind);

/** What the process did, to free(): "was OOM-killed at 2026-12-25 09:30:00 UTC, at its limit of 1.0 GiB". */
NEVER_NULL char *fate_describe(const struct fate *fate);
