#include "model/graph_builder.h"

#include "base/big_array.h"

/** Where a block goes in the graph's arrays. */
struct placement {
	uint32_t first_edge;
	uint64_t values_start;
};

static struct graph_builder *builder_of(struct block_sink *sink)
{
	return CONTAINER_OF(sink, struct graph_builder, sink);
}

static void plan_values(struct graph_builder *builder)
{
	const struct type_vec *types = &builder->snapshot->types;
	builder->layouts = xreallocarray(builder->layouts, types->count, sizeof(*builder->layouts));
	for (size_t i = 0; i < types->count; i++)
		builder->layouts[i] = values_layout_of(&types->items[i]);
}

static struct error *create_arrays(struct graph *graph, const struct graph_extent *extent)
{
	TRY(BIG_ARRAY_CREATE(&graph->edge_start, (uint64_t)extent->node_count + 1));
	TRY(BIG_ARRAY_CREATE(&graph->edge_target, extent->most_edges));
	TRY(BIG_ARRAY_CREATE(&graph->type, extent->node_count));
	TRY(BIG_ARRAY_CREATE(&graph->length, extent->node_count));
	if (graph->parts & PART_SLOTS)
		TRY(BIG_ARRAY_CREATE(&graph->edge_slot, extent->most_edges));
	if (graph->parts & PART_ADDRESSES)
		TRY(BIG_ARRAY_CREATE(&graph->word_offset, extent->node_count));
	if (graph->parts & PART_VALUES) {
		TRY(BIG_ARRAY_CREATE(&graph->value_offset, extent->node_count));
		TRY(BIG_ARRAY_CREATE(&graph->values, extent->most_value_bytes));
	}
	return NULL;
}

static struct error *begin(struct block_sink *sink, struct snapshot *snapshot, const struct graph_extent *extent)
{
	struct graph_builder *builder = builder_of(sink);
	builder->snapshot = snapshot;
	builder->extent = *extent;
	builder->extent.most_edges = MIN(extent->most_edges, GRAPH_MAX_COUNT);
	builder->next_block = builder->next_node = 0;
	builder->value_bytes = builder->block_sizes.count = 0;
	builder->cancelled = false;
	if (extent->node_count > GRAPH_MAX_COUNT)
		return error_unsupported("the heap has more than %u objects", GRAPH_MAX_COUNT);
	TRY(snapshot_check_types(snapshot));
	plan_values(builder);
	graph_deinit(&snapshot->graph);
	snapshot->graph.parts = sink->parts;
	snapshot->graph.byte_offsets = snapshot->bare;
	snapshot->graph.node_count = extent->node_count;
	return create_arrays(&snapshot->graph, &builder->extent);
}

static void cancel(struct block_sink *sink)
{
	struct graph_builder *builder = builder_of(sink);
	pthread_mutex_lock(&builder->lock);
	builder->cancelled = true;
	pthread_cond_broadcast(&builder->turn);
	pthread_mutex_unlock(&builder->lock);
}

/** Called in turn, under the lock. */
static struct error *place(struct graph_builder *builder, const struct block *block, struct placement *ret)
{
	struct graph *graph = &builder->snapshot->graph;
	size_t values_size = graph->parts & PART_VALUES ? block->values_size : 0;
	if (block->edge_count > GRAPH_MAX_COUNT - graph->edge_count)
		return error_unsupported("the heap has more than %u references", GRAPH_MAX_COUNT);
	if (block->first_node != builder->next_node || block->node_count > graph->node_count - block->first_node ||
	    (!block->node_count && !block->first_node && block->edge_count) ||
	    block->edge_count > builder->extent.most_edges - graph->edge_count || values_size > BLOCK_MAX_VALUES ||
	    values_size > builder->extent.most_value_bytes - builder->value_bytes ||
	    block->generation >= GENERATION_COUNT)
		return error_corrupt("block %u of the heap graph does not follow the one before", block->index);

	*ret = (struct placement){ graph->edge_count, builder->value_bytes };
	if (block->node_count)
		span_vec_push(&graph->spans, (struct span){ block->address, builder->value_bytes, block->first_node,
							    block->node_count, block->generation });
	block_size_vec_push(&builder->block_sizes, (struct block_size){ block->node_count, block->edge_count });
	graph->edge_count += block->edge_count;
	builder->value_bytes += values_size;
	builder->next_node += block->node_count;
	builder->next_block++;
	return NULL;
}

static uint32_t copy_column(uint32_t *restrict to, const uint32_t *restrict from, size_t count)
{
	uint32_t greatest = 0;
	for (size_t i = 0; i < count; i++) {
		to[i] = from[i];
		greatest = MAX(greatest, from[i]);
	}
	return greatest;
}

static bool store_edges(struct graph *graph, const struct block *block, uint32_t first_edge)
{
	uint64_t edge = first_edge;
	for (uint32_t i = 0; i < block->node_count; i++) {
		graph->edge_start[block->first_node + i] = (uint32_t)edge;
		edge += block->degree[i];
	}
	if (block->node_count && edge - first_edge != block->edge_count)
		return false;
	if (!block->edge_count)
		return true;
	if (graph->edge_slot)
		copy_column(graph->edge_slot + first_edge, block->edge_slot, block->edge_count);
	return copy_column(graph->edge_target + first_edge, block->edge_target, block->edge_count) < graph->node_count;
}

static bool store_values(const struct graph_builder *builder, const struct block *block, uint64_t start)
{
	struct graph *graph = &builder->snapshot->graph;
	uint64_t offset = 0;
	for (uint32_t i = 0; i < block->node_count; i++) {
		graph->value_offset[block->first_node + i] = (uint32_t)offset;
		offset += values_size(builder->layouts[block->type[i]], block->length[i]);
	}
	if (block->values_size)
		memcpy(graph->values + start, block->values, block->values_size);
	return offset == block->values_size;
}

static bool store(const struct graph_builder *builder, const struct block *block, struct placement placement)
{
	struct graph *graph = &builder->snapshot->graph;
	uint32_t greatest_type = copy_column(graph->type + block->first_node, block->type, block->node_count);
	if (block->node_count && greatest_type >= builder->snapshot->types.count)
		return false;
	copy_column(graph->length + block->first_node, block->length, block->node_count);
	if (graph->word_offset)
		copy_column(graph->word_offset + block->first_node, block->word_offset, block->node_count);
	if (graph->values && !store_values(builder, block, placement.values_start))
		return false;
	return store_edges(graph, block, placement.first_edge);
}

static struct error *put(struct block_sink *sink, unsigned worker, const struct block *block)
{
	(void)worker;
	struct graph_builder *builder = builder_of(sink);
	struct placement placement = { 0 };
	pthread_mutex_lock(&builder->lock);
	while (!builder->cancelled && builder->next_block < block->index)
		pthread_cond_wait(&builder->turn, &builder->lock);
	// After a cancellation, the task that failed has the error to report.
	struct error *error = builder->cancelled ? NULL : place(builder, block, &placement);
	bool placed = !builder->cancelled && !error;
	builder->cancelled = !placed;
	pthread_cond_broadcast(&builder->turn);
	pthread_mutex_unlock(&builder->lock);

	if (placed && !store(builder, block, placement))
		return error_corrupt("block %u of the heap graph contradicts itself", block->index);
	return error;
}

struct graph_builder graph_builder_make(unsigned parts)
{
	return (struct graph_builder){
		.sink = { .parts = parts, .begin = begin, .put = put, .cancel = cancel },
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.turn = PTHREAD_COND_INITIALIZER,
	};
}

struct error *graph_builder_finish(struct graph_builder *builder)
{
	if (!builder->snapshot || builder->next_block != builder->extent.block_count ||
	    builder->next_node != builder->extent.node_count)
		return error_corrupt("part of the heap graph is missing");
	struct graph *graph = &builder->snapshot->graph;
	graph->edge_start[graph->node_count] = graph->edge_count;
	return snapshot_check_roots(builder->snapshot);
}

void graph_builder_deinit(struct graph_builder *builder)
{
	free(TAKE(builder->layouts));
	block_size_vec_deinit(&builder->block_sizes);
}
