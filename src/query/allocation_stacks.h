// `stacks` of allocations: which code the memory of one account belongs to.
#pragma once

#include "analysis/allocations.h"
#include "query/stack_views.h"

/** As --cost spells it, or NULL for a cost that it does not take. */
const char *allocation_cost_name(enum cost cost);

/** The activity's profile is that of allocation_profile(). @type is the pattern that it was narrowed to, or NULL. */
MUST_USE struct error *query_allocation_stacks(const struct allocations *allocations, enum account account,
					       const char *type, const struct stacks_question *question,
					       struct answer *answer);

/** Sets a key for the total of each cost of @profile: null if it is not known. */
void answer_set_allocation_totals(struct answer *answer, const struct profile *profile);
