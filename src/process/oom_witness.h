// Watches a process until it ends, to tell how: its exit code, and whether the kernel's OOM killer chose it.
//
// The kernel counts kills for each cgroup but names no victim, and a container's group is removed with the container.
// So the count is read over and over: a rise that the process outlives was a neighbour's.
#pragma once

#include "process/process.h"

/** What was seen around the end of a process. */
struct oom_evidence {
	int exit_code;   // 128 + N for signal N, or -1 if unknown
	uint64_t kills;  // since it was last seen alive
	bool is_own;     // they are its own group's, and not the whole machine's
	unsigned rivals; // processes of the group that ended with it, and were no smaller
	// When it was last seen alive. The limit is the machine's memory if there is no other, and `used` is then 0.
	uint64_t resident, used, limit;
};

enum oom_verdict {
	OOM_NO,
	OOM_PROBABLY,
	OOM_YES,
};

/** With OOM_PROBABLY, *@doubt is a constant that says what is not known; else it is "". */
enum oom_verdict oom_judge(const struct oom_evidence *evidence, const char **doubt);

struct process_end {
	int64_t time; // by clock_now()
	int exit_code;
	uint64_t resident; // when it was last seen alive
	enum oom_verdict oom;
	const char *doubt;
	uint64_t limit; // that it was killed at; 0 if the machine ran out of memory
};

/** For one thread at a time. */
struct oom_witness;

/** @process must outlive it. */
NEVER_NULL struct oom_witness *oom_witness_create(const struct process *process);
/** Accepts NULL. */
void oom_witness_destroy(struct oom_witness *witness);

/** Call it several times a second. Tells whether the process has ended, or been sent SIGKILL. */
bool oom_witness_poll(struct oom_witness *witness);

/** From now on it may be calm, and then takes its costlier readings less often. */
void oom_witness_be_frugal(struct oom_witness *witness);
/** Whether it is frugal, and less than half of the limit is in use. */
bool oom_witness_is_calm(const struct oom_witness *witness);

/** Becomes readable when oom_witness_poll() is urgent. -1 once that has told of the end, and on an old kernel. */
int oom_witness_alarm(const struct oom_witness *witness);

/** For a process that is ending. Waits a moment for its exit code, unless the caller knows it: else that is -1. */
struct process_end oom_witness_conclude(struct oom_witness *witness, int exit_code);
