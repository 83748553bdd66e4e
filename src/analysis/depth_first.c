#include "analysis/depth_first.h"

#include "analysis/root_turns.h"
#include "base/big_array.h"
#include "base/bitset.h"
#include "base/prefetch.h"

// In edges.
#define PREFETCH_FAR 8
#define PREFETCH_NEAR 3
#define PREFETCH_BACK ((size_t)8) // in ancestors
#define ITEMS_PER_LINE 16
#define NODES_PER_MILESTONE 128
#define NEARBY 4096 // nodes, whose edges are likely in the cache

/** The first edge of every so many nodes: few enough to stay in the cache. */
static struct error *list_milestones(const struct graph *graph, uint32_t **ret)
{
	size_t count = graph->node_count / NODES_PER_MILESTONE + 2;
	TRY(BIG_ARRAY_CREATE(ret, count));
	for (size_t i = 0; i < count; i++)
		(*ret)[i] = graph->edge_start[MIN(i * NODES_PER_MILESTONE, graph->node_count)];
	return NULL;
}

/** A step along a scattered list waits for where the edges are, then for the edges. A guess overlaps the two. */
PREFETCHER void prefetch_likely_edges(const struct graph *graph, const uint32_t *milestones, uint32_t node)
{
	const uint32_t *milestone = &milestones[node / NODES_PER_MILESTONE];
	uint64_t further = (uint64_t)(milestone[1] - milestone[0]) * (node % NODES_PER_MILESTONE) / NODES_PER_MILESTONE;
	__builtin_prefetch(&graph->edge_target[milestone[0] + further]);
}

/** An array's elements may lie anywhere, but what each holds usually lies just after it. */
PREFETCHER void prefetch_siblings(const struct graph *graph, const uint64_t *seen, const uint64_t *shared,
				  uint32_t edge, uint32_t end)
{
	if (end - edge <= PREFETCH_FAR) {
		__builtin_prefetch(
			&graph->edge_start[graph->edge_target[edge + 1]]); // a big array has slack past its end
		return;
	}
	uint32_t far = graph->edge_target[edge + PREFETCH_FAR];
	const uint32_t *near_edges = &graph->edge_target[graph->edge_start[graph->edge_target[edge + PREFETCH_NEAR]]];
	__builtin_prefetch(&seen[far / 64]);
	__builtin_prefetch(&shared[far / 64]);
	for (unsigned line = 0; line < 3; line++) {
		__builtin_prefetch(&graph->edge_start[far] + line * ITEMS_PER_LINE);
		__builtin_prefetch(near_edges + line * ITEMS_PER_LINE);
	}
}

/** The edges that each ancestor has left. */
struct path {
	uint32_t *edges, *ends;
	const uint32_t *milestones;
};

/** The way back along a long list is known, so its waits for memory can overlap. */
PREFETCHER void prefetch_way_back(const struct graph *graph, const uint64_t *seen, const uint32_t *edges, size_t depth)
{
	if (depth < 2 * PREFETCH_BACK)
		return;
	__builtin_prefetch(&graph->edge_target[edges[depth - 2 * PREFETCH_BACK]]);
	// Past the last edge of all lies a margin of zeros.
	uint32_t target = graph->edge_target[edges[depth - PREFETCH_BACK]];
	__builtin_prefetch(&seen[target / 64]);
	__builtin_prefetch(&graph->edge_start[target]);
}

/** Numbers @root, which is new, and all that it leads to. */
static void search_below(struct depth_first *search, const struct graph *shared_graph, uint64_t *restrict seen,
			 struct path path, uint32_t root)
{
	// Copies, so that the compiler can keep them in registers across the stores.
	const struct graph graph = *shared_graph;
	uint32_t *restrict nodes = search->node, *restrict parents = search->parent;
	struct extra_edge *restrict extra = search->extras + search->extra_count;
	uint32_t count = search->count, current = count++;
	size_t depth = 0;

	bitset_add(seen, root);
	nodes[current] = root;
	uint32_t edge = graph.edge_start[root], end = graph.edge_start[root + 1];
	for (;;) {
		if (edge == end) {
			current = parents[current];
			if (!current)
				break;
			edge = path.edges[--depth];
			end = path.ends[depth];
			prefetch_way_back(&graph, seen, path.edges, depth);
			continue;
		}
		prefetch_siblings(&graph, seen, search->shared, edge, end);
		uint32_t target = graph.edge_target[edge++];
		__builtin_prefetch(&graph.edge_start[target]);
		if (bitset_has(seen, target)) {
			*extra++ = (struct extra_edge){ current, target };
			bitset_add(search->shared, target);
			continue;
		}
		if (target - nodes[count - 1] + NEARBY > 2 * NEARBY)
			prefetch_likely_edges(&graph, path.milestones, target);
		bitset_add(seen, target);
		nodes[count] = target;
		parents[count++] = current;
		if (graph.edge_start[target] != graph.edge_start[target + 1]) {
			path.edges[depth] = edge;
			path.ends[depth++] = end;
			current = count - 1;
			edge = graph.edge_start[target];
			end = graph.edge_start[target + 1];
		}
	}
	search->count = count;
	search->extra_count = (size_t)(extra - search->extras);
}

struct error *depth_first_init(struct depth_first *search, const struct snapshot *snapshot, uint32_t *scratch,
			       uint32_t *more_scratch)
{
	const struct graph *graph = &snapshot->graph;
	*search = (struct depth_first){ .count = 1 };
	AUTO(drop_big_array) uint64_t *seen = NULL;
	TRY(BIG_ARRAY_CREATE(&seen, bitset_words(graph->node_count)));
	TRY(BIG_ARRAY_CREATE(&search->shared, bitset_words(graph->node_count)));
	TRY(BIG_ARRAY_CREATE(&search->leading_roots, bitset_words(snapshot->roots.count)));
	AUTO(drop_big_array) uint32_t *milestones = NULL;
	TRY(list_milestones(graph, &milestones));
	TRY(BIG_ARRAY_CREATE(&search->node, graph->node_count + 1));
	TRY(BIG_ARRAY_CREATE(&search->parent, graph->node_count + 1));
	TRY(BIG_ARRAY_CREATE(&search->extras, graph->edge_count + snapshot->roots.count));

	search->node[0] = NODE_NONE;
	AUTO(drop_memory) struct ranked_root *ranked = roots_rank(snapshot);
	AUTO(map_deinit) struct map led_to = { 0 };
	const struct root *roots = snapshot->roots.items;
	for (size_t i = 0, turn_end = 0; i < snapshot->roots.count; i++) {
		for (; ranked[turn_end].turn == ranked[i].turn; turn_end++) {
			uint32_t index = ranked[turn_end].index;
			if (!bitset_has(seen, roots[index].node) && map_add(&led_to, roots[index].node))
				bitset_add(search->leading_roots, index);
		}
		uint32_t node = roots[ranked[i].index].node;
		if (bitset_has(seen, node)) {
			search->extras[search->extra_count++] = (struct extra_edge){ 0, node };
			bitset_add(search->shared, node);
		} else {
			search_below(search, graph, seen, (struct path){ scratch, more_scratch, milestones }, node);
		}
	}
	return NULL;
}

void depth_first_deinit(struct depth_first *search)
{
	big_array_destroy(search->node);
	big_array_destroy(search->parent);
	big_array_destroy(search->extras);
	big_array_destroy(search->shared);
	big_array_destroy(search->leading_roots);
	*search = (struct depth_first){ 0 };
}
