// From the events of a .nettrace to an activity: its GCs, heap sizes, EventCounters and sampled allocations.
// Events are stored by thread and names come last, so ticks are made only once all of it has been read.
#pragma once

#include "formats/trace_profile.h"
#include "model/activity.h"

struct trace_activity;

/** @decoder is new and must outlive it. */
NEVER_NULL struct trace_activity *trace_activity_create(struct trace_decoder *decoder, bool with_changes);
/** Accepts NULL. */
void trace_activity_destroy(struct trace_activity *reader);

static inline void drop_trace_activity(struct trace_activity **reader)
{
	trace_activity_destroy(*reader);
}

struct nettrace_sink trace_activity_sink(struct trace_activity *reader);

/** Once, after the whole trace: gives @sink a tick for each second. */
MUST_USE struct error *trace_activity_finish(struct trace_activity *reader, const struct nettrace_summary *trace,
					     struct tick_sink *sink, struct activity **ret);
