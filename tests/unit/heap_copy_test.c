// What is copied during the pause, and what after it. The target is this process, with a made-up large object heap.
#include <sys/mman.h>

#include "capture/heap_copy.h"
#include "clr/method_table.h"
#include "synthetic.h"

#define ARRAY_SIZE (300 * KIB)
#define ARRAY_BASE_SIZE 24
#define AT_THE_PAUSE 0x11
#define AFTERWARDS 0x22

/** Laid out as the runtime's, with its map of references before it. */
struct fake_type {
	uint64_t series[2], series_count;
	uint32_t flags, base_size;
	uint64_t rest[7];
	uint64_t class[3];
};

enum array {
	BYTES,
	FREE,
	REFERENCES,
	BYTES_THAT_GO,
	UNFINISHED,
	BYTES_BEHIND_IT,
	ARRAY_COUNT,
};

static uint64_t init_type(struct fake_type *type, uint32_t component_size, bool has_references)
{
	uint64_t address = (uintptr_t)&type->flags;
	*type = (struct fake_type){ .series_count = 1,
				    .flags = 0x80000000u | (has_references ? 0x01000000u : 0) | component_size,
				    .base_size = ARRAY_BASE_SIZE,
				    .class = { 0, 0, address } };
	type->rest[METHOD_TABLE_CLASS_AT / WORD_SIZE - 1] = (uintptr_t)type->class;
	return address;
}

static void fill(uint8_t *heap, enum array array, uint8_t value)
{
	memset(heap + array * ARRAY_SIZE + OBJECT_ARRAY_DATA_AT, value, ARRAY_SIZE - ARRAY_BASE_SIZE);
}

static void make_array(uint8_t *heap, enum array array, uint64_t type, uint32_t component_size)
{
	const uint64_t header[] = { type, (ARRAY_SIZE - ARRAY_BASE_SIZE) / component_size };
	memcpy(heap + array * ARRAY_SIZE, header, sizeof(header));
	fill(heap, array, AT_THE_PAUSE);
}

static void assert_copy(enum capture_mode mode)
{
	static struct fake_type types[3];
	uint64_t bytes = init_type(&types[0], 1, false), references = init_type(&types[1], WORD_SIZE, true);
	AUTO(runtime_state_deinit) struct runtime_state state = { .types.free = init_type(&types[2], 1, false) };
	const size_t size = ARRAY_COUNT * ARRAY_SIZE;
	uint8_t *heap = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const uint64_t kinds[ARRAY_COUNT] = { bytes, state.types.free, references, bytes, 0, bytes };
	for (enum array array = 0; array < ARRAY_COUNT; array++)
		make_array(heap, array, kinds[array], array == REFERENCES ? WORD_SIZE : 1);
	range_vec_push(&state.segments,
		       (struct dac_range){ (uintptr_t)heap, (uintptr_t)heap + size, GENERATION_LARGE });

	AUTO(drop_process) struct process *self = NULL;
	AUTO(live_memory_deinit) struct live_memory memory = LIVE_MEMORY_NONE;
	AUTO(heap_copy_deinit) struct heap_copy copy = HEAP_COPY_NONE;
	assert_ok(process_open(getpid(), &self));
	assert_ok(live_memory_init(&memory, self));
	assert_ok(heap_copy_prepare(&copy, mode, size));
	assert_int_equal(heap_copy_plan(&copy, &state.segments), size);
	assert_ok(heap_copy_take(&copy, &state, &memory, INT64_MAX));
	for (enum array array = 0; array < ARRAY_COUNT; array++)
		fill(heap, array, AFTERWARDS);
	make_array(heap, BYTES_THAT_GO, state.types.free, 1);
	assert_ok(heap_copy_complete(&copy, &memory));

	AUTO(image_deinit) struct image image = image_make(&memory.memory);
	assert_ok(heap_copy_show(&copy, &image));
	const uint8_t *copied = image_bytes(&image, (uintptr_t)heap, size);
	assert_non_null(copied);
	const uint8_t middles[ARRAY_COUNT] = { AFTERWARDS, 0, AT_THE_PAUSE, AT_THE_PAUSE, AT_THE_PAUSE, AT_THE_PAUSE };
	for (enum array array = 0; array < ARRAY_COUNT; array++) {
		const uint8_t *object = copied + array * ARRAY_SIZE;
		assert_memory_equal(object, &kinds[array], WORD_SIZE);
		assert_int_equal(object[OBJECT_ARRAY_DATA_AT + 99], AT_THE_PAUSE);
		assert_int_equal(object[ARRAY_SIZE / 2], middles[array]);
		assert_int_equal(object[ARRAY_SIZE - WORD_SIZE - 1], AT_THE_PAUSE);
	}
	const uint64_t gone = (uintptr_t)heap + BYTES_THAT_GO * ARRAY_SIZE + MEMORY_PAGE;
	assert_int_equal(memory_u64(&image.memory, gone), gone);
	munmap(heap, size);
}

static void only_bodies_without_references_wait_for_the_end_of_the_pause(void **state)
{
	(void)state;
	assert_copy(CAPTURE_COPY);
	assert_copy(CAPTURE_STREAM);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_bodies_without_references_wait_for_the_end_of_the_pause),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
