#include "formats/origins_table.h"

#include "formats/stacks_table.h"
#include "formats/table_members.h"

#define ORIGINS_BIASED 1u
#define ORIGINS_FROM_START 2u
// Together, so that no sum of them overflows.
#define MOST_BYTES ((uint64_t)1 << 52)

struct error *origins_table_write(struct record_writer *writer, struct chunk_output *output,
				  const struct origins *origins)
{
	struct buffer *bytes = &writer->bytes;
	record_begin(writer, output, CHUNK_ORIGINS, 0);
	buffer_append_varint(bytes, (origins->is_biased ? ORIGINS_BIASED : 0) |
					    (origins->from_start ? ORIGINS_FROM_START : 0));
	buffer_append_varint(bytes, origins->sample_interval);
	stacks_table_append(writer, origins->stacks, &(struct stacks_position){ 0 });
	buffer_append_varint(bytes, origins->list.count);
	uint32_t next = 0;
	VEC_FOR_EACH (origin, &origins->list) {
		buffer_append_varint(bytes, origin->node - next);
		buffer_append_varint(bytes, origin->stack);
		buffer_append_varint(bytes, origin->bytes);
		next = origin->node + 1;
		record_drain(writer);
	}
	return record_end(writer);
}

struct error *origins_table_read(struct reader *r, struct origins *origins, uint32_t node_count)
{
	uint64_t flags = reader_varint(r);
	origins->is_biased = flags & ORIGINS_BIASED;
	origins->from_start = flags & ORIGINS_FROM_START;
	origins->sample_interval = reader_varint(r);
	origins->stacks = profile_create((enum cost[]){ COST_LIVE_BYTES }, 0);
	AUTO(stacks_numbering_deinit) struct stacks_numbering numbering = { 0 };
	stacks_table_read(r, origins->stacks, &numbering);
	uint32_t next = 0;
	uint64_t room = MOST_BYTES;
	for (size_t left = read_count(r); left && !r->failed; left--) {
		struct origin origin = { .node = next + read_below(r, node_count - next) };
		origin.stack = read_renumbered(r, &numbering.stacks);
		origin.bytes = reader_varint(r);
		r->failed |= __builtin_sub_overflow(room, origin.bytes, &room);
		next = origin.node + 1;
		origin_vec_push(&origins->list, origin);
	}
	return r->failed ? error_corrupt("its %s make no sense", chunk_kind_name(CHUNK_ORIGINS)) : NULL;
}
