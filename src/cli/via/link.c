#include "cli/via/link.h"

#include <errno.h>
#include <fcntl.h>

#include "base/reader.h"

#define MOST_OTHERS 8
#define ALIVE_INTERVAL (250 * MILLISECOND)

void link_init(struct link *link, int from, int to)
{
	*link = (struct link){ .from = from, .to = to };
	fcntl(from, F_SETFL, fcntl(from, F_GETFL) | O_NONBLOCK);
	fcntl(to, F_SETFL, fcntl(to, F_GETFL) | O_NONBLOCK);
}

void link_deinit(struct link *link)
{
	drop_fd(&link->from);
	drop_fd(&link->to);
	buffer_deinit(&link->in);
	buffer_deinit(&link->out);
	*link = LINK_NONE;
}

void link_send(struct link *link, enum frame_kind kind, const void *data, size_t size)
{
	buffer_append_u8(&link->out, (uint8_t)kind);
	buffer_append_u32(&link->out, (uint32_t)size);
	buffer_append(&link->out, data, size);
}

void link_keep_alive(struct link *link)
{
	if (link_unsent(link) || clock_now() - link->alive_at < ALIVE_INTERVAL)
		return;
	link->alive_at = clock_now();
	link_send(link, FRAME_ALIVE, NULL, 0);
}

static void drop_front(struct buffer *buffer, size_t *count)
{
	if (!*count)
		return;
	buffer->size -= *count;
	memmove(buffer->data, buffer->data + *count, buffer->size);
	*count = 0;
}

static void read_some(struct link *link)
{
	drop_front(&link->in, &link->taken);
	ssize_t got = read(link->from, buffer_reserve(&link->in, LINK_CHUNK), LINK_CHUNK);
	if (got > 0) {
		link->in.size += (size_t)got;
		link->silence = 0;
	} else if (!got || (errno != EAGAIN && errno != EINTR)) {
		link->has_ended = true;
	}
}

/** After a failure, what the other end said last can still be read. */
static void write_some(struct link *link)
{
	ssize_t put = write(link->to, link->out.data + link->sent, link_unsent(link));
	if (put >= 0)
		link->sent += (size_t)put;
	else if (errno != EAGAIN && errno != EINTR)
		link->sent = link->out.size;
	if (link->sent >= link_unsent(link))
		drop_front(&link->out, &link->sent);
}

void link_step(struct link *link, struct pollfd *others, size_t count)
{
	bool listens = !link->has_ended && link->in.size - link->taken < 2 * LINK_MOST_FRAME;
	struct pollfd all[2 + MOST_OTHERS] = { { listens ? link->from : -1, POLLIN, 0 },
					       { link_unsent(link) ? link->to : -1, POLLOUT, 0 } };
	for (size_t i = 0; i < count; i++)
		all[2 + i] = (struct pollfd){ others[i].fd, others[i].events, 0 };
	int64_t began = clock_now();
	poll(all, 2 + count, LINK_STEP / MILLISECOND);
	// The time that we were suspended for says nothing of the other end.
	if (listens)
		link->silence += MIN(clock_now() - began, 2 * LINK_STEP);
	for (size_t i = 0; i < count; i++)
		others[i].revents = all[2 + i].revents;
	if (all[0].revents)
		read_some(link);
	if (all[1].revents)
		write_some(link);
}

struct error *link_take(struct link *link, struct link_frame *frame, bool *has_come)
{
	*has_come = false;
	if (link->taken == link->in.size)
		return NULL;
	struct reader reader = reader_over(link->in.data + link->taken, link->in.size - link->taken);
	unsigned kind = reader_u8(&reader);
	size_t size = reader_u32(&reader);
	if (kind >= FRAME_KIND_COUNT || size > LINK_MOST_FRAME)
		return error_corrupt("the connection carried bytes that heapwhy did not send");
	*frame = (struct link_frame){ kind, reader_bytes(&reader, size), size };
	*has_come = !reader.failed;
	link->taken += *has_come ? reader.pos : 0;
	return NULL;
}
