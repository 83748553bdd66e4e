// The bytes of requests to a runtime, and of its replies.
#pragma once

#include "base/buffer.h"
#include "base/reader.h"
#include "eventpipe/ipc.h"

#define IPC_HEADER_SIZE 20
#define IPC_GREETING_SIZE 34

/** The command set in the high byte, the id in the low. */
enum ipc_command {
	IPC_DUMP_1 = 0x0101,
	IPC_DUMP_2 = 0x0102,
	IPC_DUMP_3 = 0x0103,
	IPC_STOP_TRACING = 0x0201,
	IPC_COLLECT_2 = 0x0203,
	IPC_COLLECT_3 = 0x0204,
	IPC_COLLECT_4 = 0x0205,
	IPC_COLLECT_5 = 0x0206,
	IPC_COLLECT_6 = 0x0207,
	IPC_ATTACH_PROFILER = 0x0301,
	IPC_PROCESS_INFO_1 = 0x0400,
	IPC_RESUME = 0x0401,
	IPC_PROCESS_INFO_2 = 0x0404,
};

/** Appends UTF-8 @text as a count and UTF-16. NULL is the null string. */
void ipc_append_string(struct buffer *payload, const char *text);

/** Replaces @message. A NULL @payload is empty. */
MUST_USE struct error *ipc_make_request(enum ipc_command command, const struct buffer *payload, struct buffer *message);

/** The size of the whole reply that begins with the IPC_HEADER_SIZE bytes at @header. */
MUST_USE struct error *ipc_reply_size(const uint8_t *header, size_t *size);

/** Sets @payload, or gives the runtime's refusal: ERROR_UNSUPPORTED if it does not know the command. */
MUST_USE struct error *ipc_open_reply(const struct buffer *reply, struct reader *payload);

MUST_USE struct error *ipc_parse_process_info(struct reader payload, struct ipc_process_info *info);

/** What a runtime sends first when it connects to a port. *@instance tells runtimes apart. */
bool ipc_parse_greeting(struct reader greeting, uint64_t *instance);

/** The error for an HRESULT; @detail may be "". */
NEVER_NULL struct error *ipc_refusal(uint32_t code, const char *detail);
