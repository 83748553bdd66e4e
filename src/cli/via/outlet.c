#include "cli/via/outlet.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#include "cli/terminal.h"
#include "cli/via/link.h"
#include "query/text.h"

#define PLACEHOLDER_SIZE (sizeof(VIA_PLACEHOLDER) - 1)

/** Lines and tabs stay. */
static void append_harmless(struct buffer *out, const uint8_t *bytes, size_t size)
{
	AUTO(buffer_deinit) struct buffer piece = { 0 };
	for (size_t at = 0; at <= size; at++) {
		if (at < size && (bytes[at] >= ' ' || !strchr("\n\r\t", bytes[at]))) {
			buffer_append_u8(&piece, bytes[at]);
			continue;
		}
		text_append_safe(out, buffer_text(&piece));
		piece.size = 0;
		if (at == size || (bytes[at] == '\r' && at + 1 < size && bytes[at + 1] == '\n'))
			continue;
		if (bytes[at] == '\n' || bytes[at] == '\t')
			buffer_append_u8(out, bytes[at]);
		else
			buffer_printf(out, "\\x%02x", bytes[at]);
	}
}

static void append(struct outlet *outlet, const uint8_t *bytes, size_t size)
{
	if (outlet->is_raw)
		buffer_append(&outlet->ready, bytes, size);
	else
		append_harmless(&outlet->ready, bytes, size);
}

/** How many bytes at the end cannot be judged without the next. */
static size_t undecided(const struct outlet *outlet)
{
	const uint8_t *end = outlet->held.data + outlet->held.size;
	for (size_t size = MIN(PLACEHOLDER_SIZE - 1, outlet->held.size); outlet->program && size; size--)
		if (memcmp(end - size, VIA_PLACEHOLDER, size) == 0)
			return size;
	for (size_t size = 1; !outlet->is_raw && size <= MIN(3, outlet->held.size); size++) {
		uint8_t byte = *(end - size);
		if (byte >= 0xc0)
			return size < 2U + (byte >= 0xe0) + (byte >= 0xf0) ? size : 0;
		if (byte < 0x80)
			return size == 1 && byte == '\r';
	}
	return 0;
}

static void release(struct outlet *outlet, size_t kept)
{
	const uint8_t *at = outlet->held.data, *end = at + outlet->held.size - kept, *found = NULL;
	while (outlet->program && (found = memmem(at, (size_t)(end - at), VIA_PLACEHOLDER, PLACEHOLDER_SIZE))) {
		append(outlet, at, (size_t)(found - at));
		buffer_append_text(&outlet->ready, outlet->program);
		at = found + PLACEHOLDER_SIZE;
	}
	append(outlet, at, (size_t)(end - at));
	memmove(outlet->held.data, end, kept);
	outlet->held.size = kept;
	if (outlet->ready.size)
		outlet->is_in_line = outlet->ready.data[outlet->ready.size - 1] != '\n';
}

void outlet_put(struct outlet *outlet, const void *bytes, size_t size)
{
	buffer_append(&outlet->held, bytes, size);
	if (size)
		release(outlet, undecided(outlet));
}

void outlet_end(struct outlet *outlet)
{
	if (outlet->held.size)
		release(outlet, 0);
}

static struct error *write_ready(struct outlet *outlet, int timeout)
{
	if (!outlet_is_busy(outlet))
		return NULL;
	if (isatty(outlet->fd))
		terminal_clear_progress();
	// A pipe that has room takes this much without blocking.
	struct stat status;
	size_t step = fstat(outlet->fd, &status) == 0 && S_ISREG(status.st_mode) ? SIZE_MAX : PIPE_BUF;
	struct error *error = NULL;
	while (!error && outlet->written < outlet->ready.size) {
		if (poll(&(struct pollfd){ outlet->fd, POLLOUT, 0 }, 1, timeout) <= 0)
			return NULL;
		ssize_t put = write(outlet->fd, outlet->ready.data + outlet->written,
				    MIN(step, outlet->ready.size - outlet->written));
		if (put >= 0)
			outlet->written += (size_t)put;
		else if (errno != EINTR && errno != EAGAIN)
			error = error_os(errno, "writing %s", outlet->name);
	}
	outlet->written = outlet->ready.size = 0;
	return error;
}

struct error *outlet_flush(struct outlet *outlet)
{
	return write_ready(outlet, 0);
}

struct error *outlet_drain(struct outlet *outlet)
{
	return write_ready(outlet, -1);
}

void outlet_deinit(struct outlet *outlet)
{
	buffer_deinit(&outlet->held);
	buffer_deinit(&outlet->ready);
}
