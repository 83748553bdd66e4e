#include "analysis/spanning_tree.h"

#include "analysis/root_turns.h"
#include "base/big_array.h"
#include "base/bitset.h"
#include "base/prefetch.h"
#include "model/known_types.h"

#define PREFETCH_DISTANCE 16
#define MASK_BITS 64

struct type_rule {
	uint64_t incidental; // a bit for each slot; the last stands for all further ones
	bool in_timer_queue;
};

struct search {
	const struct snapshot *snapshot;
	struct spanning_tree *tree;
	struct type_rule *rules; // by type
	uint32_t expanded;       // how much of the tree's order has had its references followed
	uint32_t *postponed;     // nodes with references that were passed over
	uint32_t postponed_count;
};

static struct type_rule rule_of(const struct snapshot *snapshot, const struct type *type)
{
	const struct known_type *known = known_type_of(&snapshot->types, type);
	struct type_rule rule = { .in_timer_queue = known->mechanism == MECHANISM_TIMER_QUEUE };
	if (known->incidental && type->shape == SHAPE_ARRAY)
		rule.incidental = UINT64_MAX;
	else if (known->incidental)
		VEC_FOR_EACH (field, &type->fields)
			if (field->offset / WORD_SIZE < MASK_BITS - 1 && known_list_has(known->incidental, field->name))
				rule.incidental |= (uint64_t)1 << field->offset / WORD_SIZE;
	return rule;
}

static inline void claim(struct spanning_tree *tree, uint32_t node, uint32_t parent, uint32_t edge)
{
	bitset_add(tree->live, node);
	tree->order[tree->live_count++] = node;
	tree->parent[node] = parent;
	tree->edge[node] = edge;
}

static inline bool is_last_resort(uint64_t incidental, uint32_t slot)
{
	if (slot >= SLOT_FIRST_LABEL)
		return slot == SLOT_DEPENDENT_HANDLE || slot == SLOT_COLLECTIBLE_TYPE;
	return incidental >> MIN(slot, MASK_BITS - 1) & 1;
}

static inline void expand(struct search *search, uint32_t node, bool last_resort)
{
	const struct graph *graph = &search->snapshot->graph;
	struct spanning_tree *tree = search->tree;
	const uint32_t *slots = last_resort ? NULL : graph->edge_slot;
	bool postpone = false;
	for (uint32_t edge = graph->edge_start[node], end = graph->edge_start[node + 1]; edge < end; edge++) {
		uint32_t target = graph->edge_target[edge];
		if (bitset_has(tree->live, target))
			continue;
		if (slots && is_last_resort(search->rules[graph->type[node]].incidental, slots[edge]))
			postpone = true;
		else
			claim(tree, target, node, edge);
	}
	if (postpone)
		search->postponed[search->postponed_count++] = node;
}

/** A few long lists keep the queue short, and then the distances shrink with it. */
PREFETCHER void prefetch_queue(const struct graph *graph, const uint32_t *queue, uint32_t length)
{
	uint32_t far = MIN(length - 1, 2 * PREFETCH_DISTANCE), near = queue[far / 2];
	__builtin_prefetch(&graph->edge_start[queue[far]]);
	uint32_t edge = graph->edge_start[near];
	__builtin_prefetch(&graph->edge_target[edge]);
	if (graph->edge_slot && edge != graph->edge_start[near + 1]) {
		__builtin_prefetch(&graph->edge_slot[edge]);
		__builtin_prefetch(&graph->type[near]);
	}
}

static void expand_claimed(struct search *search)
{
	const struct spanning_tree *tree = search->tree;
	for (; search->expanded < tree->live_count; search->expanded++) {
		prefetch_queue(&search->snapshot->graph, &tree->order[search->expanded],
			       tree->live_count - search->expanded);
		expand(search, tree->order[search->expanded], false);
	}
}

static void expand_postponed(struct search *search)
{
	for (uint32_t i = 0; i < search->postponed_count; i++) {
		expand(search, search->postponed[i], true);
		expand_claimed(search);
	}
	search->postponed_count = 0;
}

/** Claims the queues and their timers, but not yet what the timers refer to. */
static void claim_timer_queue(struct search *search)
{
	const struct snapshot *snapshot = search->snapshot;
	const struct graph *graph = &snapshot->graph;
	struct spanning_tree *tree = search->tree;
	VEC_FOR_EACH (root, &snapshot->roots)
		if (root->kind == ROOT_STATIC && root->in_framework && !bitset_has(tree->live, root->node) &&
		    search->rules[graph->type[root->node]].in_timer_queue &&
		    snapshot_type_of(snapshot, root->node)->shape == SHAPE_ARRAY)
			claim(tree, root->node, NODE_NONE, (uint32_t)(root - snapshot->roots.items));
	for (; search->expanded < tree->live_count; search->expanded++) {
		uint32_t node = tree->order[search->expanded];
		for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++) {
			uint32_t target = graph->edge_target[edge];
			if (!bitset_has(tree->live, target) && search->rules[graph->type[target]].in_timer_queue)
				claim(tree, target, node, edge);
		}
	}
}

static void search_from_roots(struct search *search)
{
	const struct root_vec *roots = &search->snapshot->roots;
	struct spanning_tree *tree = search->tree;
	AUTO(drop_memory) struct ranked_root *ranked = roots_rank(search->snapshot);
	claim_timer_queue(search);
	uint32_t timer_nodes = tree->live_count;
	bool precise = true;
	for (size_t i = 0; i < roots->count; i++) {
		const struct root *root = &roots->items[ranked[i].index];
		if (precise && root->kind == ROOT_CONSERVATIVE) {
			expand_postponed(search);
			precise = false;
		}
		if (!bitset_has(tree->live, root->node))
			claim(tree, root->node, NODE_NONE, ranked[i].index);
		if (ranked[i + 1].turn == ranked[i].turn)
			continue;
		expand_claimed(search);
		if (root->kind == ROOT_STATIC && root->in_framework) {
			for (uint32_t position = 0; position < timer_nodes; position++)
				expand(search, tree->order[position], false);
			expand_claimed(search);
		}
	}
	expand_postponed(search);
}

static struct error *build(void *value, const struct snapshot *snapshot, const void *argument)
{
	(void)argument;
	struct spanning_tree *tree = value;
	const struct array_set arrays = { snapshot->graph.edge_slot ? "paths" : "plain-paths",
					  &tree->live_count,
					  { &tree->live, &tree->order, &tree->parent, &tree->edge } };
	if (array_cache_load(snapshot->cache, &arrays))
		return NULL;
	uint32_t node_count = snapshot->graph.node_count;
	AUTO(drop_big_array) uint32_t *postponed = NULL;
	TRY(BIG_ARRAY_CREATE(&tree->live, bitset_words(node_count)));
	TRY(BIG_ARRAY_CREATE(&tree->order, node_count));
	TRY(BIG_ARRAY_CREATE(&tree->parent, node_count));
	TRY(BIG_ARRAY_CREATE(&tree->edge, node_count));
	TRY(BIG_ARRAY_CREATE(&postponed, node_count));

	AUTO(drop_memory) struct type_rule *rules = xcalloc(snapshot->types.count + 1, sizeof(*rules));
	for (size_t i = 0; i < snapshot->types.count; i++)
		rules[i] = rule_of(snapshot, &snapshot->types.items[i]);
	search_from_roots(
		&(struct search){ .snapshot = snapshot, .tree = tree, .rules = rules, .postponed = postponed });
	array_cache_store(snapshot->cache, &arrays);
	return NULL;
}

static void release(void *value)
{
	struct spanning_tree *tree = value;
	big_array_destroy(tree->order);
	big_array_destroy(tree->live);
	big_array_destroy(tree->parent);
	big_array_destroy(tree->edge);
}

static const struct derivation derivation = {
	"Finding a root for each object", sizeof(struct spanning_tree), 0, build, release,
};

struct error *spanning_tree_init(struct spanning_tree *tree, const struct snapshot *snapshot)
{
	return derived_init(tree, &derivation, snapshot, 0, NULL);
}

void spanning_tree_deinit(struct spanning_tree *tree)
{
	derived_deinit(tree, &derivation);
}

struct error *spanning_tree_list_roots(const struct spanning_tree *tree, uint32_t node_count, uint32_t **ret)
{
	TRY(BIG_ARRAY_CREATE(ret, node_count));
	uint32_t *root = *ret;
	for (uint32_t position = 0; position < tree->live_count; position++) {
		if (tree->live_count - position > 2 * PREFETCH_DISTANCE) {
			const uint32_t *ahead = &tree->order[position + PREFETCH_DISTANCE];
			__builtin_prefetch(&tree->parent[ahead[PREFETCH_DISTANCE]]);
			__builtin_prefetch(&root[ahead[PREFETCH_DISTANCE]], 1);
			if (tree->parent[*ahead] != NODE_NONE)
				__builtin_prefetch(&root[tree->parent[*ahead]]);
		}
		uint32_t node = tree->order[position], parent = tree->parent[node];
		root[node] = parent == NODE_NONE ? tree->edge[node] : root[parent];
	}
	return NULL;
}
