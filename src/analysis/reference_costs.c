#include "analysis/reference_costs.h"

#include "analysis/groups.h"
#include "analysis/members.h"
#include "analysis/referrers.h"
#include "base/big_array.h"

struct costly_type {
	uint64_t cost;
	const char *name;
};
DEFINE_VEC(costly_type_vec, struct costly_type);

static int compare_costs(const void *left, const void *right)
{
	const struct costly_type *a = left, *b = right;
	return a->cost != b->cost ? COMPARE(b->cost, a->cost) : strcmp(a->name, b->name);
}

static struct error *count_references(const struct snapshot *snapshot, uint64_t *of_type)
{
	AUTO(referrers_deinit) struct referrers referrers = { 0 };
	AUTO(drop_big_array) uint64_t *live = NULL;
	TRY(referrers_init(&referrers, snapshot));
	TRY(snapshot_mark_live(snapshot, &live));
	const struct graph *graph = &snapshot->graph;
	FOR_EACH_MEMBER (node, live, graph->node_count)
		of_type[graph->type[node]] += (uint64_t)(graph->edge_start[node + 1] - graph->edge_start[node]) +
					      (referrers.start[node + 1] - referrers.start[node]);
	return NULL;
}

struct error *find_costly_types(const struct snapshot *snapshot, uint64_t least_cost, size_t most, struct text_vec *ret)
{
	AUTO(drop_memory) uint64_t *references = xcalloc(snapshot->types.count, sizeof(*references));
	TRY(count_references(snapshot, references));
	AUTO(groups_deinit) struct groups groups = { 0 };
	TRY(groups_init(&groups, snapshot, &(struct group_request){ .by = GROUP_BY_TYPE, .with_retained = true }));

	AUTO(string_pool_deinit) struct string_pool names = { 0 };
	AUTO(costly_type_vec_deinit) struct costly_type_vec types = { 0 };
	costly_type_vec_reserve(&types, 1);
	VEC_FOR_EACH (type, &snapshot->types) {
		uint32_t name = string_pool_id(&names, type->name, strlen(type->name));
		if (name == types.count)
			costly_type_vec_push(&types, (struct costly_type){ .name = type->name });
		types.items[name].cost += references[type - snapshot->types.items];
	}
	double references_per_byte = (double)snapshot->graph.edge_count / (double)MAX(groups.live_bytes, 1);
	VEC_FOR_EACH (group, &groups.list) {
		struct costly_type *type = &types.items[string_pool_id(&names, group->name, strlen(group->name))];
		type->cost = MAX(type->cost, (uint64_t)((double)group->retained * references_per_byte));
	}
	costly_type_vec_sort(&types, compare_costs);
	for (size_t i = 0; i < MIN(types.count, most) && types.items[i].cost >= least_cost; i++)
		text_vec_push(ret, types.items[i].name);
	return NULL;
}
