// Passes the signals that heapwhy gets on to a child, at once and once each. SIGUSR1 is not among them.
#pragma once

#include <sys/types.h>

#include "base/common.h"

/** Call it before the child starts. Signals that come meanwhile are kept for it. */
void record_relay_begin(void);

void record_relay_to(pid_t child);

/** Whether SIGINT or SIGTERM has come. */
bool record_relay_saw_stop(void);

/** The child has been reaped, and its pid may be another's. */
void record_relay_end(void);
