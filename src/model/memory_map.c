#include "model/memory_map.h"

#include <strings.h>

bool descriptor_is_assembly(const char *target)
{
	const char *extension = strrchr(target, '.');
	return extension && (strcasecmp(extension, ".dll") == 0 || strcasecmp(extension, ".pdb") == 0);
}

void memory_map_deinit(struct memory_map *map)
{
	memory_region_vec_deinit(&map->regions);
	address_range_vec_deinit(&map->holes);
	malloc_arena_vec_deinit(&map->arenas);
	container_process_vec_deinit(&map->container.others);
	tmpfs_mount_vec_deinit(&map->container.mounts);
	descriptor_group_vec_deinit(&map->resources.descriptors);
	native_thread_group_vec_deinit(&map->resources.native_threads);
	text_vec_deinit(&map->warnings);
}
