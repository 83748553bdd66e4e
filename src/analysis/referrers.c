#include "analysis/referrers.h"

#include "base/big_array.h"

static struct error *build(void *value, const struct snapshot *snapshot, const void *argument)
{
	(void)argument;
	struct referrers *referrers = value;
	const struct graph *graph = &snapshot->graph;
	TRY(BIG_ARRAY_CREATE(&referrers->start, graph->node_count + 1));
	TRY(BIG_ARRAY_CREATE(&referrers->nodes, graph->edge_count));
	uint32_t *start = referrers->start;
	for (uint32_t edge = 0; edge < graph->edge_count; edge++)
		start[graph->edge_target[edge]]++;
	for (uint32_t node = 1; node <= graph->node_count; node++)
		start[node] += start[node - 1];
	for (uint32_t node = 0; node < graph->node_count; node++)
		for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++)
			referrers->nodes[--start[graph->edge_target[edge]]] = node;
	return NULL;
}

static void release(void *value)
{
	struct referrers *referrers = value;
	big_array_destroy(referrers->start);
	big_array_destroy(referrers->nodes);
}

static const struct derivation derivation = {
	"Finding what refers to each object", sizeof(struct referrers), 0, build, release,
};

struct error *referrers_init(struct referrers *referrers, const struct snapshot *snapshot)
{
	return derived_init(referrers, &derivation, snapshot, 0, NULL);
}

void referrers_deinit(struct referrers *referrers)
{
	derived_deinit(referrers, &derivation);
}
