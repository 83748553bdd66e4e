// The part of a call tree that is large enough to draw.
//
// The whole bottom-up tree of a large profile has millions of nodes, so this never builds what it would leave out.
// A node's id is a hash of the names on the way to it: the same for any cost, time range or run of the program.
#pragma once

#include "model/profile.h"

#define FLAME_ROOT 0
#define FLAME_ID_BITS 48

struct flame_node {
	uint64_t id, self, total;
	double variance; // of the total
	uint32_t frame;  // of the function's lines, the one that cost most here
	uint32_t parent, depth;
	uint32_t omitted; // how many of its children are left out
	uint64_t omitted_total;
	bool is_hot; // as call_tree_hot_path() has it, from the zoom on
};
DEFINE_VEC(flame_node_vec, struct flame_node);

struct flame_request {
	const struct profile *profile;
	const uint64_t *by_stack;
	const double *variances; // by stack, or NULL
	bool is_reversed;        // a node's children are its callers
	uint64_t zoom;           // an id, or 0
};

/**
 * In preorder, siblings by falling cost. The first is the root, which has no frame and depth 0. With a zoom there are
 * only that node, those on the way to it, and what is large enough within it. Fails if no node has that id.
 */
MUST_USE struct error *flame_tree_build(const struct flame_request *request, struct flame_node_vec *ret);
