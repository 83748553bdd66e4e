// `diff --by stack`: what each allocation site holds at one moment, less what it held at another.
#pragma once

#include "analysis/allocations.h"
#include "query/answer.h"

struct stack_diff_question {
	enum account account;
	const char *type;  // the pattern that both sides were narrowed to, or NULL
	bool of_snapshots; // both sides are from origins
	size_t top;
	bool of_allocated; // what was allocated until each moment instead, since a side has no lifetimes
};

/** Sites are matched by their frames, so the two may be of different processes. Those of @before are added to @after.
 */
MUST_USE struct error *query_stack_diff(struct allocations *before, struct allocations *after,
					const struct stack_diff_question *question, struct answer *answer);
