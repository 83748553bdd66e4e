// `stacks` of a trace: which code the CPU time or the wall time belongs to.
#pragma once

#include "query/stack_views.h"

MUST_USE struct error *query_stacks(const struct profile *profile, const struct stacks_question *question,
				    struct answer *answer);

/** Copies the warnings of @profile that matter to @cost. */
void answer_warn_of_profile(struct answer *answer, const struct profile *profile, enum cost cost);
