// Splits the stream into blocks, and reads the first of them.
#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/wide.h"
#include "eventpipe/nettrace_state.h"

#define LARGEST_BLOCK (64 * MIB) // runtimes write 100 KiB
#define LONGEST_TYPE_NAME 64
#define TRACE_OBJECT_SIZE 48
#define READ_SIZE (256 * KIB)

/** A block as far as it has come. */
struct frame {
	enum nettrace_block_kind kind;
	unsigned version;
	size_t body_start, body_size; // body_start is 0 until the block's own header is whole
};

struct error *nettrace_damage(const struct nettrace *trace, uint64_t offset, const char *what)
{
	struct error *error = error_corrupt("%s is damaged at byte %" PRIu64 ": %s", trace->name, offset, what);
	if (!trace->summary.version)
		return error_hint(error, "Copy or collect it again.");
	return error_hint(error,
			  "Copy or collect it again. The part before that byte can be read: cut it off with "
			  "`head -c %" PRIu64 "`.",
			  offset);
}

static struct error *too_new(const struct nettrace *trace, uint32_t version)
{
	return error_hint(error_unsupported("%s is a nettrace of version %u, and this heapwhy reads 4 to 6",
					    trace->name, version),
			  "Use a newer heapwhy.");
}

static bool equals(struct reader bytes, const char *text)
{
	return !bytes.failed && bytes.size == strlen(text) && memcmp(bytes.data, text, bytes.size) == 0;
}

static enum nettrace_block_kind kind_of_object(struct reader name)
{
	static const char *const names[] = {
		[NETTRACE_HEADER] = "Trace",           [NETTRACE_EVENTS] = "EventBlock",
		[NETTRACE_METADATA] = "MetadataBlock", [NETTRACE_SEQUENCE_POINT] = "SPBlock",
		[NETTRACE_STACKS] = "StackBlock",
	};
	for (unsigned kind = NETTRACE_HEADER; kind < ARRAY_LENGTH(names); kind++)
		if (equals(name, names[kind]))
			return kind;
	return NETTRACE_UNKNOWN_BLOCK;
}

// In the functions that frame a block, a failed @r means only that more bytes are needed.

static struct error *expect_tag(const struct nettrace *trace, struct reader *r, enum object_tag tag, const char *what)
{
	uint8_t found = reader_u8(r);
	return r->failed || found == tag ? NULL : nettrace_damage(trace, trace->summary.bytes + r->pos - 1, what);
}

static struct error *read_size(const struct nettrace *trace, struct reader *r, size_t largest, size_t *size)
{
	*size = reader_u32(r);
	if (*size <= largest)
		return NULL;
	return nettrace_damage(trace, trace->summary.bytes + r->pos - sizeof(uint32_t), "a size is impossible");
}

static struct error *frame_object(const struct nettrace *trace, struct reader *r, struct frame *frame)
{
	if (reader_left(r) && r->data[r->pos] == TAG_NULL) {
		reader_u8(r);
		frame->kind = NETTRACE_END;
		frame->body_start = r->pos;
		return NULL;
	}
	TRY(expect_tag(trace, r, TAG_BEGIN, "no block begins here"));
	TRY(expect_tag(trace, r, TAG_BEGIN, "a block has no type"));
	TRY(expect_tag(trace, r, TAG_NULL, "a block has no type"));
	frame->version = reader_u32(r);
	uint32_t oldest_reader = reader_u32(r);
	size_t name_size;
	TRY(read_size(trace, r, LONGEST_TYPE_NAME, &name_size));
	uint64_t name_offset = trace->summary.bytes + r->pos;
	frame->kind = kind_of_object(reader_part(r, name_size));
	TRY(expect_tag(trace, r, TAG_END, "a block's type does not end"));
	if (r->failed)
		return NULL;
	// These versions are closed, so a name that we do not know is one that was damaged.
	if (frame->kind == NETTRACE_UNKNOWN_BLOCK)
		return nettrace_damage(trace, name_offset, "a block is of no known type");
	if (frame->kind == NETTRACE_HEADER) {
		if (frame->version < 4 || oldest_reader > 5)
			return nettrace_damage(trace, name_offset - 3 * sizeof(uint32_t), "its version is impossible");
		frame->version = MIN(frame->version, 5);
		frame->body_size = TRACE_OBJECT_SIZE;
	} else {
		TRY(read_size(trace, r, LARGEST_BLOCK, &frame->body_size));
		reader_bytes(r, -(trace->summary.bytes + r->pos) % 4);
	}
	frame->body_start = r->failed ? 0 : r->pos;
	reader_bytes(r, frame->body_size);
	return expect_tag(trace, r, TAG_END, "a block does not end where its size says");
}

static void frame_v6(struct reader *r, struct frame *frame)
{
	uint32_t header = reader_u32(r);
	frame->kind = MIN(header >> 24, NETTRACE_UNKNOWN_BLOCK);
	frame->body_size = header & 0xffffff;
	frame->body_start = r->failed ? 0 : r->pos;
	reader_bytes(r, frame->body_size);
}

static struct error *frame_start(const struct nettrace *trace, struct reader *r, struct frame *frame)
{
	struct reader magic = reader_part(r, strlen(NETTRACE_MAGIC));
	if (!r->failed && !equals(magic, NETTRACE_MAGIC))
		return error_corrupt("%s is not a nettrace", trace->name);
	uint32_t serializer_size = reader_u32(r);
	if (serializer_size) {
		struct reader serializer = reader_part(r, strlen(SERIALIZER_MAGIC));
		if (!r->failed && (serializer_size != serializer.size || !equals(serializer, SERIALIZER_MAGIC)))
			return nettrace_damage(trace, magic.size, "the name of its format is wrong");
		return frame_object(trace, r, frame);
	}
	frame->version = reader_u32(r);
	reader_u32(r); // minor versions are compatible
	if (!r->failed && frame->version != 6)
		return too_new(trace, frame->version);
	frame_v6(r, frame);
	return NULL;
}

static struct error *frame_block(const struct nettrace *trace, struct reader *r, struct frame *frame)
{
	*frame = (struct frame){ 0 };
	if (!trace->summary.version)
		return frame_start(trace, r, frame);
	if (trace->summary.version < 6)
		return frame_object(trace, r, frame);
	frame_v6(r, frame);
	return NULL;
}

static int64_t read_date(struct reader *r)
{
	struct tm date = { .tm_year = reader_u16(r) - 1900 };
	date.tm_mon = reader_u16(r) - 1;
	reader_u16(r); // the day of the week
	date.tm_mday = reader_u16(r);
	date.tm_hour = reader_u16(r);
	date.tm_min = reader_u16(r);
	date.tm_sec = reader_u16(r);
	int64_t milliseconds = reader_u16(r);
	int64_t seconds = timegm(&date);
	return seconds > 0 && seconds < INT64_MAX / SECOND / 2 ? seconds * SECOND + milliseconds * MILLISECOND : 0;
}

static void read_properties(struct reader *r, struct nettrace_summary *summary)
{
	for (size_t left = reader_checked_count(r, reader_u32(r), 2); left; left--) {
		struct reader key = read_counted_bytes(r);
		struct reader value = read_counted_bytes(r);
		AUTO(drop_memory) char *text = xstrndup((const char *)value.data, value.size);
		uint32_t number = (uint32_t)strtoul(text, NULL, 10);
		if (equals(key, "ProcessId"))
			summary->pid = number;
		else if (equals(key, "HardwareThreadCount"))
			summary->cpus = number;
		else if (equals(key, "ExpectedCPUSamplingRate"))
			summary->sample_period = number;
	}
}

static struct error *read_header(struct nettrace *trace, unsigned version, struct block_reader *block)
{
	struct nettrace_summary *summary = &trace->summary;
	struct reader *r = &block->r;
	summary->started_at = read_date(r);
	summary->start_ticks = (int64_t)reader_u64(r);
	summary->first_ticks = summary->last_ticks = summary->start_ticks;
	uint64_t offset = block->offset + r->pos;
	summary->ticks_per_second = (int64_t)reader_u64(r);
	summary->pointer_size = reader_u32(r);
	if (summary->ticks_per_second <= 0)
		return nettrace_damage(trace, offset, "its clock has no rate");
	if (summary->pointer_size != 4 && summary->pointer_size != 8)
		return nettrace_damage(trace, offset + sizeof(uint64_t), "its pointers are neither 4 nor 8 bytes");
	if (version < 6) {
		summary->pid = reader_u32(r);
		summary->cpus = reader_u32(r);
		summary->sample_period = reader_u32(r);
	} else {
		read_properties(r, summary);
	}
	summary->version = version;
	return NULL;
}

static struct error *read_block(struct nettrace *trace, const struct frame *frame, struct block_reader *block)
{
	if ((frame->kind == NETTRACE_HEADER) != !trace->summary.version)
		return nettrace_damage(trace, block->offset, "the header must come first, and only once");
	switch (frame->kind) {
	case NETTRACE_END:
		trace->summary.complete = true;
		break;
	case NETTRACE_HEADER:
		TRY(read_header(trace, frame->version, block));
		break;
	case NETTRACE_EVENTS:
		return read_event_block(trace, block);
	case NETTRACE_METADATA:
		return read_metadata_block(trace, block);
	case NETTRACE_SEQUENCE_POINT:
		TRY(order_release(trace, INT64_MAX));
		read_sequence_point(trace, &block->r);
		break;
	case NETTRACE_STACKS:
		read_stack_block(trace, &block->r);
		break;
	case NETTRACE_THREADS:
		read_thread_block(trace, &block->r);
		break;
	case NETTRACE_REMOVED_THREADS:
		read_removed_threads(trace, &block->r);
		break;
	case NETTRACE_LABELS:
		read_label_block(trace, &block->r);
		break;
	case NETTRACE_UNKNOWN_BLOCK:
		break;
	}
	return block->r.failed ? nettrace_damage(trace, block->offset + block->r.pos, "a table does not fit its block")
			       : NULL;
}

/** Reads the whole blocks at the start of `pending`, and leaves the rest there. */
static struct error *read_pending(struct nettrace *trace)
{
	struct buffer *pending = &trace->pending;
	size_t used = 0;
	while (used < pending->size && !trace->summary.complete) {
		struct reader r = reader_over(pending->data + used, pending->size - used);
		struct frame frame;
		TRY(frame_block(trace, &r, &frame));
		if (r.failed)
			break;
		struct nettrace_block block = {
			.kind = frame.kind,
			.whole = r.data,
			.whole_size = r.pos,
			.body = r.data + frame.body_start,
			.body_size = frame.body_size,
			.offset = trace->summary.bytes,
			.trace = &trace->summary,
		};
		struct block_reader body = { .r = reader_over(block.body, block.body_size),
					     .offset = block.offset + frame.body_start };
		TRY(read_block(trace, &frame, &body));
		used += r.pos;
		trace->summary.bytes += r.pos;
		if (trace->sink.block)
			TRY(trace->sink.block(trace->sink.context, &block));
	}
	if (trace->summary.complete) {
		trace->summary.stray_bytes += pending->size - used;
		used = pending->size;
	}
	pending->size -= used;
	if (used)
		memmove(pending->data, pending->data + used, pending->size);
	return NULL;
}

struct error *nettrace_feed(struct nettrace *trace, const void *bytes, size_t size)
{
	buffer_append(&trace->pending, bytes, size);
	return read_pending(trace);
}

/** A block of events that is cut off still holds whole ones. */
static struct error *read_partial_block(struct nettrace *trace)
{
	struct reader r = reader_over(trace->pending.data, trace->pending.size);
	struct frame frame;
	TRY(frame_block(trace, &r, &frame));
	if (!frame.body_start)
		return NULL;
	static const uint8_t next_block[] = { TAG_END, TAG_BEGIN, TAG_BEGIN, TAG_NULL, 2, 0, 0, 0, 2, 0, 0, 0 };
	if (trace->summary.version < 6 && memmem(r.data, r.size, next_block, sizeof(next_block)))
		return nettrace_damage(trace, trace->summary.bytes, "a block's size reaches over the blocks after it");
	if (frame.kind != NETTRACE_EVENTS)
		return NULL;
	struct block_reader body = {
		.r = reader_over(r.data + frame.body_start, MIN(frame.body_size, r.size - frame.body_start)),
		.offset = trace->summary.bytes + frame.body_start,
		.is_partial = true,
	};
	return read_event_block(trace, &body);
}

struct error *nettrace_finish(struct nettrace *trace)
{
	if (trace->finished)
		return NULL;
	trace->finished = true;
	if (!trace->summary.version)
		return error_hint(
			error_corrupt("%s is cut off at byte %zu, inside its header", trace->name, trace->pending.size),
			"It holds no events. Copy or collect it again.");
	if (trace->pending.size)
		TRY(read_partial_block(trace));
	return order_release(trace, INT64_MAX);
}

struct error *nettrace_read_file(struct nettrace *trace, int fd)
{
	for (off_t offset = 0;;) {
		ssize_t got = pread(fd, buffer_reserve(&trace->pending, READ_SIZE), READ_SIZE, offset);
		if (got < 0)
			return error_os(errno, "reading %s", trace->name);
		if (!got)
			return nettrace_finish(trace);
		offset += got;
		trace->pending.size += (size_t)got;
		TRY(read_pending(trace));
	}
}

struct nettrace *nettrace_create(const char *name, const struct nettrace_sink *sink)
{
	struct nettrace *trace = xcalloc(1, sizeof(*trace));
	trace->name = xstrdup(name);
	trace->sink = *sink;
	return trace;
}

void nettrace_destroy(struct nettrace *trace)
{
	if (!trace)
		return;
	order_deinit(&trace->order);
	VEC_FOR_EACH (kind, &trace->kinds) {
		free((void *)(*kind)->fields);
		free(*kind);
	}
	kind_vec_deinit(&trace->kinds);
	map_deinit(&trace->kind_by_id);
	string_pool_deinit(&trace->names);
	trace_thread_vec_deinit(&trace->threads);
	map_deinit(&trace->thread_by_key);
	u64_vec_deinit(&trace->frames);
	stored_stack_vec_deinit(&trace->stacks);
	map_deinit(&trace->stack_by_id);
	map_deinit(&trace->version_by_labels);
	buffer_deinit(&trace->pending);
	free(trace->name);
	free(trace);
}

const struct nettrace_summary *nettrace_summary(const struct nettrace *trace)
{
	return &trace->summary;
}

int64_t nettrace_time(const struct nettrace_summary *trace, int64_t ticks)
{
	// Bounded so that two times can be added or subtracted, whatever a file says.
	const uint64_t most = INT64_MAX / 2;
	uint64_t span = (uint64_t)MAX(ticks, trace->start_ticks) - (uint64_t)MIN(ticks, trace->start_ticks);
	if (trace->ticks_per_second != SECOND)
		span = wide_scale(span, SECOND, (uint64_t)MAX(trace->ticks_per_second, 1));
	return (ticks < trace->start_ticks ? -1 : 1) * (int64_t)MIN(span, most);
}

static void warn(struct string_pool *pool, struct text_vec *warnings, uint64_t count, const char *one, const char *many,
		 const char *rest)
{
	if (count)
		text_vec_push(warnings,
			      string_pool_format(pool, "%" PRIu64 " %s %s", count, count == 1 ? one : many, rest));
}

void nettrace_warnings(const struct nettrace_summary *trace, struct string_pool *pool, struct text_vec *warnings)
{
	if (!trace->complete)
		text_vec_push(warnings, string_pool_format(pool,
							   "the trace is cut off after byte %" PRIu64
							   ": later events are missing, and so are the method names "
							   "that come at the end",
							   trace->bytes));
	warn(pool, warnings, trace->lost, "event was", "events were",
	     "lost because the target's buffer was full: collect fewer events, or with a larger --buffersize");
	warn(pool, warnings, trace->missing_stacks, "event names", "events name", "a stack that the trace lacks");
	warn(pool, warnings, trace->stray_bytes, "byte", "bytes", "after the trace's end mark went unread");
}

bool nettrace_recognise(int fd)
{
	char start[sizeof(NETTRACE_MAGIC)] = "";
	file_read_at(fd, start, sizeof(start) - 1, 0);
	return strcmp(start, NETTRACE_MAGIC) == 0;
}
