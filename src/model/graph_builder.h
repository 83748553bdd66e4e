// The sink that builds a snapshot's graph in memory. It checks every block, so its producers need not trust theirs.
#pragma once

#include <pthread.h>

#include "model/block.h"
#include "model/values.h"

struct graph_builder {
	struct block_sink sink;
	struct block_size_vec block_sizes; // of those that have come
	// Private:
	struct snapshot *snapshot;
	struct graph_extent extent;
	struct values_layout *layouts; // by type
	pthread_mutex_t lock;
	pthread_cond_t turn;
	uint32_t next_block, next_node;
	uint64_t value_bytes;
	bool cancelled;
};

/** The graph is built inside the snapshot that the producer passes to begin(). */
struct graph_builder graph_builder_make(unsigned parts);

/** Checks that all blocks came and that the roots fit the graph. Only then may the graph be used. */
MUST_USE struct error *graph_builder_finish(struct graph_builder *builder);

void graph_builder_deinit(struct graph_builder *builder);
