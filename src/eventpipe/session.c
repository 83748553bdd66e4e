#include "eventpipe/session.h"

#include <errno.h>

#include "eventpipe/ipc_channel.h"

#define DEFAULT_BUFFER_MB 256
#define DEFAULT_RUNDOWN_KEYWORDS 0x80020139u // what the commands without that field use
#define FORMAT_NETTRACE 1
#define STREAMING_SESSION 0
#define BLOCK_WHEN_FULL 1
#define READ_SIZE (64 * KIB)

// While stopping, the time limit starts again with each so many bytes, which a rundown brings and the trickle of a
// session that goes on does not; but only up to a multiple of the limit.
#define PROGRESS_BYTES (32 * KIB)
#define LONGEST_STOP_IN_LIMITS 30

struct session {
	struct ipc *ipc;
	struct nettrace *trace;
	int stream;
	uint64_t id;
	uint64_t received;
	int64_t timeout;
	bool has_ended;
};

static void append_filter(struct buffer *request, const struct session_provider *provider,
			  const struct session_filter *filter)
{
	size_t count = filter && strcmp(filter->provider, provider->name) == 0 ? filter->id_count : 0;
	buffer_append_u8(request, count > 0); // else the list, which is empty, is of events to leave out
	buffer_append_u32(request, (uint32_t)count);
	for (size_t i = 0; i < count; i++)
		buffer_append_u32(request, filter->ids[i]);
}

static void append_request(struct buffer *request, enum ipc_command command, const struct session_options *options)
{
	if (command >= IPC_COLLECT_5)
		buffer_append_u32(request, STREAMING_SESSION);
	buffer_append_u32(request, options->buffer_mb ? options->buffer_mb : DEFAULT_BUFFER_MB);
	buffer_append_u32(request, FORMAT_NETTRACE);
	uint64_t rundown_keywords = options->rundown_keywords ? options->rundown_keywords : DEFAULT_RUNDOWN_KEYWORDS;
	if (command >= IPC_COLLECT_4)
		buffer_append_u64(request, options->rundown ? rundown_keywords : 0);
	else
		buffer_append_u8(request, options->rundown);
	if (command >= IPC_COLLECT_3)
		buffer_append_u8(request, !options->no_stacks);
	buffer_append_u32(request, (uint32_t)options->provider_count);
	for (size_t i = 0; i < options->provider_count; i++) {
		const struct session_provider *provider = &options->providers[i];
		buffer_append_u64(request, provider->keywords);
		buffer_append_u32(request, provider->level);
		ipc_append_string(request, provider->name);
		ipc_append_string(request, provider->arguments && *provider->arguments ? provider->arguments : NULL);
		if (command >= IPC_COLLECT_5)
			append_filter(request, provider, options->filter);
	}
	if (command >= IPC_COLLECT_6)
		buffer_append_u32(request, BLOCK_WHEN_FULL);
}

/** The oldest command that can say all that was asked for. */
static enum ipc_command command_for(const struct session_options *options)
{
	if (options->lossless)
		return IPC_COLLECT_6;
	if (options->filter)
		return IPC_COLLECT_5;
	if (options->rundown && options->rundown_keywords)
		return IPC_COLLECT_4;
	return options->no_stacks ? IPC_COLLECT_3 : IPC_COLLECT_2;
}

static struct error *request_stream(struct session *session, enum ipc_command command,
				    const struct session_options *options)
{
	AUTO(buffer_deinit) struct buffer message = { 0 };
	append_request(&message, command, options);
	drop_fd(&session->stream);
	TRY(ipc_send(session->ipc, command, &message, &session->stream));
	struct ipc_wait wait = ipc_wait_begin(session->ipc, session->timeout);
	struct reader payload;
	TRY(ipc_receive(&wait, session->stream, &message, &payload));
	session->id = reader_u64(&payload);
	return session->id ? NULL : error_corrupt("the runtime gave the session no id");
}

static struct error *explain_start(struct error *error, const struct session_options *options)
{
	if (error && error->kind == ERROR_UNSUPPORTED && options->lossless)
		error = error_hint(error, "Only .NET 11 and later can wait instead of dropping events. Use a larger "
					  "buffer instead.");
	if (error && error->kind == ERROR_OS && !error->os_code)
		error = error_hint(error,
				   "Check the providers. A runtime also holds no more than 64 sessions at once.");
	return error_wrap(error, "starting an event session");
}

struct error *session_start(struct ipc *ipc, const struct session_options *options, struct nettrace *trace,
			    struct session **ret)
{
	AUTO(drop_session) struct session *session = xcalloc(1, sizeof(*session));
	*session = (struct session){ ipc, trace, .stream = -1, .timeout = MAX(ipc->timeout, options->timeout) };
	TRY(explain_start(ipc_ping(ipc), options));
	for (enum ipc_command command = command_for(options);; command--) {
		struct error *error = request_stream(session, command, options);
		if (!error)
			break;
		if (error->kind != ERROR_UNSUPPORTED || options->lossless || command == IPC_COLLECT_2)
			return explain_start(error, options);
		error_destroy(error);
	}
	*ret = TAKE(session);
	return NULL;
}

void session_destroy(struct session *session)
{
	if (!session)
		return;
	drop_fd(&session->stream);
	free(session);
}

int session_fd(const struct session *session)
{
	return session->stream;
}

bool session_has_ended(const struct session *session)
{
	return session->has_ended;
}

static struct error *end_stream(struct session *session)
{
	session->has_ended = true;
	if (!nettrace_summary(session->trace)->version)
		return ipc_gone(session->ipc);
	return nettrace_finish(session->trace);
}

struct error *session_read(struct session *session, int64_t wait)
{
	ipc_port_serve(session->ipc);
	if (session->has_ended || !socket_is_readable(session->stream, wait))
		return NULL;
	uint8_t bytes[READ_SIZE];
	ssize_t got = read(session->stream, bytes, sizeof(bytes));
	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return NULL;
	if (got <= 0)
		return end_stream(session);
	session->received += (size_t)got;
	struct error *error = nettrace_feed(session->trace, bytes, (size_t)got);
	if (error) {
		session->has_ended = true;
		return error;
	}
	return nettrace_summary(session->trace)->complete ? end_stream(session) : NULL;
}

/** A runtime that is exiting gives no answer, and ends the stream by itself. */
static struct error *unless_gone(struct error *error)
{
	if (error && error->kind == ERROR_NOT_FOUND)
		error_destroy(TAKE(error));
	return error;
}

/** The runtime answers only after it has written the rundown, which it can do only while we read. */
static struct error *stop_and_drain(struct session *session)
{
	AUTO(buffer_deinit) struct buffer message = { 0 };
	AUTO(drop_fd) int control = -1;
	buffer_append_u64(&message, session->id);
	TRY(unless_gone(ipc_send(session->ipc, IPC_STOP_TRACING, &message, &control)));

	struct ipc_wait wait = ipc_wait_begin(session->ipc, session->timeout);
	struct reader payload;
	const int64_t began = wait.since;
	for (uint64_t received = session->received; !session->has_ended;) {
		TRY(ipc_wait_check(&wait));
		TRY(session_read(session, IPC_WAIT_SLICE));
		if (session->received - received >= PROGRESS_BYTES &&
		    (clock_now() - began) / LONGEST_STOP_IN_LIMITS < session->timeout) {
			received = session->received;
			wait.since = clock_now();
		}
		if (control >= 0 && socket_is_readable(control, 0)) {
			TRY(unless_gone(ipc_receive(&wait, control, &message, &payload)));
			drop_fd(&control);
		}
	}
	// The trace is whole by now, but only the answer tells that the providers have been turned off.
	if (control >= 0)
		error_discard(ipc_receive(&wait, control, &message, &payload));
	return NULL;
}

struct error *session_stop(struct session *session)
{
	if (session->has_ended)
		return NULL;
	struct ipc *ipc = session->ipc;
	// The interrupt that made the caller stop must not also end the stopping.
	ipc->handled_interrupt = ipc->interrupt ? *ipc->interrupt : 0;
	struct error *error = stop_and_drain(session);
	ipc->handled_interrupt = 0;
	if (!session->has_ended)
		error_discard(end_stream(session));
	return error_wrap(error, "stopping the event session");
}
