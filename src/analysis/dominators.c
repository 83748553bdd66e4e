#include "analysis/dominators.h"

#include "analysis/depth_first.h"
#include "base/big_array.h"
#include "base/parallel.h"

#define SOLVER_BYTES_PER_OBJECT 12 // if a third of them are shared
#define POSITIONS_PER_TASK ((uint32_t)1 << 18)

/**
 * @search has dominators for parents, and is used up. Each has a lower number than what it dominates, so sweeps do it.
 * The tree's two arrays hold scratch until then, which keeps the peak at four arrays.
 */
static void lay_out_in_preorder(struct dominator_tree *tree, struct depth_first *search)
{
	// By number: first how many others it retains; once it is placed, where its next child goes; at last, its end.
	uint32_t *tally = tree->end;
	const uint32_t count = search->count;
	memset(tally, 0, count * sizeof(*tally));
	for (uint32_t number = count - 1; number; number--)
		tally[search->parent[number]] += tally[number] + 1;

	uint32_t *position_of = search->parent;
	tree->count = count;
	tree->node[0] = NODE_NONE;
	tally[0] = 1;
	for (uint32_t number = 1; number < count; number++) {
		uint32_t *next_child = &tally[search->parent[number]], position = *next_child;
		*next_child = position + 1 + tally[number];
		tally[number] = position + 1;
		tree->node[position] = search->node[number];
		position_of[number] = position;
	}

	tree->end = TAKE(search->node);
	for (uint32_t number = 0; number < count; number++)
		tree->end[position_of[number]] = tally[number];
	big_array_destroy(tally);
}

struct sizing {
	const struct snapshot *snapshot;
	struct dominator_tree *tree;
};

static struct error *look_up_sizes(void *context, unsigned worker, size_t task)
{
	(void)worker;
	const struct sizing *sizing = context;
	const struct dominator_tree *tree = sizing->tree;
	size_t end = MIN((task + 1) * POSITIONS_PER_TASK, tree->count);
	for (size_t position = MAX(task * POSITIONS_PER_TASK, 1); position < end; position++) {
		dominator_tree_prefetch(tree, position, sizing->snapshot->graph.type);
		dominator_tree_prefetch(tree, position, sizing->snapshot->graph.length);
		tree->bytes_before[position + 1] = snapshot_size_of(sizing->snapshot, tree->node[position]);
	}
	return NULL;
}

static struct error *sum_sizes(struct dominator_tree *tree, const struct snapshot *snapshot)
{
	TRY(BIG_ARRAY_CREATE(&tree->bytes_before, tree->count + 1));
	TRY(parallel_for(tree->count / POSITIONS_PER_TASK + 1, look_up_sizes, &(struct sizing){ snapshot, tree }));
	uint64_t sum = 0;
	for (uint32_t position = 0; position <= tree->count; position++) {
		sum += tree->bytes_before[position];
		tree->bytes_before[position] = sum;
	}
	return NULL;
}

static struct error *build(void *value, const struct snapshot *snapshot, const void *argument)
{
	(void)argument;
	struct dominator_tree *tree = value;
	const struct array_set arrays = { "dominators",
					  &tree->count,
					  { &tree->node, &tree->end, &tree->bytes_before, &tree->leading_roots } };
	if (array_cache_load(snapshot->cache, &arrays))
		return NULL;
	uint32_t node_count = snapshot->graph.node_count;
	TRY(BIG_ARRAY_CREATE(&tree->node, node_count + 1));
	TRY(BIG_ARRAY_CREATE(&tree->end, node_count + 1));

	AUTO(depth_first_deinit) struct depth_first search = { 0 };
	TRY(depth_first_init(&search, snapshot, tree->node, tree->end));
	// The references have served, and what follows jumps about in its own arrays.
	big_array_set_aside(snapshot->graph.edge_target, (uint64_t)node_count * SOLVER_BYTES_PER_OBJECT);
	big_array_set_aside(snapshot->graph.edge_start, (uint64_t)node_count * SOLVER_BYTES_PER_OBJECT);
	TRY(depth_first_find_dominators(&search, node_count, tree->node, tree->end));
	lay_out_in_preorder(tree, &search);
	tree->leading_roots = TAKE(search.leading_roots);
	depth_first_deinit(&search);
	TRY(sum_sizes(tree, snapshot));
	array_cache_store(snapshot->cache, &arrays);
	return NULL;
}

static void release(void *value)
{
	struct dominator_tree *tree = value;
	big_array_destroy(tree->node);
	big_array_destroy(tree->end);
	big_array_destroy(tree->bytes_before);
	big_array_destroy(tree->leading_roots);
}

static const struct derivation derivation = {
	"Finding what each object retains", sizeof(struct dominator_tree), 0, build, release,
};

struct error *dominator_tree_init(struct dominator_tree *tree, const struct snapshot *snapshot)
{
	return derived_init(tree, &derivation, snapshot, 0, NULL);
}

void dominator_tree_deinit(struct dominator_tree *tree)
{
	derived_deinit(tree, &derivation);
}

uint32_t dominator_tree_find(const struct dominator_tree *tree, uint32_t node)
{
	for (uint32_t position = 1; position < tree->count; position++)
		if (tree->node[position] == node)
			return position;
	return 0;
}

uint32_t dominator_tree_parent(const struct dominator_tree *tree, uint32_t position)
{
	uint32_t parent = position - 1;
	while (tree->end[parent] <= position)
		parent--;
	return parent;
}
