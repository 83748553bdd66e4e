// What someone else knows of some objects, by their addresses at the moment of a snapshot. It becomes their origins.
#pragma once

#include "base/error.h"
#include "process/memory.h"

struct object_tag {
	uint64_t word : 45; // the object's address over 8, or 0 for none
	uint64_t stack : 19;
	uint64_t bytes;
};

struct object_tags {
	/** Called while the process is stopped, to replace the list. It may ask for another moment instead. */
	struct error *(*read)(struct object_tags *tags, struct memory *memory, bool *is_good_moment);

	struct object_tag *list;
	size_t count;
	size_t strays; // set by the snapshot: how many of them were at no object's start
};

static inline int object_tag_compare(const void *a, const void *b)
{
	return COMPARE((uint64_t)((const struct object_tag *)a)->word, (uint64_t)((const struct object_tag *)b)->word);
}
