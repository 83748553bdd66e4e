// What is written is what is read.
#include <fcntl.h>

#include "recording_sample.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "formats/column.h"
#include "model/graph_builder.h"
#include "model/redaction.h"

// Never write these again: every release must read them as they are.
#define FIXTURE "tests/fixtures/format-1.heapwhy"
#define FIXTURE_OF_VALUES_2 "tests/fixtures/format-2.heapwhy"
#define FIXTURE_CONTENTS "tests/fixtures/format-1.txt"

static struct snapshot *load_only(int fd, unsigned parts)
{
	AUTO(drop_recording) struct recording *recording = NULL;
	struct snapshot *snapshot = NULL;
	assert_true(recording_recognise(fd));
	assert_ok(recording_verify(fd, "test"));
	assert_ok(recording_open(fd, "test", &recording));
	assert_int_equal(recording_snapshot_count(recording), 1);
	assert_ok(recording_load(recording, 0, parts, &snapshot));
	return snapshot;
}

static void assert_holds_the_sample(int fd)
{
	AUTO(buffer_deinit) struct buffer expected = { 0 };
	assert_ok(file_read_all(FIXTURE_CONTENTS, &expected));
	AUTO(drop_snapshot) struct snapshot *snapshot = load_only(fd, PART_ALL);
	AUTO(drop_memory) char *text = snapshot_spell_out(snapshot);
	assert_string_equal(text, buffer_text(&expected));
}

static void the_first_format_still_opens(void **state)
{
	(void)state;
	AUTO(drop_fd) int fd = open(FIXTURE, O_RDONLY | O_CLOEXEC);
	assert_holds_the_sample(fd);
}

static void values_of_version_2_still_open(void **state)
{
	(void)state;
	AUTO(drop_fd) int fd = open(FIXTURE_OF_VALUES_2, O_RDONLY | O_CLOEXEC);
	AUTO(drop_snapshot) struct snapshot *snapshot = load_only(fd, PART_ALL);
	AUTO(buffer_deinit) struct buffer text = { 0 };
	uint64_t of_string = 0, of_array = 0;
	assert_true(values_read_string(snapshot, 2, &text) && values_read_hash(snapshot, 2, &of_string) &&
		    values_read_hash(snapshot, 4, &of_array));
	assert_string_equal(buffer_text(&text), "hi");
	assert_int_equal(of_string, hash_bytes("h\0i\0", 4));
	assert_memory_equal(&of_array, "HASHHASH", sizeof(of_array));
}

static void a_snapshot_survives_a_pipe(void **state)
{
	(void)state;
	int ends[2];
	assert_int_equal(pipe(ends), 0);
	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(ends[1], "pipe");
	AUTO(drop_snapshot) struct snapshot *sample = recording_sample_create();
	recording_sample_send(sample, recording_writer_sink(writer));
	assert_ok(recording_writer_commit(writer));

	uint8_t bytes[4096];
	ssize_t size = read(ends[0], bytes, sizeof(bytes));
	assert_int_equal(size, recording_writer_size(writer));
	AUTO(drop_fd) int fd = memory_file_create(bytes, (size_t)size);
	assert_holds_the_sample(fd);
	close(ends[0]);
	close(ends[1]);
}

static void a_recording_can_be_sent_to_a_writer(void **state)
{
	(void)state;
	AUTO(drop_fd) int from = open(FIXTURE, O_RDONLY | O_CLOEXEC);
	AUTO(drop_fd) int to = memory_file_create(NULL, 0);
	AUTO(drop_recording) struct recording *recording = NULL;
	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(to, "copy");
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	assert_ok(recording_open(from, FIXTURE, &recording));
	assert_ok(recording_send(recording, 0, recording_writer_sink(writer), &snapshot));
	assert_ok(recording_writer_commit(writer));
	assert_holds_the_sample(to);
}

static void a_retaken_snapshot_counts_once_and_is_no_loss(void **state)
{
	(void)state;
	AUTO(drop_fd) int fd = memory_file_create(NULL, 0);
	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(fd, "test");
	struct snapshot *spoiled = recording_sample_create();
	spoiled->pause = SECOND;
	recording_sample_send(spoiled, recording_writer_sink(writer));
	snapshot_destroy(spoiled);
	AUTO(drop_snapshot) struct snapshot *sample = recording_sample_create();
	recording_sample_send(sample, recording_writer_sink(writer));
	assert_ok(recording_writer_commit(writer));
	assert_holds_the_sample(fd);
}

static void tables_may_grow_until_the_commit(void **state)
{
	(void)state;
	AUTO(drop_fd) int fd = memory_file_create(NULL, 0);
	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(fd, "test");
	AUTO(drop_snapshot) struct snapshot *sample = recording_sample_create();
	recording_sample_send(sample, recording_writer_sink(writer));
	sample->redacted = true;
	for (uint32_t i = 0; i < 100000; i++) {
		const char *name = string_pool_format(&sample->strings, "local in M%u", i / 3);
		root_vec_push(&sample->roots, (struct root){ name, i % 6, i, ROOT_LOCAL, i % 2 });
	}
	assert_ok(recording_writer_commit(writer));

	AUTO(drop_snapshot) struct snapshot *loaded = load_only(fd, 0);
	assert_true(loaded->redacted);
	assert_int_equal(loaded->roots.count, sample->roots.count);
	for (size_t i = 0; i < sample->roots.count; i++) {
		assert_string_equal(loaded->roots.items[i].name, sample->roots.items[i].name);
		assert_int_equal(loaded->roots.items[i].thread_id, sample->roots.items[i].thread_id);
	}
}

static void an_identity_brings_addresses_through_redaction(void **state)
{
	(void)state;
	AUTO(drop_fd) int fd = memory_file_create(NULL, 0);
	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(fd, "test");
	AUTO(drop_snapshot) struct snapshot *sample = recording_sample_create();
	sample->identity.series = 1;
	recording_sample_send(sample, recording_writer_sink(writer));
	assert_ok(recording_writer_commit(writer));

	AUTO(drop_recording) struct recording *recording = NULL;
	AUTO(drop_snapshot) struct snapshot *loaded = NULL;
	AUTO(graph_builder_deinit) struct graph_builder builder = graph_builder_make(PART_IDENTITY);
	AUTO(redaction_deinit) struct redaction redaction = redaction_make(&builder.sink);
	assert_ok(recording_open(fd, "test", &recording));
	assert_ok(recording_send(recording, 0, &redaction.sink, &loaded));
	assert_non_null(loaded->graph.word_offset);
}

static void joined_files_are_one_recording(void **state)
{
	(void)state;
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	recording_sample_write(2, &bytes);
	// The same file twice over has the same group ids.
	AUTO(drop_fd) int fd = memory_file_create(bytes.data, bytes.size);
	assert_ok(file_write_all(fd, bytes.data, bytes.size, "test"));
	AUTO(drop_recording) struct recording *recording = NULL;
	assert_ok(recording_open(fd, "test", &recording));
	assert_int_equal(recording_snapshot_count(recording), 4);
	for (size_t i = 0; i < 4; i++) {
		AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
		assert_ok(recording_load(recording, i, PART_ALL, &snapshot));
		assert_int_equal(snapshot->pause, (i % 2 + 1) * MILLISECOND);
		assert_int_equal(snapshot->warnings.count, 1);
	}
}

static void an_empty_heap_is_a_snapshot(void **state)
{
	(void)state;
	AUTO(drop_fd) int fd = memory_file_create(NULL, 0);
	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(fd, "test");
	AUTO(drop_snapshot) struct snapshot *empty = snapshot_create();
	struct block_sink *sink = recording_writer_sink(writer);
	assert_ok(sink->begin(sink, empty, &(struct graph_extent){ 0 }));
	assert_ok(recording_writer_commit(writer));
	AUTO(drop_snapshot) struct snapshot *loaded = load_only(fd, PART_ALL);
	assert_int_equal(loaded->graph.node_count, 0);
}

static void a_snapshot_with_blocks_missing_is_not_committed(void **state)
{
	(void)state;
	AUTO(drop_fd) int fd = memory_file_create(NULL, 0);
	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(fd, "test");
	AUTO(drop_snapshot) struct snapshot *sample = recording_sample_create();
	struct block_sink *sink = recording_writer_sink(writer);
	assert_ok(sink->begin(sink, sample, &(struct graph_extent){ .block_count = 1, .node_count = 1 }));
	assert_true(error_discard(recording_writer_commit(writer)));
	assert_error_says(recording_verify(fd, "test"), ERROR_CORRUPT, "holds no snapshot");
}

static void a_full_disk_is_reported(void **state)
{
	(void)state;
	AUTO(drop_fd) int fd = open("/dev/full", O_WRONLY | O_CLOEXEC);
	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(fd, "out.heapwhy");
	AUTO(drop_snapshot) struct snapshot *sample = recording_sample_create();
	struct block_sink *sink = recording_writer_sink(writer);
	assert_error_says(sink->begin(sink, sample, &(struct graph_extent){ 0 }), ERROR_OS,
			  "writing out.heapwhy: No space left");
}

#define LARGE_BLOCKS 7
#define LARGE_DEGREE 2
#define LARGE_NODES (LARGE_BLOCKS * BLOCK_MAX_NODES)
#define LARGE_EDGES (LARGE_NODES * LARGE_DEGREE)

/** Numbers of every width, in stretches longer than a column's runs. */
static uint32_t scrambled(uint32_t position)
{
	return (uint32_t)(hash_bytes(&position, sizeof(position)) >> 32) >> (position / 20000 % 4 * 8);
}

static struct error *put_large_block(void *sink_pointer, unsigned worker, size_t index)
{
	struct block_sink *sink = sink_pointer;
	AUTO(drop_memory) uint32_t *zeros = xcalloc(BLOCK_MAX_NODES, sizeof(uint32_t));
	AUTO(drop_memory) uint32_t *degree = xcalloc(BLOCK_MAX_NODES, sizeof(uint32_t));
	AUTO(drop_memory) uint32_t *noise = xcalloc(BLOCK_MAX_NODES, LARGE_DEGREE * sizeof(uint32_t));
	AUTO(drop_memory) uint32_t *target = xcalloc(BLOCK_MAX_NODES, LARGE_DEGREE * sizeof(uint32_t));
	uint32_t first = (uint32_t)index * BLOCK_MAX_NODES;
	for (uint32_t i = 0; i < BLOCK_MAX_NODES * LARGE_DEGREE; i++) {
		degree[i / LARGE_DEGREE] = LARGE_DEGREE;
		noise[i] = scrambled(first * LARGE_DEGREE + i);
		target[i] = noise[i] % LARGE_NODES;
	}
	// The sample's first type has 8 bytes of values: two of the numbers in `noise`.
	struct block block = { (uint32_t)index,
			       first,
			       BLOCK_MAX_NODES,
			       BLOCK_MAX_NODES * LARGE_DEGREE,
			       index << 40,
			       GENERATION_0,
			       zeros,
			       noise,
			       degree,
			       target,
			       noise,
			       noise,
			       (const uint8_t *)noise,
			       BLOCK_MAX_NODES * 8 };
	return sink->put(sink, worker, &block);
}

static void records_of_many_pieces_cross_threads_intact(void **state)
{
	(void)state;
	AUTO(drop_fd) int fd = memory_file_create(NULL, 0);
	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(fd, "test");
	AUTO(drop_snapshot) struct snapshot *sample = recording_sample_create();
	struct block_sink *sink = recording_writer_sink(writer);
	assert_ok(sink->begin(sink, sample, &(struct graph_extent){ LARGE_BLOCKS, LARGE_NODES, GIB, GIB }));
	assert_ok(parallel_for(LARGE_BLOCKS, put_large_block, sink));
	assert_ok(recording_writer_commit(writer));

	AUTO(drop_snapshot) struct snapshot *loaded = load_only(fd, PART_ALL);
	const struct graph *graph = &loaded->graph;
	assert_int_equal(graph->edge_count, LARGE_EDGES);
	assert_memory_equal(graph->values, graph->edge_slot, LARGE_EDGES * sizeof(uint32_t));
	for (uint32_t edge = 0; edge < LARGE_EDGES; edge++) {
		assert_int_equal(graph->edge_slot[edge], scrambled(edge));
		assert_int_equal(graph->edge_target[edge], scrambled(edge) % LARGE_NODES);
	}
	for (uint32_t node = 0; node < LARGE_NODES; node++) {
		uint32_t in_block = node % BLOCK_MAX_NODES;
		assert_int_equal(graph->length[node], scrambled((node - in_block) * LARGE_DEGREE + in_block));
		assert_int_equal(graph->word_offset[node], graph->length[node]);
	}
}

/** The fixture is too small to have a column of several runs, so this fixes their layout. */
static void a_long_column_has_the_documented_bytes(void **state)
{
	(void)state;
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	buffer_append(&bytes, (const uint8_t[]){ COLUMN_DELTA, 1 }, 2);
	for (size_t i = 0; i < 16384; i++)
		buffer_append_u8(&bytes, 4);
	buffer_append(&bytes, (const uint8_t[]){ 2, 0x01, 0x00, 0x00, 0x02 }, 5);

	AUTO(u32_vec_deinit) struct u32_vec numbers = { 0 };
	struct reader r = reader_over(bytes.data, bytes.size);
	const uint32_t *column = column_read(&r, 16386, &numbers);
	assert_false(r.failed);
	assert_memory_equal(column + 16383, ((const uint32_t[]){ 32768, 32767, 33023 }), 3 * sizeof(uint32_t));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_first_format_still_opens),
		cmocka_unit_test(values_of_version_2_still_open),
		cmocka_unit_test(a_snapshot_survives_a_pipe),
		cmocka_unit_test(a_recording_can_be_sent_to_a_writer),
		cmocka_unit_test(a_retaken_snapshot_counts_once_and_is_no_loss),
		cmocka_unit_test(tables_may_grow_until_the_commit),
		cmocka_unit_test(an_identity_brings_addresses_through_redaction),
		cmocka_unit_test(joined_files_are_one_recording),
		cmocka_unit_test(an_empty_heap_is_a_snapshot),
		cmocka_unit_test(a_snapshot_with_blocks_missing_is_not_committed),
		cmocka_unit_test(a_full_disk_is_reported),
		cmocka_unit_test(records_of_many_pieces_cross_threads_intact),
		cmocka_unit_test(a_long_column_has_the_documented_bytes),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
