// What the commands that read the activity of a recording share.
#pragma once

#include "analysis/allocations.h"
#include "cli/profile_input.h"
#include "source/activity_source.h"

/** --kind, for a question that may be @of_types. The default is ACCOUNT_COUNT, which activity_choose_account()
 * replaces. */
MUST_USE struct error *account_parse(const char *kind, bool of_types, enum account *ret);

/** Refuses an account that was not recorded. The default is the first that was. */
MUST_USE struct error *activity_choose_account(const struct activity *activity, const char *source,
					       enum account *account);

/** Refuses a trace that lacks @account, which is as from account_parse(). Any other source passes. */
MUST_USE struct error *activity_check_trace(const struct source *source, const struct activity *activity,
					    enum account account);

/** Refuses an account that never sees anything freed. */
MUST_USE struct error *activity_need_lifetimes(const struct activity *activity, const char *source,
					       enum account account);

/** Refuses a --from after the end. */
MUST_USE struct error *activity_check_range(const struct tick_range *range, const char *source);

/** The process, the start and the facts, at little cost. */
MUST_USE struct error *activity_load_details(struct source *source, struct activity **ret);
/** The same with its stacks and sites. */
MUST_USE struct error *activity_load_stacks(struct source *source, struct activity **ret);

/** When in @activity @snapshot was taken: above 0, or 0 if it is not of that activity. */
int64_t activity_time_of(const struct activity *activity, const struct snapshot *snapshot);

struct allocations_request {
	enum account account; // as from account_parse()
	int64_t from, to;
	bool ends_at_snapshot;    // the last one, if there is any. FILE:N always ends at that one
	bool uses_origins;        // of that snapshot, if it has them, for what is live in the managed account
	bool estimates_untracked; // see allocations_use_origins()
};

/** Settles the request's account. Deinitialise @allocations whether or not this succeeds. */
MUST_USE struct error *allocations_load(struct allocations *allocations, struct source *source,
					struct allocations_request *request);
