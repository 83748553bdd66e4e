// What a recorder and a fleet's meter both ask of a runtime: its GCs, the heap's sizes after each, and some counters.
#pragma once

#include "formats/gc_log.h"
#include "formats/runtime_readings.h"
#include "process/process.h"

// .NET 6 can crash if it exits while its counters make their first write, which a short run is likely to do.
#define FIRST_WITH_SAFE_COUNTERS 8
#define LEAST_AGE_FOR_COUNTERS (10 * SECOND)

/** Set `sizes`, and the interval, `context` and `take` of `counters`; then call vital_events_init(). */
struct vital_events {
	struct value_sink sizes;
	struct counter_reader counters;
	struct gc_log gcs;
	struct counter_selection selection;
};

/** @counters is a list as --counters takes it. */
void vital_events_init(struct vital_events *events, const char *counters);
void vital_events_deinit(struct vital_events *events);

/** What to start a session with, for one or both parts. With counters, it lasts until the next such call. */
struct session_options vital_events_request(struct vital_events *events, const struct process *process, bool with_gcs,
					    bool with_counters);

// The two functions of a sink whose context is the vital_events, and which is `in_time_order`.
void vital_events_tag(void *context, struct nettrace_kind *kind);
MUST_USE struct error *vital_events_take(void *context, const struct nettrace_event *event);
