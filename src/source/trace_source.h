// A SOURCE's stack samples, as the model.
#pragma once

#include "model/activity.h"
#include "source/source.h"

/** @source must be a trace; without samples its profile is empty. PDBs are looked for as @options say. */
MUST_USE struct error *source_load_profile(struct source *source, const struct capture_options *options,
					   struct profile **ret);

/** As source_read_activity(), of a trace. */
MUST_USE struct error *source_read_trace_activity(struct source *source, bool with_changes, struct tick_sink *ticks,
						  struct activity **ret);

/** Whether it is a sound trace with samples of allocations and none of the CPU. It reads until the first of those. */
bool source_traces_only_allocations(struct source *source);

/** Whether @source, a trace, has objects of a heap walk or is too damaged to tell. It reads until the first of them. */
bool source_may_trace_heap(struct source *source);
