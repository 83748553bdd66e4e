#include "symbols/native_channel.h"

#include <errno.h>
#include <poll.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/packet.h"
#include "base/reader.h"

static void append_text(struct buffer *bytes, const char *text)
{
	if (text)
		buffer_append(bytes, text, strnlen(text, NATIVE_TEXT_SIZE));
	buffer_append_u8(bytes, 0);
}

bool native_channel_send(const struct native_channel *channel, const struct native_message *message)
{
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	buffer_append_u8(&bytes, message->kind);
	buffer_append_u32(&bytes, message->file);
	buffer_append_u64(&bytes, message->number);
	append_text(&bytes, message->text);
	append_text(&bytes, message->source);
	return packet_send(channel->socket, bytes.data, bytes.size, message->fd, 0);
}

bool native_channel_receive(struct native_channel *channel, int64_t timeout, struct native_message *ret)
{
	struct pollfd wanted = { .fd = channel->socket, .events = POLLIN };
	struct timespec span = clock_timespec(timeout);
	if (TEMP_FAILURE_RETRY(ppoll(&wanted, 1, &span, NULL)) <= 0)
		return false;

	AUTO(drop_fd) int fd = -1;
	ssize_t size = packet_receive(channel->socket, channel->received, sizeof(channel->received), &fd);
	if (size < 0)
		return false;
	struct reader bytes = reader_over(channel->received, (size_t)size);
	ret->kind = reader_u8(&bytes);
	ret->file = reader_u32(&bytes);
	ret->number = reader_u64(&bytes);
	ret->text = reader_c_string(&bytes);
	ret->source = reader_c_string(&bytes);
	ret->fd = bytes.failed ? -1 : take_fd(&fd);
	return !bytes.failed;
}
