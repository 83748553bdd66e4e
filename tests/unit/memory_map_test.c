#include <fcntl.h>

#include "analysis/ledger.h"
#include "formats/memory_table.h"
#include "process/container.h"
#include "process/resident_pages.h"
#include "recording_sample.h"

#define FIXTURE "tests/fixtures/format-1-memory.heapwhy"

static void add_map(struct memory_map *map)
{
	*map = (struct memory_map){
		.known = true,
		.resident = 0x9000,
		.swapped = 0x1000,
		.gc_limit = { 75 * MIB, GC_LIMIT_CONTAINER },
		.container = { 2, 100 * MIB, 30, 3, { 1, 2, 3, 4, 5, 6, 7 } },
	};
	const struct memory_region regions[] = {
		{ 0x10000, 0x14000, 0x3000, "[heap]", USE_MALLOC_ARENA, 0 },
		{ 0x14000, 0x16000, 0x1000, "", USE_GC_UNUSED, GENERATION_LARGE },
		{ 0x7f0000000000, 0x7f0000008000, 0x4000, "/app/Größe.dll", USE_ASSEMBLY, 0 },
	};
	for (size_t i = 0; i < ARRAY_LENGTH(regions); i++)
		memory_region_vec_push(&map->regions, regions[i]);
	address_range_vec_push(&map->holes, (struct address_range){ 0x20000, 0x21000 });
	malloc_arena_vec_push(&map->arenas, (struct malloc_arena){ 0x7000, 2, 0x4000, 0x1800, 5, 0x800, 0x100 });
	container_process_vec_push(&map->container.others, (struct container_process){ "sh", 3, 70000 });
	tmpfs_mount_vec_push(&map->container.mounts, (struct tmpfs_mount){ "/dev/shm", 5, 64 * MIB });
	text_vec_push(&map->warnings, "a warning");
}

static void assert_same_container(const struct container_memory *a, const struct container_memory *b)
{
	assert_true(a->cgroup_version == b->cgroup_version && a->limit == b->limit && a->used == b->used &&
		    a->idle_cache == b->idle_cache);
	assert_memory_equal(a->charges, b->charges, sizeof(a->charges));
	assert_true(a->others.count == 1 && a->others.items->pid == 70000 && a->others.items->anonymous == 3);
	assert_string_equal(a->others.items->name, "sh");
	assert_true(a->mounts.count == 1 && a->mounts.items->used == 5 && a->mounts.items->size == 64 * MIB);
	assert_string_equal(a->mounts.items->path, "/dev/shm");
}

static void assert_holds_the_map(int fd)
{
	AUTO(drop_recording) struct recording *recording = NULL;
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	AUTO(memory_map_deinit) struct memory_map wanted = { 0 };
	add_map(&wanted);
	assert_ok(recording_open(fd, "sample", &recording));
	assert_ok(recording_load(recording, 0, LEDGER_PARTS, &snapshot));
	const struct memory_map *map = &snapshot->memory;
	assert_true(map->known && map->resident == wanted.resident && map->swapped == wanted.swapped);
	assert_true(map->gc_limit.bytes == 75 * MIB && map->gc_limit.source == GC_LIMIT_CONTAINER);
	assert_true(map->regions.count == 3 && map->holes.count == 1 && map->arenas.count == 1);
	for (size_t i = 0; i < wanted.regions.count; i++) {
		const struct memory_region *a = &map->regions.items[i], *b = &wanted.regions.items[i];
		assert_true(a->start == b->start && a->end == b->end && a->resident == b->resident &&
			    a->use == b->use && a->detail == b->detail);
		assert_string_equal(a->path, b->path);
	}
	assert_memory_equal(map->holes.items, wanted.holes.items, sizeof(*map->holes.items));
	assert_memory_equal(map->arenas.items, wanted.arenas.items, sizeof(*map->arenas.items));
	assert_string_equal(map->warnings.items[0], "a warning");
	assert_same_container(&map->container, &wanted.container);

	// No region holds the sample's objects, so none of them is resident.
	const uint64_t rows[LEDGER_ROW_COUNT] = { [LEDGER_GC_UNUSED] = 0x1000,
						  [LEDGER_MALLOC_IN_USE] = 0x2800,
						  [LEDGER_MALLOC_FREE] = 0x800,
						  [LEDGER_ASSEMBLIES] = 0x4000,
						  [LEDGER_UNEXPLAINED] = 0x1000 };
	AUTO(ledger_deinit) struct ledger ledger = { 0 };
	assert_ok(ledger_init(&ledger, snapshot));
	assert_memory_equal(ledger.rows, rows, sizeof(rows));
}

static void write_sample(int fd)
{
	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(fd, "sample");
	AUTO(drop_snapshot) struct snapshot *sample = recording_sample_create();
	add_map(&sample->memory);
	recording_sample_send(sample, recording_writer_sink(writer));
	assert_ok(recording_writer_commit(writer));
}

static void a_map_comes_back(void **state)
{
	(void)state;
	AUTO(drop_fd) int fd = memory_file_create("", 0);
	write_sample(fd);
	assert_holds_the_map(fd);
}

static void stored_recordings_keep_reading(void **state)
{
	(void)state;
	AUTO(drop_fd) int fd = open(FIXTURE, O_RDONLY);
	assert_holds_the_map(fd);
}

static void maps_that_cannot_add_up_are_refused(void **state)
{
	(void)state;
	// 8 bytes resident in one region of 9, and a container with one charge of 5.
	const uint8_t good[] = { 1, 8, 0, 0, 0, 0, 0, 1, 0, 9, 8, USE_GC_OBJECTS, 2, 0, 0, 2, 0, 5, 0, 1, 5, 0, 0 };
	const struct {
		size_t at;
		uint8_t value;
	} faults[] = { { 0, 1 },
		       { 1, 7 },
		       { 4, GC_LIMIT_SOURCE_COUNT },
		       { 9, 7 },
		       { 11, USE_MALLOC_ARENA },
		       { 12, GENERATION_COUNT },
		       { 20, 6 } };
	for (size_t i = 0; i < ARRAY_LENGTH(faults) + sizeof(good); i++) {
		uint8_t bytes[sizeof(good)];
		memcpy(bytes, good, sizeof(good));
		bool is_cut = i >= ARRAY_LENGTH(faults);
		if (!is_cut)
			bytes[faults[i].at] = faults[i].value;
		struct reader r = reader_over(bytes, is_cut ? i - ARRAY_LENGTH(faults) : sizeof(bytes));
		AUTO(drop_snapshot) struct snapshot *snapshot = snapshot_create();
		assert_int_equal(error_discard(memory_table_read(&r, snapshot)), i != 0);
	}
}

static void a_cgroup_of_version_2_is_read(void **state)
{
	(void)state;
	const char status[] = "Name:\tdotnet\nRssAnon:\t  204800 kB\nRssFile:\t   51200 kB\nRssShmem:\t   10240 kB\n";
	AUTO(cgroup_deinit) struct cgroup group = { .path = xstrdup("tests/fixtures/cgroup-v2") };
	struct container_memory container = container_memory_at(&group, status);
	const uint64_t charges[CHARGE_COUNT] = {
		[CHARGE_OWN_PRIVATE] = 200 * MIB, [CHARGE_OWN_SHARED] = 10 * MIB, [CHARGE_OTHER_PROCESSES] = 100 * MIB,
		[CHARGE_PAGE_CACHE] = 90 * MIB,   [CHARGE_TMPFS] = 50 * MIB,      [CHARGE_KERNEL] = 9 * MIB,
		[CHARGE_SOCKETS] = 3 * MIB,
	};
	assert_memory_equal(container.charges, charges, sizeof(charges));
	assert_true(container.cgroup_version == 2 && container.used == 463 * MIB && container.idle_cache == 40 * MIB);
	cgroup_step_up(&group);
	assert_int_equal(container_memory_at(&group, status).cgroup_version, 0);
}

static void resident_bytes_are_counted_to_the_byte(void **state)
{
	(void)state;
	const struct resident_pages pages = { { (struct address_range[]){ { 10, 20 }, { 30, 50 } }, 2, 2 },
					      { (uint64_t[]){ 0, 10 }, 2, 2 },
					      30 };
	assert_int_equal(resident_bytes_in(&pages, 0, 100), 30);
	assert_int_equal(resident_bytes_in(&pages, 15, 33), 8);
	assert_int_equal(resident_bytes_in(&pages, 20, 30), 0);
	assert_int_equal(resident_run_in(&pages, 15, 100).start, 15);
	assert_int_equal(resident_run_in(&pages, 20, 40).start, 30);
	assert_int_equal(resident_run_in(&pages, 20, 40).end, 40);
	assert_int_equal(resident_run_in(&pages, 50, 60).start, 60);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_map_comes_back),
		cmocka_unit_test(stored_recordings_keep_reading),
		cmocka_unit_test(maps_that_cannot_add_up_are_refused),
		cmocka_unit_test(a_cgroup_of_version_2_is_read),
		cmocka_unit_test(resident_bytes_are_counted_to_the_byte),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
