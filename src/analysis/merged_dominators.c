#include "analysis/merged_dominators.h"

#include "analysis/dominators.h"
#include "analysis/members.h"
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

static void name_roots(struct merging *merging, const struct dominator_tree *tree)
{
	const struct root_vec *roots = &merging->snapshot->roots;
	VEC_FOR_EACH (root, roots)
		if (bitset_has(tree->leading_roots, (size_t)(root - roots->items)))
			map_put(&merging->root_of_node, root->node,
				string_pool_id(&merging->merged->names, root->name, SIZE_MAX));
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

static inline void add_to_share(struct merged_share *share, const struct snapshot *snapshot, uint32_t node,
				uint64_t size)
{
	share->count += snapshot_weight_of(snapshot, node);
	share->bytes += size;
	share->node = node;
}

/** A dominator whose subtree the sweep is in. */
struct open_row {
	uint32_t end, row;
};

static uint32_t find_row(struct merging *merging, uint32_t from, uint32_t node)
{
	uint32_t type = merging->snapshot->graph.type[node];
	uint32_t row = from ? map_get(&merging->steps, (uint64_t)from << 32 | merging->name_of_type[type])
			    : top_row(merging, node);
	if (row == MAP_ABSENT)
		row = take_new_step(merging, from, type);
	while (merging->merged->shares.count < merging->merged->rows.count)
		merged_share_vec_push(&merging->merged->shares, (struct merged_share){ 0 });
	return row;
}

/** The last step to an object of one type. Nearly every object takes that one again. */
struct last_step {
	uint32_t from, row;
};

static struct error *assign_rows(struct merging *merging, const struct dominator_tree *shared_tree)
{
	// Copies, so that the compiler can keep them in registers across the stores.
	const struct dominator_tree tree = *shared_tree;
	const struct snapshot *snapshot = merging->snapshot;
	const uint32_t *types = snapshot->graph.type;
	uint32_t *row_of = merging->merged->row_of;
	AUTO(drop_big_array) struct open_row *stack = NULL;
	TRY(BIG_ARRAY_CREATE(&stack, tree.count));
	AUTO(drop_memory) struct last_step *last_steps = xcalloc(snapshot->types.count, sizeof(*last_steps));
	struct open_row *open = stack;
	*open = (struct open_row){ tree.count, 0 };
	for (uint32_t position = 1; position < tree.count; position++) {
		dominator_tree_prefetch(&tree, position, types);
		while (open->end <= position)
			open--;
		uint32_t node = tree.node[position];
		struct last_step *last = &last_steps[types[node]];
		if (last->from != open->row || !open->row)
			*last = (struct last_step){ open->row, find_row(merging, open->row, node) };
		uint32_t row = last->row;
		add_to_share(&merging->merged->shares.items[row], snapshot, node, dominator_tree_size(&tree, position));
		if (row_of)
			row_of[node] = row;
		if (tree.end[position] > position + 1 && row != open->row)
			*++open = (struct open_row){ tree.end[position], row };
	}
	return NULL;
}

static void sum_retained(const struct merged_row_vec *rows, struct merged_share *shares)
{
	for (size_t row = rows->count - 1; row; row--) {
		struct merged_share *share = &shares[row], *above = &shares[rows->items[row].parent];
		above->retained_count += share->retained_count += share->count;
		above->retained += share->retained += share->bytes;
	}
}

struct error *merged_dominators_count(const struct merged_dominators *merged, const struct snapshot *snapshot,
				      const uint64_t *members, struct merged_share **ret)
{
	TRY(BIG_ARRAY_CREATE(ret, merged->rows.count));
	struct merged_share *shares = *ret;
	FOR_EACH_MEMBER (node, members, snapshot->graph.node_count)
		add_to_share(&shares[merged->row_of[node]], snapshot, node, snapshot_size_of(snapshot, node));
	shares[0] = (struct merged_share){ 0 }; // the dead
	sum_retained(&merged->rows, shares);
	return NULL;
}

static struct error *build(void *value, const struct snapshot *snapshot, const void *will_count)
{
	struct merged_dominators *merged = value;
	AUTO(merging_deinit) struct merging merging = { .snapshot = snapshot, .merged = merged };
	merging.deeper = string_pool_add(&merged->names, DEEPER);
	merging.name_of_type = snapshot_name_types(snapshot, &merged->names);
	merged_row_vec_push(&merged->rows, (struct merged_row){ 0 });
	merged_share_vec_push(&merged->shares, (struct merged_share){ 0 });

	AUTO(dominator_tree_deinit) struct dominator_tree tree = { 0 };
	TRY(dominator_tree_init(&tree, snapshot));
	if (*(const bool *)will_count || snapshot->memo)
		TRY(BIG_ARRAY_CREATE(&merged->row_of, snapshot->graph.node_count));
	name_roots(&merging, &tree);
	TRY(assign_rows(&merging, &tree));
	sum_retained(&merged->rows, merged->shares.items);
	return NULL;
}

static void release(void *value)
{
	struct merged_dominators *merged = value;
	string_pool_deinit(&merged->names);
	merged_row_vec_deinit(&merged->rows);
	merged_share_vec_deinit(&merged->shares);
	big_array_destroy(merged->row_of);
}

static const struct derivation derivation = {
	"Merging the dominator tree", sizeof(struct merged_dominators), 0, build, release,
};

struct error *merged_dominators_init(struct merged_dominators *merged, const struct snapshot *snapshot, bool will_count)
{
	return derived_init(merged, &derivation, snapshot, 0, &will_count);
}

void merged_dominators_deinit(struct merged_dominators *merged)
{
	derived_deinit(merged, &derivation);
}
