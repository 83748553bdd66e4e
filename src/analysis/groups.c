#include "analysis/groups.h"

#include "analysis/dominators.h"
#include "analysis/spanning_tree.h"
#include "analysis/type_name.h"
#include "base/big_array.h"
#include "base/bitset.h"

const char *const group_by_names[GROUP_BY_COUNT] = {
	"type", "namespace", "assembly", "generation", "dominator", "root",
};

/** A node has a key, and a key has a group. Keys with the same name share one. */
struct grouper {
	const struct snapshot *snapshot;
	const struct group_request *request;
	struct groups *groups; // its list is by the id of the name, until the end
	const uint32_t *key;   // by node
	uint32_t *own_key;     // a big array behind `key`, or NULL
	struct u32_vec group_of_key;
};

static void grouper_deinit(struct grouper *grouper)
{
	big_array_destroy(grouper->own_key);
	u32_vec_deinit(&grouper->group_of_key);
}

static void add_key_of_length(struct grouper *grouper, const char *name, size_t length)
{
	struct groups *groups = grouper->groups;
	uint32_t id = string_pool_id(&groups->names, name, length);
	if (id == groups->list.count)
		group_vec_push(&groups->list, (struct group){ .name = groups->names.strings.items[id] });
	u32_vec_push(&grouper->group_of_key, id);
}

static void add_key(struct grouper *grouper, const char *name)
{
	add_key_of_length(grouper, name, strlen(name));
}

static inline bool is_wanted(const struct grouper *grouper, uint32_t node)
{
	return !grouper->request->types || grouper->request->types[grouper->snapshot->graph.type[node]];
}

static inline uint32_t group_of(const struct grouper *grouper, uint32_t node)
{
	return grouper->group_of_key.items[grouper->key[node]];
}

static inline void count_node(struct grouper *grouper, uint32_t id, uint32_t node, uint64_t size)
{
	struct group *group = &grouper->groups->list.items[id];
	uint32_t weight = snapshot_weight_of(grouper->snapshot, node);
	group->count += weight;
	group->bytes += size;
	if (grouper->request->marked && bitset_has(grouper->request->marked, node)) {
		group->marked_count += weight;
		group->marked_bytes += size;
	}
}

static void key_by_type(struct grouper *grouper, enum group_by by)
{
	grouper->key = grouper->snapshot->graph.type;
	VEC_FOR_EACH (type, &grouper->snapshot->types) {
		if (by == GROUP_BY_TYPE)
			add_key(grouper, type->name);
		else if (by == GROUP_BY_ASSEMBLY)
			add_key(grouper, *type->assembly ? type->assembly : "(unknown assembly)");
		else if (type_name_namespace_length(type->name))
			add_key_of_length(grouper, type->name, type_name_namespace_length(type->name));
		else
			add_key(grouper, "(global namespace)");
	}
}

static struct error *key_by_generation(struct grouper *grouper)
{
	for (unsigned generation = 0; generation < GENERATION_COUNT; generation++)
		add_key(grouper, generation_name(generation));
	TRY(BIG_ARRAY_CREATE(&grouper->own_key, grouper->snapshot->graph.node_count));
	grouper->key = grouper->own_key;
	VEC_FOR_EACH (span, &grouper->snapshot->graph.spans)
		for (uint32_t i = 0; i < span->node_count; i++)
			grouper->own_key[span->first_node + i] = span->generation;
	return NULL;
}

/** A dominator whose subtree the sweep is in. */
struct owner {
	uint32_t end, key;
};

/** Keys the subtree at @top. Type indices are the first keys, and @owners has room for every position. */
static void key_subtree(struct grouper *grouper, const struct dominator_tree *tree, uint32_t top, uint32_t top_key,
			struct owner *owners)
{
	const struct snapshot *snapshot = grouper->snapshot;
	struct owner *owner = owners;
	*owner = (struct owner){ tree->end[top], top_key };
	for (uint32_t position = top; position < tree->end[top]; position++) {
		while (owner->end <= position)
			owner--;
		uint32_t node = tree->node[position], type_index = snapshot->graph.type[node];
		const struct type *type = &snapshot->types.items[type_index];
		bool continues_chain = owner->key == type_index; // as in a linked list, which has one owner
		grouper->own_key[node] = (owner - continues_chain)->key;
		if (!continues_chain && type->shape == SHAPE_OBJECT && !(type->flags & TYPE_FRAMEWORK))
			*++owner = (struct owner){ tree->end[position], type_index };
	}
}

/** Keeps only the root of each object, so that the two trees are never in memory together. */
static struct error *find_roots(struct grouper *grouper)
{
	AUTO(spanning_tree_deinit) struct spanning_tree tree = { 0 };
	TRY(spanning_tree_init(&tree, grouper->snapshot));
	grouper->own_key = TAKE(tree.root);
	return NULL;
}

/** Turns the roots from find_roots() into keys. */
static struct error *key_by_dominator(struct grouper *grouper, const struct dominator_tree *tree)
{
	key_by_type(grouper, GROUP_BY_TYPE);
	uint32_t first_root = (uint32_t)grouper->group_of_key.count;
	VEC_FOR_EACH (root, &grouper->snapshot->roots)
		add_key(grouper, root->name);

	AUTO(drop_big_array) struct owner *owners = NULL;
	TRY(BIG_ARRAY_CREATE(&owners, tree->count));
	grouper->key = grouper->own_key;
	for (uint32_t top = 1; top < tree->count; top = tree->end[top])
		key_subtree(grouper, tree, top, first_root + grouper->own_key[tree->node[top]], owners);
	return NULL;
}

static void count_with_tree(struct grouper *grouper, const struct dominator_tree *tree)
{
	struct groups *groups = grouper->groups;
	AUTO(drop_memory) struct retained_union *retained = xcalloc(groups->list.count, sizeof(*retained));
	for (uint32_t position = 1; position < tree->count; position++) {
		uint32_t node = tree->node[position];
		dominator_tree_prefetch(tree, position, grouper->key);
		if (!is_wanted(grouper, node))
			continue;
		uint32_t id = group_of(grouper, node);
		count_node(grouper, id, node, dominator_tree_size(tree, position));
		retained_union_add(&retained[id], tree, position);
	}
	for (size_t id = 0; id < groups->list.count; id++)
		groups->list.items[id].retained = retained[id].bytes;
	groups->live_count = tree->count - 1;
	for (uint32_t position = 1; grouper->snapshot->estimated && position < tree->count; position++)
		groups->live_count += snapshot_weight_of(grouper->snapshot, tree->node[position]) - 1;
	groups->live_bytes = dominator_tree_retained(tree, 0);
}

static void count_with_marks(struct grouper *grouper, const uint64_t *live)
{
	struct groups *groups = grouper->groups;
	for (uint32_t node = 0; node < grouper->snapshot->graph.node_count; node++) {
		uint64_t size = snapshot_size_of(grouper->snapshot, node);
		bool is_live = bitset_has(live, node);
		uint32_t weight = snapshot_weight_of(grouper->snapshot, node);
		groups->live_count += is_live ? weight : 0;
		groups->live_bytes += is_live ? size : 0;
		if (is_live != grouper->request->dead && is_wanted(grouper, node))
			count_node(grouper, group_of(grouper, node), node, size);
	}
}

/** A growing set of nodes, with those whose references are still to be followed. */
struct marking {
	uint64_t *marked;
	uint32_t *pending;
	size_t pending_count;
};

static void marking_deinit(struct marking *marking)
{
	big_array_destroy(marking->marked);
	big_array_destroy(marking->pending);
}

static inline void mark(struct marking *marking, uint32_t node)
{
	if (!bitset_has(marking->marked, node))
		marking->pending[marking->pending_count++] = node;
	bitset_add(marking->marked, node);
}

/** A root does not retain an object that is referred to from another group, nor anything that such an object reaches.
 */
static struct error *count_retained_by_roots(struct grouper *grouper, const uint64_t *live)
{
	const struct snapshot *snapshot = grouper->snapshot;
	const struct graph *graph = &snapshot->graph;
	AUTO(marking_deinit) struct marking shared = { 0 };
	TRY(BIG_ARRAY_CREATE(&shared.marked, bitset_words(graph->node_count)));
	TRY(BIG_ARRAY_CREATE(&shared.pending, graph->node_count));
	for (size_t i = 0; i < snapshot->roots.count; i++)
		if (grouper->group_of_key.items[i] != group_of(grouper, snapshot->roots.items[i].node))
			mark(&shared, snapshot->roots.items[i].node);
	for (uint32_t node = 0; node < graph->node_count; node++) {
		if (!bitset_has(live, node))
			continue;
		for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++)
			if (group_of(grouper, graph->edge_target[edge]) != group_of(grouper, node))
				mark(&shared, graph->edge_target[edge]);
	}
	while (shared.pending_count) {
		uint32_t node = shared.pending[--shared.pending_count];
		for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++)
			mark(&shared, graph->edge_target[edge]);
	}
	for (uint32_t node = 0; node < graph->node_count; node++)
		if (bitset_has(live, node) && !bitset_has(shared.marked, node) && is_wanted(grouper, node))
			grouper->groups->list.items[group_of(grouper, node)].retained +=
				snapshot_size_of(snapshot, node);
	return NULL;
}

static struct error *count_by_root(struct grouper *grouper)
{
	AUTO(spanning_tree_deinit) struct spanning_tree tree = { 0 };
	TRY(spanning_tree_init(&tree, grouper->snapshot));
	VEC_FOR_EACH (root, &grouper->snapshot->roots)
		add_key(grouper, root->name);
	grouper->key = tree.root;
	count_with_marks(grouper, tree.live);
	return grouper->request->with_retained ? count_retained_by_roots(grouper, tree.live) : NULL;
}

static struct error *count_groups(struct grouper *grouper)
{
	const struct group_request *request = grouper->request;
	if (request->by == GROUP_BY_ROOT)
		return count_by_root(grouper);
	if (request->by == GROUP_BY_DOMINATOR)
		TRY(find_roots(grouper));

	AUTO(dominator_tree_deinit) struct dominator_tree tree = { 0 };
	AUTO(drop_big_array) uint64_t *live = NULL;
	bool needs_tree = request->by == GROUP_BY_DOMINATOR || (request->with_retained && !request->dead);
	if (needs_tree)
		TRY(dominator_tree_init(&tree, grouper->snapshot));
	else
		TRY(snapshot_mark_live(grouper->snapshot, &live));

	if (request->by == GROUP_BY_DOMINATOR)
		TRY(key_by_dominator(grouper, &tree));
	else if (request->by == GROUP_BY_GENERATION)
		TRY(key_by_generation(grouper));
	else
		key_by_type(grouper, request->by);

	if (needs_tree)
		count_with_tree(grouper, &tree);
	else
		count_with_marks(grouper, live);
	return NULL;
}

struct error *group_request_check(const struct group_request *request)
{
	if (request->dead && (request->by == GROUP_BY_DOMINATOR || request->by == GROUP_BY_ROOT))
		return error_hint(error_usage("dead objects have no %s", group_by_names[request->by]),
				  "With --dead, group by type, namespace, assembly or generation.");
	return NULL;
}

struct error *groups_init(struct groups *groups, const struct snapshot *snapshot, const struct group_request *request)
{
	*groups = (struct groups){ 0 };
	TRY(group_request_check(request));
	AUTO(grouper_deinit) struct grouper grouper = { .snapshot = snapshot, .request = request, .groups = groups };
	u32_vec_reserve(&grouper.group_of_key, snapshot->types.count);
	TRY(count_groups(&grouper));
	size_t kept = 0;
	VEC_FOR_EACH (group, &groups->list) {
		groups->count += group->count;
		groups->bytes += group->bytes;
		if (group->count)
			groups->list.items[kept++] = *group;
	}
	groups->list.count = kept;
	return NULL;
}

void groups_deinit(struct groups *groups)
{
	group_vec_deinit(&groups->list);
	string_pool_deinit(&groups->names);
}
