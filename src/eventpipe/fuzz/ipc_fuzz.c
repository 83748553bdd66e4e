// Takes the input as what a runtime sends: a greeting, or replies one after the other.
#include "base/fuzz.h"
#include "eventpipe/ipc_channel.h"

static void receive_replies(int fd)
{
	AUTO(drop_ipc) struct ipc *ipc = ipc_create(-1, 0);
	AUTO(buffer_deinit) struct buffer reply = { 0 };
	struct ipc_wait wait = ipc_wait_begin(ipc, IPC_FOREVER);
	for (struct reader payload; !error_discard(ipc_receive(&wait, fd, &reply, &payload));) {
		AUTO(ipc_process_info_deinit) struct ipc_process_info info = { 0 };
		if (!error_discard(ipc_parse_process_info(payload, &info)) && (!info.command_line || !info.version))
			abort();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint64_t instance;
	ipc_parse_greeting(reader_over(data, size), &instance);

	AUTO(drop_memory) char *text = xstrndup((const char *)data, size);
	AUTO(buffer_deinit) struct buffer request = { 0 };
	ipc_append_string(&request, text);

	AUTO(drop_fd) int fd = fuzz_file_create(data, size);
	lseek(fd, 0, SEEK_SET);
	receive_replies(fd);
	return 0;
}
