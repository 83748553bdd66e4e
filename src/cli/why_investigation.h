// What `why` gathers, from the sources or the command that its arguments name.
#pragma once

#include "analysis/site_history.h"
#include "cli/profile_input.h"
#include "query/why.h"

struct why_options {
	bool no_native;
	struct time_options time; // of a recording
};

struct investigation {
	const struct arguments *arguments;
	struct why_options watch;
	struct diagnosis_options options; // may be changed before it runs
	struct source *sources[2];        // of the operands, or NULL
	struct history history;
	struct site_history sites;
	struct diagnosis diagnosis;
	struct why_question question;
	struct answer answer; // gets the warnings

	// How a watch ended, if that was before its time.
	bool is_interrupted, has_target_ended;
	bool has_given_up; // since too many snapshots failed
	int exit_code;     // of a command that ended by itself

	bool has_rival; // see recorder_status
};

/** @why must not move afterwards. */
void investigation_init(struct investigation *why, const struct arguments *arguments, struct why_options watch);

/** Reads or watches what the operands or the words after "--" name, and leaves `question` ready for query_why(). */
MUST_USE struct error *investigation_run(struct investigation *why);

void investigation_deinit(struct investigation *why);

// For a watch.

/** Adds @snapshot to the history. @label, which may be NULL, goes before its warnings. */
MUST_USE struct error *investigation_examine(struct investigation *why, const struct snapshot *snapshot,
					     const char *label, bool is_live, enum snapshot_place place);

/** After the last snapshot. The ticks of `sites` refer to @activity, which may be NULL. */
void investigation_conclude(struct investigation *why, const struct activity *activity);
