// The child process behind pause.h.
#pragma once

#include "process/process.h"

/** Sent once over the channel. */
struct tracer_report {
	int64_t started_at;
	int32_t os_code; // errno of a failure, or 0 when all threads stand still
	uint32_t thread_count;
};

enum tracer_exit {
	TRACER_RELEASED,
	TRACER_FAILED,
	TRACER_PARENT_SUSPENDED,
};

struct tracer_job {
	const struct process *process;
	int64_t limit; // the kernel kills the tracer this long after it starts
	pid_t parent;
	int channel;     // a socket; the tracer exits when the other end is closed
	int thread_file; // gets a struct thread for each thread: a file, since writing to a socket could block
};

/** To be called in a new child. */
__attribute__((noreturn)) void tracer_run(const struct tracer_job *job);
