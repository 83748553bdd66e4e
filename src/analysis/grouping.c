#include "analysis/grouping.h"

#include "analysis/members.h"
#include "analysis/type_name.h"
#include "base/big_array.h"

const char *const group_by_names[GROUP_BY_COUNT] = {
	"type", "namespace", "assembly", "generation", "dominator", "root",
};

static void add_key_of_length(struct grouping *grouping, const char *name, size_t length)
{
	u32_vec_push(&grouping->group_of_key, string_pool_id(&grouping->names, name, length));
}

static void add_key(struct grouping *grouping, const char *name)
{
	add_key_of_length(grouping, name, strlen(name));
}

static void key_by_type(struct grouping *grouping, const struct snapshot *snapshot, enum group_by by)
{
	grouping->key = snapshot->graph.type;
	VEC_FOR_EACH (type, &snapshot->types) {
		if (by == GROUP_BY_TYPE)
			add_key(grouping, type->name);
		else if (by == GROUP_BY_ASSEMBLY)
			add_key(grouping, *type->assembly ? type->assembly : "(unknown assembly)");
		else if (type_name_namespace_length(type->name))
			add_key_of_length(grouping, type->name, type_name_namespace_length(type->name));
		else
			add_key(grouping, "(global namespace)");
	}
}

static struct error *key_by_generation(struct grouping *grouping, const struct snapshot *snapshot)
{
	for (unsigned generation = 0; generation < GENERATION_COUNT; generation++)
		add_key(grouping, generation_name(generation));
	TRY(BIG_ARRAY_CREATE(&grouping->own_key, snapshot->graph.node_count));
	grouping->key = grouping->own_key;
	VEC_FOR_EACH (span, &snapshot->graph.spans)
		for (uint32_t i = 0; i < span->node_count; i++)
			grouping->own_key[span->first_node + i] = span->generation;
	return NULL;
}

/** A dominator whose subtree the sweep is in. */
struct owner {
	uint32_t end, key;
};

/** Keys the subtree at @top. Type indices are the first keys, and @owners has room for every position. */
static void key_subtree(struct grouping *grouping, const struct snapshot *snapshot, uint32_t top, uint32_t top_key,
			struct owner *owners)
{
	const struct dominator_tree *tree = &grouping->dominators;
	struct owner *owner = owners;
	*owner = (struct owner){ tree->end[top], top_key };
	for (uint32_t position = top; position < tree->end[top]; position++) {
		while (owner->end <= position)
			owner--;
		uint32_t node = tree->node[position], type_index = snapshot->graph.type[node];
		const struct type *type = &snapshot->types.items[type_index];
		bool continues_chain = owner->key == type_index; // as in a linked list, which has one owner
		grouping->own_key[node] = (owner - continues_chain)->key;
		if (!continues_chain && type->shape == SHAPE_OBJECT && !(type->flags & TYPE_FRAMEWORK))
			*++owner = (struct owner){ tree->end[position], type_index };
	}
}

/** Keeps only the root of each object, so that the two trees need not be in memory together. */
static struct error *find_roots(struct grouping *grouping, const struct snapshot *snapshot)
{
	AUTO(spanning_tree_deinit) struct spanning_tree tree = { 0 };
	TRY(spanning_tree_init(&tree, snapshot));
	return spanning_tree_list_roots(&tree, snapshot->graph.node_count, &grouping->own_key);
}

static struct error *key_by_dominator(struct grouping *grouping, const struct snapshot *snapshot)
{
	TRY(find_roots(grouping, snapshot));
	TRY(dominator_tree_init(&grouping->dominators, snapshot));
	key_by_type(grouping, snapshot, GROUP_BY_TYPE);
	uint32_t first_root = (uint32_t)grouping->group_of_key.count;
	VEC_FOR_EACH (root, &snapshot->roots)
		add_key(grouping, root->name);

	const struct dominator_tree *tree = &grouping->dominators;
	AUTO(drop_big_array) struct owner *owners = NULL;
	TRY(BIG_ARRAY_CREATE(&owners, tree->count));
	grouping->key = grouping->own_key;
	for (uint32_t top = 1; top < tree->count; top = tree->end[top])
		key_subtree(grouping, snapshot, top, first_root + grouping->own_key[tree->node[top]], owners);
	return NULL;
}

static struct error *key_by_root(struct grouping *grouping, const struct snapshot *snapshot)
{
	TRY(spanning_tree_init(&grouping->spanning, snapshot));
	VEC_FOR_EACH (root, &snapshot->roots)
		add_key(grouping, root->name);
	TRY(spanning_tree_list_roots(&grouping->spanning, snapshot->graph.node_count, &grouping->own_key));
	grouping->key = grouping->own_key;
	return NULL;
}

static struct error *build(void *value, const struct snapshot *snapshot, const void *argument)
{
	struct grouping *grouping = value;
	enum group_by by = *(const enum group_by *)argument;
	u32_vec_reserve(&grouping->group_of_key, snapshot->types.count);
	if (by == GROUP_BY_DOMINATOR)
		return key_by_dominator(grouping, snapshot);
	if (by == GROUP_BY_ROOT)
		return key_by_root(grouping, snapshot);
	if (by == GROUP_BY_GENERATION)
		return key_by_generation(grouping, snapshot);
	key_by_type(grouping, snapshot, by);
	return NULL;
}

static void release(void *value)
{
	struct grouping *grouping = value;
	string_pool_deinit(&grouping->names);
	u32_vec_deinit(&grouping->group_of_key);
	spanning_tree_deinit(&grouping->spanning);
	dominator_tree_deinit(&grouping->dominators);
	big_array_destroy(grouping->own_key);
}

static const struct derivation derivation = { "Grouping the objects", sizeof(struct grouping), 0, build, release };

struct error *grouping_init(struct grouping *grouping, const struct snapshot *snapshot, enum group_by by)
{
	return derived_init(grouping, &derivation, snapshot, by, &by);
}

void grouping_deinit(struct grouping *grouping)
{
	derived_deinit(grouping, &derivation);
}

struct error *members_keep_within(uint64_t *members, const struct snapshot *snapshot, const struct within *within)
{
	AUTO(grouping_deinit) struct grouping grouping = { 0 };
	TRY(grouping_init(&grouping, snapshot, within->by));
	const struct text_vec *names = &grouping.names.strings;
	uint32_t group = 0;
	while (group < names->count && strcmp(names->items[group], within->name) != 0)
		group++;
	AUTO(drop_memory) bool *is_within = xcalloc(grouping.group_of_key.count + 1, sizeof(*is_within));
	for (size_t key = 0; key < grouping.group_of_key.count; key++)
		is_within[key] = grouping.group_of_key.items[key] == group;
	return members_keep_keys(members, snapshot, grouping.key, is_within);
}
