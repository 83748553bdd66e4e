// Runs the command of `check` to its end, with snapshots while it runs and one as it exits.
#pragma once

#include "cli/command.h"
#include "query/check_rules.h"

MUST_USE struct error *check_launch(struct check *check, const struct arguments *arguments);

/** Sets the check's doubt if the run was cut short by a signal to heapwhy, or @words ended with a failure. */
void check_note_end(struct check *check, char **words, bool is_interrupted, int exit_code);

/** The same for a command that ran a .NET program beside the one that was checked. */
void check_note_rival(struct check *check);
