// `heap`: what is in the heap.
#pragma once

#include "analysis/groups.h"
#include "query/subset.h"

enum heap_order {
	ORDER_BY_BYTES,
	ORDER_BY_RETAINED,
	ORDER_BY_COUNT,
};

struct heap_question {
	enum group_by by;
	enum heap_order order;
	const char *type; // a pattern, or NULL
	bool dead;
	size_t top;
	struct subset subset;
};

/** The snapshot needs group_by_parts(). */
MUST_USE struct error *query_heap(const struct subject *subject, const struct heap_question *question,
				  struct answer *answer);
