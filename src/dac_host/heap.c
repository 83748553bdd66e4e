// Answers about the garbage collector: its state, where its objects lie, and its handles.
#include "dac_host/host.h"

#define GENERATIONS 5 // 0, 1, 2, large and pinned
#define MOST_HEAPS 4096
#define MOST_FILL_POINTERS 16
#define REGION_ALIGNMENT 4096

bool answer_gc_state(struct dac_question question)
{
	(void)question;
	struct gc_data gc = { 0 };
	struct thread_store_data threads = { 0 };
	if (CALL(dac.sos, SOS_GC_DATA, OUT(&gc)) < 0 || CALL(dac.sos, SOS_THREAD_STORE, OUT(&threads)) < 0)
		return false;
	const struct dac_gc_state state = { .walkable = gc.structures_valid != 0,
					    .collecting = threads.collecting != 0 };
	EMIT(state);
	return true;
}

void emit_range(uint64_t start, uint64_t end, uint64_t kind)
{
	const struct dac_range range = { start, end, kind };
	if (start && start <= end)
		EMIT(range);
}

struct heap {
	struct heap_details details;
	struct generation_data generations[GENERATIONS];
	uint64_t fill_pointers[MOST_FILL_POINTERS];
	bool has_regions;
};

/** @address is 0 for the one heap of the workstation GC. The older calls know nothing of the pinned heap. */
static bool read_heap(uint64_t address, struct heap *heap)
{
	uint32_t count;
	if (address)
		return CALL(dac.sos, SOS_SERVER_HEAP_DETAILS, address, OUT(&heap->details)) >= 0 &&
		       CALL(dac.sos8, SOS8_SERVER_GENERATIONS, address, GENERATIONS, OUT(heap->generations),
			    OUT(&count)) == S_OK &&
		       CALL(dac.sos8, SOS8_SERVER_FILL_POINTERS, address, MOST_FILL_POINTERS, OUT(heap->fill_pointers),
			    OUT(&count)) == S_OK;
	return CALL(dac.sos, SOS_HEAP_DETAILS, OUT(&heap->details)) >= 0 &&
	       CALL(dac.sos8, SOS8_GENERATIONS, GENERATIONS, OUT(heap->generations), OUT(&count)) == S_OK &&
	       CALL(dac.sos8, SOS8_FILL_POINTERS, MOST_FILL_POINTERS, OUT(heap->fill_pointers), OUT(&count)) == S_OK;
}

static void emit_segment(const struct heap *heap, uint64_t address, const struct segment_data *segment, int generation)
{
	if (address != heap->details.ephemeral_segment) {
		emit_range(segment->start, segment->allocated,
			   segment->flags & SEGMENT_READ_ONLY ? DAC_RANGE_FROZEN : (uint64_t)generation);
	} else if (heap->has_regions) {
		emit_range(segment->start, heap->details.allocated, (uint64_t)generation);
	} else {
		emit_range(segment->start, heap->generations[1].start, 2);
		emit_range(heap->generations[1].start, heap->generations[0].start, 1);
		emit_range(heap->generations[0].start, heap->details.allocated, 0);
	}
}

typedef void segment_visitor(const struct heap *heap, uint64_t address, const struct segment_data *segment,
			     int generation);

static bool visit_segments(uint64_t heap_address, struct heap *heap, segment_visitor *visit)
{
	*heap = (struct heap){ 0 };
	if (!read_heap(heap_address, heap))
		return false;
	// The version does not tell: libclrgc.so brings segments to runtimes that default to regions.
	heap->has_regions = heap->generations[0].first_segment != heap->generations[1].first_segment;
	for (int generation = heap->has_regions ? 0 : 2; generation < GENERATIONS; generation++) {
		struct segment_data segment = { .next = heap->generations[generation].first_segment };
		struct ring_check ring = { 0 };
		for (uint64_t address; (address = segment.next);) {
			if (ring_closes(&ring, address) || CALL(dac.sos, SOS_SEGMENT_DATA, address, OUT(&segment)) < 0)
				return false;
			visit(heap, address, &segment, generation);
		}
	}
	return true;
}

static bool emit_heap(uint64_t heap_address)
{
	struct heap heap;
	if (!visit_segments(heap_address, &heap, emit_segment))
		return false;
	emit_range(heap.generations[0].allocation_start, heap.generations[0].allocation_end, DAC_RANGE_ALLOCATION);
	// One list for each generation of objects that are merely registered, then two of those that are due.
	emit_range(heap.fill_pointers[GENERATIONS - 1], heap.fill_pointers[GENERATIONS + 1], DAC_RANGE_FINALIZATION);
	return true;
}

static uint64_t heaps[MOST_HEAPS];

/** Fills `heaps`. */
static bool list_heaps(uint32_t *heap_count)
{
	struct gc_data gc = { 0 };
	uint32_t count;
	if (CALL(dac.sos, SOS_GC_DATA, OUT(&gc)) < 0 || gc.heap_count > MOST_HEAPS)
		return false;
	*heap_count = gc.heap_count;
	return !gc.server || CALL(dac.sos, SOS_SERVER_HEAPS, gc.heap_count, OUT(heaps), OUT(&count)) >= 0;
}

static void emit_reservation(const struct heap *heap, uint64_t address, const struct segment_data *segment,
			     int generation)
{
	if (segment->flags & SEGMENT_READ_ONLY) {
		emit_range(segment->start, segment->reserved, DAC_RANGE_FROZEN);
		return;
	}
	// A segment begins with its own header, and a region with just a gap.
	uint64_t start = heap->has_regions ? segment->start - segment->start % REGION_ALIGNMENT : address;
	emit_range(start, segment->reserved, address == heap->details.ephemeral_segment ? 0 : (uint64_t)generation);
}

bool answer_gc_memory(struct dac_question question)
{
	(void)question;
	struct heap heap = { 0 };
	uint32_t heap_count = 0;
	bool complete = list_heaps(&heap_count);
	for (uint32_t i = 0; i < heap_count; i++)
		complete &= visit_segments(heaps[i], &heap, emit_reservation);
	if (heap.has_regions)
		emit_range(heap.details.lowest, heap.details.highest, DAC_RANGE_REGIONS);
	return emit_bookkeeping(&heap.details) && complete;
}

bool answer_layout(struct dac_question question)
{
	(void)question;
	uint64_t globals[5] = { 0 };
	uint32_t heap_count = 0;
	if (!list_heaps(&heap_count) || CALL(dac.sos, SOS_GLOBALS, OUT(globals)) < 0)
		return false;
	const struct dac_known_types types = { .object_array = globals[0], .string = globals[1], .free = globals[4] };
	EMIT(types);
	for (uint32_t i = 0; i < heap_count; i++)
		if (!emit_heap(heaps[i]))
			return false;
	uint64_t start = 0;
	uint64_t end = 0;
	if (dac.sos12 && CALL(dac.sos12, SOS12_GLOBAL_ALLOCATION, OUT(&start), OUT(&end)) >= 0)
		emit_range(start, end, DAC_RANGE_ALLOCATION);
	return true;
}

static void emit_handle(const struct handle_data *data)
{
	// On Linux the DAC calls every ref-counted handle weak, also while native code holds a reference.
	bool strong = data->strong || data->type == DAC_HANDLE_REF_COUNTED;
	if (!strong && data->type != DAC_HANDLE_DEPENDENT && data->type != DAC_HANDLE_WEAK_INTERIOR)
		return;
	const struct dac_handle handle = { target_u64(data->handle), data->secondary, data->type };
	if (handle.object)
		EMIT(handle);
}

bool visit_handles(void (*visit)(const struct handle_data *handle))
{
	static struct handle_data batch[4096];
	RELEASED void *handles = NULL;
	if (CALL(dac.sos, SOS_HANDLES, OUT(&handles)) < 0 || !handles)
		return false;
	for (;;) {
		uint32_t count = 0;
		if (CALL(handles, ENUMERATOR_NEXT, LENGTH(batch), OUT(batch), OUT(&count)) < 0)
			return false;
		if (!count)
			return true;
		for (uint32_t i = 0; i < count && i < LENGTH(batch); i++)
			visit(&batch[i]);
	}
}

bool answer_handles(struct dac_question question)
{
	(void)question;
	bool complete = handle_tables_reveal() && visit_handles(emit_handle);
	handle_tables_restore();
	return complete;
}
