// The views of `stacks`, for a profile of any cost.
#pragma once

#include "query/call_rows.h"

enum stacks_view {
	VIEW_TOP,
	VIEW_TOP_DOWN,
	VIEW_BOTTOM_UP,
	VIEW_CALLERS,
	VIEW_TYPES,
	VIEW_FLAME,
	VIEW_FLAME_REVERSE,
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
	const char *assembly; // of that function, or NULL
	const char *search;   // for VIEW_TOP: words that a function's name must have, or NULL
	uint64_t zoom;        // for a flame: see flame_tree.h
	bool own_code;        // other frames count as the nearest own one that called them
	bool is_brief;        // leaves out whole stacks and the hot path
	int64_t from, to;     // the part that the profile was clipped to; `to` is 0 for its end
	size_t top, depth;    // 0 is all
	const char *command;  // that asks about the same profile and cost again, quoted for a shell
};

struct stack_views {
	const struct profile *profile; // whose frames and stacks the views have: see `own_code`
	const struct stacks_question *question;
	struct answer *answer;
	uint64_t *by_stack, total;
	struct call_tree flat; // empty for a flame and for types
	const double *variances;

	// Private:
	struct profile *own_profile;
	double *own_variances;
};

/** @variances are by stack, or NULL for no errors. Deinitialise @views whether or not this succeeds. */
MUST_USE struct error *stack_views_init(struct stack_views *views, const struct profile *profile,
					const double *variances, const struct stacks_question *question,
					struct answer *answer);
void stack_views_deinit(struct stack_views *views);

/** By its own cost. NULL if the total is 0, or if `flat` is empty. */
const struct call_node *stack_views_costliest(const struct stack_views *views);

/** Adds the view that the question asks for, which is not VIEW_TYPES. */
MUST_USE struct error *stack_views_show(const struct stack_views *views);
MUST_USE struct error *stack_views_add_hot_path(const struct stack_views *views);
/** Ends the answer with the command for the callers of the costliest function, unless it shows callers. */
void stack_views_suggest(const struct stack_views *views);
