// The indexes of data.h, each made by a counting sort.
#include "base/big_array.h"
#include "query/sql/data.h"

// The referrer of every so many edges is kept, which narrows the search for the others to a few cache lines.
#define EDGES_PER_SAMPLE 32

/** Below the index's key_count, or KEY_NONE to leave @item out. */
typedef uint32_t key_function(const struct sql_data *data, uint32_t item);

static struct error *build(const struct sql_data *data, struct sql_index *index, size_t item_count, size_t key_count,
			   key_function *key_of)
{
	AUTO(drop_big_array) uint32_t *start = NULL;
	TRY(BIG_ARRAY_CREATE(&start, key_count + 1));
	for (uint32_t item = 0; item < item_count; item++) {
		uint32_t key = key_of(data, item);
		if (key != KEY_NONE)
			start[key]++;
	}
	for (size_t key = 0; key < key_count; key++)
		start[key + 1] += start[key];
	TRY(BIG_ARRAY_CREATE(&index->items, start[key_count]));
	for (uint32_t item = item_count; item--;) {
		uint32_t key = key_of(data, item);
		if (key != KEY_NONE)
			index->items[--start[key]] = item;
	}
	index->start = TAKE(start);
	index->key_count = key_count;
	return NULL;
}

static uint32_t type_rank_of(const struct sql_data *data, uint32_t node)
{
	return data->type_rank[data->snapshot->graph.type[node]];
}

static uint32_t dominator_of(const struct sql_data *data, uint32_t node)
{
	return data->dominator[node];
}

static uint32_t stack_of_origin(const struct sql_data *data, uint32_t origin)
{
	return data->origin_stacks[origin];
}

static uint32_t target_of(const struct sql_data *data, uint32_t edge)
{
	return data->snapshot->graph.edge_target[edge];
}

static uint32_t object_of_root(const struct sql_data *data, uint32_t root)
{
	return data->snapshot->roots.items[root].node;
}

static uint32_t stack_of_site(const struct sql_data *data, uint32_t site)
{
	return data->allocations.activity->sites.items[site].stack;
}

static struct error *build_objects_by_stack(const struct sql_data *data, struct sql_index *index)
{
	const struct origin_vec *origins = &data->snapshot->origins.list;
	TRY(build(data, index, origins->count, data->stacks ? data->stacks->stacks.count : 0, stack_of_origin));
	for (size_t i = 0; i < origins->count; i++)
		index->items[i] = origins->items[index->items[i]].node;
	return NULL;
}

static struct error *sample_referrers(struct sql_data *data)
{
	const struct graph *graph = &data->snapshot->graph;
	size_t count = graph->edge_count / EDGES_PER_SAMPLE + 2;
	TRY(BIG_ARRAY_CREATE(&data->sampled_referrers, count));
	for (size_t sample = 0, node = 0; sample < count; sample++) {
		while (node + 1 < graph->node_count && graph->edge_start[node + 1] <= sample * EDGES_PER_SAMPLE)
			node++;
		data->sampled_referrers[sample] = node;
	}
	return NULL;
}

uint32_t sql_data_referrer(const struct sql_data *data, uint32_t edge)
{
	const uint32_t *bounds = &data->sampled_referrers[edge / EDGES_PER_SAMPLE];
	uint32_t node = bounds[0];
	for (uint32_t count = bounds[1] - node + 1; count > 1; count -= count / 2)
		if (data->snapshot->graph.edge_start[node + count / 2] <= edge)
			node += count / 2;
	return node;
}

struct error *sql_data_index(struct sql_data *data, enum sql_index_name name)
{
	struct sql_index *index = &data->indexes[name];
	const struct snapshot *snapshot = data->snapshot;
	if (index->start)
		return NULL;
	switch (name) {
	case OBJECTS_BY_TYPE_RANK:
		return build(data, index, snapshot->graph.node_count, snapshot->types.count, type_rank_of);
	case OBJECTS_BY_DOMINATOR:
		return build(data, index, snapshot->graph.node_count, snapshot->graph.node_count, dominator_of);
	case OBJECTS_BY_STACK:
		return build_objects_by_stack(data, index);
	case EDGES_BY_TARGET:
		TRY(sample_referrers(data));
		return build(data, index, snapshot->graph.edge_count, snapshot->graph.node_count, target_of);
	case ROOTS_BY_OBJECT:
		return build(data, index, snapshot->roots.count, snapshot->graph.node_count, object_of_root);
	default:
		return build(data, index, data->allocations.activity->sites.count, data->stacks->stacks.count,
			     stack_of_site);
	}
}
