#include "clr/stack_walk.h"

// On .NET 6 the DAC also misses references of threads that are not running.
#define FIRST_PRECISE_MAJOR 7

static uint32_t method_index(struct stack_walk *walk, struct dac_question method)
{
	if (!method.subject)
		return METHOD_NONE;
	uint32_t *index = map_entry(&walk->method_indices, method.subject << 2 | (method.detail & 3));
	if (*index == MAP_ABSENT) {
		*index = (uint32_t)walk->questions.count;
		question_vec_push(&walk->questions, method);
	}
	return *index;
}

/** A frame and its references ask alike, so that both get the name that a second try finds. */
static uint32_t method_of_frame(struct stack_walk *walk, const struct walked_thread *thread, struct dac_question method)
{
	if (method.subject && method.detail != DAC_METHOD_BY_FRAME && walk->heap->wants_threads) {
		// A return address lies just past its call, and can be on the next line.
		method.subject -= method.subject != thread_instruction_pointer(thread->native);
		method.detail = DAC_METHOD_BY_CODE_WITH_OFFSET;
	}
	return method_index(walk, method);
}

static void take_references(void *context, size_t index, struct reader *answer, bool succeeded)
{
	struct stack_walk *walk = context;
	struct walked_thread *thread = &walk->threads.items[walk->asked.items[index]];
	for (struct dac_stack_reference reference; DAC_NEXT(answer, &reference);) {
		struct heap_object object;
		if (object_index_find(&walk->heap->index, reference.pointer, &object))
			walked_reference_vec_push(
				&thread->references,
				(struct walked_reference){ reference.frame.place, object.address, object.node,
							   method_of_frame(walk, thread, reference.frame.method),
							   false });
	}
	thread->lacks_frames = !succeeded && !thread->managed->cooperative;
	thread->is_scanned =
		!succeeded || thread->managed->cooperative || walk->heap->runtime->major < FIRST_PRECISE_MAJOR;
}

static void take_frames(void *context, size_t index, struct reader *answer, bool succeeded)
{
	struct stack_walk *walk = context;
	struct walked_thread *thread = &walk->threads.items[walk->asked.items[index]];
	thread->is_throwing = reader_u32(answer);
	thread->lacks_frames |= !succeeded;
	for (struct dac_frame frame; DAC_NEXT(answer, &frame);) {
		bool is_runtimes = frame.method.detail == DAC_METHOD_BY_FRAME;
		uint32_t method = method_of_frame(walk, thread, frame.method);
		uint32_t number = (uint32_t)thread->frames.count;
		if (method != METHOD_NONE)
			walked_frame_vec_push(&thread->frames,
					      (struct walked_frame){ frame.place, method, number, is_runtimes });
	}
	walked_frame_vec_sort(&thread->frames, compare_leading_u64);
}

const struct walked_frame *walked_frame_at(const struct walked_thread *thread, uint64_t place)
{
	// The runtime's frame for a P/Invoke lies in the middle of its caller's.
	const struct walked_frame *frame = VEC_FLOOR(&thread->frames, place);
	while (frame && frame->is_runtimes && frame->place != place)
		frame = frame > thread->frames.items ? frame - 1 : NULL;
	return frame;
}

bool stack_next_word(const struct image *image, uint64_t *place, uint64_t end, uint64_t *word)
{
	for (end = MIN(end, UINT64_MAX - 2 * WORD_SIZE); (*place = image_next_own(image, *place)) < end; ++*place) {
		*place = align_up(*place, WORD_SIZE);
		if (*place < end && image_read_own(image, *place, word, sizeof(*word)) == sizeof(*word))
			return true;
	}
	return false;
}

static void add_word(const struct stack_walk *walk, struct walked_thread *thread, struct map *held, uint64_t word,
		     struct walked_reference reference)
{
	struct heap_object object;
	if (!object_index_find(&walk->heap->index, word, &object) || !map_add(held, object.node))
		return;
	reference.address = object.address;
	reference.node = object.node;
	reference.conservative = true;
	walked_reference_vec_push(&thread->references, reference);
}

static void scan_conservatively(struct stack_walk *walk, struct walked_thread *thread)
{
	AUTO(map_deinit) struct map held = { 0 };
	VEC_FOR_EACH (reference, &thread->references)
		map_add(&held, reference->node);

	// A thread that is handling a signal on another stack may have its frames anywhere on its own.
	const struct dac_thread *managed = thread->managed;
	struct dac_range stack = runtime_stack_in_use(managed, thread->native);
	if (!stack.start) {
		stack.end = managed->stack_high;
		stack.start = stack.end - MIN(stack.end - managed->stack_low, MOST_STACK);
	}
	const struct image *image = walk->heap->image;
	for (uint64_t place = stack.start, word; stack_next_word(image, &place, stack.end, &word); place += WORD_SIZE) {
		if (!word)
			continue;
		const struct walked_frame *frame = walked_frame_at(thread, place);
		add_word(walk, thread, &held, word,
			 (struct walked_reference){ .place = place, .method = frame ? frame->method : METHOD_NONE });
	}

	AUTO(u64_vec_deinit) struct u64_vec registers = { 0 };
	thread_list_registers(thread->native, &registers);
	uint32_t running = method_index(
		walk, (struct dac_question){ thread_instruction_pointer(thread->native), DAC_METHOD_BY_CODE });
	VEC_FOR_EACH (value, &registers)
		add_word(walk, thread, &held, *value, (struct walked_reference){ .method = running });
}

static struct error *ask_about_threads(struct stack_walk *walk, bool all, enum dac_operation operation,
				       dac_answer_handler *handler)
{
	AUTO(question_vec_deinit) struct question_vec questions = { 0 };
	walk->asked.count = 0;
	VEC_FOR_EACH (thread, &walk->threads) {
		if (!all && !thread->is_scanned)
			continue;
		u32_vec_push(&walk->asked, (uint32_t)(thread - walk->threads.items));
		question_vec_push(&questions, (struct dac_question){ thread->managed->id, 0 });
	}
	return dac_ask_each(walk->heap->dac, operation, &questions, handler, walk);
}

/** The target's memory without its objects. */
struct outside_heap {
	struct memory memory;
	struct heap *heap;
};

static size_t read_outside_heap(struct memory *memory, uint64_t address, void *data, size_t size)
{
	struct heap *heap = CONTAINER_OF(memory, struct outside_heap, memory)->heap;
	struct memory *all = &heap->image->memory;
	// The DAC walks no stack unless it can read the heap's first object.
	const struct segment *segment = object_index_segment(&heap->index, address);
	return segment && address - segment->start > MEMORY_PAGE ? 0 : all->read(all, address, data, size);
}

/** On .NET 6 the DAC walks the heap to resolve each interior pointer. If it cannot, it gives the pointer itself. */
static struct error *ask_for_references(struct stack_walk *walk)
{
	struct heap *heap = walk->heap;
	if (heap->runtime->major >= 8)
		return ask_about_threads(walk, true, DAC_STACK_REFERENCES, take_references);
	struct outside_heap outside = { { read_outside_heap }, heap };
	TRY(dac_look_at(heap->dac, &outside.memory, &heap->image->threads));
	TRY(ask_about_threads(walk, true, DAC_STACK_REFERENCES, take_references));
	return dac_look_at(heap->dac, &heap->image->memory, &heap->image->threads);
}

struct error *stack_walk_init(struct stack_walk *walk, struct heap *heap)
{
	*walk = (struct stack_walk){ .heap = heap };
	VEC_FOR_EACH (managed, &heap->state->threads) {
		const struct thread *native = thread_find(&heap->image->threads, managed->id);
		if (managed->id && native)
			walked_thread_vec_push(&walk->threads,
					       (struct walked_thread){ .managed = managed, .native = native });
	}
	if (!heap->state->threads_only)
		TRY(ask_for_references(walk));
	TRY(ask_about_threads(walk, heap->wants_threads, DAC_STACK_FRAMES, take_frames));
	VEC_FOR_EACH (thread, &walk->threads)
		if (thread->is_scanned)
			scan_conservatively(walk, thread);
	walk->methods = xcalloc(walk->questions.count + 1, sizeof(*walk->methods));
	walk->parameters = xcalloc(walk->questions.count + 1, sizeof(*walk->parameters));
	return methods_name(heap, &walk->questions, walk->methods, walk->parameters);
}

void stack_walk_deinit(struct stack_walk *walk)
{
	VEC_FOR_EACH (thread, &walk->threads) {
		walked_frame_vec_deinit(&thread->frames);
		walked_reference_vec_deinit(&thread->references);
	}
	walked_thread_vec_deinit(&walk->threads);
	free(TAKE(walk->methods));
	free(TAKE(walk->parameters));
	question_vec_deinit(&walk->questions);
	map_deinit(&walk->method_indices);
	u32_vec_deinit(&walk->asked);
}
