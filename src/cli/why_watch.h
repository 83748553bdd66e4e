// What `why` gathers, and how it does so from a live process.
#pragma once

#include "analysis/site_history.h"
#include "cli/command.h"
#include "query/why.h"

#define WHY_PARTS (PART_SLOTS | PART_VALUES | PART_ORIGINS)

struct why_options {
	bool no_agent, no_native;
};

struct investigation {
	const struct arguments *arguments;
	struct history history;
	struct site_history sites;
	struct diagnosis diagnosis;
	struct why_question question;
	struct answer answer;
};

/** Adds @snapshot to the history. @label, which may be NULL, goes before its warnings. */
MUST_USE struct error *investigation_examine(struct investigation *why, const struct snapshot *snapshot,
					     const char *label, bool is_live, bool may_be_last);

/** After the last snapshot: completes the diagnosis by `sites`, whose ticks refer to @activity. */
void investigation_add_activity(struct investigation *why, const struct activity *activity);

/** Watches the command after "--", or else the process that the first operand means. */
MUST_USE struct error *investigation_watch(struct investigation *why);
