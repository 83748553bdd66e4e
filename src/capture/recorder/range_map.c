// A treap: a search tree by address, and a heap by a hash of each node's index, which keeps it balanced.
#include "capture/recorder/range_map.h"

static uint32_t priority_of(uint32_t index)
{
	uint64_t mixed = index * 0x9E3779B97F4A7C15u;
	return (uint32_t)((mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9u >> 32);
}

struct range *range_map_next(const struct range_map *map, uint64_t address)
{
	struct range *best = NULL;
	for (uint32_t at = map->root; at;) {
		struct range_node *node = &map->nodes.items[at];
		if (node->range.end > address)
			best = &node->range;
		at = node->range.end > address ? node->below : node->above;
	}
	return best;
}

static uint32_t make_node(struct range_map *map)
{
	uint32_t index = map->unused;
	if (index) {
		map->unused = map->nodes.items[index].above;
		return index;
	}
	while (!index) { // the first node stands for none
		index = (uint32_t)map->nodes.count;
		range_node_vec_push(&map->nodes, (struct range_node){ 0 });
	}
	return index;
}

static uint32_t *link_towards(struct range_node *node, uint64_t address)
{
	return address < node->range.start ? &node->below : &node->above;
}

void range_map_add(struct range_map *map, struct range range)
{
	uint32_t index = make_node(map);
	struct range_node *nodes = map->nodes.items;
	uint32_t *link = &map->root;
	while (*link && priority_of(*link) > priority_of(index))
		link = link_towards(&nodes[*link], range.start);

	// The tree that hung here is split between the new node's two sides.
	uint32_t *below = &nodes[index].below, *above = &nodes[index].above;
	for (uint32_t at = *link; at;) {
		if (nodes[at].range.start < range.start) {
			*below = at;
			below = &nodes[at].above;
			at = *below;
		} else {
			*above = at;
			above = &nodes[at].below;
			at = *above;
		}
	}
	*below = *above = 0;
	nodes[index].range = range;
	*link = index;
}

static void remove_range(struct range_map *map, uint64_t start)
{
	struct range_node *nodes = map->nodes.items;
	uint32_t *link = &map->root;
	while (nodes[*link].range.start != start)
		link = link_towards(&nodes[*link], start);
	uint32_t index = *link, below = nodes[index].below, above = nodes[index].above;
	while (below && above) {
		if (priority_of(below) > priority_of(above)) {
			*link = below;
			link = &nodes[below].above;
			below = *link;
		} else {
			*link = above;
			link = &nodes[above].below;
			above = *link;
		}
	}
	*link = below ? below : above;
	nodes[index].above = map->unused;
	map->unused = index;
}

bool range_map_take(struct range_map *map, uint64_t start, uint64_t end, struct range *ret)
{
	struct range *range = range_map_next(map, start);
	if (!range || range->start >= end || start >= end)
		return false;
	struct range whole = *range;
	*ret = (struct range){ MAX(whole.start, start), MIN(whole.end, end), whole.owner, whole.tag };
	if (whole.start < start) {
		range->end = start;
		if (end < whole.end)
			range_map_add(map, (struct range){ end, whole.end, whole.owner, whole.tag });
	} else if (end < whole.end) {
		range->start = end;
	} else {
		remove_range(map, whole.start);
	}
	return true;
}

void range_map_deinit(struct range_map *map)
{
	range_node_vec_deinit(&map->nodes);
	*map = (struct range_map){ 0 };
}
