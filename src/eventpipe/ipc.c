// The commands that are one request and one reply.
#include "eventpipe/ipc_channel.h"

struct call {
	struct buffer request, reply;
	struct reader payload;
};

static void call_deinit(struct call *call)
{
	buffer_deinit(&call->request);
	buffer_deinit(&call->reply);
}

static struct error *make_call(struct ipc *ipc, enum ipc_command command, struct call *call, int64_t timeout)
{
	AUTO(drop_fd) int fd = -1;
	TRY(ipc_send(ipc, command, &call->request, &fd));
	struct ipc_wait wait = ipc_wait_begin(ipc, timeout);
	return ipc_receive(&wait, fd, &call->reply, &call->payload);
}

/** Tries @commands in turn, until the runtime knows one. */
static struct error *call_newest(struct ipc *ipc, const enum ipc_command *commands, size_t count, struct call *call,
				 int64_t timeout)
{
	for (size_t i = 0;; i++) {
		struct error *error = make_call(ipc, commands[i], call, timeout);
		if (!error || error->kind != ERROR_UNSUPPORTED || i + 1 == count)
			return error;
		error_destroy(error);
	}
}

/** For a reply that is an HRESULT. */
static struct error *check_result(struct call *call)
{
	uint32_t result = reader_u32(&call->payload);
	return result ? ipc_refusal(result, "") : NULL;
}

struct error *ipc_process_info(struct ipc *ipc, struct ipc_process_info *info)
{
	static const enum ipc_command commands[] = { IPC_PROCESS_INFO_2, IPC_PROCESS_INFO_1 };
	AUTO(call_deinit) struct call call = { 0 };
	*info = (struct ipc_process_info){ 0 };
	TRY(call_newest(ipc, commands, ARRAY_LENGTH(commands), &call, ipc->timeout));
	return ipc_parse_process_info(call.payload, info);
}

struct error *ipc_ping(struct ipc *ipc)
{
	AUTO(call_deinit) struct call call = { 0 };
	struct error *error = make_call(ipc, IPC_PROCESS_INFO_1, &call, ipc->timeout);
	if (error && error->kind == ERROR_UNSUPPORTED && call.reply.size) // that is an answer too
		error_destroy(TAKE(error));
	return error;
}

struct error *ipc_resume(struct ipc *ipc)
{
	AUTO(call_deinit) struct call call = { 0 };
	TRY(make_call(ipc, IPC_RESUME, &call, ipc->timeout));
	ipc_port_release_others(ipc);
	return NULL;
}

struct error *ipc_dump(struct ipc *ipc, const char *path, enum ipc_dump_type type, unsigned flags, int64_t timeout)
{
	// The first version knows only the flag for logging; the third also explains a failure.
	static const enum ipc_command commands[] = { IPC_DUMP_3, IPC_DUMP_2, IPC_DUMP_1 };
	AUTO(call_deinit) struct call call = { 0 };
	ipc_append_string(&call.request, path);
	buffer_append_u32(&call.request, type);
	buffer_append_u32(&call.request, flags);
	TRY(ipc_ping(ipc));
	TRY(call_newest(ipc, commands, ARRAY_LENGTH(commands) - (flags > IPC_DUMP_LOG), &call, timeout));
	return check_result(&call);
}

struct error *ipc_attach_profiler(struct ipc *ipc, const char class_id[IPC_CLASS_ID_SIZE], const char *path)
{
	AUTO(call_deinit) struct call call = { 0 };
	buffer_append_u32(&call.request, (uint32_t)(ipc->timeout / MILLISECOND));
	buffer_append(&call.request, class_id, IPC_CLASS_ID_SIZE);
	ipc_append_string(&call.request, path);
	buffer_append_u32(&call.request, 1); // data for the profiler, which some runtimes cannot do without
	buffer_append_u8(&call.request, 0);
	TRY(ipc_ping(ipc));
	TRY(make_call(ipc, IPC_ATTACH_PROFILER, &call, ipc->timeout));
	return check_result(&call);
}
