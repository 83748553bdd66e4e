// Names for a few objects, from the fields that hold them: "static Shop.Cache.Gate", "Shop.Ledger._locks[]".
//
// A path from a root would name a lock after the local variable of a thread that waits for it. So this looks backwards
// instead, for the nearest field in the user's code.
#pragma once

#include "analysis/waits/sync_heap.h"

struct named_object {
	uint32_t node;
	const char *name;   // the best so far, or NULL
	uint32_t holder;    // the object whose holder is sought next, or NODE_NONE
	const char *suffix; // the way from there to the node
};
DEFINE_VEC(named_object_vec, struct named_object);

/** Zeroed, it is empty and ready. */
struct object_names {
	struct string_pool strings;
	struct named_object_vec objects;
	struct map by_node;
};

/** Accepts NODE_NONE. */
void object_names_want(struct object_names *names, uint32_t node);

/** Names all that are wanted, in a few passes over the heap. */
MUST_USE struct error *object_names_find(struct object_names *names, const struct sync_heap *heap);

/** NULL if no field holds @node. */
const char *object_names_get(const struct object_names *names, uint32_t node);

void object_names_deinit(struct object_names *names);
