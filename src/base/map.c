#include "base/map.h"

static void map_grow(struct map *map)
{
	struct map grown = { .count = map->count, .capacity = MAX(map->capacity * 2, 16) };
	grown.slots = xcalloc(grown.capacity, sizeof(*grown.slots));
	for (size_t i = 0; i < map->capacity; i++)
		if (map->slots[i].used)
			*map_probe(&grown, map->slots[i].key) = map->slots[i];
	free(map->slots);
	*map = grown;
}

uint32_t *map_entry(struct map *map, uint64_t key)
{
	if (map->count * 2 >= map->capacity)
		map_grow(map);
	struct map_slot *slot = map_probe(map, key);
	if (!slot->used) {
		*slot = (struct map_slot){ key, MAP_ABSENT, true };
		map->count++;
	}
	return &slot->value;
}

void map_deinit(struct map *map)
{
	free(map->slots);
	*map = (struct map){ 0 };
}
