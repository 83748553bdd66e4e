// dotnet-trace's --stopping-event options: watches a session for one event.
#pragma once

#include "eventpipe/nettrace_fields.h"

/** The caller sets the first three, which may be NULL, and leaves the rest zero. */
struct stopping_event {
	const char *provider, *name, *filter;
	bool has_come;

	// Private:
	struct string_pool strings;
	struct text_vec wanted; // a field's name, its value, the next name...
	const struct runtime_layout *layout;
	uint64_t id;
	bool is_by_id, has_warned;
	struct nettrace_values values;
	struct buffer text;
};

/** Checks the options, and gives the sink that sets `has_come`: an empty one if no event was asked for. */
MUST_USE struct error *stopping_event_watch(struct stopping_event *watch, struct nettrace_sink *ret);
void stopping_event_deinit(struct stopping_event *watch);
