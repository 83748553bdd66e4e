#include "analysis/flame_tree.h"

#include "base/hash.h"

#define SMALLEST_SHARE 2000 // one part in this many: less than a pixel
#define FEWEST_AT_TOP 100   // children of the root or the zoom that stay however small, for a list to open
#define MOST_NODES 2500

/** A place in the profile's stacks, and the cost that passes through it. */
struct cursor {
	uint32_t stack;
	uint64_t cost;
	double variance;
};
DEFINE_VEC(cursor_vec, struct cursor);

/** A node, with the cursors that are at its function. */
struct branch {
	struct flame_node node;
	uint32_t function;
	uint64_t line_cost; // of the node's frame
	struct cursor_vec cursors;
};
DEFINE_VEC(branch_vec, struct branch);

struct builder {
	const struct flame_request *request;
	const struct profile *profile;
	uint64_t *name_hashes; // by function
	struct u32_vec path;   // the functions on the way to the zoom, which is the last
	uint64_t least;

	// By stack, for a tree that is not reversed. The last item is for the root.
	struct cursor *sums; // with all that it calls
	uint32_t *first_callee, *next_callee;

	// Zero, but while a node is split.
	uint32_t *child_numbers; // by function, from 1
	uint64_t *line_costs;    // by frame

	struct branch_vec pending;
	struct flame_node_vec nodes;
};

static void builder_deinit(struct builder *builder)
{
	free(builder->name_hashes);
	u32_vec_deinit(&builder->path);
	free(builder->sums);
	free(builder->first_callee);
	free(builder->next_callee);
	free(builder->child_numbers);
	free(builder->line_costs);
	branch_vec_deinit(&builder->pending);
	flame_node_vec_deinit(&builder->nodes);
}

static uint32_t function_of(const struct builder *builder, uint32_t stack)
{
	return profile_innermost(builder->profile, stack)->function;
}

static uint32_t caller_of(const struct builder *builder, uint32_t stack)
{
	return builder->profile->stacks.items[stack].caller;
}

static uint64_t child_id(const struct builder *builder, uint64_t parent, uint32_t function)
{
	const uint64_t parts[] = { parent, builder->name_hashes[function] };
	return hash_bytes(parts, sizeof(parts)) >> (64 - FLAME_ID_BITS) ?: 1;
}

static void hash_names(struct builder *builder)
{
	builder->name_hashes = xcalloc(builder->profile->function_count + 1, sizeof(uint64_t));
	VEC_FOR_EACH (frame, &builder->profile->frames) {
		const uint64_t parts[] = { hash_bytes(frame->place.function, strlen(frame->place.function)),
					   hash_bytes(frame->place.assembly, strlen(frame->place.assembly)) };
		builder->name_hashes[frame->function] = hash_bytes(parts, sizeof(parts));
	}
}

static struct cursor cursor_at(const struct flame_request *request, uint32_t stack)
{
	return (struct cursor){ stack, request->by_stack[stack], request->variances ? request->variances[stack] : 0 };
}

static void sum_callees(struct builder *builder)
{
	size_t count = builder->profile->stacks.count;
	builder->sums = xcalloc(count + 1, sizeof(*builder->sums));
	builder->next_callee = xcalloc(count + 1, sizeof(uint32_t));
	builder->first_callee = xcalloc(count + 1, sizeof(uint32_t));
	memset(builder->first_callee, 0xff, (count + 1) * sizeof(uint32_t));
	for (uint32_t stack = (uint32_t)count; stack--;) {
		struct cursor own = cursor_at(builder->request, stack), *sum = &builder->sums[stack];
		*sum = (struct cursor){ stack, sum->cost + own.cost, sum->variance + (own.cost ? own.variance : 0) };
		if (!sum->cost)
			continue;
		size_t caller = MIN(caller_of(builder, stack), count);
		builder->sums[caller].cost += sum->cost;
		builder->sums[caller].variance += sum->variance;
		builder->next_callee[stack] = builder->first_callee[caller];
		builder->first_callee[caller] = stack;
	}
}

static bool find_zoom_among_callees(struct builder *builder)
{
	AUTO(drop_memory) uint64_t *ids = xcalloc(builder->profile->stacks.count + 1, sizeof(*ids));
	for (uint32_t stack = 0; stack < builder->profile->stacks.count; stack++) {
		uint32_t caller = caller_of(builder, stack);
		ids[stack] = child_id(builder, caller == STACK_NONE ? 0 : ids[caller], function_of(builder, stack));
		if (ids[stack] != builder->request->zoom || !builder->sums[stack].cost)
			continue;
		AUTO(u32_vec_deinit) struct u32_vec frames = { 0 };
		profile_list_frames(builder->profile, stack, &frames);
		for (size_t i = frames.count; i--;)
			u32_vec_push(&builder->path, builder->profile->frames.items[frames.items[i]].function);
		return true;
	}
	return false;
}

static bool find_zoom_among_callers(struct builder *builder)
{
	for (uint32_t stack = 0; stack < builder->profile->stacks.count; stack++) {
		uint64_t id = 0;
		builder->path.count = 0;
		for (uint32_t at = stack; builder->request->by_stack[stack] && at != STACK_NONE;
		     at = caller_of(builder, at)) {
			id = child_id(builder, id, *u32_vec_push(&builder->path, function_of(builder, at)));
			if (id == builder->request->zoom)
				return true;
		}
	}
	return false;
}

static void add_callees(const struct builder *builder, size_t stack, struct cursor_vec *next)
{
	for (uint32_t at = builder->first_callee[stack]; at != STACK_NONE; at = builder->next_callee[at])
		cursor_vec_push(next, builder->sums[at]);
}

/** The cursors of all children of @branch. This also settles its own cost. */
static struct cursor_vec advance(const struct builder *builder, struct branch *branch)
{
	const struct flame_request *request = builder->request;
	struct cursor_vec next = { 0 };
	bool is_root = !branch->node.depth;
	if (is_root && !request->is_reversed)
		add_callees(builder, builder->profile->stacks.count, &next);
	for (uint32_t stack = 0; is_root && request->is_reversed && stack < builder->profile->stacks.count; stack++)
		if (request->by_stack[stack])
			cursor_vec_push(&next, cursor_at(request, stack));
	VEC_FOR_EACH (cursor, &branch->cursors) {
		uint32_t caller = caller_of(builder, cursor->stack);
		if (!request->is_reversed)
			add_callees(builder, cursor->stack, &next);
		else if (caller != STACK_NONE)
			cursor_vec_push(&next, (struct cursor){ caller, cursor->cost, cursor->variance });
		if (!request->is_reversed || branch->node.depth == 1)
			branch->node.self += request->by_stack[cursor->stack];
	}
	return next;
}

static int compare_branches(const void *left, const void *right)
{
	const struct branch *a = left, *b = right;
	return COMPARE(b->node.total, a->node.total) ?: COMPARE(a->function, b->function);
}

/** One for each function that @cursors are at, costliest first. */
static struct branch_vec split(struct builder *builder, const struct cursor_vec *cursors)
{
	struct branch_vec children = { 0 };
	branch_vec_reserve(&children, 1);
	VEC_FOR_EACH (cursor, cursors) {
		uint32_t frame = builder->profile->stacks.items[cursor->stack].frame;
		uint32_t function = function_of(builder, cursor->stack), *number = &builder->child_numbers[function];
		if (!*number) {
			branch_vec_push(&children, (struct branch){ .function = function });
			*number = (uint32_t)children.count;
		}
		struct branch *child = &children.items[*number - 1];
		cursor_vec_push(&child->cursors, *cursor);
		child->node.total += cursor->cost;
		child->node.variance += cursor->variance;
		builder->line_costs[frame] += cursor->cost;
		if (builder->line_costs[frame] > child->line_cost) {
			child->line_cost = builder->line_costs[frame];
			child->node.frame = frame;
		}
	}
	VEC_FOR_EACH (cursor, cursors) {
		builder->child_numbers[function_of(builder, cursor->stack)] = 0;
		builder->line_costs[builder->profile->stacks.items[cursor->stack].frame] = 0;
	}
	branch_vec_sort(&children, compare_branches);
	return children;
}

static void leave_out(struct flame_node *parent, const struct flame_node *child)
{
	parent->omitted++;
	parent->omitted_total += child->total;
}

static void grow(struct builder *builder, struct branch *branch)
{
	struct flame_node *node = &branch->node;
	AUTO(cursor_vec_deinit) struct cursor_vec next = advance(builder, branch);
	cursor_vec_deinit(&branch->cursors);
	AUTO(branch_vec_deinit) struct branch_vec children = split(builder, &next);
	for (size_t i = 0; !node->depth && i < children.count; i++) {
		node->total += children.items[i].node.total;
		node->variance += children.items[i].node.variance;
	}
	bool is_on_the_way = node->depth < builder->path.count;
	if (node->depth == builder->path.count)
		builder->least = node->total / SMALLEST_SHARE;
	size_t fewest = node->depth == builder->path.count ? FEWEST_AT_TOP : 0;
	for (size_t i = children.count; i--;) {
		struct branch *child = &children.items[i];
		child->node.is_hot = node->is_hot && (is_on_the_way || (!i && child->node.total > node->self));
		if (is_on_the_way ? child->function != builder->path.items[node->depth]
				  : child->node.total < builder->least && i >= fewest && !child->node.is_hot) {
			leave_out(node, &child->node);
			cursor_vec_deinit(&child->cursors);
			continue;
		}
		child->node.id = child_id(builder, node->id, child->function);
		child->node.parent = (uint32_t)builder->nodes.count;
		child->node.depth = node->depth + 1;
		branch_vec_push(&builder->pending, *child);
	}
	flame_node_vec_push(&builder->nodes, *node);
}

/** The least total that lets at most MOST_NODES stay, unless more have that very total. */
static uint64_t least_to_stay(const struct flame_node_vec *nodes, size_t path_length)
{
	if (nodes->count <= MOST_NODES + path_length)
		return 0;
	AUTO(u64_vec_deinit) struct u64_vec totals = { 0 };
	VEC_FOR_EACH (node, nodes)
		u64_vec_push(&totals, node->total);
	u64_vec_sort(&totals, compare_leading_u64);
	return totals.items[totals.count - MOST_NODES - path_length];
}

/** Of nodes that have just that total, the first stay. So does the hot path. */
static void keep_costliest(const struct builder *builder, struct flame_node_vec *kept)
{
	const struct flame_node_vec *nodes = &builder->nodes;
	uint64_t least = least_to_stay(nodes, builder->path.count);
	size_t room = MOST_NODES + builder->path.count;
	VEC_FOR_EACH (node, nodes)
		room -= node->total > least;
	AUTO(drop_memory) uint32_t *places = xcalloc(nodes->count + 1, sizeof(*places));
	flame_node_vec_reserve(kept, 1);
	for (size_t i = 0; i < nodes->count; i++) {
		struct flame_node node = nodes->items[i];
		node.parent = places[node.parent];
		bool stays = node.parent != UINT32_MAX &&
			     (node.is_hot || node.total > least || (node.total == least && room));
		places[i] = stays ? (uint32_t)kept->count : UINT32_MAX;
		room -= stays && node.total == least && room;
		if (stays)
			flame_node_vec_push(kept, node);
		else if (node.parent != UINT32_MAX)
			leave_out(&kept->items[node.parent], &node);
	}
}

struct error *flame_tree_build(const struct flame_request *request, struct flame_node_vec *ret)
{
	const struct profile *profile = request->profile;
	AUTO(builder_deinit)
	struct builder builder = {
		.request = request,
		.profile = profile,
		.child_numbers = xcalloc(profile->function_count + 1, sizeof(uint32_t)),
		.line_costs = xcalloc(profile->frames.count + 1, sizeof(uint64_t)),
	};
	hash_names(&builder);
	if (!request->is_reversed)
		sum_callees(&builder);
	if (request->zoom && !(request->is_reversed ? find_zoom_among_callers : find_zoom_among_callees)(&builder))
		return error_not_found("the frame to zoom to has none of this cost");
	branch_vec_push(&builder.pending, (struct branch){ .node.is_hot = !request->is_reversed });
	while (builder.pending.count) {
		struct branch branch = builder.pending.items[--builder.pending.count];
		grow(&builder, &branch);
	}
	keep_costliest(&builder, ret);
	return NULL;
}
