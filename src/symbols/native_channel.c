#include "symbols/native_channel.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/reader.h"

union descriptor_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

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

	struct msghdr packet = { .msg_iov = &(struct iovec){ bytes.data, bytes.size }, .msg_iovlen = 1 };
	union descriptor_space space = { .bytes = { 0 } };
	if (message->fd >= 0) {
		space.header.cmsg_len = CMSG_LEN(sizeof(int));
		space.header.cmsg_level = SOL_SOCKET;
		space.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&space.header), &message->fd, sizeof(int));
		packet.msg_control = &space;
		packet.msg_controllen = sizeof(space);
	}
	return TEMP_FAILURE_RETRY(sendmsg(channel->socket, &packet, MSG_NOSIGNAL)) == (ssize_t)bytes.size;
}

bool native_channel_receive(struct native_channel *channel, int64_t timeout, struct native_message *ret)
{
	struct pollfd wanted = { .fd = channel->socket, .events = POLLIN };
	struct timespec span = clock_timespec(timeout);
	if (TEMP_FAILURE_RETRY(ppoll(&wanted, 1, &span, NULL)) <= 0)
		return false;

	union descriptor_space space = { .bytes = { 0 } };
	struct msghdr packet = {
		.msg_iov = &(struct iovec){ channel->received, sizeof(channel->received) },
		.msg_iovlen = 1,
		.msg_control = &space,
		.msg_controllen = CMSG_LEN(sizeof(int)),
	};
	ssize_t size = TEMP_FAILURE_RETRY(recvmsg(channel->socket, &packet, MSG_CMSG_CLOEXEC));
	if (size < 0)
		return false;
	AUTO(drop_fd) int fd = -1;
	if (space.header.cmsg_len == CMSG_LEN(sizeof(int)) && space.header.cmsg_type == SCM_RIGHTS)
		memcpy(&fd, CMSG_DATA(&space.header), sizeof(int));

	struct reader bytes = reader_over(channel->received, (size_t)size);
	ret->kind = reader_u8(&bytes);
	ret->file = reader_u32(&bytes);
	ret->number = reader_u64(&bytes);
	ret->text = reader_c_string(&bytes);
	ret->source = reader_c_string(&bytes);
	ret->fd = bytes.failed ? -1 : take_fd(&fd);
	return !bytes.failed;
}
