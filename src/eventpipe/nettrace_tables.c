// The blocks that events refer to (stacks, threads, labels), and the sequence points that empty them.
#include "eventpipe/nettrace_state.h"

enum {
	FORGET_THREADS = 1,
	FORGET_KINDS = 2
};
enum {
	THREAD_NAME = 1,
	THREAD_PID,
	THREAD_ID,
	THREAD_PROPERTY
};
enum {
	LABEL_ACTIVITY = 1,
	LABEL_RELATED_ACTIVITY,
	LABEL_TRACE,
	LABEL_SPAN,
	LABEL_TEXT,
	LABEL_NUMBER,
	LABEL_OPCODE,
	LABEL_KEYWORDS,
	LABEL_LEVEL,
	LABEL_VERSION,
	LABEL_IS_LAST = 0x80,
};

struct trace_thread *trace_thread_of(struct nettrace *trace, uint64_t key)
{
	uint32_t index = map_get(&trace->thread_by_key, key);
	if (index != MAP_ABSENT)
		return &trace->threads.items[index];
	map_put(&trace->thread_by_key, key, (uint32_t)trace->threads.count);
	return trace_thread_vec_push(&trace->threads, (struct trace_thread){ .pid = trace->summary.pid });
}

void read_stack_block(struct nettrace *trace, struct reader *r)
{
	const size_t pointer_size = trace->summary.pointer_size;
	uint32_t id = reader_u32(r);
	for (size_t left = reader_checked_count(r, reader_u32(r), sizeof(uint32_t)); left && !r->failed; left--) {
		struct reader addresses = reader_part(r, reader_u32(r));
		struct stored_stack stack = {
			.start = trace->frames.count,
			.depth = (uint32_t)(addresses.size / pointer_size),
			.key = ++trace->stacks_seen,
		};
		for (uint32_t i = 0; i < stack.depth; i++)
			u64_vec_push(&trace->frames,
				     pointer_size == 4 ? reader_u32(&addresses) : reader_u64(&addresses));
		map_put(&trace->stack_by_id, id++, (uint32_t)trace->stacks.count);
		stored_stack_vec_push(&trace->stacks, stack);
	}
}

/** The thread has tried to write at least @sequence events. */
static void check_sequence(struct nettrace *trace, uint64_t key, uint32_t sequence)
{
	struct trace_thread *thread = trace_thread_of(trace, key);
	int32_t ahead = (int32_t)(sequence - thread->sequence);
	if (ahead > 0) {
		trace->summary.lost += (uint32_t)ahead;
		thread->sequence = sequence;
	}
}

void read_sequence_point(struct nettrace *trace, struct reader *r)
{
	const bool is_v6 = trace->summary.version >= 6;
	reader_u64(r); // its time
	uint32_t flags = is_v6 ? reader_u32(r) : 0;
	for (size_t left = reader_checked_count(r, reader_u32(r), 2); left; left--) {
		uint64_t key = is_v6 ? reader_varint(r) : reader_u64(r);
		uint32_t sequence = is_v6 ? (uint32_t)reader_varint(r) : reader_u32(r);
		if (r->failed)
			return;
		check_sequence(trace, key, sequence);
	}
	trace->frames.count = trace->stacks.count = 0;
	map_deinit(&trace->stack_by_id);
	map_deinit(&trace->version_by_labels);
	if (flags & FORGET_THREADS) {
		trace->threads.count = 0;
		map_deinit(&trace->thread_by_key);
	}
	if (flags & FORGET_KINDS)
		map_deinit(&trace->kind_by_id);
}

static bool read_thread(struct nettrace *trace, struct reader row)
{
	struct trace_thread *thread = trace_thread_of(trace, reader_varint(&row));
	while (reader_left(&row)) {
		switch (reader_u8(&row)) {
		case THREAD_NAME:
			read_counted_bytes(&row);
			break;
		case THREAD_PID:
			thread->pid = (uint32_t)reader_varint(&row);
			break;
		case THREAD_ID:
			thread->id = reader_varint(&row);
			break;
		case THREAD_PROPERTY:
			read_counted_bytes(&row);
			read_counted_bytes(&row);
			break;
		default: // from a later minor version, and of unknown size
			return true;
		}
	}
	return !row.failed;
}

void read_thread_block(struct nettrace *trace, struct reader *r)
{
	while (reader_left(r))
		if (!read_thread(trace, reader_part(r, reader_u16(r))))
			r->failed = true;
}

void read_removed_threads(struct nettrace *trace, struct reader *r)
{
	while (reader_left(r)) {
		uint64_t key = reader_varint(r);
		uint32_t sequence = (uint32_t)reader_varint(r);
		if (r->failed)
			return;
		check_sequence(trace, key, sequence);
		*trace_thread_of(trace, key) = (struct trace_thread){ .pid = trace->summary.pid };
	}
}

/** Of all labels, only a version changes how a payload is read. */
static void read_label(struct nettrace *trace, struct reader *r, unsigned kind, uint32_t list)
{
	switch (kind) {
	case LABEL_ACTIVITY:
	case LABEL_RELATED_ACTIVITY:
	case LABEL_TRACE:
		reader_bytes(r, GUID_SIZE);
		break;
	case LABEL_SPAN:
	case LABEL_KEYWORDS:
		reader_u64(r);
		break;
	case LABEL_TEXT:
		read_counted_bytes(r);
		read_counted_bytes(r);
		break;
	case LABEL_NUMBER:
		read_counted_bytes(r);
		reader_varint(r);
		break;
	case LABEL_OPCODE:
	case LABEL_LEVEL:
		reader_u8(r);
		break;
	case LABEL_VERSION:
		map_put(&trace->version_by_labels, list, reader_u8(r));
		break;
	default:
		r->failed = true;
	}
}

void read_label_block(struct nettrace *trace, struct reader *r)
{
	uint32_t list = reader_u32(r);
	for (size_t left = reader_checked_count(r, reader_u32(r), 2); left && !r->failed;) {
		unsigned kind = reader_u8(r);
		read_label(trace, r, kind & ~LABEL_IS_LAST, list);
		if (kind & LABEL_IS_LAST) {
			list++;
			left--;
		}
	}
}
