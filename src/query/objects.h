// `objects`: the live instances of some types, by retained size.
#pragma once

#include "query/subset.h"

struct objects_question {
	const char *type; // a pattern, or NULL
	bool show_values;
	size_t top;
	uint64_t skip; // rows before the first
	struct subset subset;
};

static inline unsigned objects_question_parts(const struct objects_question *question)
{
	return PART_SLOTS | PART_ADDRESSES | (question->show_values ? PART_VALUES : 0);
}

/** The answer borrows names from the snapshot. */
MUST_USE struct error *query_objects(const struct subject *subject, const struct objects_question *question,
				     struct answer *answer);
