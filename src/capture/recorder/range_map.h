// Ranges of addresses that do not overlap, in order. Each operation takes logarithmic time. A zeroed map is empty and
// ready.
#pragma once

#include "base/vec.h"

struct range {
	uint64_t start, end;
	uint32_t owner, tag; // the user's; both halves of a range that is cut keep them
};

struct range_node {
	struct range range;
	uint32_t below, above; // indices of nodes, or 0 for none
};
DEFINE_VEC(range_node_vec, struct range_node);

struct range_map {
	struct range_node_vec nodes;
	uint32_t root;
	uint32_t unused; // a list, through `above`
};

/** The lowest range that ends after @address, or NULL. Until the map next changes, its owner and tag may be set. */
struct range *range_map_next(const struct range_map *map, uint64_t address);

/** @range is not empty, and its place is free. */
void range_map_add(struct range_map *map, struct range range);

/** Cuts out the lowest part of a range that lies between @start and @end. Tells whether there was one. */
bool range_map_take(struct range_map *map, uint64_t start, uint64_t end, struct range *ret);

void range_map_deinit(struct range_map *map);
