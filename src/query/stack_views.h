// The views of `stacks`, for a profile of any cost.
#pragma once

#include "query/call_rows.h"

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
	enum cost cost;
	enum stacks_view view;
	bool by_total;        // for VIEW_TOP: the order of the rows
	bool wants_json;      // else what only JSON has may be left out
	const char *function; // for VIEW_CALLERS: a name, its end, or a glob; NULL is the costliest
	int64_t from, to;     // the part that the profile was clipped to; `to` is 0 for its end
	size_t top, depth;    // 0 is all
	const char *command;  // that asks about the same profile and cost again, quoted for a shell
};

struct stack_views {
	const struct profile *profile;
	const struct stacks_question *question;
	struct answer *answer;
	uint64_t *by_stack, total;
	struct call_tree flat, top_down;
	const double *variances;
};

/** @variances are by stack, or NULL for no errors. Deinitialise @views whether or not this succeeds. */
MUST_USE struct error *stack_views_init(struct stack_views *views, const struct profile *profile,
					const double *variances, const struct stacks_question *question,
					struct answer *answer);
void stack_views_deinit(struct stack_views *views);

/** By its own cost. The total must be above 0. */
const struct call_node *stack_views_costliest(const struct stack_views *views);

/** Adds the view that the question asks for. */
MUST_USE struct error *stack_views_show(const struct stack_views *views);
MUST_USE struct error *stack_views_add_hot_path(const struct stack_views *views);
/** Ends the answer with the command for the callers of the costliest function, unless it shows callers. */
void stack_views_suggest(const struct stack_views *views);
