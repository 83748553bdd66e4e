#include "analysis/holders.h"

#include "analysis/members.h"
#include "base/big_array.h"
#include "base/hash.h"
#include "base/prefetch.h"
#include "model/known_waits.h"

#define FIELD_INNER UINT32_MAX // in a link: whichever field leads to a collection's insides
#define LONGEST_LOOP 256
#define ALWAYS_KEPT_DEPTH 8
#define FIRST_CAPACITY 1024
#define RECENT_BITS 14
#define PREFETCH_DISTANCE ((size_t)16)
#define BATCH 4096

/** A step as one snapshot numbers it. Nearly every object takes a step that another has just taken. */
struct recent_step {
	uint32_t from, from_type, slot, type;
	uint32_t to; // plus one
};

struct assignment {
	struct holder_tree *tree;
	const struct snapshot *snapshot;
	uint32_t *type_ids;   // by the snapshot's type; plus one, or 0 until it is needed
	struct map field_ids; // by the snapshot's type and slot
	struct recent_step *recent;
};

static struct assignment assignment_make(struct holder_tree *tree, const struct snapshot *snapshot)
{
	uint32_t *type_ids = xcalloc(snapshot->types.count + 1, sizeof(*type_ids));
	return (struct assignment){ .tree = tree, .snapshot = snapshot, .type_ids = type_ids };
}

static void assignment_deinit(struct assignment *assignment)
{
	free(assignment->type_ids);
	map_deinit(&assignment->field_ids);
	free(assignment->recent);
}

static uint64_t mix(uint32_t a, uint32_t b, uint32_t c)
{
	uint64_t bits = ((uint64_t)a << 32 | b) * 0x9E3779B97F4A7C15u;
	return (bits ^ bits >> 32 ^ c) * 0xD6E8FEB86659FD93u;
}

static uint32_t *probe_link(const struct holder_tree *tree, uint32_t from, uint32_t field, uint32_t type)
{
	size_t mask = 2 * (size_t)tree->link_capacity - 1;
	for (size_t index = mix(from, field, type) >> 32;; index++) {
		uint32_t *entry = &tree->link_table[index & mask];
		if (!*entry)
			return entry;
		const struct holder_link *link = &tree->links[*entry - 1];
		if (link->from == from && link->field == field && link->type == type)
			return entry;
	}
}

static struct holder_link *find_link(const struct holder_tree *tree, uint32_t from, uint32_t field, uint32_t type)
{
	uint32_t entry = *probe_link(tree, from, field, type);
	return entry ? &tree->links[entry - 1] : NULL;
}

static struct error *double_array(void *variable, uint32_t *capacity, size_t item_size)
{
	if (*capacity > UINT32_MAX / 4)
		return error_unsupported("the heap has more distinct paths than heapwhy can number");
	uint32_t larger = MAX(2 * *capacity, FIRST_CAPACITY);
	void *items = NULL;
	TRY(big_array_create(&items, larger, item_size));
	if (*capacity)
		memcpy(items, *(void **)variable, *capacity * item_size);
	drop_big_array(variable);
	*(void **)variable = items;
	*capacity = larger;
	return NULL;
}

/** For one step, which adds at most a holder and two links. */
static struct error *make_room(struct holder_tree *tree)
{
	if (tree->count == tree->capacity)
		TRY(double_array(&tree->holders, &tree->capacity, sizeof(*tree->holders)));
	if (tree->link_count + 2 <= tree->link_capacity)
		return NULL;
	drop_big_array(&tree->link_table);
	TRY(double_array(&tree->links, &tree->link_capacity, sizeof(*tree->links)));
	TRY(BIG_ARRAY_CREATE(&tree->link_table, 2 * (uint64_t)tree->link_capacity));
	for (uint32_t i = 0; i < tree->link_count; i++)
		*probe_link(tree, tree->links[i].from, tree->links[i].field, tree->links[i].type) = i + 1;
	return NULL;
}

static struct holder_link *add_link(struct holder_tree *tree, uint32_t from, uint32_t field, uint32_t type, uint32_t to)
{
	struct holder_link *link = &tree->links[tree->link_count];
	*link = (struct holder_link){ .from = from, .field = field, .type = type, .to = to, .next_detour = LINK_NONE };
	struct holder *target = &tree->holders[to];
	if (field != FIELD_INNER && (target->parent != from || target->field != field)) {
		link->next_detour = target->first_detour;
		target->first_detour = tree->link_count;
	}
	*probe_link(tree, from, field, type) = ++tree->link_count;
	return link;
}

static uint32_t add_holder(struct holder_tree *tree, struct holder holder)
{
	holder.first_detour = LINK_NONE;
	if (holder.parent != HOLDER_NONE) {
		holder.depth = tree->holders[holder.parent].depth + 1;
		holder.root_kind = tree->holders[holder.parent].root_kind;
	}
	tree->holders[tree->count] = holder;
	return tree->count++;
}

static uint32_t find_or_add_holder(struct holder_tree *tree, struct holder wanted)
{
	uint32_t found = holder_tree_find_like(tree, wanted.parent, &wanted);
	if (found != HOLDER_NONE)
		return found;
	uint32_t added = add_holder(tree, wanted);
	add_link(tree, wanted.parent, wanted.inside ? FIELD_INNER : wanted.field, wanted.type, added);
	return added;
}

static bool leads_inside(const struct holder_tree *tree, uint32_t from, uint32_t field, uint32_t type)
{
	if (holder_is_root(tree, from))
		return false;
	const struct holder_type *owner = holder_type_of(tree, from);
	if (owner->shape == SHAPE_ARRAY)
		return tree->types.items[type].known->role == KNOWN_PART;
	if (owner->is_bare)
		return known_is_inner_by_type(owner->known, tree->types.items[type].known,
					      tree->types.items[type].shape);
	return known_list_has(owner->known->inner, tree->names.strings.items[field]);
}

/** Nodes of one list or tree may be of many classes, whose orders must not each make a path. */
static bool is_kin_in_same_field(const struct holder_tree *tree, uint32_t earlier, const struct holder *next)
{
	const struct holder_type *type = &tree->types.items[next->type];
	return type->rank == RANK_USER && tree->holders[earlier].field == next->field &&
	       holder_type_of(tree, earlier)->family == type->family && !holder_is_element(tree, earlier);
}

/** The holder of @next: an earlier step of its path if it closes a loop, and otherwise its own. */
static uint32_t fold(struct holder_tree *tree, struct holder next)
{
	enum type_rank rank = tree->types.items[next.type].rank;
	uint32_t highest_kin = HOLDER_NONE;
	uint32_t earlier = next.parent;
	for (unsigned steps = 0; steps < LONGEST_LOOP && !holder_is_root(tree, earlier); steps++) {
		const struct holder *holder = &tree->holders[earlier];
		// A collection may be its own next part, as a StringBuilder is.
		if (holder->type == next.type && (holder->inside == next.inside || (next.inside && !steps)))
			return earlier;
		if (next.inside ? !holder->inside : holder_type_of(tree, earlier)->rank > rank)
			break;
		if (!next.inside && is_kin_in_same_field(tree, earlier, &next))
			highest_kin = earlier;
		earlier = holder->parent;
	}
	if (highest_kin != HOLDER_NONE)
		next.parent = tree->holders[highest_kin].parent;
	return find_or_add_holder(tree, next);
}

static struct error *take_step(struct holder_tree *tree, uint32_t from, uint32_t field, uint32_t type, uint32_t *ret)
{
	struct holder_link *link = find_link(tree, from, field, type);
	if (!link && tree->limit && tree->count >= tree->limit && tree->holders[from].depth >= ALWAYS_KEPT_DEPTH) {
		tree->reached_limit = true;
		*ret = from;
		return NULL;
	}
	if (!link) {
		TRY(make_room(tree));
		bool inside = leads_inside(tree, from, field, type);
		uint32_t to =
			fold(tree, (struct holder){ .parent = from, .type = type, .field = field, .inside = inside });
		link = find_link(tree, from, field, type) ?: add_link(tree, from, field, type, to);
	}
	link->pass = tree->pass;
	*ret = link->to;
	return NULL;
}

static bool is_users_async_call(const struct type *type, const struct known_type *known)
{
	return known->role == KNOWN_ASYNC_CALL && !known_name_is_frameworks(known_last_type_argument(type->name));
}

static enum type_rank rank_of(const struct type *type, const struct known_type *known)
{
	if (type->shape == SHAPE_ARRAY || type->flags & TYPE_DELEGATE)
		return RANK_COLLECTION;
	if (!(type->flags & TYPE_FRAMEWORK) || is_users_async_call(type, known))
		return RANK_USER;
	return known->role == KNOWN_COLLECTION || known->role == KNOWN_PART ? RANK_COLLECTION : RANK_FRAMEWORK;
}

static struct holder_type describe_type(const struct type_vec *types, const struct type *type, const char *name)
{
	const struct known_type *known = known_type_of(types, type);
	const struct type *base = type;
	while (base->parent < types->count && !(types->items[base->parent].flags & TYPE_FRAMEWORK))
		base = &types->items[base->parent];
	return (struct holder_type){
		.name = name,
		.known = known,
		.family = hash_bytes(base->name, strlen(base->name)),
		.rank = rank_of(type, known),
		.shape = type->shape,
		.is_delegate = type->flags & TYPE_DELEGATE,
		.is_bare = type->flags & TYPE_BARE,
	};
}

static uint32_t type_id(struct assignment *assignment, uint32_t index)
{
	if (!assignment->type_ids[index]) {
		struct holder_tree *tree = assignment->tree;
		const struct type_vec *types = &assignment->snapshot->types;
		uint32_t id = string_pool_id(&tree->type_names, types->items[index].name, SIZE_MAX);
		if (id == tree->types.count)
			holder_type_vec_push(&tree->types, describe_type(types, &types->items[index],
									 tree->type_names.strings.items[id]));
		assignment->type_ids[index] = id + 1;
	}
	return assignment->type_ids[index] - 1;
}

static uint32_t field_id(struct assignment *assignment, uint32_t type, uint32_t slot)
{
	uint32_t *id = map_entry(&assignment->field_ids, (uint64_t)type << 32 | slot);
	if (*id == MAP_ABSENT) {
		const struct snapshot *snapshot = assignment->snapshot;
		AUTO(buffer_deinit) struct buffer name = { 0 };
		if (snapshot->graph.edge_slot)
			snapshot_describe_slot(snapshot, &snapshot->types.items[type], slot, false, &name);
		*id = string_pool_id(&assignment->tree->names, buffer_text(&name), SIZE_MAX);
	}
	return *id;
}

static struct error *assign_rooted(struct assignment *assignment, const struct root *root, uint32_t *ret)
{
	struct holder_tree *tree = assignment->tree;
	TRY(make_room(tree));
	struct holder wanted = {
		.parent = HOLDER_NONE,
		.type = TYPE_NONE,
		.field = string_pool_id(&tree->names, root->name, SIZE_MAX),
		.in_users = !root->in_framework,
		.root_kind = root->kind,
	};
	uint32_t from = find_or_add_holder(tree, wanted);
	uint32_t type = type_id(assignment, assignment->snapshot->graph.type[root->node]);
	return take_step(tree, from, string_pool_id(&tree->names, "", 0), type, ret);
}

static inline struct error *assign_referenced(struct assignment *assignment, struct recent_step step, uint32_t *ret)
{
	struct recent_step *recent = &assignment->recent[mix(step.from, step.type, step.slot) >> (64 - RECENT_BITS)];
	if (UNLIKELY(!recent->to || memcmp(recent, &step, offsetof(struct recent_step, to)) != 0)) {
		uint32_t field = field_id(assignment, step.from_type, step.slot);
		TRY(take_step(assignment->tree, step.from, field, type_id(assignment, step.type), &step.to));
		step.to++;
		*recent = step;
	}
	*ret = recent->to - 1;
	return NULL;
}

/** The second step needs what the first has fetched. */
PREFETCHER void prefetch_assignment(const struct graph *graph, const struct spanning_tree *spanning,
				    const uint32_t *next, const uint32_t *holder_of)
{
	uint32_t far = next[2 * PREFETCH_DISTANCE], near = next[PREFETCH_DISTANCE];
	__builtin_prefetch(&spanning->parent[far]);
	__builtin_prefetch(&spanning->edge[far]);
	__builtin_prefetch(&graph->type[far]);
	__builtin_prefetch(&holder_of[far], 1);
	if (spanning->parent[near] == NODE_NONE)
		return;
	__builtin_prefetch(&holder_of[spanning->parent[near]]);
	__builtin_prefetch(&graph->type[spanning->parent[near]]);
	if (graph->edge_slot)
		__builtin_prefetch(&graph->edge_slot[spanning->edge[near]]);
}

/** The parent of each of @nodes has its holder already, or comes before it. */
static struct error *assign_nodes(struct assignment *assignment, const struct spanning_tree *spanning,
				  const uint32_t *nodes, size_t count, uint32_t *holder_of)
{
	const struct snapshot *snapshot = assignment->snapshot;
	const struct graph *graph = &snapshot->graph;
	for (size_t i = 0; i < count; i++) {
		if (count - i > 2 * PREFETCH_DISTANCE)
			prefetch_assignment(graph, spanning, &nodes[i], holder_of);
		uint32_t node = nodes[i], parent = spanning->parent[node];
		if (parent == NODE_NONE) {
			TRY(assign_rooted(assignment, &snapshot->roots.items[spanning->edge[node]], &holder_of[node]));
			continue;
		}
		struct recent_step step = {
			.from = holder_of[parent],
			.from_type = graph->type[parent],
			.slot = holder_slot_of(snapshot, parent, spanning->edge[node]),
			.type = graph->type[node],
		};
		TRY(assign_referenced(assignment, step, &holder_of[node]));
	}
	return NULL;
}

static void add_ancestors(const struct spanning_tree *spanning, uint32_t node_count, uint64_t *wanted)
{
	FOR_EACH_MEMBER (member, wanted, node_count) {
		if (!bitset_has(spanning->live, member))
			continue;
		for (uint32_t node = spanning->parent[member]; node != NODE_NONE && !bitset_has(wanted, node);
		     node = spanning->parent[node])
			bitset_add(wanted, node);
	}
}

struct error *holder_tree_assign(struct holder_tree *tree, const struct snapshot *snapshot,
				 const struct spanning_tree *spanning, uint64_t *wanted, uint32_t *holder_of)
{
	AUTO(assignment_deinit) struct assignment assignment = assignment_make(tree, snapshot);
	assignment.recent = xcalloc(1 << RECENT_BITS, sizeof(*assignment.recent));
	tree->pass++;
	if (!wanted)
		return assign_nodes(&assignment, spanning, spanning->order, spanning->live_count, holder_of);
	add_ancestors(spanning, snapshot->graph.node_count, wanted);
	for (size_t position = 0; position < spanning->live_count;) {
		uint32_t batch[BATCH];
		size_t count = 0;
		for (; count < BATCH && position < spanning->live_count; position++) {
			batch[count] = spanning->order[position];
			count += bitset_has(wanted, batch[count]);
		}
		TRY(assign_nodes(&assignment, spanning, batch, count, holder_of));
	}
	return NULL;
}

struct error *holder_tree_follow_root(struct holder_tree *tree, const struct snapshot *snapshot,
				      const struct root *root, uint32_t *ret)
{
	AUTO(assignment_deinit) struct assignment assignment = assignment_make(tree, snapshot);
	return assign_rooted(&assignment, root, ret);
}

struct error *holder_tree_follow_edge(struct holder_tree *tree, const struct snapshot *snapshot, uint32_t from,
				      uint32_t node, uint32_t edge, uint32_t *ret)
{
	const struct graph *graph = &snapshot->graph;
	AUTO(assignment_deinit) struct assignment assignment = assignment_make(tree, snapshot);
	uint32_t field = field_id(&assignment, graph->type[node], holder_slot_of(snapshot, node, edge));
	return take_step(tree, from, field, type_id(&assignment, graph->type[graph->edge_target[edge]]), ret);
}

uint32_t holder_tree_find_like(const struct holder_tree *tree, uint32_t from, const struct holder *model)
{
	const struct holder_link *link = find_link(tree, from, model->inside ? FIELD_INNER : model->field, model->type);
	return link ? link->to : HOLDER_NONE;
}

uint32_t holder_root_of(const struct holder_tree *tree, uint32_t holder)
{
	while (!holder_is_root(tree, holder))
		holder = tree->holders[holder].parent;
	return holder;
}

bool holder_is_element(const struct holder_tree *tree, uint32_t holder)
{
	uint32_t parent = tree->holders[holder].parent;
	if (parent == HOLDER_NONE || holder_is_root(tree, parent) || tree->holders[holder].inside)
		return false;
	return tree->holders[parent].inside || holder_type_of(tree, parent)->shape == SHAPE_ARRAY;
}

bool holder_is_under(const struct holder_tree *tree, uint32_t holder, uint32_t ancestor)
{
	while (holder != HOLDER_NONE && holder > ancestor)
		holder = tree->holders[holder].parent;
	return holder == ancestor;
}

void holder_tree_deinit(struct holder_tree *tree)
{
	string_pool_deinit(&tree->type_names);
	string_pool_deinit(&tree->names);
	holder_type_vec_deinit(&tree->types);
	big_array_destroy(tree->holders);
	big_array_destroy(tree->links);
	big_array_destroy(tree->link_table);
	*tree = (struct holder_tree){ 0 };
}
