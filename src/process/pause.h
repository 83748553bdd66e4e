// Stops every thread of a process for a bounded time.
//
// The threads are held by a small child of ours, the tracer, and run again when it exits, whatever the reason. It exits
// when we say so, at the limit, when we die, and when we are suspended. Nothing is written to the target.
#pragma once

#include "process/process.h"
#include "process/thread.h"

struct pause {
	int64_t started_at, deadline; // by clock_now()
	int64_t duration;             // set by pause_end()
	// Private:
	const struct process *process;
	int64_t limit;
	pid_t tracer;
	int channel;
};
#define PAUSE_NONE ((struct pause){ .channel = -1 })

/** Stops the process for at most @limit, and replaces @threads by its threads. Their `id` is left to the caller. */
MUST_USE struct error *pause_begin(struct pause *pause, const struct process *process, int64_t limit,
				   struct thread_vec *threads);

/** Lets the process run. *@held tells whether it stood still until now; it has not if heapwhy was suspended. */
MUST_USE struct error *pause_end(struct pause *pause, bool *held);

/** Lets the process run if it does not yet. */
void pause_deinit(struct pause *pause);

NEVER_NULL struct error *pause_overrun_error(const struct pause *pause);
