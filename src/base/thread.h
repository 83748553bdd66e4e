// Threads that work in the background.
#pragma once

#include <pthread.h>

#include "base/error.h"

/** The new thread takes no signals: those are for the one that waits for them. */
MUST_USE struct error *thread_start(pthread_t *thread, void *(*run)(void *context), void *context);
