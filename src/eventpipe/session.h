// An EventPipe session: a runtime streams the events that were asked for, until it is told to stop or exits.
//
//	TRY(session_start(ipc, &options, trace, &session));
//	while (!session_has_ended(session) && wanted())
//		TRY(session_read(session, 100 * MILLISECOND));
//	TRY(session_stop(session));
#pragma once

#include "eventpipe/ipc.h"
#include "eventpipe/nettrace.h"

struct session_provider {
	const char *name;
	uint64_t keywords;
	uint32_t level;
	const char *arguments; // "key=value;key=value", or NULL
};
DEFINE_VEC(session_provider_vec, struct session_provider);

/** The only events of one provider that are wanted. */
struct session_filter {
	const char *provider;
	const uint32_t *ids;
	size_t id_count;
};

struct session_options {
	const struct session_provider *providers;
	size_t provider_count;
	uint32_t buffer_mb;        // the most that the target buffers; 0 is 256
	bool rundown;              // list methods and modules at the end
	uint64_t rundown_keywords; // 0 is the runtime's choice, which is all that .NET 8 and older can do
	bool no_stacks;            // a saving, ignored by runtimes that cannot
	bool lossless;             // the target waits when the buffer is full; ERROR_UNSUPPORTED before .NET 11
	int64_t timeout;           // for starting and stopping, if it is to be longer than the ipc's: a heap walk
	const struct session_filter *filter; // a saving, ignored before .NET 10; or NULL
};

struct session;

/** The stream will be fed to @trace. It and @ipc must outlive the session. */
MUST_USE struct error *session_start(struct ipc *ipc, const struct session_options *options, struct nettrace *trace,
				     struct session **ret);
/** Closes the connection; a runtime ends a session that was not stopped when it next writes. Accepts NULL. */
void session_destroy(struct session *session);

static inline void drop_session(struct session **session)
{
	session_destroy(*session);
}

/** For the caller's own poll(): when it is readable, call session_read() with no wait. */
int session_fd(const struct session *session);

/** Waits up to @wait for bytes, less on a signal, and feeds those that came. Silence is no error. */
MUST_USE struct error *session_read(struct session *session, int64_t wait);

/** Whether the stream is over, as when the target has exited. The trace has then been finished. */
bool session_has_ended(const struct session *session);

/**
 * Asks the runtime to stop, and reads the rest of the stream, with the rundown. A target that has exited is no error.
 * The trace is finished even after a time-out, so that what came can be used.
 */
MUST_USE struct error *session_stop(struct session *session);
