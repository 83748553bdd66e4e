#include "eventpipe/ipc_profiler.h"

#include "eventpipe/ipc_channel.h"

#define ATTACH_PROFILER ((enum ipc_command)0x0301)
#define GUID_SIZE 16

struct error *ipc_attach_profiler(struct ipc *ipc, const void *class_id, const char *path)
{
	AUTO(buffer_deinit) struct buffer request = { 0 };
	AUTO(buffer_deinit) struct buffer reply = { 0 };
	buffer_append_u32(&request, (uint32_t)(ipc->timeout / MILLISECOND));
	buffer_append(&request, class_id, GUID_SIZE);
	ipc_append_string(&request, path);
	buffer_append_u32(&request, 1); // data for the profiler, which some runtimes cannot do without
	buffer_append_u8(&request, 0);

	AUTO(drop_fd) int fd = -1;
	TRY(ipc_ping(ipc));
	TRY(ipc_send(ipc, ATTACH_PROFILER, &request, &fd));
	struct ipc_wait wait = ipc_wait_begin(ipc, ipc->timeout);
	struct reader payload;
	TRY(ipc_receive(&wait, fd, &reply, &payload));
	uint32_t result = reader_u32(&payload);
	return result ? ipc_refusal(result, "") : NULL;
}
