#include "clr/state.h"

#include <inttypes.h>

#include "model/graph.h"

#define RECENT_THREADS 16

// ThreadLocalData in the runtime's threadstatics.h. The DAC tells nothing of it.
#define THREAD_SIZE_SEARCHED 2048
#define STORAGE_ARRAY_AT 8
#define STORAGE_COLLECTIBLE_COUNT_AT 4
#define STORAGE_COLLECTIBLE_AT 16
#define STORAGE_THREAD_AT 24

_Static_assert((int)DAC_RANGE_FROZEN == (int)GENERATION_FROZEN, "a range's kind is its generation");

struct error *runtime_read_gc_state(struct dac *dac, struct dac_gc_state *ret)
{
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	TRY(dac_ask(dac, DAC_GC_STATE, "the state of the GC", &bytes));
	struct reader answer = reader_over(bytes.data, bytes.size);
	reader_copy(&answer, ret, sizeof(*ret));
	return NULL;
}

static struct error *check_segments(struct range_vec *segments)
{
	range_vec_sort(segments, compare_leading_u64);
	uint64_t end = 0;
	VEC_FOR_EACH (segment, segments) {
		if (segment->start < end || !looks_like_pointer(segment->start) || !looks_like_pointer(segment->end))
			return error_corrupt("the GC lists an impossible segment at 0x%" PRIx64, segment->start);
		end = segment->end;
	}
	return segments->count ? NULL : error_corrupt("the GC has no heap yet");
}

struct error *runtime_state_read_layout(struct runtime_state *state, struct dac *dac)
{
	if (state->threads_only)
		return NULL;
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	TRY(dac_ask(dac, DAC_LAYOUT, "the layout of the heap", &bytes));
	struct reader answer = reader_over(bytes.data, bytes.size);
	reader_copy(&answer, &state->types, sizeof(state->types));
	state->segments.count = state->finalization.count = state->allocations.count = 0;
	for (struct dac_range range; DAC_NEXT(&answer, &range);) {
		if (range.kind == DAC_RANGE_ALLOCATION)
			range_vec_push(&state->allocations, range);
		else if (range.start >= range.end)
			continue;
		else if (range.kind == DAC_RANGE_FINALIZATION)
			range_vec_push(&state->finalization, range);
		else if (range.kind < GENERATION_COUNT)
			range_vec_push(&state->segments, range);
	}
	return check_segments(&state->segments);
}

static uint64_t thread_storage_at(struct memory *memory, uint64_t thread, uint64_t offset)
{
	uint64_t data = memory_u64(memory, thread + offset);
	if (!looks_like_pointer(data) || memory_u64(memory, data + STORAGE_THREAD_AT) != thread)
		return 0;
	return memory_u64(memory, data + STORAGE_ARRAY_AT);
}

/** The field of a Thread that leads to something that points back at it, and to an object[]. */
static uint64_t find_thread_storage(const struct runtime_state *state, struct memory *memory)
{
	VEC_FOR_EACH (thread, &state->threads) {
		for (uint64_t offset = sizeof(uint64_t); offset < THREAD_SIZE_SEARCHED; offset += sizeof(uint64_t)) {
			uint64_t array = thread_storage_at(memory, thread->address, offset);
			if (array &&
			    align_down(memory_u64(memory, array), sizeof(uint64_t)) == state->types.object_array)
				return offset;
		}
	}
	return 0;
}

uint64_t runtime_collectible_thread_storage(const struct runtime_state *state, struct memory *memory,
					    const struct dac_thread *thread, uint32_t index)
{
	uint64_t data =
		state->thread_storage_offset ? memory_u64(memory, thread->address + state->thread_storage_offset) : 0;
	if (!data || index >= memory_u32(memory, data + STORAGE_COLLECTIBLE_COUNT_AT))
		return 0;
	uint64_t handle =
		memory_u64(memory, memory_u64(memory, data + STORAGE_COLLECTIBLE_AT) + index * sizeof(handle));
	return memory_u64(memory, handle);
}

static void add_threads(struct runtime_state *state, struct reader *answer)
{
	for (struct dac_thread thread; DAC_NEXT(answer, &thread);) {
		dac_thread_vec_push(&state->threads, thread);
		if (thread.allocation_start && thread.allocation_start <= thread.allocation_end)
			range_vec_push(&state->allocations,
				       (struct dac_range){ thread.allocation_start, thread.allocation_end, 0 });
	}
}

static struct error *read_threads(struct runtime_state *state, struct dac *dac)
{
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	TRY(dac_ask(dac, DAC_THREADS, "the list of threads", &bytes));
	struct reader answer = reader_over(bytes.data, bytes.size);
	state->threads.count = 0;
	add_threads(state, &answer);
	range_vec_sort(&state->allocations, compare_leading_u64);
	return NULL;
}

static void read_thread_storage(struct runtime_state *state, const struct dac *dac, struct memory *memory, size_t first)
{
	if (dac_has_statics_by_type(dac) && !state->thread_storage_offset && !state->threads_only)
		state->thread_storage_offset = find_thread_storage(state, memory);
	state->thread_storage.count = 0;
	for (size_t i = first; state->thread_storage_offset && i < state->threads.count; i++) {
		if (!state->threads.items[i].id)
			continue;
		uint64_t array =
			thread_storage_at(memory, state->threads.items[i].address, state->thread_storage_offset);
		if (array)
			u64_vec_push(&state->thread_storage, array);
	}
}

static struct error *read_monitors(struct runtime_state *state, struct dac *dac)
{
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	TRY(dac_ask(dac, DAC_MONITORS, "the table of locks", &bytes));
	struct reader answer = reader_over(bytes.data, bytes.size);
	state->monitors.count = 0;
	for (struct dac_monitor monitor; DAC_NEXT(&answer, &monitor);)
		dac_monitor_vec_push(&state->monitors, monitor);
	dac_monitor_vec_sort(&state->monitors, compare_leading_u64);
	return NULL;
}

static struct error *read_handles(struct runtime_state *state, struct dac *dac, struct memory *memory)
{
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	TRY(dac_ask(dac, DAC_HANDLES, "the handle table", &bytes));
	struct reader answer = reader_over(bytes.data, bytes.size);
	state->handles.count = 0;
	for (struct dac_handle handle; DAC_NEXT(&answer, &handle);) {
		// The pointer to a collectible type's statics moves with them. Reading it now has it copied in a pause.
		if (handle.type == DAC_HANDLE_WEAK_INTERIOR)
			memory_u64(memory, handle.secondary);
		else
			dac_handle_vec_push(&state->handles, handle);
	}
	return NULL;
}

struct error *runtime_state_read_part(struct runtime_state *state, enum state_part part, struct dac *dac,
				      struct memory *memory)
{
	if (state->threads_only)
		return part == STATE_THREADS ? read_threads(state, dac) : NULL;
	if (part == STATE_HANDLES)
		return read_handles(state, dac, memory);
	if (part == STATE_MONITORS)
		return read_monitors(state, dac);
	TRY(read_threads(state, dac));
	read_thread_storage(state, dac, memory, 0);
	return NULL;
}

static void take_newest_threads(void *context, size_t index, struct reader *answer, bool succeeded)
{
	(void)index;
	(void)succeeded;
	add_threads(context, answer);
}

struct error *runtime_state_visit_new_threads(struct runtime_state *state, struct dac *dac, struct memory *memory)
{
	if (!state->threads.count)
		return NULL;
	// The last few may not have started yet when they were read.
	size_t kept = state->threads.count - MIN(state->threads.count, RECENT_THREADS);
	struct dac_question from = { state->threads.items[kept].address, 0 };
	size_t allocations = state->allocations.count;
	state->threads.count = kept;
	TRY(dac_ask_each(dac, DAC_THREADS, &(struct question_vec){ &from, 1, 1 }, take_newest_threads, state));
	state->allocations.count = allocations;
	read_thread_storage(state, dac, memory, kept);
	return NULL;
}

struct dac_range runtime_stack_in_use(const struct dac_thread *managed, const struct thread *thread)
{
	uint64_t top = thread_stack_pointer(thread);
	if (top < MAX(managed->stack_low, THREAD_RED_ZONE) || managed->stack_high - top > MOST_STACK)
		return (struct dac_range){ 0 };
	return (struct dac_range){ .start = top - THREAD_RED_ZONE, .end = managed->stack_high };
}

uint64_t runtime_state_heap_bytes(const struct runtime_state *state)
{
	uint64_t bytes = 0;
	VEC_FOR_EACH (segment, &state->segments)
		bytes += segment->end - segment->start;
	return bytes;
}

void runtime_state_deinit(struct runtime_state *state)
{
	range_vec_deinit(&state->segments);
	range_vec_deinit(&state->finalization);
	range_vec_deinit(&state->allocations);
	dac_thread_vec_deinit(&state->threads);
	dac_handle_vec_deinit(&state->handles);
	dac_monitor_vec_deinit(&state->monitors);
	u64_vec_deinit(&state->thread_storage);
}
