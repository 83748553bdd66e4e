#include "base/packet.h"

#include <errno.h>
#include <sys/socket.h>

union descriptor_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

bool packet_send(int socket, const void *data, size_t size, int fd, int flags)
{
	struct msghdr packet = { .msg_iov = &(struct iovec){ (void *)data, size }, .msg_iovlen = 1 };
	union descriptor_space space = { .bytes = { 0 } };
	if (fd >= 0) {
		space.header.cmsg_len = CMSG_LEN(sizeof(fd));
		space.header.cmsg_level = SOL_SOCKET;
		space.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&space.header), &fd, sizeof(fd));
		packet.msg_control = &space;
		packet.msg_controllen = sizeof(space);
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &packet, flags | MSG_NOSIGNAL)) == (ssize_t)size;
}

ssize_t packet_receive(int socket, void *data, size_t size, int *fd)
{
	union descriptor_space space = { .bytes = { 0 } };
	struct msghdr packet = {
		.msg_iov = &(struct iovec){ data, size },
		.msg_iovlen = 1,
		.msg_control = &space,
		.msg_controllen = CMSG_LEN(sizeof(*fd)), // the padding would let in a second
	};
	ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &packet, MSG_CMSG_CLOEXEC));
	*fd = -1;
	if (space.header.cmsg_len == CMSG_LEN(sizeof(*fd)) && space.header.cmsg_type == SCM_RIGHTS)
		memcpy(fd, CMSG_DATA(&space.header), sizeof(*fd));
	return got;
}
