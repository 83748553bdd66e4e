// A small process that cuts an event session while heapwhy is stopped. A runtime that is exiting waits until it has
// written out its sessions, and so would wait for as long as nobody reads them.
#pragma once

#include <sys/types.h>

/** Gives its pid, or 0 if it could not start. It dies with the calling thread. */
pid_t feed_guard_start(int socket);

/** Accepts 0. */
void drop_feed_guard(pid_t *guard);
