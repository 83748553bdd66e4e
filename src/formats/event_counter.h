// Counts the events of a nettrace by kind, and lists the first of them.
#pragma once

#include "eventpipe/nettrace_fields.h"
#include "model/events.h"

/** Set the first four members and leave the rest zero. */
struct event_counter {
	struct events *events;
	const char *provider, *event; // globs in any case, or NULL for all; `event` also matches an id
	uint64_t most_listed;
	// Private:
	struct map row_by_key;
	struct nettrace_values values;
	struct buffer text;
};

struct nettrace_sink event_counter_sink(struct event_counter *counter);
/** Completes `events`, after the trace has been read. */
void event_counter_finish(struct event_counter *counter, const struct nettrace_summary *trace);
void event_counter_deinit(struct event_counter *counter);
