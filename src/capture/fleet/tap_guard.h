// One small process that cuts any number of event sessions while heapwhy is stopped, for the reason that
// capture/recorder/feed_guard.h gives. A guard of that kind for each session would cost a node too many processes.
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct tap_guard {
	pid_t pid;
	int channel;
};
#define TAP_GUARD_NONE ((struct tap_guard){ .channel = -1 })

/** Call it early: the guard keeps the memory that heapwhy has at that moment. */
MUST_USE struct error *tap_guard_init(struct tap_guard *guard);
void tap_guard_deinit(struct tap_guard *guard);

/** The guard keeps a copy of @socket until either end has called shutdown(). False if it could not be told. */
bool tap_guard_add(const struct tap_guard *guard, int socket);
