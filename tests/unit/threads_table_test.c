#include "formats/threads_table.h"

#include <fcntl.h>

#include "recording_sample.h"

#define FIXTURE "tests/fixtures/format-1-threads.heapwhy"
#define SAMPLE_NODES 6

static const char expected[] = "thread 41/1 flags 11 exception 4294967295\n"
			       " System.Threading.Monitor.Enter|System.Private.CoreLib|-:0|1 5?\n"
			       " Shop.Cart.Zahlen|Shop|/src/Größe.cs:70000|0 0 5\n"
			       "thread 70000/2 flags 4 exception 2\n"
			       "monitor 5 owner 2 waiters 1\n"
			       "Shop.Cart+<Pay>d__3 at -4: Shop.Cart.Zahlen|Shop|/src/Größe.cs:70000|0";

static void add_threads(struct snapshot_threads *threads)
{
	const struct frame own = { "Shop.Cart.Zahlen", "Shop", "/src/Größe.cs", 70000, false };
	threads->known = true;
	managed_thread_vec_push(
		&threads->threads,
		(struct managed_thread){ 41, 1, THREAD_BACKGROUND | THREAD_IN_SYSTEM_CALL, NODE_NONE, 0, 2 });
	managed_thread_vec_push(&threads->threads, (struct managed_thread){ 70000, 2, THREAD_FINALIZER, 2, 2, 0 });
	frame_vec_push(&threads->frames,
		       (struct frame){ "System.Threading.Monitor.Enter", "System.Private.CoreLib", NULL, 0, true });
	frame_vec_push(&threads->frames, own);
	frame_reference_vec_push(&threads->references, (struct frame_reference){ 0, 5, true });
	frame_reference_vec_push(&threads->references, (struct frame_reference){ 1, 0, false });
	frame_reference_vec_push(&threads->references, (struct frame_reference){ 1, 5, false });
	monitor_vec_push(&threads->monitors, (struct monitor){ 5, 2, 1 });
	await_site_vec_push(&threads->await_sites, (struct await_site){ "Shop.Cart+<Pay>d__3", -4, own });
}

static void spell_out_frame(struct buffer *text, const struct frame *frame)
{
	buffer_printf(text, " %s|%s|%s:%u|%d", frame->function, frame->assembly, frame->file ? frame->file : "-",
		      frame->line, frame->in_framework);
}

static void spell_out(const struct snapshot_threads *threads, struct buffer *text)
{
	VEC_FOR_EACH (thread, &threads->threads) {
		buffer_printf(text, "thread %u/%u flags %x exception %u\n", thread->id, thread->managed_id,
			      thread->flags, thread->exception);
		for (uint32_t frame = thread->first_frame; frame < thread->first_frame + thread->frame_count; frame++) {
			spell_out_frame(text, &threads->frames.items[frame]);
			VEC_FOR_EACH (reference, &threads->references)
				if (reference->frame == frame)
					buffer_printf(text, " %u%s", reference->node,
						      reference->conservative ? "?" : "");
			buffer_append_text(text, "\n");
		}
	}
	VEC_FOR_EACH (monitor, &threads->monitors)
		buffer_printf(text, "monitor %u owner %u waiters %u\n", monitor->node, monitor->owner,
			      monitor->waiter_count);
	VEC_FOR_EACH (site, &threads->await_sites) {
		buffer_printf(text, "%s at %d:", site->state_machine, site->state);
		spell_out_frame(text, &site->frame);
	}
}

static void assert_threads(int fd, unsigned parts, const char *wanted)
{
	AUTO(drop_recording) struct recording *recording = NULL;
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	AUTO(buffer_deinit) struct buffer text = { 0 };
	assert_ok(recording_open(fd, "sample", &recording));
	assert_ok(recording_load(recording, 0, parts, &snapshot));
	spell_out(&snapshot->threads, &text);
	assert_string_equal(buffer_text(&text), wanted);
	assert_int_equal(snapshot->threads.known, *wanted != 0);
}

static void threads_come_back_if_they_are_wanted(void **state)
{
	(void)state;
	AUTO(drop_fd) int fd = memory_file_create("", 0);
	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(fd, "sample");
	AUTO(drop_snapshot) struct snapshot *sample = recording_sample_create();
	add_threads(&sample->threads);
	recording_sample_send(sample, recording_writer_sink(writer));
	assert_ok(recording_writer_commit(writer));
	assert_threads(fd, PART_THREADS, expected);
	assert_threads(fd, PART_VALUES, "");
}

static void stored_recordings_keep_reading(void **state)
{
	(void)state;
	AUTO(drop_fd) int with = open(FIXTURE, O_RDONLY);
	AUTO(drop_fd) int without = open("tests/fixtures/format-1.heapwhy", O_RDONLY);
	assert_threads(with, PART_ALL, expected);
	assert_threads(without, PART_ALL, "");
}

static void numbers_out_of_range_are_refused(void **state)
{
	(void)state;
	// One thread with one frame, a reference of that frame, a monitor, and no await site.
	const uint8_t good[] = { 1, 41, 1, 0, 6, 1, 0, 'f', 0, 0, 1, 0, 5, 0, 1, 5, 1, 0, 0 };
	enum {
		EXCEPTION = 4,
		FRAME = 11,
		NODE = 12,
		MONITOR = 15
	};
	const size_t raised[] = { 0, EXCEPTION, FRAME, NODE, MONITOR };
	for (size_t i = 0; i < ARRAY_LENGTH(raised) + sizeof(good); i++) {
		uint8_t bytes[sizeof(good)];
		memcpy(bytes, good, sizeof(good));
		bool is_cut = i >= ARRAY_LENGTH(raised);
		if (i && !is_cut)
			bytes[raised[i]]++;
		struct reader r = reader_over(bytes, is_cut ? i - ARRAY_LENGTH(raised) : sizeof(bytes));
		AUTO(drop_snapshot) struct snapshot *snapshot = snapshot_create();
		assert_int_equal(error_discard(threads_table_read(&r, snapshot, SAMPLE_NODES)), i != 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(threads_come_back_if_they_are_wanted),
		cmocka_unit_test(stored_recordings_keep_reading),
		cmocka_unit_test(numbers_out_of_range_are_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
