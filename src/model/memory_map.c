#include "model/memory_map.h"

void container_memory_deinit(struct container_memory *container)
{
	container_process_vec_deinit(&container->others);
	tmpfs_mount_vec_deinit(&container->mounts);
}

void memory_map_deinit(struct memory_map *map)
{
	memory_region_vec_deinit(&map->regions);
	address_range_vec_deinit(&map->holes);
	malloc_arena_vec_deinit(&map->arenas);
	container_memory_deinit(&map->container);
	text_vec_deinit(&map->warnings);
}
