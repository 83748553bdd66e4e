#include "analysis/waits/object_names.h"

#include "analysis/type_name.h"
#include "base/big_array.h"
#include "model/known_types.h"

#define MOST_STEPS 5

/** Higher names an object better. The search ends at a static, or at a variable or field of the user's. */
enum rank {
	RANK_NONE,
	RANK_LIBRARY_FIELD,
	RANK_ELEMENT,
	RANK_LIBRARY_STATIC,
	RANK_VARIABLE,
	RANK_FIELD,
	RANK_STATIC,
	RANK_COMPLETION_SOURCE, // of a task: whoever holds that has to complete it
};

struct referrer {
	enum rank rank;
	const char *root; // or NULL
	uint32_t node, edge;
};

struct pass {
	const struct sync_heap *heap;
	struct map slots; // by the node sought
	struct referrer *best;
};

void object_names_want(struct object_names *names, uint32_t node)
{
	if (node == NODE_NONE || map_get(&names->by_node, node) != MAP_ABSENT)
		return;
	map_put(&names->by_node, node, (uint32_t)names->objects.count);
	named_object_vec_push(&names->objects, (struct named_object){ node, NULL, node, "" });
}

static enum rank rank_reference(const struct sync_heap *heap, uint32_t node, uint32_t edge)
{
	const struct type *type = snapshot_type_of(heap->snapshot, node);
	enum sync_kind kind = sync_kind_of(heap, node);
	const char *field = sync_edge_field(heap, node, edge);
	if (type->shape == SHAPE_ARRAY)
		return RANK_ELEMENT;
	if (kind == SYNC_COMPLETION_SOURCE &&
	    sync_follow(heap, node, SYNC_INNER) == heap->snapshot->graph.edge_target[edge])
		return RANK_COMPLETION_SOURCE;
	if (!*field || strstr(field, "<>") || strcmp(field, "this") == 0 || type->flags & TYPE_DELEGATE)
		return RANK_NONE;
	if (kind == SYNC_CALL || kind == SYNC_POOLED_CALL || kind == SYNC_STATE_MACHINE) {
		AUTO(buffer_deinit) struct buffer variable = { 0 };
		bool is_users = !known_name_is_frameworks(
			kind == SYNC_STATE_MACHINE ? type->name : known_last_type_argument(type->name));
		return is_users && known_describe_variable(type->name, field, &variable) ? RANK_VARIABLE : RANK_NONE;
	}
	if (type->flags & TYPE_FRAMEWORK)
		return sync_kind_is_task(kind) ? RANK_NONE : RANK_LIBRARY_FIELD;
	return strstr(type->name, "+<>") ? RANK_VARIABLE : RANK_FIELD;
}

static void offer(struct pass *pass, uint32_t node, struct referrer referrer)
{
	uint32_t slot = map_get(&pass->slots, node);
	if (slot != MAP_ABSENT && referrer.rank > pass->best[slot].rank)
		pass->best[slot] = referrer;
}

static void find_referrers(struct pass *pass, const uint64_t *sought)
{
	const struct snapshot *snapshot = pass->heap->snapshot;
	VEC_FOR_EACH (root, &snapshot->roots) {
		enum rank rank = root->in_framework ? RANK_LIBRARY_STATIC : RANK_STATIC;
		if (root->kind == ROOT_STATIC || (root->kind == ROOT_THREAD_STATIC && !root->in_framework))
			offer(pass, root->node, (struct referrer){ .rank = rank, .root = root->name });
	}
	const struct graph *graph = &snapshot->graph;
	for (uint32_t node = 0; node < graph->node_count; node++)
		FOR_EACH_EDGE (edge, graph, node) {
			uint32_t target = graph->edge_target[edge];
			// A dead object's fields are out of date, unless all that it refers to died with it.
			if (bitset_has(sought, target) && target != node &&
			    sync_is_live(pass->heap, node) == sync_is_live(pass->heap, target))
				offer(pass, target,
				      (struct referrer){ rank_reference(pass->heap, node, edge), NULL, node, edge });
		}
}

static void append_field(const struct type *type, const char *field, struct buffer *text)
{
	const char *closure = strstr(type->name, "+<>");
	if (known_describe_variable(type->name, field, text))
		return;
	if (closure)
		buffer_printf(text, "local %s in %.*s", field, (int)(closure - type->name), type->name);
	else
		type_name_append_readable(text, type->name, field);
}

static void step_back(struct object_names *names, const struct sync_heap *heap, struct named_object *object,
		      const struct referrer *referrer)
{
	object->holder = NODE_NONE;
	if (referrer->root)
		object->name = string_pool_format(&names->strings, "%s%s", referrer->root, object->suffix);
	if (referrer->root || referrer->rank == RANK_NONE)
		return;
	const struct type *type = snapshot_type_of(heap->snapshot, referrer->node);
	const struct known_type *known = known_type_of(&heap->snapshot->types, type);
	const char *field = sync_edge_field(heap, referrer->node, referrer->edge);
	bool is_element = referrer->rank == RANK_ELEMENT || known->role == KNOWN_PART;
	bool is_inside = known_list_has(known->inner, field) || referrer->rank == RANK_COMPLETION_SOURCE;
	bool is_users = referrer->rank == RANK_VARIABLE || referrer->rank == RANK_FIELD;
	if (is_users || (!object->name && !is_element && !is_inside)) {
		AUTO(buffer_deinit) struct buffer name = { 0 };
		append_field(type, field, &name);
		object->name = string_pool_format(&names->strings, "%s%s", buffer_text(&name), object->suffix);
	}
	if (is_users)
		return;
	object->holder = referrer->node;
	if (is_element && *object->suffix != '[')
		object->suffix = string_pool_format(&names->strings, "[]%s", object->suffix);
	else if (!is_element && !is_inside)
		object->suffix = string_pool_format(&names->strings, ".%s%s", field, object->suffix);
}

static struct error *step_all_back(struct object_names *names, const struct sync_heap *heap)
{
	AUTO(drop_big_array) uint64_t *sought = NULL;
	TRY(BIG_ARRAY_CREATE(&sought, bitset_words(heap->snapshot->graph.node_count)));
	struct pass pass = { .heap = heap, .best = xcalloc(names->objects.count + 1, sizeof(*pass.best)) };
	for (uint32_t i = 0; i < names->objects.count; i++) {
		if (names->objects.items[i].holder == NODE_NONE)
			continue;
		map_put(&pass.slots, names->objects.items[i].holder, i);
		bitset_add(sought, names->objects.items[i].holder);
	}
	if (pass.slots.count)
		find_referrers(&pass, sought);
	VEC_FOR_EACH (object, &names->objects)
		if (object->holder != NODE_NONE)
			step_back(names, heap, object, &pass.best[map_get(&pass.slots, object->holder)]);
	map_deinit(&pass.slots);
	free(pass.best);
	return NULL;
}

struct error *object_names_find(struct object_names *names, const struct sync_heap *heap)
{
	for (unsigned step = 0; step < MOST_STEPS; step++)
		TRY(step_all_back(names, heap));
	return NULL;
}

const char *object_names_get(const struct object_names *names, uint32_t node)
{
	uint32_t index = map_get(&names->by_node, node);
	return index == MAP_ABSENT ? NULL : names->objects.items[index].name;
}

void object_names_deinit(struct object_names *names)
{
	string_pool_deinit(&names->strings);
	named_object_vec_deinit(&names->objects);
	map_deinit(&names->by_node);
}
