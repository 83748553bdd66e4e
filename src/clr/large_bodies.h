// The insides of large arrays without references, and of large free blocks. The graph needs nothing of them, so they
// need not be read while the target is stopped.
#pragma once

#include "clr/state.h"

struct large_body {
	uint64_t start, end; // whole pages, past the elements that a snapshot keeps
	bool is_free;
	uint64_t position; // for the caller: where it keeps them
	// Private:
	uint64_t object, method_table;
	uint32_t length;
};
DEFINE_VEC(large_body_vec, struct large_body);

/** Replaces @ret, by address. The target must be stopped. It gives up where looking would cost more than copying. */
void large_bodies_find(const struct runtime_state *state, struct memory *memory, struct large_body_vec *ret);

/** Whether its array is still in its place, now that the target runs. */
bool large_body_remains(const struct large_body *body, struct memory *memory);
