// The other holders of what a grower holds. The spanning tree gives each object one holder, but clearing that one frees
// nothing while another refers to the same objects.
#pragma once

#include "analysis/growth.h"

struct co_holder {
	uint32_t grower;       // an index into the growers
	uint32_t site;         // the other holder
	uint32_t end;          // the holder below it that the shared objects would have
	uint64_t count, bytes; // of the objects that it refers to directly
	double share;          // of the grower's growth that they account for
	bool is_other_end;     // of one chain, whose objects the spanning tree has split between two growers
};
DEFINE_VEC(co_holder_vec, struct co_holder);

/**
 * Lists the holders that keep at least a quarter of a grower's growth alive, by grower and then by falling share.
 * @heap is the last that @growth saw, and @last its census. Their paths are added to @tree.
 */
MUST_USE struct error *co_holders_find(struct holder_tree *tree, const struct growth *growth,
				       const struct assigned_heap *heap, const struct census *last,
				       struct co_holder_vec *ret);
