// Call trees: the stacks of a profile, merged by function.
//
// A function's *self* cost is that of the stacks that end in it, and its *total* that of all stacks that have it.
// A stack counts once towards a node, however often it recurses.
#pragma once

#include "model/profile.h"

#define CALL_ROOT 0
#define CALL_NONE UINT32_MAX

enum call_shape {
	CALLS_FLAT,      // every function is a child of the root
	CALLS_TOP_DOWN,  // a node's children are what it calls
	CALLS_BOTTOM_UP, // the root's children are innermost functions, and a node's children its callers
	CALLS_CALLERS,   // the root's children are the direct callers of one function
	CALLS_CALLEES,   // or what it calls
};

struct call_node {
	uint64_t self, total;
	uint32_t frame;                             // of the function's lines, the one that cost most here
	uint32_t parent, first_child, next_sibling; // or CALL_NONE. Parents have lower indices; siblings fall in cost
	double variance;                            // of the total, if that is an estimate
};
DEFINE_VEC(call_node_vec, struct call_node);

struct call_tree {
	struct call_node_vec nodes; // the root has no frame, and the total of all stacks
};

/** @by_stack is from profile_sum_by_stack(). @function is for CALLS_CALLERS and CALLS_CALLEES. */
void call_tree_init(struct call_tree *tree, const struct profile *profile, const uint64_t *by_stack,
		    enum call_shape shape, uint32_t function);
/** The same, for costs that are estimates. @variances are by stack too, or NULL. */
void call_tree_init_estimated(struct call_tree *tree, const struct profile *profile, const uint64_t *by_stack,
			      const double *variances, enum call_shape shape, uint32_t function);
void call_tree_deinit(struct call_tree *tree);

/** In a top-down tree, outermost first: the costliest call at each step, for as long as it outweighs its caller. */
void call_tree_hot_path(const struct call_tree *tree, struct u32_vec *path);

/**
 * Marks the nodes of the @branches costliest branches, or of all if that is 0, leaving out nodes that cost less than
 * @least. A branch starts at a node and follows the costliest child. The caller frees the result.
 */
NEVER_NULL bool *call_tree_select(const struct call_tree *tree, size_t branches, uint64_t least);
