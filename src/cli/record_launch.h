// Records a command that heapwhy starts, and stands in for it until it ends: signals and the exit code pass through.
#pragma once

#include "cli/record_loop.h"

struct launch_plan {
	char **words;       // up to NULL
	const char *folder; // or NULL
	bool no_keys;
	bool may_lose_a_key; // see record_keys_begin()
};

/**
 * Returns when the command has ended, with its code in *@exit_code; that is 0 if it died of the SIGTERM that q or the
 * duration brought. Where the recording fails, the command runs on, and the error is also told at once. If the
 * command cannot be run, *@exit_code is 126 or 127; after any other error it is 1.
 */
MUST_USE struct error *record_launched(struct record_loop *loop, const struct launch_plan *plan, int *exit_code);
