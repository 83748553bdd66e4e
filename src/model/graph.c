#include "model/graph.h"

#include "base/big_array.h"
#include "model/type.h"

const char *generation_name(enum generation generation)
{
	static const char *const names[GENERATION_COUNT] = {
		"gen0", "gen1", "gen2", "loh", "poh", "frozen", "unknown"
	};
	return names[generation];
}

void graph_deinit(struct graph *graph)
{
	span_vec_deinit(&graph->spans);
	big_array_destroy(graph->type);
	big_array_destroy(graph->length);
	big_array_destroy(graph->edge_start);
	big_array_destroy(graph->edge_target);
	big_array_destroy(graph->edge_slot);
	big_array_destroy(graph->word_offset);
	big_array_destroy(graph->value_offset);
	big_array_destroy(graph->values);
	*graph = (struct graph){ 0 };
}

const struct span *graph_span_of(const struct graph *graph, uint32_t node)
{
	const struct span *span = graph->spans.items;
	for (size_t count = graph->spans.count; count > 1; count -= count / 2)
		if (span[count / 2].first_node <= node)
			span += count / 2;
	return span;
}

static unsigned offset_unit(const struct graph *graph)
{
	return graph->byte_offsets ? 1 : WORD_SIZE;
}

uint64_t graph_address(const struct graph *graph, uint32_t node)
{
	return graph_span_of(graph, node)->address + (uint64_t)graph->word_offset[node] * offset_unit(graph);
}

uint32_t graph_node_at(const struct graph *graph, uint64_t address)
{
	const struct span *span = VEC_FLOOR(&graph->spans, address);
	if (!span || (address - span->address) % offset_unit(graph))
		return NODE_NONE;
	uint64_t offset = (address - span->address) / offset_unit(graph);
	uint32_t node = span->first_node;
	for (uint32_t count = span->node_count; count > 1; count -= count / 2)
		if (graph->word_offset[node + count / 2] <= offset)
			node += count / 2;
	return graph->word_offset[node] == offset ? node : NODE_NONE;
}
