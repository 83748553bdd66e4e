// `timeline`: memory, GCs and counters over time.
#pragma once

#include "analysis/timeline.h"
#include "query/answer.h"

struct timeline_question {
	const char *source;
	size_t top;
	size_t points;             // the most ticks to give, or 0 for all
	struct mark_vec snapshots; // those that the file has
	const char *by;            // "function" or "type" if a site_timeline made the lines, or NULL
	enum account account;      // which that was of
};

/** The answer borrows from @timeline. */
MUST_USE struct error *query_timeline(const struct timeline *timeline, const struct timeline_question *question,
				      struct answer *answer);
