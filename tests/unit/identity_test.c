// Following objects through GCs, on orders of events that a real runtime gives only now and then.
#include "capture/recorder/serial_map.h"
#include "formats/gc_log.h"
#include "synthetic.h"

#define APP_THREAD 1
#define BACKGROUND_THREAD 2
#define OLD_HEAP 0x10000
#define YOUNG_HEAP 0x20000
#define LARGE_HEAP 0x30000
#define HEAP_SIZE 0x1000
#define OBJECT 0x20

struct world {
	struct gc_moves moves;
	struct gc_log log;
	struct serial_map map;
	struct identity identity;
	int64_t time;
	uint32_t gcs;
};

static void world_deinit(struct world *world)
{
	gc_moves_deinit(&world->moves);
	gc_log_deinit(&world->log);
	serial_map_forget(&world->map);
	identity_run_vec_deinit(&world->identity.runs);
}

/** Each event comes 10 ns after the last. */
static void send(struct world *world, uint64_t thread, enum gc_event id, const void *payload, size_t size)
{
	const struct nettrace_event event = { .kind = &(struct nettrace_kind){ .id = id },
					      .thread = thread,
					      .payload = payload,
					      .payload_size = (uint32_t)size,
					      .trace = &(struct nettrace_summary){ .pointer_size = 8 } };
	world->time += 10;
	gc_moves_add(&world->moves, &event, world->time);
	gc_log_add(&world->log, &event, world->time);
	VEC_FOR_EACH (step, &world->moves.steps) {
		serial_map_apply(&world->map, step);
		gc_step_deinit(step);
	}
	world->moves.steps.count = 0;
}

static void suspend(struct world *world, uint64_t thread)
{
	uint32_t reason = thread == APP_THREAD ? SUSPENSION_FOR_GC : SUSPENSION_IN_BACKGROUND_GC;
	send(world, thread, GC_EVENT_SUSPENDING, &reason, sizeof(reason));
	send(world, thread, GC_EVENT_SUSPENDED, NULL, 0);
}

static void resume(struct world *world)
{
	send(world, APP_THREAD, GC_EVENT_RESUMING, NULL, 0);
}

static uint32_t start(struct world *world, uint32_t generation, enum gc_type type)
{
	const struct gc_start event = { ++world->gcs, generation, 0, type };
	send(world, APP_THREAD, GC_EVENT_START, &event, sizeof(event));
	const struct __attribute__((packed)) {
		uint8_t generation;
		uint64_t start, used, reserved;
	} bounds = { 0, YOUNG_HEAP, HEAP_SIZE, HEAP_SIZE };
	send(world, APP_THREAD, GC_EVENT_BOUNDS, &bounds, sizeof(bounds));
	return world->gcs;
}

static void end(struct world *world, uint32_t number)
{
	send(world, APP_THREAD, GC_EVENT_END, &number, sizeof(number));
}

static void move(struct world *world, uint64_t from, uint64_t to, uint64_t size)
{
	const struct __attribute__((packed)) {
		uint32_t index, count;
		uint16_t instance;
		uint64_t from, to, size;
	} ranges = { 0, 1, 0, from, to, size };
	send(world, APP_THREAD, GC_EVENT_MOVES, &ranges, sizeof(ranges));
}

static void young_gc(struct world *world, enum gc_type type, uint64_t from, uint64_t to)
{
	suspend(world, APP_THREAD);
	uint32_t number = start(world, 0, type);
	move(world, from, to, OBJECT);
	end(world, number);
	resume(world);
}

/** All three heaps are full of objects. */
static void snapshot(struct world *world)
{
	static const struct tracked_run heaps[] = {
		{ OLD_HEAP, OLD_HEAP + HEAP_SIZE, .generation = GENERATION_2 },
		{ YOUNG_HEAP, YOUNG_HEAP + HEAP_SIZE, .generation = GENERATION_0 },
		{ LARGE_HEAP, LARGE_HEAP + HEAP_SIZE, .generation = GENERATION_LARGE },
	};
	AUTO(tracked_run_vec_deinit) struct tracked_run_vec objects = { 0 };
	for (size_t i = 0; i < ARRAY_LENGTH(heaps); i++)
		tracked_run_vec_push(&objects, heaps[i]);
	world->identity.runs.count = 0;
	serial_map_renew(&world->map, &objects, &world->identity);
}

static const struct identity_run *run_at(const struct world *world, uint64_t address)
{
	const struct identity_run *run = VEC_FLOOR(&world->identity.runs, address);
	assert_true(run && address - run->address < run->size);
	return run;
}

static uint64_t serial_at(const struct world *world, uint64_t address)
{
	const struct identity_run *run = run_at(world, address);
	return run->serial + (address - run->address);
}

static bool is_new(const struct world *world, uint64_t address)
{
	return serial_at(world, address) >= 3 * (uint64_t)HEAP_SIZE;
}

static void a_background_gc_may_block_and_compact(void **state)
{
	(void)state;
	AUTO(world_deinit) struct world world = { 0 };
	snapshot(&world);
	uint64_t serial = serial_at(&world, LARGE_HEAP + OBJECT);
	suspend(&world, APP_THREAD);
	uint32_t number = start(&world, 2, GC_BACKGROUND);
	move(&world, LARGE_HEAP + OBJECT, LARGE_HEAP, OBJECT);
	end(&world, number);
	resume(&world);
	snapshot(&world);
	assert_int_equal(serial_at(&world, LARGE_HEAP), serial);
	assert_true(is_new(&world, LARGE_HEAP + OBJECT) && is_new(&world, OLD_HEAP));
	assert_int_equal(world.identity.gaps, 0);
	assert_int_equal(world.log.finished.items[0].kind, MARK_GC);
}

static void a_young_gc_may_fill_what_a_sweep_has_freed(void **state)
{
	(void)state;
	AUTO(world_deinit) struct world world = { 0 };
	snapshot(&world);
	uint64_t promoted = serial_at(&world, YOUNG_HEAP + OBJECT);
	suspend(&world, APP_THREAD);
	uint32_t background = start(&world, 2, GC_BACKGROUND), nested = start(&world, 0, GC_BLOCKING);
	move(&world, YOUNG_HEAP + OBJECT, YOUNG_HEAP, OBJECT);
	end(&world, nested);
	resume(&world);
	suspend(&world, BACKGROUND_THREAD);
	resume(&world);
	young_gc(&world, GC_FOREGROUND, YOUNG_HEAP, OLD_HEAP);
	young_gc(&world, GC_FOREGROUND, YOUNG_HEAP, OLD_HEAP + OBJECT);
	suspend(&world, BACKGROUND_THREAD);
	move(&world, OLD_HEAP, OLD_HEAP, 3 * (uint64_t)OBJECT);
	move(&world, LARGE_HEAP, LARGE_HEAP, OBJECT);
	resume(&world);
	end(&world, background);
	snapshot(&world);

	assert_int_equal(serial_at(&world, OLD_HEAP), promoted);
	assert_true(is_new(&world, OLD_HEAP + OBJECT) && is_new(&world, OLD_HEAP + 3 * OBJECT));
	assert_int_equal(serial_at(&world, OLD_HEAP + 2 * OBJECT), 2 * OBJECT);
	assert_int_equal(run_at(&world, OLD_HEAP + 2 * OBJECT)->doubted_after, 0);
	assert_int_equal(run_at(&world, LARGE_HEAP)->doubted_after, 1);
	assert_int_equal(world.identity.gaps, 0);

	// The nested GC has the middle of the first pause. The background GC has the rest of it, and two more.
	const struct mark *marks = world.log.finished.items;
	assert_int_equal(world.log.finished.count, 4);
	assert_int_equal(marks[0].duration, 30 + 20);
	assert_int_equal(marks[3].kind, MARK_BACKGROUND_GC);
	assert_int_equal(marks[3].duration, 20 + 10 + 20 + 40);
}

static void a_change_in_the_number_of_heaps_is_no_sweep(void **state)
{
	(void)state;
	AUTO(world_deinit) struct world world = { 0 };
	snapshot(&world);
	young_gc(&world, GC_BLOCKING, YOUNG_HEAP, YOUNG_HEAP);
	suspend(&world, BACKGROUND_THREAD);
	resume(&world);
	snapshot(&world);
	assert_int_equal(run_at(&world, LARGE_HEAP)->doubted_after, 0);
}

static void missing_and_broken_events_are_gaps(void **state)
{
	(void)state;
	AUTO(world_deinit) struct world world = { 0 };
	snapshot(&world);
	young_gc(&world, GC_BLOCKING, YOUNG_HEAP, YOUNG_HEAP);
	assert_int_equal(world.map.gaps, 0);
	world.gcs++;
	young_gc(&world, GC_BLOCKING, YOUNG_HEAP, YOUNG_HEAP);
	assert_int_equal(world.map.gaps, 1);
	young_gc(&world, GC_BLOCKING, YOUNG_HEAP, UINT64_MAX);
	assert_int_equal(world.map.gaps, 2);
	suspend(&world, APP_THREAD);
	start(&world, 0, GC_BLOCKING);
	young_gc(&world, GC_BLOCKING, YOUNG_HEAP, YOUNG_HEAP);
	assert_int_equal(world.map.gaps, 3);
}

static void runs_do_not_grow_with_the_number_of_gcs(void **state)
{
	(void)state;
	AUTO(world_deinit) struct world world = { 0 };
	snapshot(&world);
	uint64_t serial = serial_at(&world, YOUNG_HEAP), place = YOUNG_HEAP, random = 1;
	for (int i = 0; i < 10000; i++) {
		uint64_t next = YOUNG_HEAP + (uint64_t)random_below(&random, HEAP_SIZE / OBJECT) * OBJECT;
		young_gc(&world, GC_BLOCKING, place, next);
		place = next;
		assert_int_equal(serial_map_size(&world.map), 3);
	}
	snapshot(&world);
	assert_int_equal(serial_at(&world, place), serial);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_background_gc_may_block_and_compact),
		cmocka_unit_test(a_young_gc_may_fill_what_a_sweep_has_freed),
		cmocka_unit_test(a_change_in_the_number_of_heaps_is_no_sweep),
		cmocka_unit_test(missing_and_broken_events_are_gaps),
		cmocka_unit_test(runs_do_not_grow_with_the_number_of_gcs),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
