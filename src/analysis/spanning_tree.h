// One reason for each live object: a tree in which every object hangs from the reference that explains it best.
//
// Roots take turns, as in root_turns.h, and each turn claims what is left by breadth-first search. So a static
// wins over a passing local, a short path over a long one, and an object under a conservative root is reachable in no
// other way. Two kinds of reference would mislead, and are treated apart:
//   - Dependent handles, collectible types and the back references in known_types.h are followed only after the
//     ordinary references of all precise roots.
//   - The timer queue keeps its own list, which any holder of one timer could otherwise claim whole.
#pragma once

#include "model/snapshot.h"

struct spanning_tree {
	struct memo_entry *loan;
	uint32_t live_count;
	uint32_t *order; // the live nodes, each after its parent
	uint64_t *live;  // a bitset, by node

	// By node, and meaningful only for live ones.
	uint32_t *parent; // NODE_NONE if its root points straight at it
	uint32_t *edge;   // the edge from its parent; without one, its root's index in the snapshot's
};

/** Without PART_SLOTS all references count as ordinary. @tree may be deinitialised whether or not this succeeds. */
MUST_USE struct error *spanning_tree_init(struct spanning_tree *tree, const struct snapshot *snapshot);
void spanning_tree_deinit(struct spanning_tree *tree);

/** By live node: the index of the root that it hangs from, in a big array that the caller owns. */
MUST_USE struct error *spanning_tree_list_roots(const struct spanning_tree *tree, uint32_t node_count, uint32_t **ret);
