#include "analysis/merged_dominators.h"

#include "analysis/dominators.h"
#include "analysis/members.h"
#include "analysis/spanning_tree.h"
#include "base/big_array.h"

// Past either limit, all that a row still dominates goes into one row below it.
#define MOST_STEPS 500000
#define MOST_LEVELS 64
#define DEEPER "(deeper objects)"
#define SEVERAL_ROOTS "(several roots)"

struct merging {
	const struct snapshot *snapshot;
	struct merged_dominators *merged;
	uint32_t *name_of_type;
	const char *deeper;
	struct map root_of_node; // the id of the name of the root that points at it and explains it best
	struct map tops;         // a row, by the ids of its root and type
	struct map steps;        // a row, by the row of an object's dominator and the id of its type
};

static void merging_deinit(struct merging *merging)
{
	free(merging->name_of_type);
	map_deinit(&merging->root_of_node);
	map_deinit(&merging->tops);
	map_deinit(&merging->steps);
}

static uint32_t name_id(const struct merging *merging, const char *name)
{
	return string_pool_id(&merging->merged->names, name, strlen(name));
}

static struct error *name_roots(struct merging *merging)
{
	const struct root_vec *roots = &merging->snapshot->roots;
	AUTO(spanning_tree_deinit) struct spanning_tree tree = { 0 };
	TRY(spanning_tree_init(&tree, merging->snapshot));
	VEC_FOR_EACH (root, roots)
		if (&roots->items[tree.root[root->node]] == root && tree.parent[root->node] == NODE_NONE)
			map_put(&merging->root_of_node, root->node, name_id(merging, root->name));
	return NULL;
}

static uint32_t add_row(struct merged_row_vec *rows, uint32_t parent, const char *name, const char *root)
{
	const struct merged_row *above = &rows->items[parent];
	merged_row_vec_push(rows, (struct merged_row){ name, root, parent, 0, above->first_child, above->depth + 1 });
	return rows->items[parent].first_child = (uint32_t)rows->count - 1;
}

static uint32_t top_row(struct merging *merging, uint32_t node)
{
	uint32_t root = map_get(&merging->root_of_node, node);
	uint32_t name = merging->name_of_type[merging->snapshot->graph.type[node]];
	uint32_t *row = map_entry(&merging->tops, (uint64_t)root << 32 | name);
	const char **names = merging->merged->names.strings.items;
	if (*row == MAP_ABSENT)
		*row = add_row(&merging->merged->rows, 0, names[name],
			       root == MAP_ABSENT ? SEVERAL_ROOTS : names[root]);
	return *row;
}

/** The row at or above @from that an object of @type goes back to, or 0. Names of one pool compare by address. */
static uint32_t find_loop(const struct merged_row *rows, uint32_t from, const struct type *type, const char *name)
{
	bool is_users = type->shape == SHAPE_OBJECT && !(type->flags & TYPE_FRAMEWORK);
	for (uint32_t row = from; row; row = rows[row].parent) {
		const struct merged_row *above = &rows[rows[row].parent];
		bool repeats =
			above->name == rows[from].name && rows[above->parent].name == rows[rows[from].parent].name;
		if (rows[row].name == name && (row == from || is_users || repeats))
			return row;
	}
	return 0;
}

static uint32_t take_new_step(struct merging *merging, uint32_t from, uint32_t type)
{
	struct merged_row_vec *rows = &merging->merged->rows;
	const struct merged_row *parent = &rows->items[from];
	if (parent->name == merging->deeper)
		return from;
	const char *name = merging->merged->names.strings.items[merging->name_of_type[type]];
	uint32_t row = find_loop(rows->items, from, &merging->snapshot->types.items[type], name);
	bool has_room = merging->steps.count < MOST_STEPS;
	if (!row && has_room && parent->depth < MOST_LEVELS)
		row = add_row(rows, from, name, NULL);
	else if (!row && parent->first_child && rows->items[parent->first_child].name == merging->deeper)
		row = parent->first_child;
	else if (!row)
		row = add_row(rows, from, merging->deeper, NULL);
	if (has_room)
		map_put(&merging->steps, (uint64_t)from << 32 | merging->name_of_type[type], row);
	return row;
}

/** A dominator whose subtree the sweep is in. */
struct open_row {
	uint32_t end, row;
};

static struct error *assign_rows(struct merging *merging)
{
	const struct graph *graph = &merging->snapshot->graph;
	AUTO(dominator_tree_deinit) struct dominator_tree tree = { 0 };
	AUTO(drop_big_array) struct open_row *stack = NULL;
	TRY(dominator_tree_init(&tree, merging->snapshot));
	TRY(BIG_ARRAY_CREATE(&stack, tree.count));
	TRY(BIG_ARRAY_CREATE(&merging->merged->row_of, graph->node_count));
	struct open_row *open = stack;
	*open = (struct open_row){ tree.count, 0 };
	for (uint32_t position = 1; position < tree.count; position++) {
		dominator_tree_prefetch(&tree, position, graph->type);
		while (open->end <= position)
			open--;
		uint32_t node = tree.node[position], type = graph->type[node];
		uint32_t row =
			open->row ? map_get(&merging->steps, (uint64_t)open->row << 32 | merging->name_of_type[type])
				  : top_row(merging, node);
		if (UNLIKELY(row == MAP_ABSENT))
			row = take_new_step(merging, open->row, type);
		merging->merged->row_of[node] = row;
		if (tree.end[position] > position + 1 && row != open->row)
			*++open = (struct open_row){ tree.end[position], row };
	}
	return NULL;
}

struct error *merged_dominators_count(const struct merged_dominators *merged, const struct snapshot *snapshot,
				      const uint64_t *members, struct merged_share **ret)
{
	TRY(BIG_ARRAY_CREATE(ret, merged->rows.count));
	struct merged_share *shares = *ret;
	FOR_EACH_MEMBER (node, members, snapshot->graph.node_count) {
		struct merged_share *share = &shares[merged->row_of[node]];
		share->count += snapshot_weight_of(snapshot, node);
		share->bytes += snapshot_size_of(snapshot, node);
		share->node = node;
	}
	shares[0] = (struct merged_share){ 0 }; // the dead
	for (size_t row = merged->rows.count - 1; row; row--) {
		struct merged_share *share = &shares[row], *above = &shares[merged->rows.items[row].parent];
		above->retained_count += share->retained_count += share->count;
		above->retained += share->retained += share->bytes;
	}
	return NULL;
}

static struct error *build(void *value, const struct snapshot *snapshot, const void *argument)
{
	(void)argument;
	struct merged_dominators *merged = value;
	AUTO(merging_deinit) struct merging merging = { .snapshot = snapshot, .merged = merged };
	merging.deeper = string_pool_add(&merged->names, DEEPER);
	merging.name_of_type = xcalloc(snapshot->types.count, sizeof(*merging.name_of_type));
	VEC_FOR_EACH (type, &snapshot->types)
		merging.name_of_type[type - snapshot->types.items] = name_id(&merging, type->name);
	merged_row_vec_push(&merged->rows, (struct merged_row){ 0 });
	TRY(name_roots(&merging));
	TRY(assign_rows(&merging));
	AUTO(drop_big_array) uint64_t *all = NULL;
	TRY(members_create(snapshot, NULL, &all));
	return merged_dominators_count(merged, snapshot, all, &merged->shares);
}

static void release(void *value)
{
	struct merged_dominators *merged = value;
	string_pool_deinit(&merged->names);
	merged_row_vec_deinit(&merged->rows);
	big_array_destroy(merged->shares);
	big_array_destroy(merged->row_of);
}

static const struct derivation derivation = {
	"Merging the dominator tree", sizeof(struct merged_dominators), 0, build, release,
};

struct error *merged_dominators_init(struct merged_dominators *merged, const struct snapshot *snapshot)
{
	return derived_init(merged, &derivation, snapshot, 0, NULL);
}

void merged_dominators_deinit(struct merged_dominators *merged)
{
	derived_deinit(merged, &derivation);
}
