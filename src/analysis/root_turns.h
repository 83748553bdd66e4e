// The order in which roots get to explain the objects that they reach: by root_kind, and within a kind the user's code
// before the framework's. Roots of one turn are as good as each other.
#pragma once

#include "model/snapshot.h"

struct ranked_root {
	unsigned turn;
	uint32_t index; // into the snapshot's roots
	const char *name;
};

/** All roots, the most telling first, to free(). One more follows, whose turn is no other's. */
NEVER_NULL struct ranked_root *roots_rank(const struct snapshot *snapshot);
