// The readings and GCs of a recording: memory from /proc and the cgroup, and the rest from the runtime's events.
// For one thread. Nothing fails: what cannot be had is left out, with a warning in the activity.
#pragma once

#include "model/activity.h"
#include "process/process.h"

struct vitals;

/** @began is the activity's start, by clock_now(). @process and @activity must outlive it. */
NEVER_NULL struct vitals *vitals_create(const struct process *process, struct activity *activity, int64_t began,
					bool is_frugal);
/** Accepts NULL. */
void vitals_destroy(struct vitals *vitals);

/** Takes in the events that have come, without waiting. Once the process @has_runtime, it also starts their session. */
void vitals_poll(struct vitals *vitals, bool has_runtime);

/** Ends the session, so that the next reading has its last events. The process may be gone. */
void vitals_stop(struct vitals *vitals);

/** Adds the present readings to @tick, and the GCs since the last call. */
void vitals_read(struct vitals *vitals, struct tick *tick);
