// `sql`: one read-only SQLite query over tables that are views of a source's snapshot, stacks and timeline.
#pragma once

#include "analysis/allocations.h"
#include "analysis/timeline.h"
#include "query/subject.h"

/** Each is called at most once, only if the query uses what it gives, and never for a query that is wrong. */
struct sql_source {
	/** *@ret, whose snapshot has at least the graph_parts in @parts, must last until the query returns. */
	struct error *(*load_heap)(struct sql_source *source, unsigned parts, const struct subject **ret);
	/** These two fill in what starts zeroed, and the query deinitialises it. */
	struct error *(*load_allocations)(struct sql_source *source, struct allocations *allocations);
	struct error *(*load_timeline)(struct sql_source *source, struct timeline *timeline);
};

struct sql_question {
	const char *text;
	bool show_values;
	size_t top;
};

/** A wrong query is an ERROR_USAGE. The answer borrows nothing. */
MUST_USE struct error *query_sql(struct sql_source *source, const struct sql_question *question, struct answer *answer);
