// Findings that rest on the ticks of an activity: on what its sites hold, and on its readings.
#pragma once

#include "analysis/allocations.h"
#include "analysis/findings/finding.h"
#include "analysis/site_growth.h"

struct site_evidence {
	const struct site_history *history;
	const struct activity *activity;
	bool has_snapshots;
	struct stack_copier *copier; // from the activity's stacks to the findings'
	struct string_pool *strings; // for the finding's text
};

/** A finding with @trend, whose times are those of ticks, and @stack of the activity, which may be STACK_NONE. */
struct finding site_finding_make(const struct site_evidence *evidence, const struct trend *trend, uint32_t stack);

/** "Shop.Cart.Pay (Cart.cs:42)" for the innermost frame of @stack. */
const char *describe_frame(struct string_pool *strings, const struct profile *profile, uint32_t stack);
/** The same for the innermost in the user's code, if it has one. */
const char *describe_own_frame(struct string_pool *strings, const struct profile *profile, uint32_t stack);

/** What @site has allocated since the first checkpoint of @history. */
static inline int64_t site_allocated_lately(const struct site_history *history, uint32_t site)
{
	return history->latest.sites.items[site].allocated - checkpoint_state(history->stored, site).allocated;
}

struct finding explain_site_grower(const struct site_evidence *evidence, const struct site_grower *grower);

/** These give false unless the number of assemblies, or of sockets, keeps rising. */
bool find_dynamic_assemblies(const struct site_evidence *evidence, struct finding *ret);
bool find_unowned_sockets(const struct site_evidence *evidence, struct finding *ret);

/** Whether @finding is only what the runtime keeps for each assembly. */
bool finding_is_of_assemblies(const struct finding *finding, const struct profile *stacks);

/** Whether @finding is about more and more load contexts, or assemblies that may be theirs. */
bool finding_is_of_loading(const struct finding *finding, const struct profile *stacks);

/** Gives a finding that has no stack that of the site which most likely allocated its objects, if there is one. */
void finding_guess_stack(const struct site_evidence *evidence, struct finding *finding);
