// A graph in transit. The heap walker and the recording reader produce it as small blocks, on several threads; a sink
// takes them, and either builds the graph in memory or writes a recording. Neither side needs room for the whole.
#pragma once

#include "base/error.h"
#include "model/snapshot.h"

/**
 * Consecutive nodes with their edges. A block without nodes carries more edges of the last node before it, which keeps
 * blocks small even for a huge array. Columns of parts that the sink does not want may be NULL.
 */
struct block {
	uint32_t index; // blocks are numbered from 0, in order of address
	uint32_t first_node, node_count, edge_count;
	uint64_t address;
	enum generation generation;

	const uint32_t *type, *length; // by node, as in struct graph
	const uint32_t *degree;        // by node: its edges in this block
	const uint32_t *edge_target;
	const uint32_t *edge_slot;   // PART_SLOTS
	const uint32_t *word_offset; // PART_ADDRESSES
	const uint8_t *values;       // PART_VALUES: each node's in turn
	size_t values_size;
};

struct block_size {
	uint32_t node_count, edge_count;
};
DEFINE_VEC(block_size_vec, struct block_size);

// The walker keeps within these, so readers may refuse anything larger.
#define BLOCK_MAX_NODES ((uint32_t)1 << 16)
#define BLOCK_MAX_EDGES ((uint32_t)1 << 24)
#define BLOCK_MAX_VALUES (256 * MIB)

struct graph_extent {
	uint32_t block_count, node_count;
	uint64_t most_edges, most_value_bytes; // upper bounds
};

struct block_sink {
	unsigned parts; // what it wants

	/**
	 * Comes before the first block. @snapshot has its process and types by now, and outlives the blocks; the rest
	 * of it is complete only when the producer returns. A second call drops all that came since the first.
	 */
	struct error *(*begin)(struct block_sink *sink, struct snapshot *snapshot, const struct graph_extent *extent);

	/** Called from parallel_for() tasks, one for each index. It may wait for earlier blocks. */
	struct error *(*put)(struct block_sink *sink, unsigned worker, const struct block *block);

	/** A producer's task calls this if it fails instead of putting its block, so that no other waits for it. */
	void (*cancel)(struct block_sink *sink);

	struct block_sink *next; // the one that it passes everything on to, or NULL
};

/** It wants what @next does. The caller replaces begin() or put() by its own, which ends by calling that of @next. */
struct block_sink block_sink_in_front_of(struct block_sink *next);
