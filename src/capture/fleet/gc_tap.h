// A runtime's GCs and a few of its counters, summed up. Between its start and its end the session has no thread of its
// own: the caller reads it about once a second. Nothing here waits for the runtime, but for gc_tap_destroy().
#pragma once

#include "capture/fleet/tap_guard.h"
#include "model/graph.h"
#include "process/process.h"

#define GC_TAP_GENERATIONS (GENERATION_PINNED + 1)

/** The counts are since the tap was made. */
struct gc_totals {
	bool is_connected, has_connected;
	uint64_t collections[GENERATION_2 + 1];
	int64_t pause;
	double allocated;
	uint64_t lost_events;
	int64_t exhausted_at; // when a GC was last seen that ran because the heap could not grow, or 0

	bool has_sizes;
	uint64_t sizes[GC_TAP_GENERATIONS]; // as of the last GC

	bool has_counters; // and they are recent
	uint64_t heap, committed, assemblies;
};

/** Of all generations, after the last GC. */
uint64_t gc_totals_survivors(const struct gc_totals *totals);

struct gc_tap;

/** The runtime sends its counters each @interval. @process and @guard must outlive the tap. */
NEVER_NULL struct gc_tap *gc_tap_create(const struct process *process, unsigned runtime_major, int64_t interval,
					const struct tap_guard *guard);
/** Begins to end the session, so that many can end at once. */
void gc_tap_close(struct gc_tap *tap);
/** Waits for that, a few seconds at most. Accepts NULL. */
void gc_tap_destroy(struct gc_tap *tap);

/** Takes in what has come, and starts a session if there is none. Once, it returns why that keeps failing. */
MUST_USE struct error *gc_tap_poll(struct gc_tap *tap);

const struct gc_totals *gc_tap_totals(const struct gc_tap *tap);
