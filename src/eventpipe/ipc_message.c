#include "eventpipe/ipc_message.h"

#include "base/hash.h"
#include "eventpipe/nettrace_fields.h"

#define MESSAGE_MAGIC "DOTNET_IPC_V1"
#define GREETING_MAGIC "ADVR_V1"
#define COOKIE_SIZE 16
#define REPLY_SET 0xff
#define REPLY_OK 0
#define UNKNOWN_COMMAND 0x80131385u

void ipc_append_string(struct buffer *payload, const char *text)
{
	AUTO(buffer_deinit) struct buffer units = { 0 };
	if (text)
		nettrace_append_string(&units, text);
	buffer_append_u32(payload, (uint32_t)(units.size / 2));
	buffer_append(payload, units.data, units.size);
}

static char *read_string(struct reader *r)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	size_t units = reader_checked_count(r, reader_u32(r), 2);
	const uint8_t *bytes = reader_bytes(r, units * 2);
	if (units)
		buffer_append_utf16(&text, bytes, units - 1);
	return buffer_take_text(&text);
}

struct error *ipc_make_request(enum ipc_command command, const struct buffer *payload, struct buffer *message)
{
	size_t size = IPC_HEADER_SIZE + (payload ? payload->size : 0);
	if (size > UINT16_MAX)
		return error_hint(error_usage("the request takes %zu bytes, and a runtime accepts 65535", size),
				  "Name fewer providers, or give them shorter arguments.");
	message->size = 0;
	buffer_append(message, MESSAGE_MAGIC, sizeof(MESSAGE_MAGIC));
	buffer_append_u16(message, (uint16_t)size);
	buffer_append_u8(message, (uint8_t)(command >> 8));
	buffer_append_u8(message, (uint8_t)command);
	buffer_append_u16(message, 0);
	if (payload)
		buffer_append(message, payload->data, payload->size);
	return NULL;
}

static bool read_magic(struct reader *r, const char *magic)
{
	const uint8_t *bytes = reader_bytes(r, strlen(magic) + 1);
	return bytes && memcmp(bytes, magic, strlen(magic) + 1) == 0;
}

static struct error *malformed(const char *what)
{
	return error_hint(error_corrupt("%s", what),
			  "Check that the socket is the diagnostics port of a .NET runtime.");
}

struct error *ipc_reply_size(const uint8_t *header, size_t *size)
{
	struct reader r = reader_over(header, IPC_HEADER_SIZE);
	bool has_magic = read_magic(&r, MESSAGE_MAGIC);
	*size = reader_u16(&r);
	if (!has_magic || *size < IPC_HEADER_SIZE || reader_u8(&r) != REPLY_SET)
		return malformed("the answer is not in the diagnostics protocol");
	return NULL;
}

struct error *ipc_refusal(uint32_t code, const char *detail)
{
	static const struct {
		uint32_t code;
		const char *meaning;
	} meanings[] = {
		{ UNKNOWN_COMMAND, "does not know the command" },     { 0x80131384, "could not read the request" },
		{ 0x80131515, "does not support the request" },       { 0x80070057, "rejected an argument" },
		{ 0x8013135b, "has not got far enough in starting" }, { 0x8007000e, "is out of memory" },
	};
	const char *meaning = "failed";
	for (size_t i = 0; i < ARRAY_LENGTH(meanings); i++)
		if (meanings[i].code == code)
			meaning = meanings[i].meaning;
	AUTO(drop_memory) char *number = code ? xasprintf(" (0x%08x)", code) : xstrdup(""); // .NET 6 fails with 0
	return error_create(code == UNKNOWN_COMMAND ? ERROR_UNSUPPORTED : ERROR_OS, "the runtime %s%s%s%s", meaning,
			    number, *detail ? ": " : "", detail);
}

struct error *ipc_open_reply(const struct buffer *reply, struct reader *payload)
{
	*payload = reader_over(reply->data, reply->size);
	reader_seek(payload, IPC_HEADER_SIZE - 3);
	unsigned id = reader_u8(payload);
	reader_u16(payload);
	if (id == REPLY_OK && !payload->failed)
		return NULL;
	uint32_t code = reader_u32(payload);
	if (payload->failed)
		return malformed("the runtime's answer is cut short");
	AUTO(drop_memory) char *detail = read_string(payload);
	for (size_t length = strlen(detail); length && detail[length - 1] == '\n';)
		detail[--length] = 0;
	for (char *newline = detail; (newline = strchr(newline, '\n'));)
		*newline = ' ';
	return ipc_refusal(code, detail);
}

struct error *ipc_parse_process_info(struct reader payload, struct ipc_process_info *info)
{
	info->pid = reader_u64(&payload);
	reader_bytes(&payload, COOKIE_SIZE);
	info->command_line = read_string(&payload);
	info->os = read_string(&payload);
	info->architecture = read_string(&payload);
	bool is_whole = !payload.failed;
	info->assembly = read_string(&payload);
	info->version = read_string(&payload);
	if (is_whole)
		return NULL;
	ipc_process_info_deinit(info);
	return malformed("the runtime's description of itself is cut short");
}

void ipc_process_info_deinit(struct ipc_process_info *info)
{
	free(info->command_line);
	free(info->os);
	free(info->architecture);
	free(info->assembly);
	free(info->version);
	*info = (struct ipc_process_info){ 0 };
}

bool ipc_parse_greeting(struct reader greeting, uint64_t *instance)
{
	bool has_magic = read_magic(&greeting, GREETING_MAGIC);
	const uint8_t *identity = reader_bytes(&greeting, COOKIE_SIZE + sizeof(uint64_t)); // with the pid
	if (!has_magic || !identity)
		return false;
	*instance = hash_bytes(identity, COOKIE_SIZE + sizeof(uint64_t));
	return true;
}
