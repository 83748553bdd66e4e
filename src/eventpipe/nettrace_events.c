// Blocks of events. Before version 6, metadata records are stored as events too.
#include "eventpipe/nettrace_state.h"

#define SORTED_BIT 0x80000000u

/** A compressed header gives only what differs from the one before. */
struct event_header {
	uint32_t kind, sequence, stack, labels, size;
	uint64_t writer, thread, ticks;
};

struct block_header {
	bool is_compressed;
	int64_t first_ticks, last_ticks;
};

#define INLINED static inline __attribute__((always_inline))

static struct block_header read_block_header(struct reader *r)
{
	size_t size = reader_u16(r);
	struct block_header header = { .is_compressed = reader_u16(r) & EVENT_BLOCK_COMPRESSED };
	header.first_ticks = (int64_t)reader_u64(r);
	header.last_ticks = (int64_t)reader_u64(r);
	reader_seek(r, size < EVENT_BLOCK_HEADER_SIZE ? UINT64_MAX : size);
	return header;
}

INLINED unsigned read_compressed_header(struct reader *r, bool is_v6, struct event_header *header)
{
	unsigned flags = reader_u8(r);
	if (flags & HAS_KIND)
		header->kind = (uint32_t)reader_varint(r);
	header->sequence++;
	if (flags & HAS_SEQUENCE) {
		header->sequence += (uint32_t)reader_varint(r);
		header->writer = reader_varint(r);
		reader_varint(r); // the processor
	}
	if (flags & HAS_THREAD)
		header->thread = reader_varint(r);
	if (flags & HAS_STACK)
		header->stack = (uint32_t)reader_varint(r);
	header->ticks += reader_varint(r);
	if (flags & (HAS_ACTIVITY | HAS_RELATED_ACTIVITY)) {
		if (!is_v6)
			reader_bytes(r, GUID_SIZE * (!!(flags & HAS_ACTIVITY) + !!(flags & HAS_RELATED_ACTIVITY)));
		else if (flags & HAS_ACTIVITY)
			header->labels = (uint32_t)reader_varint(r);
	}
	if (flags & HAS_SIZE)
		header->size = (uint32_t)reader_varint(r);
	return flags;
}

/** Gives the flags that say that everything has changed. */
INLINED unsigned read_plain_header(struct reader *r, bool is_v6, struct event_header *header)
{
	reader_u32(r); // the size of the rest, which follows from the payload's
	uint32_t kind = reader_u32(r);
	header->kind = kind & ~SORTED_BIT;
	header->sequence = reader_u32(r);
	header->thread = reader_u64(r);
	header->writer = reader_u64(r);
	reader_u32(r); // the processor
	header->stack = reader_u32(r);
	header->ticks = reader_u64(r);
	if (is_v6)
		header->labels = reader_u32(r);
	else
		reader_bytes(r, 2 * GUID_SIZE);
	header->size = reader_u32(r);
	return kind & SORTED_BIT ? UINT8_MAX : UINT8_MAX & ~IS_SORTED;
}

/** Reads one event into @header and gives its payload. */
INLINED const uint8_t *read_event(struct reader *r, bool is_compressed, bool is_v6, struct event_header *header,
				  unsigned *flags)
{
	*flags = LIKELY(is_compressed) ? read_compressed_header(r, is_v6, header) : read_plain_header(r, is_v6, header);
	const uint8_t *payload = reader_bytes(r, header->size);
	if (UNLIKELY(!is_compressed && !is_v6))
		reader_bytes(r, MIN(-r->pos % 4, reader_left(r)));
	return payload;
}

static void set_stack(const struct nettrace *trace, uint32_t id, struct nettrace_event *event, bool *is_missing)
{
	uint32_t index = id ? map_get(&trace->stack_by_id, id) : MAP_ABSENT;
	struct stored_stack stack = index == MAP_ABSENT ? (struct stored_stack){ 0 } : trace->stacks.items[index];
	*is_missing = id && index == MAP_ABSENT;
	event->depth = stack.depth;
	event->stack = stack.depth ? trace->frames.items + stack.start : NULL;
	event->stack_key = stack.depth ? stack.key : 0;
}

static bool set_kind(const struct nettrace *trace, uint32_t id, uint32_t labels, struct nettrace_event *event)
{
	uint32_t index = map_get(&trace->kind_by_id, id);
	if (index == MAP_ABSENT)
		return false;
	event->kind = trace->kinds.items[index];
	uint32_t version = labels ? map_get(&trace->version_by_labels, labels) : MAP_ABSENT;
	event->version = version == MAP_ABSENT ? event->kind->version : version;
	return true;
}

static void set_thread_v6(const struct nettrace *trace, uint64_t key, struct nettrace_event *event)
{
	uint32_t index = map_get(&trace->thread_by_key, key);
	event->thread = index == MAP_ABSENT ? 0 : trace->threads.items[index].id;
	event->pid = index == MAP_ABSENT ? trace->summary.pid : trace->threads.items[index].pid;
}

/** A number that falls belongs to a new thread with an old one's id, and is no loss. */
static void count_gap(struct nettrace_summary *summary, uint32_t last, uint32_t next)
{
	uint32_t gap = next - last - 1;
	if (gap < SORTED_BIT)
		summary->lost += gap;
}

static void count_event(struct nettrace_summary *summary, int64_t ticks)
{
	if (UNLIKELY(!summary->events++))
		summary->first_ticks = summary->last_ticks = ticks;
	summary->first_ticks = MIN(summary->first_ticks, ticks);
	summary->last_ticks = MAX(summary->last_ticks, ticks);
}

static struct error *bad_event(const struct nettrace *trace, const struct block_reader *block, size_t position,
			       const char *what)
{
	return block->is_partial ? NULL : nettrace_damage(trace, block->offset + position, what);
}

struct error *read_event_block(struct nettrace *trace, const struct block_reader *block)
{
	struct reader r = block->r;
	const struct block_header limits = read_block_header(&r);
	if (r.failed)
		return bad_event(trace, block, 0, "a block of events has no header");
	struct nettrace_summary *summary = &trace->summary;
	const struct nettrace_sink sink = trace->sink;
	const bool is_v6 = summary->version >= 6;
	struct event_header header = { 0 };
	struct nettrace_event event = { .trace = summary, .pid = summary->pid };
	struct trace_thread *writer = NULL;
	bool stack_is_missing = false;
	while (r.pos < r.size) {
		size_t position = r.pos;
		unsigned changed;
		event.payload = read_event(&r, limits.is_compressed, is_v6, &header, &changed);
		if (UNLIKELY(r.failed))
			return bad_event(trace, block, position, "an event does not fit its block");
		event.ticks = (int64_t)header.ticks;
		// A damaged size looks like a cut, and then what follows the block's true end must not pass for events.
		if (UNLIKELY(block->is_partial) &&
		    (event.ticks < limits.first_ticks || event.ticks > limits.last_ticks))
			return NULL;
		if (UNLIKELY(!writer))
			changed |= HAS_KIND | HAS_SEQUENCE | HAS_THREAD;
		if (changed & (HAS_KIND | HAS_ACTIVITY) && !set_kind(trace, header.kind, header.labels, &event))
			return bad_event(trace, block, position, "an event is of a kind that was never described");
		if (changed & HAS_SEQUENCE || !writer) {
			writer = trace_thread_of(trace, header.writer);
			count_gap(summary, writer->sequence, header.sequence);
		}
		writer->sequence = header.sequence;
		if (!is_v6)
			event.thread = header.thread;
		else if (changed & HAS_THREAD)
			set_thread_v6(trace, header.thread, &event);
		if (changed & HAS_STACK)
			set_stack(trace, header.stack, &event, &stack_is_missing);
		summary->missing_stacks += stack_is_missing;
		count_event(summary, event.ticks);
		event.payload_size = header.size;
		event.offset = block->offset + (size_t)(event.payload - r.data);
		if (sink.event)
			TRY(sink.in_time_order ? order_add(trace, &event, changed & IS_SORTED)
					       : sink.event(sink.context, &event));
	}
	return NULL;
}

struct error *read_metadata_block(struct nettrace *trace, const struct block_reader *block)
{
	struct reader r = block->r;
	const bool is_v6 = trace->summary.version >= 6;
	bool is_compressed = false;
	if (is_v6)
		reader_bytes(&r, reader_u16(&r));
	else
		is_compressed = read_block_header(&r).is_compressed;
	if (r.failed)
		return nettrace_damage(trace, block->offset, "a block of metadata has no header");
	struct event_header header = { 0 };
	while (r.pos < r.size) {
		size_t position = r.pos;
		bool is_sound;
		if (is_v6) {
			is_sound = metadata_read_v6(trace, reader_part(&r, reader_u16(&r)));
		} else {
			unsigned flags;
			const uint8_t *record = read_event(&r, is_compressed, false, &header, &flags);
			is_sound = !r.failed && metadata_read_v4(trace, reader_over(record, header.size));
		}
		if (!is_sound)
			return nettrace_damage(trace, block->offset + position, "an event's description is cut short");
	}
	return NULL;
}
