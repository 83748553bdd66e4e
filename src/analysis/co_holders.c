#include "analysis/co_holders.h"

#include "base/big_array.h"
#include "base/bitset.h"
#include "base/hash.h"
#include "base/prefetch.h"

#define PREFETCH_DISTANCE 32 // in edges
#define LEAST_SHARE 0.25
#define LONGEST_LINK 16 // objects from one node of a chain to the next

/** The references from one field of one holder, or from the roots of one name, to the objects of another holder. */
struct bundle {
	const struct root *root; // an example of them: a root, or else a node and its edge
	uint32_t node, edge;
	uint32_t target_holder;
	uint64_t count, bytes;
};
DEFINE_VEC(bundle_vec, struct bundle);

struct scan {
	const struct growth *growth;
	const struct assigned_heap *heap;
	uint64_t *is_target;   // a bitset, by node
	uint32_t *last_bundle; // by node, plus one: so that many references to one object count once
	struct bundle_vec bundles;
	struct map bundle_ids;
};

static void scan_deinit(struct scan *scan)
{
	big_array_destroy(scan->is_target);
	big_array_destroy(scan->last_bundle);
	bundle_vec_deinit(&scan->bundles);
	map_deinit(&scan->bundle_ids);
}

/** How much of its grower's growth goes through @holder. */
static double share_of(const struct growth *growth, uint32_t holder)
{
	uint32_t grower = growth->grower_of[holder];
	if (grower == GROWER_NONE || !growth_multiplies(growth, holder))
		return 0;
	return (double)growth->passed[holder] / (double)trend_growth(&growth->growers.items[grower].trend);
}

static void count_reference(struct scan *scan, uint64_t source, uint32_t target, struct bundle example)
{
	example.target_holder = scan->heap->holder_of[target];
	uint64_t key[] = { source, (uint64_t)example.target_holder << 1 | (example.root != NULL) };
	uint32_t *id = map_entry(&scan->bundle_ids, hash_bytes(key, sizeof(key)));
	if (*id == MAP_ABSENT) {
		*id = (uint32_t)scan->bundles.count;
		bundle_vec_push(&scan->bundles, example);
	}
	if (scan->last_bundle[target] == *id + 1)
		return;
	scan->last_bundle[target] = *id + 1;
	scan->bundles.items[*id].count += snapshot_weight_of(scan->heap->snapshot, target);
	scan->bundles.items[*id].bytes += snapshot_size_of(scan->heap->snapshot, target);
}

PREFETCHER void prefetch_target(const struct scan *scan, uint32_t target)
{
	if (!bitset_has(scan->is_target, target))
		return;
	__builtin_prefetch(&scan->heap->holder_of[target]);
	__builtin_prefetch(&scan->last_bundle[target]);
	__builtin_prefetch(&scan->heap->snapshot->graph.type[target]);
	__builtin_prefetch(&scan->heap->snapshot->graph.length[target]);
}

static void scan_node(struct scan *scan, uint32_t node)
{
	const struct assigned_heap *heap = scan->heap;
	const struct graph *graph = &heap->snapshot->graph;
	const uint32_t *grower_of = scan->growth->grower_of;
	uint32_t holder = heap->holder_of[node];
	for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++) {
		uint32_t target = graph->edge_target[edge];
		if (graph->edge_count - edge > PREFETCH_DISTANCE)
			prefetch_target(scan, graph->edge_target[edge + PREFETCH_DISTANCE]);
		if (!bitset_has(scan->is_target, target) || grower_of[holder] == grower_of[heap->holder_of[target]])
			continue;
		uint64_t source = (uint64_t)holder << 32 | holder_slot_of(heap->snapshot, node, edge);
		count_reference(scan, source, target, (struct bundle){ .node = node, .edge = edge });
	}
}

static void scan_heap(struct scan *scan)
{
	const struct assigned_heap *heap = scan->heap;
	uint32_t node_count = heap->snapshot->graph.node_count;
	for (uint32_t node = 0; node < node_count; node++)
		if (bitset_has(heap->spanning.live, node) &&
		    share_of(scan->growth, heap->holder_of[node]) >= LEAST_SHARE)
			bitset_add(scan->is_target, node);
	for (uint32_t node = 0; node < node_count; node++)
		if (bitset_has(heap->spanning.live, node))
			scan_node(scan, node);
	VEC_FOR_EACH (root, &heap->snapshot->roots)
		if (root->kind != ROOT_CONSERVATIVE && bitset_has(scan->is_target, root->node))
			count_reference(scan, (uintptr_t)root->name, root->node, (struct bundle){ .root = root });
}

static bool is_growing_chain(const struct growth *growth, uint32_t holder)
{
	return holder < growth->holder_count && share_of(growth, holder) >= LEAST_SHARE &&
	       growth->tree->holders[holder].first_detour != LINK_NONE;
}

/** Whether the way to the referrer of @bundle has just taken the same field. If not, it is of another chain. */
static bool continues_chain(const struct assigned_heap *heap, const struct bundle *bundle)
{
	uint32_t slot = holder_slot_of(heap->snapshot, bundle->node, bundle->edge), node = bundle->node;
	for (unsigned i = 0; i < LONGEST_LINK && heap->spanning.parent[node] != NODE_NONE; i++) {
		uint32_t parent = heap->spanning.parent[node];
		if (heap->holder_of[parent] == heap->holder_of[bundle->node] &&
		    holder_slot_of(heap->snapshot, parent, heap->spanning.edge[node]) == slot)
			return true;
		node = parent;
	}
	return false;
}

/** Separate chains may end in one sentinel, which leads nowhere. */
static bool leads_on(const struct scan *scan, uint32_t node)
{
	const struct graph *graph = &scan->heap->snapshot->graph;
	const uint32_t *grower_of = scan->growth->grower_of, *holder_of = scan->heap->holder_of;
	for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++) {
		uint32_t next = graph->edge_target[edge];
		if (next != node && bitset_has(scan->is_target, next) &&
		    grower_of[holder_of[next]] == grower_of[holder_of[node]])
			return true;
	}
	return false;
}

/** The search from both ends of a list meets in the middle, where a single reference joins the halves. */
static struct error *judge_chain(struct holder_tree *tree, const struct scan *scan, const struct bundle *bundle,
				 struct co_holder_vec *found)
{
	const struct growth *growth = scan->growth;
	if (bundle->root || !is_growing_chain(growth, bundle->target_holder))
		return NULL;
	uint32_t from = scan->heap->holder_of[bundle->node], halves[2] = { bundle->target_holder };
	if (share_of(growth, from) < LEAST_SHARE || !continues_chain(scan->heap, bundle) ||
	    !leads_on(scan, scan->heap->snapshot->graph.edge_target[bundle->edge]))
		return NULL;
	TRY(holder_tree_follow_edge(tree, scan->heap->snapshot, from, bundle->node, bundle->edge, &halves[1]));
	if (!is_growing_chain(growth, halves[1]))
		return NULL;
	for (unsigned i = 0; i < 2; i++) {
		const struct grower *other = &growth->growers.items[growth->grower_of[halves[!i]]];
		co_holder_vec_push(found, (struct co_holder){ .grower = growth->grower_of[halves[i]],
							      .site = other->holder,
							      .end = other->subject,
							      .share = 1,
							      .is_other_end = true });
	}
	return NULL;
}

static struct error *judge_bundle(struct holder_tree *tree, const struct scan *scan, const struct census *last,
				  const struct bundle *bundle, struct co_holder_vec *found)
{
	const struct growth *growth = scan->growth;
	const struct assigned_heap *heap = scan->heap;
	double part = (double)bundle->count / (double)last->own[bundle->target_holder].count;
	struct co_holder other = {
		.grower = growth->grower_of[bundle->target_holder],
		.count = bundle->count,
		.bytes = bundle->bytes,
		.share = MIN(part, 1) * share_of(growth, bundle->target_holder),
	};
	if (other.share < LEAST_SHARE || bundle->count < 2)
		return NULL;
	if (bundle->root)
		TRY(holder_tree_follow_root(tree, heap->snapshot, bundle->root, &other.end));
	else
		TRY(holder_tree_follow_edge(tree, heap->snapshot, heap->holder_of[bundle->node], bundle->node,
					    bundle->edge, &other.end));
	other.site = growth_site_of(growth, other.end);
	uint32_t blamed = growth->growers.items[other.grower].holder;
	if (!holder_is_under(tree, other.site, blamed) && !holder_is_under(tree, blamed, other.site))
		co_holder_vec_push(found, other);
	return NULL;
}

static int compare_co_holders(const void *left, const void *right)
{
	const struct co_holder *a = left, *b = right;
	if (a->grower != b->grower)
		return COMPARE(a->grower, b->grower);
	return a->share != b->share ? COMPARE(b->share, a->share) : COMPARE(a->end, b->end);
}

struct error *co_holders_find(struct holder_tree *tree, const struct growth *growth, const struct assigned_heap *heap,
			      const struct census *last, struct co_holder_vec *ret)
{
	uint32_t node_count = heap->snapshot->graph.node_count;
	AUTO(scan_deinit) struct scan scan = { .growth = growth, .heap = heap };
	TRY(BIG_ARRAY_CREATE(&scan.is_target, bitset_words(node_count)));
	TRY(BIG_ARRAY_CREATE(&scan.last_bundle, node_count));
	scan_heap(&scan);

	AUTO(co_holder_vec_deinit) struct co_holder_vec found = { 0 };
	VEC_FOR_EACH (bundle, &scan.bundles)
		TRY(judge_chain(tree, &scan, bundle, &found));
	VEC_FOR_EACH (bundle, &scan.bundles)
		TRY(judge_bundle(tree, &scan, last, bundle, &found));
	co_holder_vec_sort(&found, compare_co_holders);
	AUTO(map_deinit) struct map listed = { 0 };
	VEC_FOR_EACH (other, &found)
		if (map_add(&listed, (uint64_t)other->grower << 32 | other->site))
			co_holder_vec_push(ret, *other);
	return NULL;
}
