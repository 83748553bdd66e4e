// `events`: which events a trace holds.
#pragma once

#include "model/events.h"
#include "query/answer.h"

struct events_question {
	bool is_filtered;
	bool list; // the events themselves, instead of their counts
	size_t top;
};

/** @events must outlive the answer. */
MUST_USE struct error *query_events(const struct events *events, const struct events_question *question,
				    struct answer *answer);
