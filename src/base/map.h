// A hash map from 64-bit keys to 32-bit values, which are usually indices into a vector. A zeroed map is empty and
// ready.
#pragma once

#include "base/common.h"

#define MAP_ABSENT UINT32_MAX

struct map_slot {
	uint64_t key;
	uint32_t value;
	bool used;
};

struct map {
	struct map_slot *slots;
	size_t count, capacity; // capacity is a power of two, at least twice the count
};

/** The slot that holds @key, or the free one where it would go. The map must have slots. */
static inline struct map_slot *map_probe(const struct map *map, uint64_t key)
{
	size_t index = (key * 0x9E3779B97F4A7C15u) >> (64 - __builtin_ctzll(map->capacity));
	while (map->slots[index].used && map->slots[index].key != key)
		index = (index + 1) & (map->capacity - 1);
	return &map->slots[index];
}

/** The value of @key, or MAP_ABSENT. Any number of threads may look up while none writes. */
static inline uint32_t map_get(const struct map *map, uint64_t key)
{
	if (!map->slots)
		return MAP_ABSENT;
	const struct map_slot *slot = map_probe(map, key);
	return slot->used ? slot->value : MAP_ABSENT;
}

/** Where the value of @key is kept, until the map next grows. A new key starts as MAP_ABSENT. */
uint32_t *map_entry(struct map *map, uint64_t key);

static inline void map_put(struct map *map, uint64_t key, uint32_t value)
{
	*map_entry(map, key) = value;
}

/** For a map used as a set. Tells whether @key is new. */
static inline bool map_add(struct map *map, uint64_t key)
{
	uint32_t *value = map_entry(map, key);
	bool added = *value == MAP_ABSENT;
	if (added)
		*value = 0;
	return added;
}

void map_deinit(struct map *map);
