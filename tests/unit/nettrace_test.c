// What the events command cannot show: stacks, every way of cutting a stream, and the writer.
#include "eventpipe/nettrace_writer.h"

#include "base/file.h"
#include "recording_sample.h"

#define SEEDS "src/eventpipe/fuzz/seeds/nettrace/"
#define START_TICKS 5000 // see tests/e2e/nettrace_builder.py

static const char *const samples[] = { "v4-64-compressed", "v4-32-plain", "v4-32-compressed", "v6-64-compressed",
				       "v6-32-plain" };

static void load(const char *name, struct buffer *bytes)
{
	AUTO(drop_memory) char *path = xasprintf(SEEDS "%s", name);
	assert_null(file_read_all(path, bytes));
}

static struct error *note_event(void *log, const struct nettrace_event *event)
{
	buffer_printf(log, "%d", (int)(event->ticks - START_TICKS));
	for (uint32_t i = 0; i < event->depth; i++)
		buffer_printf(log, "@%llx", (unsigned long long)event->stack[i]);
	if (strcmp(event->kind->provider, "Own") == 0) {
		AUTO(nettrace_values_deinit) struct nettrace_values values = { 0 };
		assert_true(nettrace_decode(event, &values));
		buffer_printf(log, "(%d:%g)", (int)event->thread, nettrace_number(&values, "Amount"));
	}
	buffer_append_u8(log, ' ');
	return NULL;
}

static struct error *read_bytes(const struct buffer *bytes, size_t size, size_t piece, const struct nettrace_sink *sink,
				struct nettrace_summary *summary)
{
	AUTO(drop_nettrace) struct nettrace *trace = nettrace_create("sample", sink);
	for (size_t done = 0; done < size; done += piece)
		TRY(nettrace_feed(trace, bytes->data + done, MIN(piece, size - done)));
	TRY(nettrace_finish(trace));
	*summary = *nettrace_summary(trace);
	return NULL;
}

static void assert_log(const struct buffer *bytes, size_t piece, bool in_time_order, const char *start)
{
	AUTO(buffer_deinit) struct buffer log = { 0 };
	struct nettrace_summary summary = { 0 };
	const struct nettrace_sink sink = { &log, .event = note_event, .in_time_order = in_time_order };
	assert_null(read_bytes(bytes, bytes->size, piece, &sink, &summary));
	assert_true(summary.complete);
	assert_int_equal(summary.bytes, bytes->size);
	assert_int_equal(summary.started_at, 1740832215250000000);
	log.size = MIN(log.size, strlen(start));
	assert_string_equal(buffer_text(&log), start);
}

static void events_have_their_stacks_in_either_order(void **state)
{
	(void)state;
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	for (size_t i = 0; i < ARRAY_LENGTH(samples); i++) {
		load(samples[i], &bytes);
		for (size_t piece = 1; piece < 10000; piece *= 7) {
			assert_log(&bytes, piece, false, "10@1000@2000 30@1000@2000 50@fffffff0 20 40 60 ");
			assert_log(&bytes, piece, true, "10@1000@2000 20 30@1000@2000 40 50@fffffff0 60 ");
		}
	}
}

static void a_cut_anywhere_after_the_header_is_no_error(void **state)
{
	(void)state;
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	for (size_t i = 0; i < ARRAY_LENGTH(samples); i++) {
		load(samples[i], &bytes);
		struct nettrace_summary last = { 0 };
		for (size_t size = 0; size < bytes.size; size++) {
			struct nettrace_summary summary = { 0 };
			if (error_discard(read_bytes(&bytes, size, size, &(struct nettrace_sink){ 0 }, &summary))) {
				assert_int_equal(last.version, 0);
				continue;
			}
			assert_false(summary.complete);
			assert_in_range(summary.events, last.events, last.events + 1);
			last = summary;
		}
		assert_int_equal(last.events, last.version == 6 ? 8 : 6);
	}
}

static struct error *copy_block(void *writer, const struct nettrace_block *block)
{
	return nettrace_writer_copy(writer, block);
}

/** Copies the first @size bytes of a stream, and adds an event at each of the @count @times. */
static void copy(const struct buffer *bytes, size_t size, const int *times, size_t count, struct buffer *ret)
{
	AUTO(drop_fd) int fd = memory_file_create("", 0);
	AUTO(drop_nettrace_writer) struct nettrace_writer *writer = nettrace_writer_create(fd, "copy");
	const struct nettrace_field field = { .name = "Amount", .type = NETTRACE_U8 };
	const struct nettrace_kind kind = {
		.provider = "Own", .id = 1, .name = "Use", .fields = &field, .field_count = 1
	};
	uint32_t handle = nettrace_writer_define(writer, &kind);
	for (size_t i = 0; i < count; i++)
		nettrace_writer_add(writer, handle, 77, START_TICKS + times[i], &(uint8_t){ (uint8_t)i }, 1);
	struct nettrace_summary summary;
	assert_null(read_bytes(bytes, size, size, &(struct nettrace_sink){ writer, .block = copy_block }, &summary));
	assert_null(nettrace_writer_finish(writer));
	AUTO(drop_memory) char *path = xasprintf("/proc/self/fd/%d", fd);
	assert_null(file_read_all(path, ret));
	assert_int_equal(ret->size, nettrace_writer_bytes(writer));
}

static void a_plain_copy_is_the_same_bytes(void **state)
{
	(void)state;
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	AUTO(buffer_deinit) struct buffer copied = { 0 };
	for (size_t i = 0; i < ARRAY_LENGTH(samples); i++) {
		load(samples[i], &bytes);
		copy(&bytes, bytes.size, NULL, 0, &copied);
		assert_int_equal(copied.size, bytes.size);
		assert_memory_equal(copied.data, bytes.data, bytes.size);
	}
}

static void added_events_fall_into_time_order(void **state)
{
	(void)state;
	static const int times[] = { 5, 35, 55, 65, 75 };
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	AUTO(buffer_deinit) struct buffer copied = { 0 };
	load(samples[0], &bytes);
	// Whole, and cut inside its last block.
	for (size_t missing = 0; missing <= 10; missing += 10) {
		copy(&bytes, bytes.size - missing, times, ARRAY_LENGTH(times), &copied);
		assert_log(
			&copied, copied.size, true,
			"5(77:0) 10@1000@2000 20 30@1000@2000 35(77:1) 40 50@fffffff0 55(77:2) 60 65(77:3) 75(77:4) ");
	}
}

static void many_added_events_span_blocks_without_gaps(void **state)
{
	(void)state;
	enum {
		COUNT = 50000
	};
	AUTO(drop_memory) int *times = xcalloc(COUNT, sizeof(int));
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	AUTO(buffer_deinit) struct buffer copied = { 0 };
	load(samples[0], &bytes);
	copy(&bytes, bytes.size, times, COUNT, &copied);
	struct nettrace_summary summary = { 0 };
	assert_null(read_bytes(&copied, copied.size, copied.size, &(struct nettrace_sink){ 0 }, &summary));
	assert_int_equal(summary.events, COUNT + 6);
	assert_int_equal(summary.lost, 5); // the sample's own
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(events_have_their_stacks_in_either_order),
		cmocka_unit_test(a_cut_anywhere_after_the_header_is_no_error),
		cmocka_unit_test(a_plain_copy_is_the_same_bytes),
		cmocka_unit_test(added_events_fall_into_time_order),
		cmocka_unit_test(many_added_events_span_blocks_without_gaps),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
