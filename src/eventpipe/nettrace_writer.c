#include "eventpipe/nettrace_writer.h"

#include "base/file.h"
#include "eventpipe/nettrace_fields.h"
#include "eventpipe/nettrace_state.h"

// A runtime counts its metadata from 1, and Linux has no thread ids above 2^22.
#define FIRST_OWN_KIND 0x10000000u
#define OWN_WRITER 0x7fffffffu
#define BLOCK_VERSION 2
#define LARGEST_OWN_BLOCK (64 * KIB)

struct queued_event {
	uint32_t handle, size;
	uint64_t thread;
	int64_t ticks;
};

struct nettrace_writer {
	int fd;
	char *name;
	unsigned version; // of the stream; 0 before its header
	uint64_t bytes;
	uint32_t kind_count, sequence;
	struct buffer descriptions; // metadata records that are still to be written
	struct buffer queue;        // each a queued_event and its payload
	struct buffer body, framed;
};

struct nettrace_writer *nettrace_writer_create(int fd, const char *name)
{
	struct nettrace_writer *writer = xcalloc(1, sizeof(*writer));
	writer->fd = fd;
	writer->name = xstrdup(name);
	return writer;
}

void nettrace_writer_destroy(struct nettrace_writer *writer)
{
	if (!writer)
		return;
	buffer_deinit(&writer->descriptions);
	buffer_deinit(&writer->queue);
	buffer_deinit(&writer->body);
	buffer_deinit(&writer->framed);
	free(writer->name);
	free(writer);
}

uint64_t nettrace_writer_bytes(const struct nettrace_writer *writer)
{
	return writer->bytes;
}

static struct error *write_bytes(struct nettrace_writer *writer, const void *bytes, size_t size)
{
	writer->bytes += size;
	return file_write_all(writer->fd, bytes, size, writer->name);
}

/** Completes an object whose start, up to its size, is in `framed`. The padding depends on where it lands. */
static struct error *write_object(struct nettrace_writer *writer, const void *body, size_t size)
{
	while ((writer->bytes + writer->framed.size) % 4)
		buffer_append_u8(&writer->framed, 0);
	buffer_append(&writer->framed, body, size);
	buffer_append_u8(&writer->framed, TAG_END);
	return write_bytes(writer, writer->framed.data, writer->framed.size);
}

static struct error *write_own_block(struct nettrace_writer *writer, const char *type, const struct buffer *events,
				     int64_t first_ticks, int64_t last_ticks)
{
	AUTO(buffer_deinit) struct buffer body = { 0 };
	buffer_append_u16(&body, EVENT_BLOCK_HEADER_SIZE);
	buffer_append_u16(&body, EVENT_BLOCK_COMPRESSED);
	buffer_append_u64(&body, (uint64_t)first_ticks);
	buffer_append_u64(&body, (uint64_t)last_ticks);
	buffer_append(&body, events->data, events->size);

	struct buffer *framed = &writer->framed;
	framed->size = 0;
	buffer_append(framed, (uint8_t[]){ TAG_BEGIN, TAG_BEGIN, TAG_NULL }, 3);
	buffer_append_u32(framed, BLOCK_VERSION);
	buffer_append_u32(framed, BLOCK_VERSION);
	buffer_append_u32(framed, (uint32_t)strlen(type));
	buffer_append_text(framed, type);
	buffer_append_u8(framed, TAG_END);
	buffer_append_u32(framed, (uint32_t)body.size);
	return write_object(writer, body.data, body.size);
}

uint32_t nettrace_writer_define(struct nettrace_writer *writer, const struct nettrace_kind *kind)
{
	AUTO(buffer_deinit) struct buffer record = { 0 };
	buffer_append_u32(&record, FIRST_OWN_KIND + writer->kind_count);
	nettrace_append_string(&record, kind->provider);
	buffer_append_u32(&record, kind->id);
	nettrace_append_string(&record, kind->name);
	buffer_append_u64(&record, kind->keywords);
	buffer_append_u32(&record, kind->version);
	buffer_append_u32(&record, kind->level);
	buffer_append_u32(&record, (uint32_t)kind->field_count);
	for (size_t i = 0; i < kind->field_count; i++) {
		buffer_append_u32(&record, kind->fields[i].type);
		nettrace_append_string(&record, kind->fields[i].name);
	}
	buffer_append_u8(&writer->descriptions, HAS_SIZE);
	buffer_append_varint(&writer->descriptions, 0); // its time
	buffer_append_varint(&writer->descriptions, record.size);
	buffer_append(&writer->descriptions, record.data, record.size);
	return writer->kind_count++;
}

void nettrace_writer_add(struct nettrace_writer *writer, uint32_t handle, uint64_t thread, int64_t ticks,
			 const void *payload, size_t size)
{
	struct queued_event event = { handle, (uint32_t)size, thread, ticks };
	buffer_append(&writer->queue, &event, sizeof(event));
	buffer_append(&writer->queue, payload, size);
}

/** @previous is NULL at the start of a block. */
static void append_event(struct nettrace_writer *writer, const struct queued_event *event,
			 const struct queued_event *previous, const void *payload)
{
	struct buffer *body = &writer->body;
	unsigned flags = previous ? HAS_THREAD : HAS_THREAD | HAS_KIND | HAS_SEQUENCE | HAS_SIZE;
	if (previous)
		flags |= (event->handle != previous->handle ? HAS_KIND : 0) |
			 (event->size != previous->size ? HAS_SIZE : 0);
	buffer_append_u8(body, (uint8_t)flags);
	if (flags & HAS_KIND)
		buffer_append_varint(body, FIRST_OWN_KIND + event->handle);
	if (flags & HAS_SEQUENCE) {
		buffer_append_varint(body, writer->sequence);
		buffer_append_varint(body, OWN_WRITER);
		buffer_append_varint(body, 0); // the processor
	}
	writer->sequence++;
	buffer_append_varint(body, event->thread);
	buffer_append_varint(body, (uint64_t)event->ticks - (previous ? (uint64_t)previous->ticks : 0));
	if (flags & HAS_SIZE)
		buffer_append_varint(body, event->size);
	buffer_append(body, payload, event->size);
}

/** Takes a block's worth of the events up to @ticks from @queue. Writes nothing if there are none. */
static struct error *write_due_events(struct nettrace_writer *writer, struct reader *queue, int64_t ticks)
{
	struct queued_event previous = { 0 };
	int64_t first_ticks = 0;
	writer->body.size = 0;
	while (reader_left(queue) && writer->body.size < LARGEST_OWN_BLOCK) {
		struct reader ahead = *queue;
		struct queued_event event;
		reader_copy(&ahead, &event, sizeof(event));
		if (event.ticks > ticks)
			break;
		if (!writer->body.size)
			first_ticks = event.ticks;
		append_event(writer, &event, writer->body.size ? &previous : NULL, reader_bytes(&ahead, event.size));
		previous = event;
		*queue = ahead;
	}
	if (!writer->body.size)
		return NULL;
	if (writer->descriptions.size)
		TRY(write_own_block(writer, "MetadataBlock", &writer->descriptions, 0, 0));
	writer->descriptions.size = 0;
	return write_own_block(writer, "EventBlock", &writer->body, first_ticks, previous.ticks);
}

static struct error *write_queued(struct nettrace_writer *writer, int64_t up_to_ticks)
{
	struct reader queue = reader_over(writer->queue.data, writer->queue.size);
	do
		TRY(write_due_events(writer, &queue, up_to_ticks));
	while (writer->body.size);
	if (queue.pos)
		memmove(writer->queue.data, queue.data + queue.pos, reader_left(&queue));
	writer->queue.size -= queue.pos;
	return NULL;
}

/** After a block, a reader may take it that no event from before this time follows. */
static int64_t latest_ticks(const struct nettrace_block *block)
{
	struct reader r = reader_over(block->body, block->body_size);
	if (block->kind == NETTRACE_EVENTS)
		reader_seek(&r, EVENT_BLOCK_HEADER_SIZE - sizeof(uint64_t));
	return (int64_t)reader_u64(&r);
}

struct error *nettrace_writer_copy(struct nettrace_writer *writer, const struct nettrace_block *block)
{
	writer->version = block->trace->version;
	if (block->kind == NETTRACE_END)
		return NULL;
	if (block->kind == NETTRACE_HEADER || writer->version >= 6)
		return write_bytes(writer, block->whole, block->whole_size);
	if (block->kind == NETTRACE_EVENTS || block->kind == NETTRACE_SEQUENCE_POINT)
		TRY(write_queued(writer, latest_ticks(block)));

	struct reader start = reader_over(block->whole, block->whole_size);
	reader_bytes(&start, 3 + 2 * sizeof(uint32_t)); // tags and versions
	reader_bytes(&start, reader_u32(&start));       // the type's name
	reader_bytes(&start, 1 + sizeof(uint32_t));     // a tag and the size
	writer->framed.size = 0;
	buffer_append(&writer->framed, block->whole, start.pos);
	return write_object(writer, block->body, block->body_size);
}

struct error *nettrace_writer_finish(struct nettrace_writer *writer)
{
	if (!writer->version)
		return error_corrupt("writing %s: the runtime sent no trace", writer->name);
	if (writer->version >= 6)
		return write_bytes(writer, &(uint32_t){ NETTRACE_END }, sizeof(uint32_t));
	TRY(write_queued(writer, INT64_MAX));
	return write_bytes(writer, &(uint8_t){ TAG_NULL }, 1);
}
