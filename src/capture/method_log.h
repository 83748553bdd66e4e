// Keeps the names of a process's methods coming while it is traced.
//
// A runtime lists its methods only when a session ends, which one that is killed never sees. So a short session is
// ended first, for the methods that exist, and another then runs beside the user's for those that are compiled later.
// Both go into the user's trace as the events of a rundown at the start, which other readers know too.
#pragma once

#include "eventpipe/nettrace_writer.h"
#include "eventpipe/session.h"

struct method_log;

/** A runtime that waits at its start has no methods yet. */
MUST_USE struct error *method_log_start(struct ipc *ipc, bool is_running, struct method_log **ret);
/** Accepts NULL. */
void method_log_destroy(struct method_log *log);

static inline void drop_method_log(struct method_log **log)
{
	method_log_destroy(*log);
}

/** Adds what has come since the last call to @writer, at @ticks. Does not wait. */
void method_log_pass_on(struct method_log *log, struct nettrace_writer *writer, int64_t ticks);

/** Ends the session. Its last events can then be passed on. */
void method_log_stop(struct method_log *log);
