#include "analysis/root_turns.h"

#include "model/known_types.h"

// A method that is busy with a field has the field's object in a register too, and the array of a list. Their owner
// explains them better.
enum {
	LOCAL_USERS,
	LOCAL_FRAMEWORK,
	LOCAL_STORAGE,
	LOCAL_TURNS
};

static unsigned turn_of(const struct snapshot *snapshot, const struct root *root)
{
	unsigned turn = LOCAL_TURNS * (2 * root->kind + root->in_framework);
	if (root->kind != ROOT_LOCAL && root->kind != ROOT_CONSERVATIVE)
		return turn;
	const struct type *type = snapshot_type_of(snapshot, root->node);
	if (type->shape == SHAPE_ARRAY || known_type_of(&snapshot->types, type)->role == KNOWN_PART)
		return turn + LOCAL_STORAGE;
	return turn + (type->flags & TYPE_FRAMEWORK ? LOCAL_FRAMEWORK : LOCAL_USERS);
}

/** By name within a turn, so that ties fall the same way in every snapshot of a process. */
static int compare_roots(const void *left, const void *right)
{
	const struct ranked_root *a = left, *b = right;
	if (a->turn != b->turn)
		return COMPARE(a->turn, b->turn);
	int order = a->name == b->name ? 0 : strcmp(a->name, b->name);
	return order ? order : COMPARE(a->index, b->index);
}

struct ranked_root *roots_rank(const struct snapshot *snapshot)
{
	const struct root_vec *roots = &snapshot->roots;
	struct ranked_root *ranked = xcalloc(roots->count + 1, sizeof(*ranked));
	for (uint32_t i = 0; i < roots->count; i++)
		ranked[i] = (struct ranked_root){ turn_of(snapshot, &roots->items[i]), i, roots->items[i].name };
	qsort(ranked, roots->count, sizeof(*ranked), compare_roots);
	ranked[roots->count].turn = UINT32_MAX;
	return ranked;
}
