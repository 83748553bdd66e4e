// A program that heapwhy starts, and that does not outlive it.
#pragma once

#include <sys/types.h>

#include "base/error.h"

/** A zeroed child was never started. */
struct child {
	pid_t pid;
	bool ended;
	int exit_code; // once it has ended; 128 + N for signal N
};

/** Call it before heapwhy offers itself to the OOM killer, so that a child gets the rank that we were started with. */
void child_remember_oom_rank(void);

/**
 * Runs @words, found through PATH, with @variable ("NAME=value") added to our environment. Unless it @shares_io, it
 * has /dev/null for its streams and a process group of its own, so that Ctrl-C reaches heapwhy alone.
 */
MUST_USE struct error *child_start(struct child *child, char **words, char *variable, bool shares_io);

/** Waits up to @timeout for it to end, and tells whether it has. */
bool child_wait(struct child *child, int64_t timeout);

/** Ends it if it still runs: with SIGTERM, and with SIGKILL if that takes too long. */
void child_deinit(struct child *child);
