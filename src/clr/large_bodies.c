#include "clr/large_bodies.h"

#include "clr/method_table.h"
#include "model/values.h"

#define BYTES_COPIED_IN_A_LOOK (32 * KIB) // in the time that it takes to read one object's header
#define LOOKS_ON_CREDIT 16                // in each segment

struct array_header {
	uint64_t first_word;
	uint32_t length;
};

static struct array_header read_header(struct memory *memory, uint64_t object)
{
	struct array_header header = { 0 };
	bool is_whole = memory->read(memory, object, &header, sizeof(header)) == sizeof(header);
	return is_whole ? header : (struct array_header){ 0 };
}

/** Ends at an object that is being made, since nothing tells where the next one starts. */
static void search_segment(struct method_tables *tables, struct memory *memory, const struct dac_range *segment,
			   struct large_body_vec *bodies)
{
	uint64_t saved = 0;
	for (uint64_t at = segment->start, looks = 0;
	     at < segment->end && looks < LOOKS_ON_CREDIT + saved / BYTES_COPIED_IN_A_LOOK; looks++) {
		struct array_header header = read_header(memory, at);
		const struct method_table *table = method_tables_get(tables, METHOD_TABLE_OF(header.first_word));
		uint64_t size = table ? object_size(table->base_size, table->component_size, header.length) : 0;
		if (!size || size > segment->end - at)
			return;
		uint64_t kept = object_size(table->base_size, table->component_size, VALUES_KEPT_ELEMENTS);
		// The last word is the next object's header.
		const struct large_body body = { align_up(at + kept, MEMORY_PAGE),
						 align_down(at + size - WORD_SIZE, MEMORY_PAGE),
						 table->is_free,
						 .object = at,
						 .method_table = table->address,
						 .length = header.length };
		// Strings stay in the pause, since findings rest on their hashes.
		if (table->shape == SHAPE_ARRAY && !table->references.count && body.start < body.end) {
			large_body_vec_push(bodies, body);
			saved += body.end - body.start;
		}
		at += size;
	}
}

void large_bodies_find(const struct runtime_state *state, struct memory *memory, struct large_body_vec *ret)
{
	AUTO(method_tables_deinit) struct method_tables tables = method_tables_make(memory, &state->types);
	ret->count = 0;
	VEC_FOR_EACH (segment, &state->segments)
		if (segment->kind == GENERATION_LARGE || segment->kind == GENERATION_PINNED)
			search_segment(&tables, memory, segment, ret);
}

bool large_body_remains(const struct large_body *body, struct memory *memory)
{
	struct array_header header = read_header(memory, body->object);
	return METHOD_TABLE_OF(header.first_word) == body->method_table && header.length == body->length;
}
