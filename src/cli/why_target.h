// The process that `why` watches: one that runs, or a command that it starts. It is recorded where it can be.
#pragma once

#include "analysis/site_history.h"
#include "capture/recorder/recorder.h"
#include "process/child.h"
#include "query/answer.h"
#include "source/source.h"

/** The caller sets the first three. */
struct why_target {
	struct recorder_options options;
	struct tick_sink *ticks;
	struct answer *answer; // for warnings

	struct process *process; // NULL until a launch has one
	struct recorder *recorder;
	struct child child;
	bool has_runtime;
};

/** @argument is a TARGET. */
MUST_USE struct error *why_target_attach(struct why_target *target, const char *argument);

/** Its output goes to standard error. */
MUST_USE struct error *why_target_launch(struct why_target *target, char **words);

/** Learns which process a launch has led to, and whether that has a runtime yet. Tells whether the target has ended. */
bool why_target_poll(struct why_target *target);

MUST_USE struct error *why_target_snapshot(struct why_target *target, unsigned parts, struct snapshot **ret);

/** Stops recording, and ends a launched command. Gives what the ticks refer to, or NULL; @target owns it. */
const struct activity *why_target_finish(struct why_target *target);

void why_target_deinit(struct why_target *target);
