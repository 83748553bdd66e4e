// What `run` and `attach` say at their end.
#pragma once

#include "cli/record_loop.h"

/** After record_loop_finish(). It goes to standard error if standard output @is_taken, or holds the recording. */
MUST_USE struct error *record_summary_print(const struct record_loop *loop, const struct arguments *arguments,
					    bool is_taken);
