// Holders: the paths of the spanning tree, merged by their names.
//
// A holder is a root's name and a path of fields and types from it. Three things are folded, so that a holder stays the
// same however many objects it holds:
//   - array indices;
//   - which private field of a collection leads to its insides;
//   - loops: a path that comes to a type that it has passed goes back to that step, which folds lists and trees.
// A holder_tree knows names only. So one tree serves many snapshots, and an index means the same path in each.
#pragma once

#include "analysis/spanning_tree.h"
#include "model/known_types.h"

#define HOLDER_NONE UINT32_MAX
#define LINK_NONE UINT32_MAX

/** How much a type on a path tells the reader. Folding a loop never hides a type that tells more than its own. */
enum type_rank {
	RANK_COLLECTION,
	RANK_FRAMEWORK,
	RANK_USER,
};

struct holder_type {
	const char *name;
	const struct known_type *known;
	uint64_t family; // the same for the user's classes that share a base class
	enum type_rank rank;
	enum type_shape shape;
	bool is_delegate, is_bare;
};
DEFINE_VEC(holder_type_vec, struct holder_type);

struct holder {
	uint32_t parent; // a lower index, or HOLDER_NONE for a root, which stands for no object
	uint32_t type;   // an index into the tree's types, or TYPE_NONE for a root
	uint32_t field;  // the id of the field that leads here from the parent, or of a root's name
	uint32_t first_detour;
	uint32_t depth;
	bool inside;       // a part of the collection above it
	bool in_users;     // of a root: it is in the user's code
	uint8_t root_kind; // of the root that it is under
};

/** Where a field leads. A detour is a link that folding has hidden: another way to a holder than from its parent. */
struct holder_link {
	uint32_t from, field, type;
	uint32_t to;
	uint32_t next_detour; // to the same holder
	uint32_t pass;        // the last that took it
};

/** A zeroed tree is empty and ready. */
struct holder_tree {
	struct string_pool type_names, names;
	struct holder_type_vec types; // by id in type_names
	struct holder *holders;
	struct holder_link *links;
	uint32_t count, link_count;
	uint32_t pass;  // how many times objects have been assigned
	uint32_t limit; // unless 0: once there are this many holders, deep new ones count as their parents
	bool reached_limit;

	// Private:
	uint32_t capacity, link_capacity;
	uint32_t *link_table; // twice link_capacity: one more than a link's index, or 0
};

void holder_tree_deinit(struct holder_tree *tree);

/**
 * Gives each live node its holder in @holder_of, adding new holders to @tree. Unless @wanted is NULL, only the nodes in
 * that bitset and their ancestors, which are added to it, get one. @snapshot should have PART_SLOTS.
 */
MUST_USE struct error *holder_tree_assign(struct holder_tree *tree, const struct snapshot *snapshot,
					  const struct spanning_tree *spanning, uint64_t *wanted, uint32_t *holder_of);

/** The holder that an object would have if the spanning tree reached it by @root, or by @edge of @node in @from. */
MUST_USE struct error *holder_tree_follow_root(struct holder_tree *tree, const struct snapshot *snapshot,
					       const struct root *root, uint32_t *ret);
MUST_USE struct error *holder_tree_follow_edge(struct holder_tree *tree, const struct snapshot *snapshot, uint32_t from,
					       uint32_t node, uint32_t edge, uint32_t *ret);

/** The holder below @from that is like @model, or HOLDER_NONE. */
uint32_t holder_tree_find_like(const struct holder_tree *tree, uint32_t from, const struct holder *model);

/** Not for a root. */
static inline const struct holder_type *holder_type_of(const struct holder_tree *tree, uint32_t holder)
{
	return &tree->types.items[tree->holders[holder].type];
}

/** The field that leads to @holder ("" just below a root), or a root's name. */
static inline const char *holder_field_of(const struct holder_tree *tree, uint32_t holder)
{
	return tree->names.strings.items[tree->holders[holder].field];
}

static inline bool holder_is_root(const struct holder_tree *tree, uint32_t holder)
{
	return tree->holders[holder].parent == HOLDER_NONE;
}

uint32_t holder_root_of(const struct holder_tree *tree, uint32_t holder);

static inline enum root_kind holder_root_kind(const struct holder_tree *tree, uint32_t holder)
{
	return tree->holders[holder].root_kind;
}

/** The collection that @holder is a part of, or else itself. */
static inline uint32_t holder_outside_of(const struct holder_tree *tree, uint32_t holder)
{
	while (tree->holders[holder].inside)
		holder = tree->holders[holder].parent;
	return holder;
}

/** Whether @holder stands for the elements of a collection or array. */
bool holder_is_element(const struct holder_tree *tree, uint32_t holder);

/** Whether @holder is @ancestor or below it. */
bool holder_is_under(const struct holder_tree *tree, uint32_t holder, uint32_t ancestor);

/** The slot of @edge, one of @node's, as if it were in the first element of an array. */
static inline uint32_t holder_slot_of(const struct snapshot *snapshot, uint32_t node, uint32_t edge)
{
	if (!snapshot->graph.edge_slot)
		return 0;
	uint32_t slot = snapshot->graph.edge_slot[edge];
	const struct type *type = snapshot_type_of(snapshot, node);
	uint32_t first = type_data_offset(type) / WORD_SIZE, stride = type->component_size / WORD_SIZE;
	if (!stride || slot < first || slot >= SLOT_FIRST_LABEL)
		return slot;
	return stride == 1 ? first : first + (slot - first) % stride;
}
