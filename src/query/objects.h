// `objects`: the live instances of some types, by retained size.
#pragma once

#include "query/fates.h"
#include "query/subject.h"

struct objects_question {
	const char *type; // a pattern
	bool show_values;
	size_t top;
	// With a baseline, of which the subject is the `after`:
	const struct survival *survival;
	enum fate only; // new or survived
};

static inline unsigned objects_question_parts(const struct objects_question *question)
{
	return PART_SLOTS | PART_ADDRESSES | (question->show_values ? PART_VALUES : 0);
}

/** The answer borrows names from the snapshot. */
MUST_USE struct error *query_objects(const struct subject *subject, const struct objects_question *question,
				     struct answer *answer);
