// Keeps any number of targets recorded, through their restarts, until it is told to stop.
#pragma once

#include "capture/lineage.h"
#include "cli/watch_shift.h"
#include "cli/watch_store.h"

struct watched {
	struct lineage lineage;
	struct watch_shift *shift; // NULL while it waits for a process
	char *name;                // of its last process, or NULL
	bool was_recorded, is_announced;
	pid_t failed; // a process that could not be recorded
	int64_t retry_at;
};
DEFINE_VEC(watched_vec, struct watched);

/** A recording that is complete. */
struct watch_result {
	char *path, *name;
	pid_t pid;
	struct fate fate;
};
DEFINE_VEC(watch_result_vec, struct watch_result);

/** The caller sets the first three. */
struct watch {
	struct record_plan plan; // of each recording, but for the duration, which is that of them all
	struct watch_store store;
	bool with_keys;

	struct watched_vec targets;
	struct watch_result_vec results; // those whose files are still there, the oldest first
	struct string_pool failures;     // the first of those that left a process unrecorded for a while
	int64_t next_search;
	bool has_warned_of_hidden;
};

/** @argument is a TARGET, which need not be there yet unless it is a pid. It must outlive the watch. */
void watch_add(struct watch *watch, const char *argument);

/** Fails if an argument is ambiguous, or if it has only one target and cannot record that. */
MUST_USE struct error *watch_run(struct watch *watch);

void watch_deinit(struct watch *watch);
