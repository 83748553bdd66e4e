#include "formats/runtime_readings.h"

#include <math.h>

#include "model/activity.h"
#include "model/graph.h"

#define MEGABYTE 1e6

/** The counters that are readings of their own. */
static const struct named_counter {
	const char *counter, *series, *unit;
	double scale;
} named_counters[] = {
	// By enum generation:
	{ "gen-0-size", SERIES_GEN0, "bytes", 1 },
	{ "gen-1-size", SERIES_GEN1, "bytes", 1 },
	{ "gen-2-size", SERIES_GEN2, "bytes", 1 },
	{ "loh-size", SERIES_LARGE, "bytes", 1 },
	{ "poh-size", SERIES_PINNED, "bytes", 1 },

	{ "gc-heap-size", SERIES_HEAP, "bytes", MEGABYTE },
	{ "gc-committed", SERIES_HEAP_COMMITTED, "bytes", MEGABYTE },
	{ "assembly-count", SERIES_ASSEMBLIES, "", 1 },
	{ "working-set", SERIES_RESIDENT, "bytes", MEGABYTE },
};

static void note(const struct value_sink *sink, const char *name, const char *unit, double value)
{
	if (isfinite(value))
		sink->note(sink->context, name, unit, value);
}

void runtime_read_counter(const struct value_sink *sink, const struct counter_reader *reader,
			  const struct counter_reading *reading)
{
	for (size_t i = 0; i < ARRAY_LENGTH(named_counters); i++) {
		const struct named_counter *named = &named_counters[i];
		if (strcmp(reading->name, named->counter) != 0 || strcmp(reading->provider, RUNTIME_COUNTERS) != 0)
			continue;
		if (reading->value >= 0) // under server GC the heap's size can come out negative
			note(sink, named->series, named->unit, round(reading->value * named->scale));
		return;
	}
	AUTO(drop_memory) char *name = xasprintf("%s/%s", reading->provider, reading->name);
	const char *own_unit = strcmp(reading->unit, "B") == 0 ? "bytes" : reading->unit;
	AUTO(drop_memory) char *unit = xasprintf("%s%s", own_unit, reading->has_value ? "" : "/s");
	// The interval that was asked for is not the one that passed, if the process was starved or stopped.
	double interval = nettrace_number(&reader->values, "IntervalSec");
	note(sink, name, unit, reading->has_value ? reading->value : reading->change / interval);
}

void runtime_read_heap_sizes(const struct value_sink *sink, const struct nettrace_event *event)
{
	struct reader r = nettrace_payload(event);
	for (enum generation generation = GENERATION_0; generation <= GENERATION_PINNED; generation++) {
		if (generation == GENERATION_PINNED) // added later, after the counts of finalizers and handles
			reader_bytes(&r, 2 * sizeof(uint64_t) + 3 * sizeof(uint32_t) + sizeof(uint16_t));
		uint64_t size = reader_u64(&r);
		reader_u64(&r); // what was promoted
		if (!r.failed)
			note(sink, named_counters[generation].series, "bytes", (double)size);
	}
}
