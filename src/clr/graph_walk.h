// The second walk over the heap: turns the indexed objects into blocks of the graph, on all cores.
#pragma once

#include "clr/heap.h"

/** Zeroed, it is empty. */
struct graph_walk_result {
	uint64_t *dangling; // a bitset in a big array: the nodes with a reference to something that is no object
	bool any_dangling;
	struct u64_vec code_pointers; // of delegates, each once
	struct u32_vec unsuppressed;  // as in struct snapshot
};

/** @snapshot is passed to the sink: the heap's own, or one with the same types. */
MUST_USE struct error *graph_walk(struct heap *heap, struct snapshot *snapshot, struct block_sink *sink,
				  struct graph_walk_result *result);
void graph_walk_result_deinit(struct graph_walk_result *result);
