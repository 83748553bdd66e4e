// `object`: one object's fields, its referrers, its path from a root, and the stack that allocated it.
#pragma once

#include "query/subject.h"

struct object_question {
	uint64_t address;
	bool show_values;
	size_t top; // for an array's elements, the referrers and the steps of the path
};

#define OBJECT_PARTS (PART_SLOTS | PART_ADDRESSES | PART_VALUES | PART_ORIGINS)

/** The snapshot needs OBJECT_PARTS. The answer borrows names from it. */
MUST_USE struct error *query_object(const struct subject *subject, const struct object_question *question,
				    struct answer *answer);

/** The part of that answer that lists what is in @node. */
MUST_USE struct error *query_object_fields(const struct snapshot *snapshot, uint32_t node,
					   const struct object_question *question, struct answer *answer);
