#include "clr/object_index.h"

#include <inttypes.h>

#include "base/big_array.h"
#include "base/parallel.h"
#include "model/values.h"

// An allocation context leaves room after its end for the free object that will later fill it.
#define SMALLEST_OBJECT (3 * WORD_SIZE)
#define MOST_HINTS ((uint64_t)1 << 20)

struct tally {
	uint64_t nodes, bytes, references, value_bytes, unknown_bytes;
};

struct walk {
	struct object_index *index;
	const struct range_vec *allocations;
	struct method_table_cache *caches; // by worker
	struct tally *tallies;             // by segment
};

/** The size of the object at @offset, if it is one and ends by @end; otherwise 0. */
static uint64_t probe_object(const struct walk *walk, const struct segment *segment, uint64_t offset, uint64_t end)
{
	if (end - offset < SMALLEST_OBJECT)
		return 0;
	uint64_t address = METHOD_TABLE_OF(load_u64(segment->data + offset));
	if (!looks_like_pointer(address) || object_index_segment(walk->index, address))
		return 0;
	const struct method_table *table = method_tables_get(walk->index->tables, address);
	uint32_t length = load_u32(segment->data + offset + OBJECT_LENGTH_AT);
	uint64_t size = table ? object_size(table->base_size, table->component_size, length) : 0;
	return size <= end - offset ? size : 0;
}

/**
 * A thread that was stopped in the middle of an allocation leaves a hole: zeros, or what lay there before. It ends
 * at an object that is followed by another.
 */
static uint64_t skip_hole(const struct walk *walk, const struct segment *segment, uint64_t offset, uint64_t end,
			  struct tally *tally)
{
	uint64_t start = offset;
	uint64_t seen = 0;
	for (; offset < end; offset += WORD_SIZE) {
		uint64_t word = load_u64(segment->data + offset);
		uint64_t size = word && offset > start ? probe_object(walk, segment, offset, end) : 0;
		uint64_t next = offset + size;
		if (size && (next == end || !load_u64(segment->data + next) || probe_object(walk, segment, next, end)))
			break;
		seen |= word;
	}
	tally->unknown_bytes += seen ? offset - start : 0;
	return offset;
}

/** Walks until @end or a hole, and returns where that is. */
static uint64_t walk_objects(struct method_tables *tables, struct method_table_cache *cache,
			     const struct segment *segment, uint64_t offset, uint64_t end, struct tally *total)
{
	struct tally tally = *total;
	const uint8_t *data = segment->data;
	struct start_group *groups = segment->groups;
	while (end - offset >= SMALLEST_OBJECT) {
		__builtin_prefetch(data + offset + 1024);
		const struct cached_method_table *type = method_table_cache_get(cache, tables, load_u64(data + offset));
		if (UNLIKELY(!type))
			break;
		uint32_t length = load_u32(data + offset + OBJECT_LENGTH_AT);
		uint64_t size = object_size(type->base_size, type->component_size, length);
		if (UNLIKELY(size > end - offset))
			break;
		if (LIKELY(!type->table->is_free)) {
			groups[offset / GROUP_BYTES].starts |= (uint32_t)1 << (offset / WORD_SIZE % GROUP_WORDS);
			uint64_t references = type->table->references.count;
			uint64_t kept = type->component_size ? MIN(length, VALUES_KEPT_ELEMENTS) : 1;
			uint64_t kept_size =
				type->component_size ? type->component_size : type->base_size - 3 * WORD_SIZE;
			tally.bytes += size;
			tally.references += references * (type->component_size ? length : 1);
			tally.value_bytes += VALUES_HASH_SIZE + kept * (kept_size - references * WORD_SIZE);
		}
		offset += size;
	}
	*total = tally;
	return offset;
}

static struct error *walk_segment(void *context, unsigned worker, size_t number)
{
	const struct walk *walk = context;
	const struct segment *segment = &walk->index->segments.items[number];
	struct tally *tally = &walk->tallies[number];
	const struct range_vec *gaps = walk->allocations;
	size_t gap = count_at_or_below(gaps->items, gaps->count, sizeof(*gaps->items), segment->start - 1);
	for (uint64_t offset = 0; offset < segment->size; gap++) {
		const struct dac_range *next = gap < gaps->count ? &gaps->items[gap] : NULL;
		uint64_t end =
			next ? MIN(align_down(next->start, WORD_SIZE) - segment->start, segment->size) : segment->size;
		while (offset < end) {
			offset = walk_objects(walk->index->tables, &walk->caches[worker], segment, offset, end, tally);
			offset = skip_hole(walk, segment, offset, end, tally);
		}
		if (end < segment->size) {
			uint64_t gap_end = align_up(MIN(next->end - segment->start, segment->size), WORD_SIZE);
			offset = MAX(offset, gap_end + SMALLEST_OBJECT);
		}
	}
	for (uint64_t i = 0; i <= segment->size / GROUP_BYTES + 1; i++) {
		segment->groups[i].before = (uint32_t)tally->nodes;
		tally->nodes += (uint64_t)__builtin_popcount(segment->groups[i].starts);
	}
	return NULL;
}

static struct error *find_data(struct segment *segment, const struct image *image)
{
	segment->data = image_bytes(image, segment->start, segment->size);
	if (segment->data)
		return NULL;
	if (image_own_size(image, segment->start, segment->size) < segment->size)
		return error_not_found("the managed heap at 0x%" PRIx64 " is missing", segment->start);
	TRY(BIG_ARRAY_CREATE(&segment->assembled, segment->size));
	image_read_own(image, segment->start, segment->assembled, segment->size);
	segment->data = segment->assembled;
	return NULL;
}

static struct error *place_segments(struct object_index *index, const struct range_vec *ranges,
				    const struct image *image)
{
	uint64_t group_count = 0;
	uint64_t hint_count = 0;
	VEC_FOR_EACH (range, ranges) {
		struct segment segment = { range->start, range->end - range->start,
					   .generation = (enum generation)range->kind };
		TRY(find_data(segment_vec_push(&index->segments, segment), image));
		group_count += segment.size / GROUP_BYTES + 2;
		hint_count += (segment.size >> SEGMENT_HINT_SHIFT) + 4;
	}
	TRY(BIG_ARRAY_CREATE(&index->groups, group_count));
	for (index->hint_mask = 1023; index->hint_mask < MIN(4 * hint_count, MOST_HINTS);)
		index->hint_mask = 2 * index->hint_mask + 1;
	index->hints = xcalloc(index->hint_mask + 1, sizeof(void *));
	static const struct segment nothing = { 0 };
	for (uint64_t i = 0; i <= index->hint_mask; i++)
		index->hints[i] = &nothing;

	struct start_group *groups = index->groups;
	VEC_FOR_EACH (segment, &index->segments) {
		segment->groups = groups;
		groups += segment->size / GROUP_BYTES + 2;
		uint64_t last = (segment->start + segment->size - 1) >> SEGMENT_HINT_SHIFT;
		for (uint64_t i = segment->start >> SEGMENT_HINT_SHIFT; i <= last; i++)
			index->hints[i & index->hint_mask] = segment;
	}
	return NULL;
}

struct error *object_index_init(struct object_index *index, const struct runtime_state *state,
				const struct image *image, struct method_tables *tables)
{
	*index = (struct object_index){ .tables = tables };
	TRY(place_segments(index, &state->segments, image));
	AUTO(drop_memory) struct method_table_cache *caches = xcalloc(parallel_workers(), sizeof(*caches));
	AUTO(drop_memory) struct tally *tallies = xcalloc(index->segments.count + 1, sizeof(*tallies));
	struct walk walk = { index, &state->allocations, caches, tallies };
	TRY(parallel_for(index->segments.count, walk_segment, &walk));

	for (size_t i = 0; i < index->segments.count; i++) {
		if (tallies[i].nodes > GRAPH_MAX_COUNT - index->node_count)
			return error_unsupported("the heap has more than %u objects", GRAPH_MAX_COUNT);
		index->segments.items[i].first_node = index->node_count;
		index->segments.items[i].node_count = (uint32_t)tallies[i].nodes;
		index->node_count += (uint32_t)tallies[i].nodes;
		index->object_bytes += tallies[i].bytes;
		index->reference_count += tallies[i].references;
		index->most_value_bytes += tallies[i].value_bytes;
		index->unknown_bytes += tallies[i].unknown_bytes;
	}
	return NULL;
}

void object_index_deinit(struct object_index *index)
{
	VEC_FOR_EACH (segment, &index->segments)
		big_array_destroy(segment->assembled);
	segment_vec_deinit(&index->segments);
	drop_big_array(&index->groups);
	free(TAKE(index->hints));
}

const struct segment *object_index_search_segment(const struct object_index *index, uint64_t address)
{
	const struct segment *segment = VEC_FLOOR(&index->segments, address);
	return segment && address - segment->start < segment->size ? segment : NULL;
}

/** The last group before @group in which an object starts. There must be one. */
static uint64_t previous_occupied_group(const struct segment *segment, uint64_t group)
{
	uint32_t objects_before = segment->groups[group].before;
	uint64_t low = 0;
	while (low + 1 < group) {
		uint64_t middle = low + (group - low) / 2;
		if (segment->groups[middle].before < objects_before)
			low = middle;
		else
			group = middle;
	}
	return low;
}

bool object_index_find(const struct object_index *index, uint64_t address, struct heap_object *ret)
{
	const struct segment *segment = object_index_segment(index, address);
	if (!segment)
		return false;
	uint64_t word = (address - segment->start) / WORD_SIZE;
	uint64_t group = word / GROUP_WORDS;
	uint32_t starts = segment->groups[group].starts & (UINT32_MAX >> (GROUP_WORDS - 1 - word % GROUP_WORDS));
	if (!starts && !segment->groups[group].before)
		return false;
	if (!starts) {
		group = previous_occupied_group(segment, group);
		starts = segment->groups[group].starts;
	}
	uint64_t offset = group * GROUP_BYTES + (uint64_t)(GROUP_WORDS - 1 - __builtin_clz(starts)) * WORD_SIZE;
	*ret = (struct heap_object){ .address = segment->start + offset,
				     .data = segment->data + offset,
				     .generation = segment->generation };
	ret->node = object_index_node(index, ret->address);
	ret->table = method_tables_get(index->tables, METHOD_TABLE_OF(load_u64(ret->data)));
	ret->length = ret->table->component_size ? load_u32(ret->data + OBJECT_LENGTH_AT) : 0;
	ret->size = object_size(ret->table->base_size, ret->table->component_size, ret->length);
	return address - ret->address < ret->size;
}
