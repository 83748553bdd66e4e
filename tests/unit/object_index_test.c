// The first walk, on heaps laid out by hand: the holes that real ones show only now and then, and garbage.
#include "clr/object_index.h"

#include "synthetic.h"

#define TABLES 0x100000
#define HEAP 0x200000
#define HEAP_WORDS 4096

// Method tables lie 256 bytes apart, each with its class 128 bytes on.
enum {
	FREE = TABLES + 0x100,
	PAIR = TABLES + 0x200,
	BYTES = TABLES + 0x300,
	NOT_A_TABLE = TABLES + 0x400
};

struct sample {
	uint64_t tables[256];
	uint64_t heap[HEAP_WORDS];
	size_t used;
	struct runtime_state state;
	struct memory nothing;
	struct image image;
	struct method_tables method_tables;
	struct object_index index;
};

static size_t read_nothing(struct memory *memory, uint64_t address, void *data, size_t size)
{
	(void)memory, (void)address, (void)data, (void)size;
	return 0;
}

static uint64_t *define_table(struct sample *sample, uint64_t address, uint32_t flags, uint64_t base_size)
{
	uint64_t *words = &sample->tables[(address - TABLES) / WORD_SIZE];
	words[0] = flags | base_size << 32;
	words[5] = address + 128;
	words[16 + 2] = address;
	return words;
}

static struct sample *sample_create(void)
{
	struct sample *sample = xcalloc(1, sizeof(*sample));
	define_table(sample, FREE, 0x80000001, 24);
	define_table(sample, BYTES, 0x80000001, 24);
	uint64_t *pair = define_table(sample, PAIR, 0x01000000, 32);
	pair[-1] = 1;
	pair[-2] = 8;
	pair[-3] = (uint64_t)(16 - 32);
	sample->state.types.free = FREE;
	return sample;
}

static void drop_sample(struct sample **variable)
{
	struct sample *sample = *variable;
	object_index_deinit(&sample->index);
	method_tables_deinit(&sample->method_tables);
	image_deinit(&sample->image);
	runtime_state_deinit(&sample->state);
	free(sample);
}

/** Returns the address of @words more words, which start with @first and @second. */
static uint64_t place(struct sample *sample, size_t words, uint64_t first, uint64_t second)
{
	sample->heap[sample->used] = first;
	sample->heap[sample->used + 1] = second;
	sample->used += words;
	return HEAP + (sample->used - words) * WORD_SIZE;
}

static void walk(struct sample *sample)
{
	sample->nothing.read = read_nothing;
	sample->image = image_make(&sample->nothing);
	image_add(&sample->image, (struct extent){ TABLES, sizeof(sample->tables), (uint8_t *)sample->tables });
	// In two pieces, as a core can have it.
	AUTO(drop_memory) uint64_t *first = xcalloc(1, WORD_SIZE);
	*first = sample->heap[0];
	image_add(&sample->image, (struct extent){ HEAP, WORD_SIZE, (uint8_t *)first });
	image_add(&sample->image,
		  (struct extent){ HEAP + WORD_SIZE, (sample->used - 1) * WORD_SIZE, (uint8_t *)(sample->heap + 1) });
	range_vec_push(&sample->state.segments,
		       (struct dac_range){ HEAP, HEAP + sample->used * WORD_SIZE, GENERATION_0 });
	sample->method_tables = method_tables_make(&sample->image.memory, &sample->state.types);
	assert_ok(object_index_init(&sample->index, &sample->state, &sample->image, &sample->method_tables));
}

static void free_space_and_marks_are_no_obstacle(void **state)
{
	(void)state;
	AUTO(drop_sample) struct sample *sample = sample_create();
	uint64_t marked = place(sample, 4, PAIR | 1, 0);
	uint64_t gap = place(sample, 13, FREE, 80);
	uint64_t array = place(sample, 1003, BYTES, 7995);
	uint64_t last = place(sample, 4, PAIR, 0);
	walk(sample);
	const struct object_index *index = &sample->index;
	assert_int_equal(index->node_count, 3);
	assert_int_equal(index->object_bytes, 32 + 8024 + 32);
	assert_int_equal(index->reference_count, 4);
	assert_int_equal(object_index_node(index, marked), 0);
	assert_int_equal(object_index_node(index, last), 2);
	assert_int_equal(object_index_node(index, gap), NODE_NONE);
	assert_int_equal(object_index_node(index, array + 8), NODE_NONE);
	assert_int_equal(object_index_node(index, array + 1), NODE_NONE);

	struct heap_object object;
	assert_true(object_index_find(index, array + 7000, &object));
	assert_true(object.address == array && object.node == 1 && object.length == 7995);
	assert_false(object_index_find(index, gap + 8, &object));
	assert_false(object_index_find(index, last + 32, &object));
}

static void an_allocation_context_hides_what_lay_there(void **state)
{
	(void)state;
	AUTO(drop_sample) struct sample *sample = sample_create();
	place(sample, 4, PAIR, 0);
	place(sample, 4, 0, 0); // allocated, but its type is not yet written
	uint64_t start = place(sample, 4, PAIR, 0);
	uint64_t end = place(sample, 3, BYTES, 0);
	uint64_t after = place(sample, 4, PAIR, 0);
	range_vec_push(&sample->state.allocations, (struct dac_range){ start, end, 0 });
	walk(sample);
	assert_int_equal(sample->index.node_count, 2);
	assert_int_equal(object_index_node(&sample->index, after), 1);
	assert_int_equal(sample->index.unknown_bytes, 0);
}

static void a_hole_ends_at_two_objects_in_a_row(void **state)
{
	(void)state;
	AUTO(drop_sample) struct sample *sample = sample_create();
	place(sample, 2, 0, 90000);
	place(sample, 2, NOT_A_TABLE, 5);
	place(sample, 2, BYTES, 1 << 30);
	place(sample, 4, PAIR, 0);
	place(sample, 2, 77, 77);
	uint64_t first = place(sample, 4, PAIR, 0);
	place(sample, 4, PAIR, 0);
	walk(sample);
	assert_int_equal(sample->index.node_count, 2);
	assert_int_equal(object_index_node(&sample->index, first), 0);
	assert_int_equal(sample->index.unknown_bytes, first - HEAP);
}

static void objects_in_garbage_lie_apart_and_within_it(void **state)
{
	(void)state;
	uint64_t found = 0;
	for (uint64_t round = 0; round < 300; round++) {
		uint64_t seed = round;
		AUTO(drop_sample) struct sample *sample = sample_create();
		const uint64_t words[] = { 0, FREE, PAIR, BYTES, NOT_A_TABLE, HEAP, 1, 9, 100, UINT64_MAX, UINT32_MAX };
		for (size_t length = 3 + random_below(&seed, 500); sample->used < length;)
			sample->heap[sample->used++] = words[random_below(&seed, ARRAY_LENGTH(words))];
		sample->tables[random_below(&seed, 128)] = words[random_below(&seed, ARRAY_LENGTH(words))];
		uint64_t gap = HEAP + random_below(&seed, 4000);
		range_vec_push(&sample->state.allocations,
			       (struct dac_range){ gap, round % 9 ? gap + round : UINT64_MAX, 0 });
		walk(sample);

		uint64_t free_from = HEAP;
		uint32_t count = 0;
		for (uint64_t address = HEAP; address < HEAP + sample->used * WORD_SIZE; address += WORD_SIZE) {
			struct heap_object object;
			if (!object_index_find(&sample->index, address, &object) || object.address != address)
				continue;
			assert_true(address >= free_from && object.node == count++);
			free_from = address + object.size;
		}
		assert_true(free_from <= HEAP + sample->used * WORD_SIZE && count == sample->index.node_count);
		found += count;
	}
	assert_true(found > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(free_space_and_marks_are_no_obstacle),
		cmocka_unit_test(an_allocation_context_hides_what_lay_there),
		cmocka_unit_test(a_hole_ends_at_two_objects_in_a_row),
		cmocka_unit_test(objects_in_garbage_lie_apart_and_within_it),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
