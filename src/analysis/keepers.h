// Keepers: the objects of the framework that keep whatever the user's code hands them, such as a MemoryCache. Their
// growth is the user's doing, even where the shortest path to them has no field of the user's, as in a web service.
#pragma once

#include "analysis/holders.h"

struct keeper {
	const char *type;    // without type arguments; NULL for any
	const char *fields;  // of that type, which lead to what it keeps; or the name of a static
	unsigned most_steps; // from there to the collection
	const char *words;   // "MemoryCache"
	const char *advice;
};

struct kept_by {
	const struct keeper *keeper; // or NULL
	uint32_t owner;              // the holder of the keeper itself, or the root of a static
};

/** The keeper whose own collection @holder is. */
struct kept_by keeper_find(const struct holder_tree *tree, uint32_t holder);
