// `stacks`: which code a profile's cost belongs to.
#pragma once

#include "model/profile.h"
#include "query/answer.h"

enum stacks_view {
	VIEW_TOP,
	VIEW_TOP_DOWN,
	VIEW_BOTTOM_UP,
	VIEW_CALLERS,
	VIEW_COUNT,
};

/** As --view spells them. */
extern const char *const stacks_view_names[VIEW_COUNT];

struct stacks_question {
	enum cost cost; // COST_CPU_TIME or COST_WALL_TIME
	enum stacks_view view;
	bool by_total;        // for VIEW_TOP: the order of the rows
	const char *function; // for VIEW_CALLERS: a name, its end, or a glob; NULL is the costliest
	int64_t from, to;     // the part that the profile was clipped to; `to` is 0 for its end
	size_t top, depth;    // 0 is all
	const char *source;   // the argument that opens the profile again
	const char *symbols;  // what else that takes, or NULL
};

MUST_USE struct error *query_stacks(const struct profile *profile, const struct stacks_question *question,
				    struct answer *answer);

/** Copies the warnings of @profile that matter to @cost. */
void answer_warn_of_profile(struct answer *answer, const struct profile *profile, enum cost cost);
