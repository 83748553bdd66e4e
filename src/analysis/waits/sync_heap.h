// A snapshot as model/known_waits.h sees it: which objects are tasks, locks and queues, and what their fields say.
#pragma once

#include "base/bitset.h"
#include "model/known_waits.h"
#include "model/snapshot.h"

struct sync_heap {
	const struct snapshot *snapshot;
	struct sync_type *types; // by type. One that lacks a field is of SYNC_NONE, and keeps its `missing`
	const uint64_t *live;
	uint64_t *own_live; // behind `live`, or NULL
};

/** As wait_graph_init(). @heap may be deinitialised whether or not this succeeds. */
MUST_USE struct error *sync_heap_init(struct sync_heap *heap, const struct snapshot *snapshot, const uint64_t *live);
void sync_heap_deinit(struct sync_heap *heap);

/** The method that @delegate calls, or NULL. */
const char *delegate_method_name(const struct snapshot *snapshot, uint32_t delegate);

// All of these accept NODE_NONE, and objects without the field.

static inline enum sync_kind sync_kind_of(const struct sync_heap *heap, uint32_t node)
{
	return node == NODE_NONE ? SYNC_NONE : heap->types[heap->snapshot->graph.type[node]].kind;
}

static inline bool sync_is_live(const struct sync_heap *heap, uint32_t node)
{
	return node != NODE_NONE && bitset_has(heap->live, node);
}

/** Or NULL. */
const struct field *sync_field_of(const struct sync_heap *heap, uint32_t node, enum sync_field field);

/** Or NODE_NONE. */
uint32_t sync_follow(const struct sync_heap *heap, uint32_t node, enum sync_field field);

/** Or 0. */
int64_t sync_read(const struct sync_heap *heap, uint32_t node, enum sync_field field);

/** The method that a task or work item will call, or NULL. */
const char *sync_action_name(const struct sync_heap *heap, uint32_t node);

/** The name of the field that @edge, one of @node's, leaves from; "" for an element, or if it has none. */
const char *sync_edge_field(const struct sync_heap *heap, uint32_t node, uint32_t edge);

#define FOR_EACH_EDGE(edge, graph, node) \
	for (uint32_t edge = (graph)->edge_start[node]; edge < (graph)->edge_start[(node) + 1]; edge++) // NOLINT
