#include <string.h>
#include <unistd.h>

#include "dac_host/host.h"

uint16_t name_buffer[DAC_MAX_NAME];

static uint8_t pending[64 * 1024];
static size_t pending_size;

void channel_receive(void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = read(DAC_HOST_SOCKET, (uint8_t *)data + done, size - done);
		if (got <= 0)
			_exit(0);
		done += (size_t)got;
	}
}

void channel_flush(void)
{
	for (size_t done = 0; done < pending_size;) {
		ssize_t put = write(DAC_HOST_SOCKET, pending + done, pending_size - done);
		if (put <= 0)
			_exit(0);
		done += (size_t)put;
	}
	pending_size = 0;
}

void channel_send(enum dac_message_kind kind, const void *data, size_t size)
{
	const struct dac_message message = { kind, (uint32_t)size };
	if (sizeof(message) + size > sizeof(pending) - pending_size)
		channel_flush();
	memcpy(pending + pending_size, &message, sizeof(message));
	if (size)
		memcpy(pending + pending_size + sizeof(message), data, size);
	pending_size += sizeof(message) + size;
}

size_t channel_fetch(enum dac_message_kind kind, uint64_t subject, void *data, size_t size)
{
	const struct dac_question question = { subject, size };
	channel_send(kind, &question, sizeof(question));
	channel_flush();
	uint64_t count;
	channel_receive(&count, sizeof(count));
	channel_receive(data, count);
	return count;
}

void emit_name(hresult result)
{
	uint32_t units = 0;
	while (result >= 0 && units < DAC_MAX_NAME && name_buffer[units])
		units++;
	EMIT(units);
	channel_send(DAC_MESSAGE_PART, name_buffer, units * sizeof(*name_buffer));
	name_buffer[0] = 0;
}
