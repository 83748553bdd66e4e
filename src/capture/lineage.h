// The processes that a TARGET means over time, as it is restarted.
//
// A name or a container id means whatever it matches. A restart changes a pid, and under Kubernetes the container's id
// too, so there the next process is a new one with the same command line and user, and in the same pod if in any.
#pragma once

#include "capture/targets.h"

/** Zeroed but for the argument, it has had no process yet. */
struct lineage {
	const char *argument; // NULL for the only .NET process

	// Private, and of its last process:
	struct buffer words;
	uint64_t user;
	pid_t pid;
	char *pod;
	int64_t earliest_start; // of the next, since the machine's
};

void lineage_deinit(struct lineage *lineage);

/** @process is its present one. */
void lineage_follow(struct lineage *lineage, const struct process *process);

/** That has just ended. */
void lineage_note_end(struct lineage *lineage);

/** Whether @target, which has started its runtime, could be the next. So could the last, while it lives. */
bool lineage_admits(const struct lineage *lineage, const struct target *target);
