#include "formats/memory_table.h"

#include "formats/table_members.h"

static void append_numbers(struct record_writer *writer, const uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		buffer_append_varint(&writer->bytes, MIN(numbers[i], MEMORY_MAP_MOST_BYTES));
	record_drain(writer);
}
#define APPEND_NUMBERS(writer, ...)                               \
	append_numbers(writer, (const uint64_t[]){ __VA_ARGS__ }, \
		       sizeof((const uint64_t[]){ __VA_ARGS__ }) / sizeof(uint64_t))

static void append_container(struct record_writer *writer, const struct container_memory *container)
{
	APPEND_NUMBERS(writer, container->cgroup_version, container->limit, container->used, container->idle_cache,
		       CHARGE_COUNT);
	append_numbers(writer, container->charges, CHARGE_COUNT);
	APPEND_NUMBERS(writer, container->others.count);
	VEC_FOR_EACH (other, &container->others) {
		append_string(&writer->bytes, other->name);
		APPEND_NUMBERS(writer, other->pid, other->anonymous);
	}
	APPEND_NUMBERS(writer, container->mounts.count);
	VEC_FOR_EACH (mount, &container->mounts) {
		append_string(&writer->bytes, mount->path);
		APPEND_NUMBERS(writer, mount->used, mount->size);
	}
}

static void append_resources(struct record_writer *writer, const struct resources *resources)
{
	APPEND_NUMBERS(writer, resources->machine_total, resources->machine_available, resources->descriptor_limit,
		       resources->descriptors.count);
	VEC_FOR_EACH (group, &resources->descriptors) {
		append_string(&writer->bytes, group->target);
		APPEND_NUMBERS(writer, group->count);
	}
	APPEND_NUMBERS(writer, resources->native_threads.count);
	VEC_FOR_EACH (group, &resources->native_threads) {
		append_frame(&writer->bytes, &group->start);
		APPEND_NUMBERS(writer, group->offset, group->count);
	}
}

struct error *memory_table_write(struct record_writer *writer, struct chunk_output *output,
				 const struct memory_map *map)
{
	record_begin(writer, output, CHUNK_MEMORY, 0);
	APPEND_NUMBERS(writer, map->known, map->resident, map->swapped, map->gc_limit.bytes, map->gc_limit.source,
		       map->warnings.count);
	VEC_FOR_EACH (warning, &map->warnings)
		append_string(&writer->bytes, *warning);
	APPEND_NUMBERS(writer, map->arenas.count);
	VEC_FOR_EACH (arena, &map->arenas)
		APPEND_NUMBERS(writer, arena->address, arena->threads, arena->size, arena->free, arena->free_chunks,
			       arena->free_resident, arena->top_resident);
	APPEND_NUMBERS(writer, map->regions.count);
	uint64_t end = 0;
	VEC_FOR_EACH (region, &map->regions) {
		APPEND_NUMBERS(writer, region->start - end, region->end - region->start, region->resident, region->use,
			       region->detail);
		append_string(&writer->bytes, region->path);
		end = region->end;
	}
	APPEND_NUMBERS(writer, map->holes.count);
	end = 0;
	VEC_FOR_EACH (hole, &map->holes) {
		APPEND_NUMBERS(writer, hole->start - end, hole->end - hole->start);
		end = hole->end;
	}
	append_container(writer, &map->container);
	if (map->resources.known)
		append_resources(writer, &map->resources);
	return record_end(writer);
}

static uint64_t read_up_to(struct reader *r, uint64_t most)
{
	uint64_t number = reader_varint(r);
	r->failed |= number > most;
	return r->failed ? 0 : number;
}

static uint64_t read_size(struct reader *r)
{
	return read_up_to(r, MEMORY_MAP_MOST_BYTES);
}

/** The next after *@end, which it moves on. */
static struct address_range read_range(struct reader *r, uint64_t *end)
{
	uint64_t start = *end + read_up_to(r, MEMORY_MAP_MOST_BYTES - *end);
	*end = start + read_up_to(r, MEMORY_MAP_MOST_BYTES - start);
	return (struct address_range){ start, *end };
}

static struct malloc_arena read_arena(struct reader *r)
{
	struct malloc_arena arena = { .address = read_size(r) };
	arena.threads = read_size(r);
	arena.size = read_size(r);
	arena.free = read_size(r);
	arena.free_chunks = read_size(r);
	arena.free_resident = read_size(r);
	arena.top_resident = read_size(r);
	return arena;
}

static void read_regions(struct reader *r, struct snapshot *snapshot)
{
	struct memory_map *map = &snapshot->memory;
	uint64_t end = 0, resident = 0;
	for (size_t left = read_count(r); left && !r->failed; left--) {
		struct address_range range = read_range(r, &end);
		struct memory_region region = { .start = range.start, .end = range.end };
		region.resident = read_up_to(r, range.end - range.start);
		uint32_t use = read_u32(r);
		region.use = use < USE_COUNT ? use : USE_UNKNOWN;
		region.detail = read_u32(r);
		region.path = read_string(r, snapshot);
		r->failed |= (use == USE_GC_OBJECTS || use == USE_GC_UNUSED) && region.detail >= GENERATION_COUNT;
		r->failed |= use == USE_MALLOC_ARENA && region.detail >= map->arenas.count;
		resident += region.resident;
		memory_region_vec_push(&map->regions, region);
	}
	r->failed |= resident > map->resident;
}

static void read_container(struct reader *r, struct snapshot *snapshot)
{
	struct container_memory *container = &snapshot->memory.container;
	container->cgroup_version = read_u32(r);
	container->limit = read_size(r);
	container->used = read_size(r);
	container->idle_cache = read_size(r);
	uint64_t uncharged = container->used;
	for (size_t i = 0, count = read_count(r); i < count; i++) {
		uint64_t bytes = read_up_to(r, uncharged);
		uncharged -= bytes;
		if (i < CHARGE_COUNT)
			container->charges[i] = bytes;
	}
	for (size_t left = read_count(r); left && !r->failed; left--) {
		struct container_process other = { .name = read_string(r, snapshot) };
		other.pid = read_u32(r);
		other.anonymous = read_size(r);
		container_process_vec_push(&container->others, other);
	}
	for (size_t left = read_count(r); left && !r->failed; left--) {
		struct tmpfs_mount mount = { .path = read_string(r, snapshot) };
		mount.used = read_size(r);
		mount.size = read_size(r);
		tmpfs_mount_vec_push(&container->mounts, mount);
	}
}

static void read_resources(struct reader *r, struct snapshot *snapshot)
{
	struct resources *resources = &snapshot->memory.resources;
	resources->known = true;
	resources->machine_total = read_size(r);
	resources->machine_available = read_size(r);
	resources->descriptor_limit = read_size(r);
	for (size_t left = read_count(r); left && !r->failed; left--) {
		struct descriptor_group group = { .target = read_string(r, snapshot) };
		group.count = read_u32(r);
		descriptor_group_vec_push(&resources->descriptors, group);
	}
	for (size_t left = read_count(r); left && !r->failed; left--) {
		struct native_thread_group group = { .start = read_frame(r, &snapshot->strings) };
		group.offset = read_size(r);
		group.count = read_u32(r);
		native_thread_group_vec_push(&resources->native_threads, group);
	}
}

struct error *memory_table_read(struct reader *r, struct snapshot *snapshot)
{
	struct memory_map *map = &snapshot->memory;
	map->known = reader_varint(r) & 1;
	map->resident = read_size(r);
	map->swapped = read_size(r);
	map->gc_limit.bytes = read_size(r);
	map->gc_limit.source = read_below(r, GC_LIMIT_SOURCE_COUNT);
	for (size_t left = read_count(r); left && !r->failed; left--)
		text_vec_push(&map->warnings, read_string(r, snapshot));
	for (size_t left = read_count(r); left && !r->failed; left--)
		malloc_arena_vec_push(&map->arenas, read_arena(r));
	read_regions(r, snapshot);
	uint64_t end = 0;
	for (size_t left = read_count(r); left && !r->failed; left--)
		address_range_vec_push(&map->holes, read_range(r, &end));
	read_container(r, snapshot);
	if (r->pos < r->size)
		read_resources(r, snapshot);
	return r->failed ? error_corrupt("its memory map makes no sense") : NULL;
}
