#include "analysis/call_tree.h"

struct node_notes {
	uint32_t last_stack; // the last that counted towards it
	uint64_t line_cost;  // of the node's frame
};
DEFINE_VEC(node_notes_vec, struct node_notes);

struct builder {
	const struct profile *profile;
	struct call_tree *tree;
	struct node_notes_vec notes; // by node
	struct map children;         // by parent and function
	struct map lines;            // by node and frame: an index into line_costs
	struct u64_vec line_costs;

	// The stack at hand.
	uint32_t stack;
	uint64_t cost;
	double variance;
	struct u32_vec frames;
};

static void builder_deinit(struct builder *builder)
{
	node_notes_vec_deinit(&builder->notes);
	map_deinit(&builder->children);
	map_deinit(&builder->lines);
	u64_vec_deinit(&builder->line_costs);
	u32_vec_deinit(&builder->frames);
}

static uint32_t add_node(struct builder *builder, uint32_t parent, uint32_t frame)
{
	call_node_vec_push(&builder->tree->nodes, (struct call_node){ 0, 0, frame, parent, CALL_NONE, CALL_NONE, 0 });
	node_notes_vec_push(&builder->notes, (struct node_notes){ .last_stack = STACK_NONE });
	return (uint32_t)builder->notes.count - 1;
}

static uint32_t function_at(const struct builder *builder, size_t depth)
{
	return builder->profile->frames.items[builder->frames.items[depth]].function;
}

static void weigh_line(struct builder *builder, uint32_t node, uint32_t frame)
{
	uint32_t *index = map_entry(&builder->lines, (uint64_t)node << 32 | frame);
	if (*index == MAP_ABSENT) {
		*index = (uint32_t)builder->line_costs.count;
		u64_vec_push(&builder->line_costs, 0);
	}
	uint64_t cost = builder->line_costs.items[*index] += builder->cost;
	struct node_notes *notes = &builder->notes.items[node];
	if (cost > notes->line_cost) {
		notes->line_cost = cost;
		builder->tree->nodes.items[node].frame = frame;
	}
}

/** Counts the stack at hand towards the child of @parent that stands for its frame at @depth, and returns that. */
static uint32_t visit(struct builder *builder, uint32_t parent, size_t depth)
{
	uint32_t frame = builder->frames.items[depth];
	uint32_t *child = map_entry(&builder->children, (uint64_t)parent << 32 | function_at(builder, depth));
	if (*child == MAP_ABSENT)
		*child = add_node(builder, parent, frame);
	if (builder->notes.items[*child].last_stack == builder->stack)
		return *child;
	builder->notes.items[*child].last_stack = builder->stack;
	struct call_node *node = &builder->tree->nodes.items[*child];
	node->total += builder->cost;
	node->variance += builder->variance;
	if (depth == 0)
		node->self += builder->cost;
	weigh_line(builder, *child, frame);
	return *child;
}

static void add_stack(struct builder *builder, enum call_shape shape, uint32_t function)
{
	size_t count = builder->frames.count;
	uint32_t node = CALL_ROOT;
	for (size_t depth = 0; depth < count; depth++) {
		switch (shape) {
		case CALLS_FLAT:
			visit(builder, CALL_ROOT, depth);
			break;
		case CALLS_TOP_DOWN:
			node = visit(builder, node, count - 1 - depth);
			break;
		case CALLS_BOTTOM_UP:
			node = visit(builder, node, depth);
			break;
		case CALLS_CALLERS:
			if (depth > 0 && function_at(builder, depth - 1) == function)
				visit(builder, CALL_ROOT, depth);
			break;
		case CALLS_CALLEES:
			if (depth + 1 < count && function_at(builder, depth + 1) == function)
				visit(builder, CALL_ROOT, depth);
			break;
		}
	}
}

struct ranked_node {
	uint64_t first, second;
	uint32_t node;
};
DEFINE_VEC(ranked_node_vec, struct ranked_node);

static int compare_ranks(const void *left, const void *right)
{
	const struct ranked_node *a = left, *b = right;
	return a->first != b->first     ? COMPARE(b->first, a->first)
	       : a->second != b->second ? COMPARE(b->second, a->second)
					: COMPARE(a->node, b->node);
}

/** All nodes but the root, costliest first. By total, a parent comes before its children. */
static struct ranked_node_vec rank_nodes(const struct call_tree *tree, bool by_self)
{
	struct ranked_node_vec ranks = { 0 };
	for (uint32_t i = CALL_ROOT + 1; i < tree->nodes.count; i++) {
		const struct call_node *node = &tree->nodes.items[i];
		ranked_node_vec_push(&ranks, by_self ? (struct ranked_node){ node->self, node->total, i }
						     : (struct ranked_node){ node->total, 0, i });
	}
	ranked_node_vec_sort(&ranks, compare_ranks);
	return ranks;
}

static void link_children(struct call_tree *tree, bool by_self)
{
	AUTO(ranked_node_vec_deinit) struct ranked_node_vec ranks = rank_nodes(tree, by_self);
	for (size_t i = ranks.count; i-- > 0;) {
		struct call_node *node = &tree->nodes.items[ranks.items[i].node];
		struct call_node *parent = &tree->nodes.items[node->parent];
		node->next_sibling = parent->first_child;
		parent->first_child = ranks.items[i].node;
	}
}

void call_tree_init(struct call_tree *tree, const struct profile *profile, const uint64_t *by_stack,
		    enum call_shape shape, uint32_t function)
{
	call_tree_init_estimated(tree, profile, by_stack, NULL, shape, function);
}

void call_tree_init_estimated(struct call_tree *tree, const struct profile *profile, const uint64_t *by_stack,
			      const double *variances, enum call_shape shape, uint32_t function)
{
	*tree = (struct call_tree){ 0 };
	AUTO(builder_deinit) struct builder builder = { .profile = profile, .tree = tree };
	add_node(&builder, CALL_NONE, 0);
	for (builder.stack = 0; builder.stack < profile->stacks.count; builder.stack++) {
		builder.cost = by_stack[builder.stack];
		if (!builder.cost)
			continue;
		builder.variance = variances ? variances[builder.stack] : 0;
		tree->nodes.items[CALL_ROOT].total += builder.cost;
		profile_list_frames(profile, builder.stack, &builder.frames);
		add_stack(&builder, shape, function);
	}
	link_children(tree, shape == CALLS_FLAT);
}

void call_tree_deinit(struct call_tree *tree)
{
	call_node_vec_deinit(&tree->nodes);
}

void call_tree_hot_path(const struct call_tree *tree, struct u32_vec *path)
{
	const struct call_node *nodes = tree->nodes.items;
	for (const struct call_node *node = &nodes[CALL_ROOT];
	     node->first_child != CALL_NONE && nodes[node->first_child].total > node->self;
	     node = &nodes[node->first_child])
		u32_vec_push(path, node->first_child);
}

bool *call_tree_select(const struct call_tree *tree, size_t branches, uint64_t least)
{
	const struct call_node *nodes = tree->nodes.items;
	bool *selected = xcalloc(tree->nodes.count, sizeof(*selected));
	selected[CALL_ROOT] = true;
	size_t left = branches ? branches : SIZE_MAX;
	AUTO(ranked_node_vec_deinit) struct ranked_node_vec ranks = rank_nodes(tree, false);
	VEC_FOR_EACH (rank, &ranks) {
		const struct call_node *node = &nodes[rank->node];
		bool starts_branch = node->parent == CALL_ROOT || nodes[node->parent].first_child != rank->node;
		if (node->total < least || !selected[node->parent] || (starts_branch && !left))
			continue;
		selected[rank->node] = true;
		left -= starts_branch;
	}
	return selected;
}
