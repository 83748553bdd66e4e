// The first walk over the heap: where every object starts.
// One bit for each word, with a running count beside every 32 of them, turns an address into a node's number in one
// memory access. That is 3% of the heap's size, and all that the second walk needs to keep.
//
// Instead of a bounded reader, the walk checks once that each object lies within its segment. Whoever reads an
// indexed object, within its type's size, needs no further check.
#pragma once

#include "base/prefetch.h"
#include "clr/method_table.h"
#include "model/graph.h"
#include "process/image.h"

#define GROUP_WORDS 32
#define GROUP_BYTES (GROUP_WORDS * WORD_SIZE)
#define SEGMENT_HINT_SHIFT 20

struct start_group {
	uint32_t starts; // a bit for each word at which an object starts
	uint32_t before; // the objects before this group in its segment
};

struct segment {
	uint64_t start, size;
	struct start_group *groups; // one more than its size needs
	uint32_t first_node, node_count;
	const uint8_t *data;
	enum generation generation;
	uint8_t *assembled; // owns the data, if the image does not have it in one piece
};
DEFINE_VEC(segment_vec, struct segment);

struct object_index {
	struct segment_vec segments; // by address
	struct method_tables *tables;
	uint32_t node_count;
	uint64_t object_bytes;
	uint64_t reference_count;  // null ones too
	uint64_t most_value_bytes; // see values.h
	uint64_t unknown_bytes;    // neither object nor free nor zero: most likely in the middle of being allocated
	// Private:
	struct start_group *groups;
	const struct segment **hints; // by address, wrapped around: a segment that lies there
	uint64_t hint_mask;
};

/** @index may be deinitialised whether or not this succeeds. */
MUST_USE struct error *object_index_init(struct object_index *index, const struct runtime_state *state,
					 const struct image *image, struct method_tables *tables);
void object_index_deinit(struct object_index *index);

const struct segment *object_index_search_segment(const struct object_index *index, uint64_t address);

static inline const struct segment *object_index_segment(const struct object_index *index, uint64_t address)
{
	const struct segment *hint = index->hints[(address >> SEGMENT_HINT_SHIFT) & index->hint_mask];
	return LIKELY(address - hint->start < hint->size) ? hint : object_index_search_segment(index, address);
}

/** For a later object_index_node(). */
PREFETCHER void object_index_prefetch(const struct object_index *index, uint64_t address)
{
	const struct segment *hint = index->hints[(address >> SEGMENT_HINT_SHIFT) & index->hint_mask];
	if (LIKELY(address - hint->start < hint->size))
		__builtin_prefetch(&hint->groups[(address - hint->start) / GROUP_BYTES]);
}

/** The object that starts exactly at @address, or NODE_NONE. */
static inline uint32_t object_index_node(const struct object_index *index, uint64_t address)
{
	const struct segment *segment = object_index_segment(index, address);
	if (UNLIKELY(!segment || address % WORD_SIZE))
		return NODE_NONE;
	uint64_t word = (address - segment->start) / WORD_SIZE;
	struct start_group group = segment->groups[word / GROUP_WORDS];
	uint32_t bit = (uint32_t)1 << (word % GROUP_WORDS);
	if (UNLIKELY(!(group.starts & bit)))
		return NODE_NONE;
	return segment->first_node + group.before + (uint32_t)__builtin_popcount(group.starts & (bit - 1));
}

struct heap_object {
	uint64_t address, size;
	const uint8_t *data;
	const struct method_table *table;
	uint32_t node, length;
	enum generation generation;
};

/** The object that @address points at or into. */
bool object_index_find(const struct object_index *index, uint64_t address, struct heap_object *ret);

/** A core's segments need not be aligned in its file. */
static inline uint64_t load_u64(const uint8_t *bytes)
{
	uint64_t value;
	memcpy(&value, bytes, sizeof(value));
	return value;
}

static inline uint32_t load_u32(const uint8_t *bytes)
{
	uint32_t value;
	memcpy(&value, bytes, sizeof(value));
	return value;
}
