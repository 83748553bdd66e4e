// Finds the diagnostics socket of a process, through its own TMPDIR, root and pid namespace.
#pragma once

#include "eventpipe/ipc.h"
#include "process/process.h"

/** If there is no socket, the error says why. Nothing is sent yet. */
MUST_USE struct error *diagnostics_open(const struct process *process, struct ipc **ret);

/** The value that @name had in the environment when the process started, to free(); or NULL. */
char *diagnostics_target_variable(const struct process *process, const char *name);

/** The variable that has turned the socket off, to free(); or NULL. */
char *diagnostics_disabling_variable(const struct process *process);
