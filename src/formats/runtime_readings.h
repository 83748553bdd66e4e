// Turns EventCounters and the GC's heap sizes, from a session or a file, into values of an activity's series.
#pragma once

#include "eventpipe/counters.h"

#define RUNTIME_COUNTERS "System.Runtime"

struct value_sink {
	void *context;
	/** The texts last for the call only. @value is finite. */
	void (*note)(void *context, const char *name, const char *unit, double value);
};

/** @reading is the one that @reader is delivering. The working set becomes SERIES_RESIDENT. */
void runtime_read_counter(const struct value_sink *sink, const struct counter_reader *reader,
			  const struct counter_reading *reading);

/** @event is a GC_EVENT_HEAP_SIZES. The counters say the same, but only a second later. */
void runtime_read_heap_sizes(const struct value_sink *sink, const struct nettrace_event *event);
