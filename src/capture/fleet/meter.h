// Follows one process at the least cost that still shows where its memory is heading. Nothing is loaded into it.
//
// A reading, from /proc and the cgroup, is taken at the caller's slow pace. A glance in between costs a hundredth of
// that, and becomes a reading if the process has leapt.
#pragma once

#include "analysis/climb.h"
#include "capture/fleet/gc_tap.h"
#include "capture/recorder/triggers.h"
#include "clr/runtime.h"
#include "model/activity.h"
#include "process/cgroup_meter.h"
#include "process/oom_witness.h"

#define METER_HISTORY 128
#define POD_ID_LENGTH 36

struct meter_reading {
	int64_t time;
	uint64_t anonymous, files, shared; // resident
	uint64_t swapped, threads;
	uint64_t heap, heap_committed;
	// Of its container, or all 0:
	uint64_t used, idle_cache, limit;
	uint64_t charges[CHARGE_COUNT];
};

static inline uint64_t meter_resident(const struct meter_reading *reading)
{
	return reading->anonymous + reading->files + reading->shared;
}

/** What the container is charged for and cannot give back. */
static inline uint64_t meter_pinned(const struct meter_reading *reading)
{
	return reading->used - reading->charges[CHARGE_PAGE_CACHE];
}

/** What can grow, each towards a limit of its own. */
enum extent {
	EXTENT_PROCESS, // its anonymous and shared memory, towards the machine's
	EXTENT_HEAP,
	EXTENT_CONTAINER,
	EXTENT_COUNT,
};

struct outlook {
	double rate;    // bytes a second if the growth is steady, and else 0
	double seconds; // until the limit at that rate, or INFINITY
};

struct meter {
	struct process *process;
	struct runtime runtime;
	char container[CONTAINER_ID_LENGTH + 1], pod[POD_ID_LENGTH + 1]; // or ""
	uint64_t group;                                                  // the same for all that share a container
	uint64_t heap_limit;                                             // or 0
	struct meter_reading last;
	struct outlook outlooks[EXTENT_COUNT];
	const struct gc_totals *gc;
	bool has_ended;

	// Private:
	int64_t interval;
	struct gc_tap *tap;
	struct oom_witness *witness;
	struct cgroup_meter *cgroup;
	struct climb climbs[EXTENT_COUNT], survivors;
	struct meter_reading history[METER_HISTORY]; // a ring
	size_t reading_count;
	uint64_t glanced; // the resident size at the last reading, as a glance has it
	struct process_end end;
};

/** Takes over @process, and has a first reading. meter_read() is to follow each @interval. */
NEVER_NULL struct meter *meter_create(struct process *process, int64_t interval, const struct tap_guard *guard);
/** Begins what meter_destroy() waits for, so that many can end at once. */
void meter_close(struct meter *meter);
/** Accepts NULL. */
void meter_destroy(struct meter *meter);

/** About once a second, and when the alarm goes. Its error is that of gc_tap_poll(), and the meter goes on. */
MUST_USE struct error *meter_glance(struct meter *meter);
void meter_read(struct meter *meter);

/** Becomes readable when the process ends; or -1. */
int meter_alarm(const struct meter *meter);

/** If it has just gone a good part of the way to a limit that is near, the seconds that are left. Else INFINITY. */
double meter_seconds_after_leap(const struct meter *meter);

struct memory_reading meter_for_triggers(const struct meter *meter);

/** Gives the last readings of a process that has ended to @sink, as the ticks of an activity, with its end. */
MUST_USE struct error *meter_replay(const struct meter *meter, struct tick_sink *sink);

/** The id of the Kubernetes pod in the text of a /proc/PID/cgroup, or "". */
void pod_id_in(const char *groups, char id[POD_ID_LENGTH + 1]);
