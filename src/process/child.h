// A program that heapwhy starts.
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
/** Gives this process that rank back, and tells whether it could. */
bool child_restore_oom_rank(void);

/**
 * Runs @words, found through PATH, with @variable ("NAME=value") added to our environment. Unless it @shares_io, it
 * has /dev/null for its streams and a process group of its own, so that Ctrl-C reaches heapwhy alone.
 * It gets SIGTERM when heapwhy dies.
 */
MUST_USE struct error *child_start(struct child *child, char **words, char *variable, bool shares_io);

struct child_plan {
	char **words;           // up to NULL
	char *const *variables; // "NAME=value", up to NULL
	const char *folder;     // to run in, or NULL for ours
	bool output_to_error;   // its standard output is our standard error
};

/**
 * Runs a program as if heapwhy were not there: with our streams, in our process group, and on after our death.
 * If it cannot be run, the exit code is a shell's: 127 if it is not found, else 126.
 */
MUST_USE struct error *child_start_free(struct child *child, const struct child_plan *plan);

/** The same, but it gets SIGTERM when heapwhy dies. */
MUST_USE struct error *child_start_bound(struct child *child, const struct child_plan *plan);

/** Waits up to @timeout for it to end, and tells whether it has. */
bool child_wait(struct child *child, int64_t timeout);

/** Ends it if it still runs: with SIGTERM, and with SIGKILL if that takes too long. */
void child_deinit(struct child *child);
