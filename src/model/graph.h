// The heap graph: every object, live or dead, as a node with a dense 32-bit id, in order of address.
// References are edges in compressed sparse rows. Read-only once built, so any thread may query it.
#pragma once

#include "base/vec.h"

#define NODE_NONE UINT32_MAX
#define EDGE_NONE UINT32_MAX
/** The most nodes, and the most edges. */
#define GRAPH_MAX_COUNT (UINT32_MAX - 16)

/** What a question needs besides types, sizes and references, which are always there. */
enum graph_part {
	PART_SLOTS = 1 << 0,
	PART_ADDRESSES = 1 << 1,
	PART_VALUES = 1 << 2,
	PART_THREADS = 1 << 3,  // not of the graph, but as costly: see threads.h
	PART_ORIGINS = 1 << 4,  // nor these: see origins.h
	PART_IDENTITY = 1 << 5, // see identity.h. A snapshot that has one then gets PART_ADDRESSES too
	PART_MEMORY = 1 << 6,   // see memory_map.h
	PART_ALL =
		PART_SLOTS | PART_ADDRESSES | PART_VALUES | PART_THREADS | PART_ORIGINS | PART_IDENTITY | PART_MEMORY,
};

enum generation {
	GENERATION_0,
	GENERATION_1,
	GENERATION_2,
	GENERATION_LARGE,
	GENERATION_PINNED,
	GENERATION_FROZEN,
	GENERATION_UNKNOWN,
	GENERATION_COUNT,
};

/** "gen0", "gen1", "gen2", "loh", "poh", "frozen" or "unknown". */
const char *generation_name(enum generation generation);

// An edge's slot is the reference's distance from its object's address, in words, unless it is one of these.
#define SLOT_DEPENDENT_HANDLE UINT32_MAX       // from a key to the value that it keeps alive
#define SLOT_COLLECTIBLE_TYPE (UINT32_MAX - 1) // from an instance to the LoaderAllocator of its type
#define SLOT_FIRST_LABEL 0xf0000000u           // plus an index into the snapshot's labels

/** A run of neighbouring nodes in one generation. */
struct span {
	uint64_t address; // at or before its first object
	uint64_t values_start;
	uint32_t first_node, node_count;
	enum generation generation;
};
DEFINE_VEC(span_vec, struct span);

struct graph {
	uint32_t node_count, edge_count;
	unsigned parts;
	bool byte_offsets;     // word_offset counts bytes, since a bare heap may be of a 32-bit process
	struct span_vec spans; // none is empty, and together they cover all nodes

	uint32_t *type;        // by node: an index into the snapshot's types
	uint32_t *length;      // by node: elements or characters, 0 for other objects
	uint32_t *edge_start;  // by node, and one more: node n has the edges from edge_start[n] up to edge_start[n + 1]
	uint32_t *edge_target; // by edge. A null reference is no edge

	uint32_t *edge_slot;    // PART_SLOTS, by edge
	uint32_t *word_offset;  // PART_ADDRESSES, by node: words from its span's address
	uint32_t *value_offset; // PART_VALUES, by node: bytes from its span's values_start
	uint8_t *values;        // PART_VALUES: see values.h
};

void graph_deinit(struct graph *graph);

/** A binary search: to visit many nodes, loop over the spans. */
const struct span *graph_span_of(const struct graph *graph, uint32_t node);

/** These need PART_ADDRESSES. graph_node_at() takes an object's exact address, and gives NODE_NONE for any other. */
uint64_t graph_address(const struct graph *graph, uint32_t node);
uint32_t graph_node_at(const struct graph *graph, uint64_t address);
