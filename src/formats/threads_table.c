#include "formats/threads_table.h"

#include "formats/table_members.h"

static void append_numbers(struct record_writer *writer, const uint32_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		buffer_append_varint(&writer->bytes, numbers[i]);
	record_drain(writer);
}
#define APPEND_NUMBERS(writer, ...)                               \
	append_numbers(writer, (const uint32_t[]){ __VA_ARGS__ }, \
		       sizeof((const uint32_t[]){ __VA_ARGS__ }) / sizeof(uint32_t))

struct error *threads_table_write(struct record_writer *writer, struct chunk_output *output,
				  const struct snapshot_threads *threads)
{
	record_begin(writer, output, CHUNK_THREADS, 0);
	buffer_append_varint(&writer->bytes, threads->threads.count);
	VEC_FOR_EACH (thread, &threads->threads) {
		APPEND_NUMBERS(writer, thread->id, thread->managed_id, thread->flags, thread->exception + 1,
			       thread->frame_count);
		for (uint32_t i = 0; i < thread->frame_count; i++)
			append_frame(&writer->bytes, &threads->frames.items[thread->first_frame + i]);
	}
	buffer_append_varint(&writer->bytes, threads->references.count);
	VEC_FOR_EACH (reference, &threads->references)
		APPEND_NUMBERS(writer, reference->frame, reference->node, reference->conservative);
	buffer_append_varint(&writer->bytes, threads->monitors.count);
	VEC_FOR_EACH (monitor, &threads->monitors)
		APPEND_NUMBERS(writer, monitor->node, monitor->owner, monitor->waiter_count);
	buffer_append_varint(&writer->bytes, threads->await_sites.count);
	VEC_FOR_EACH (site, &threads->await_sites) {
		append_string(&writer->bytes, site->state_machine);
		APPEND_NUMBERS(writer, (uint32_t)site->state);
		append_frame(&writer->bytes, &site->frame);
	}
	buffer_append_varint(&writer->bytes, threads->parameters.count);
	VEC_FOR_EACH (parameters, &threads->parameters) {
		append_string(&writer->bytes, *parameters);
		record_drain(writer);
	}
	return record_end(writer);
}

static void read_thread(struct reader *r, struct snapshot *snapshot, uint32_t node_count)
{
	struct snapshot_threads *threads = &snapshot->threads;
	struct managed_thread thread = { .id = read_u32(r), .first_frame = (uint32_t)threads->frames.count };
	thread.managed_id = read_u32(r);
	thread.flags = read_u32(r);
	thread.exception = read_below(r, (uint64_t)node_count + 1) - 1;
	for (size_t left = read_count(r); left && !r->failed; left--, thread.frame_count++)
		frame_vec_push(&threads->frames, read_frame(r, &snapshot->strings));
	managed_thread_vec_push(&threads->threads, thread);
}

static void read_references(struct reader *r, struct snapshot_threads *threads, uint32_t node_count)
{
	struct frame_reference reference = { 0 };
	for (size_t left = read_count(r); left && !r->failed; left--) {
		uint32_t before = reference.frame;
		reference.frame = read_below(r, threads->frames.count);
		reference.node = read_below(r, node_count);
		reference.conservative = reader_varint(r) & 1;
		r->failed |= reference.frame < before;
		frame_reference_vec_push(&threads->references, reference);
	}
}

struct error *threads_table_read(struct reader *r, struct snapshot *snapshot, uint32_t node_count)
{
	struct snapshot_threads *threads = &snapshot->threads;
	threads->known = true;
	for (size_t left = read_count(r); left && !r->failed; left--)
		read_thread(r, snapshot, node_count);
	read_references(r, threads, node_count);
	for (size_t left = read_count(r); left && !r->failed; left--) {
		struct monitor monitor = { .node = read_below(r, node_count) };
		monitor.owner = read_u32(r);
		monitor.waiter_count = read_u32(r);
		monitor_vec_push(&threads->monitors, monitor);
	}
	for (size_t left = read_count(r); left && !r->failed; left--) {
		struct await_site site = { .state_machine = read_string(r, snapshot) };
		site.state = (int32_t)read_u32(r);
		site.frame = read_frame(r, &snapshot->strings);
		await_site_vec_push(&threads->await_sites, site);
	}
	for (size_t left = reader_left(r) ? read_count(r) : 0; left && !r->failed; left--)
		text_vec_push(&threads->parameters, read_string(r, snapshot));
	r->failed |= threads->parameters.count && threads->parameters.count != threads->frames.count;
	return r->failed ? error_corrupt("its threads make no sense") : NULL;
}
