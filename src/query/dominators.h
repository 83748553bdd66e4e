// `dominators`: what keeps what alive, as a tree of types.
#pragma once

#include "query/subset.h"

#define DOMINATORS_PARTS PART_ADDRESSES
#define DOMINATORS_MAX_DEPTH 16

struct dominators_question {
	uint64_t at;      // the id of the row whose children are wanted; 0 is the whole heap
	unsigned depth;   // 0 is the default
	size_t top;       // for each parent
	const char *type; // a pattern for the objects that count, or NULL
	struct subset subset;
};

MUST_USE struct error *query_dominators(const struct subject *subject, const struct dominators_question *question,
					struct answer *answer);
