// Dominator tree: which single object keeps each object alive. An object *retains* those that it dominates, itself
// included: they are what the GC could free if it were gone.
//
// The live objects are listed in the tree's preorder, so all that one retains follows it without a gap. Position 0
// stands for the roots together. Read-only once built; any thread may query it.
#pragma once

#include "base/prefetch.h"
#include "model/snapshot.h"

struct dominator_tree {
	struct memo_entry *loan;
	uint32_t count; // of positions: the live objects, and one more

	// By position.
	uint32_t *node;         // NODE_NONE at position 0
	uint32_t *end;          // the first position that it does not retain: its next sibling, if it has one
	uint64_t *bytes_before; // the sizes at all lower positions; it has one more item

	// A bitset by root. Of those that point at an object it has the most telling, unless a root of an earlier turn
	// (root_turns.h) reaches that object.
	uint64_t *leading_roots;
};

/** Takes O(edges x log nodes) at worst. @tree may be deinitialised whether or not this succeeds. */
MUST_USE struct error *dominator_tree_init(struct dominator_tree *tree, const struct snapshot *snapshot);
void dominator_tree_deinit(struct dominator_tree *tree);

static inline uint64_t dominator_tree_size(const struct dominator_tree *tree, uint32_t position)
{
	return tree->bytes_before[position + 1] - tree->bytes_before[position];
}

static inline uint64_t dominator_tree_retained(const struct dominator_tree *tree, uint32_t position)
{
	return tree->bytes_before[tree->end[position]] - tree->bytes_before[position];
}

/** For a sweep over the positions that looks each node up in @by_node: the nodes of a hash table are all over it. */
PREFETCHER void dominator_tree_prefetch(const struct dominator_tree *tree, size_t position, const uint32_t *by_node)
{
	enum {
		DISTANCE = 128
	};
	if (position + DISTANCE < tree->count)
		__builtin_prefetch(&by_node[tree->node[position + DISTANCE]]);
}

// These two scan the tree, and suit a question about one object.

/** The position of @node, or 0 if it is dead. */
uint32_t dominator_tree_find(const struct dominator_tree *tree, uint32_t node);
/** The position of the immediate dominator: 0 if no one object keeps it alive. */
uint32_t dominator_tree_parent(const struct dominator_tree *tree, uint32_t position);

/** What a set of objects retains: the union of what each does, so no byte counts twice. Zeroed, the set is empty. */
struct retained_union {
	uint64_t bytes;
	uint32_t end;
};

/** Members must come in rising order of position. */
static inline void retained_union_add(struct retained_union *set, const struct dominator_tree *tree, uint32_t position)
{
	if (position < set->end)
		return;
	set->bytes += dominator_tree_retained(tree, position);
	set->end = tree->end[position];
}
