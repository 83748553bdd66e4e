// Records an EventPipe session to a .nettrace. When stacks are sampled it adds what makes them a CPU profile that
// stands on its own: the methods at the start, each thread's CPU time, and at the end the source lines.
//
// The file gets its name as soon as it is readable and grows a block at a time, so whatever ends the recording, all
// that came until then is there.
#pragma once

#include "eventpipe/session.h"
#include "process/process.h"

struct trace_request {
	const char *path; // "-" is standard output
	struct session_options session;
	struct ipc *ipc;
	const struct process *process; // NULL if it is not visible from here
	bool is_running;               // rather than waiting at its start
	const char *symbols;           // the user's --symbols, or NULL

	struct nettrace_sink observer; // its `kind` and `event` see the session's events
};

struct trace_recorder;

/** What @request points to must outlive the recorder. */
MUST_USE struct error *trace_recorder_start(const struct trace_request *request, struct trace_recorder **ret);
/** Accepts NULL. */
void trace_recorder_destroy(struct trace_recorder *recorder);

static inline void drop_trace_recorder(struct trace_recorder **recorder)
{
	trace_recorder_destroy(*recorder);
}

/** Records for up to a tenth of a second. After an error, only trace_recorder_finish() may follow. */
MUST_USE struct error *trace_recorder_step(struct trace_recorder *recorder);

/** Whether the target has ended the stream. */
bool trace_recorder_has_ended(const struct trace_recorder *recorder);
uint64_t trace_recorder_bytes(const struct trace_recorder *recorder);
const struct nettrace_summary *trace_recorder_summary(const struct trace_recorder *recorder);

/** Stops the session and completes the file, as far as @failure, which may be NULL and is passed on, allows. */
MUST_USE struct error *trace_recorder_finish(struct trace_recorder *recorder, struct error *failure);
