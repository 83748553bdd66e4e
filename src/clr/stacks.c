// Roots on threads' stacks.
//
// The DAC knows a frame's references only at the points where a GC could stop it, and leaves them out elsewhere
// without a word. So every word of a running thread that points into an object is a root too, labelled conservative.
#include "clr/heap.h"

// On .NET 6 the DAC also misses references of threads that are not running.
#define FIRST_PRECISE_MAJOR 7
#define NO_METHOD UINT32_MAX

/** A root whose method has yet to be named. */
struct local {
	uint32_t node, thread_id;
	uint32_t method; // an index into the questions, or NO_METHOD
	bool conservative;
};
DEFINE_VEC(local_vec, struct local);
DEFINE_VEC(dac_frame_vec, struct dac_frame);

struct stacks {
	struct heap *heap;
	struct dac_thread_vec walked, scanned;
	struct local_vec locals;
	struct map held; // thread id and node
	struct question_vec methods;
	struct map method_indices;
	size_t unwalked;
};

static void stacks_deinit(struct stacks *stacks)
{
	dac_thread_vec_deinit(&stacks->walked);
	dac_thread_vec_deinit(&stacks->scanned);
	local_vec_deinit(&stacks->locals);
	map_deinit(&stacks->held);
	question_vec_deinit(&stacks->methods);
	map_deinit(&stacks->method_indices);
}

static uint32_t method_index(struct stacks *stacks, struct dac_question method)
{
	if (!method.subject)
		return NO_METHOD;
	uint32_t *index = map_entry(&stacks->method_indices, method.subject);
	if (*index == MAP_ABSENT) {
		*index = (uint32_t)stacks->methods.count;
		question_vec_push(&stacks->methods, method);
	}
	return *index;
}

static void add_local(struct stacks *stacks, uint32_t thread_id, struct dac_stack_reference reference,
		      bool conservative)
{
	struct heap_object object;
	if (!object_index_find(&stacks->heap->index, reference.pointer, &object))
		return;
	bool is_new = map_add(&stacks->held, (uint64_t)thread_id << 32 | object.node);
	if (is_new || !conservative)
		local_vec_push(&stacks->locals, (struct local){ object.node, thread_id,
								method_index(stacks, reference.method), conservative });
}

static void take_references(void *context, size_t index, struct reader *answer, bool succeeded)
{
	struct stacks *stacks = context;
	const struct dac_thread *thread = &stacks->walked.items[index];
	for (struct dac_stack_reference reference; DAC_NEXT(answer, &reference);)
		add_local(stacks, thread->id, reference, false);
	stacks->unwalked += !succeeded && !thread->cooperative;
	if (!succeeded || thread->cooperative || stacks->heap->runtime->major < FIRST_PRECISE_MAJOR)
		dac_thread_vec_push(&stacks->scanned, *thread);
}

static void scan_thread(void *context, size_t index, struct reader *answer, bool succeeded)
{
	(void)succeeded;
	struct stacks *stacks = context;
	struct image *image = stacks->heap->image;
	const struct dac_thread *managed = &stacks->scanned.items[index];
	const struct thread *thread = thread_find(&image->threads, managed->id);
	AUTO(dac_frame_vec_deinit) struct dac_frame_vec frames = { 0 };
	for (struct dac_frame frame; DAC_NEXT(answer, &frame);)
		dac_frame_vec_push(&frames, frame);
	dac_frame_vec_sort(&frames, compare_leading_u64);

	// A thread that is handling a signal on another stack may have its frames anywhere on its own.
	struct dac_range stack = runtime_stack_in_use(managed, thread);
	if (!stack.start)
		stack = (struct dac_range){ managed->stack_high -
						    MIN(managed->stack_high - managed->stack_low, MOST_STACK),
					    managed->stack_high, 0 };
	for (uint64_t address = align_up(stack.start, WORD_SIZE); address < stack.end; address += WORD_SIZE) {
		const struct dac_frame *frame = VEC_FLOOR(&frames, address);
		struct dac_stack_reference word = { .method = { frame ? frame->code : 0, DAC_METHOD_BY_CODE } };
		if (image_read_own(image, address, &word.pointer, WORD_SIZE) == WORD_SIZE)
			add_local(stacks, managed->id, word, true);
	}

	AUTO(u64_vec_deinit) struct u64_vec registers = { 0 };
	thread_list_registers(thread, &registers);
	VEC_FOR_EACH (value, &registers) {
		struct dac_stack_reference word = { *value, { thread_instruction_pointer(thread), 0 } };
		add_local(stacks, managed->id, word, true);
	}
}

static struct error *ask_about(struct stacks *stacks, const struct dac_thread_vec *threads,
			       enum dac_operation operation, dac_answer_handler *handler)
{
	AUTO(question_vec_deinit) struct question_vec questions = { 0 };
	VEC_FOR_EACH (thread, threads)
		question_vec_push(&questions, (struct dac_question){ thread->id, 0 });
	return dac_ask_each(stacks->heap->dac, operation, &questions, handler, stacks);
}

static struct error *add_roots(struct stacks *stacks)
{
	struct snapshot *snapshot = stacks->heap->snapshot;
	AUTO(drop_memory) struct method *methods = xcalloc(stacks->methods.count + 1, sizeof(*methods));
	TRY(methods_name(stacks->heap, &stacks->methods, methods));
	VEC_FOR_EACH (local, &stacks->locals) {
		struct method method =
			local->method == NO_METHOD ? (struct method){ NULL, true } : methods[local->method];
		const char *doubt = local->conservative ? " (conservative)" : "";
		struct root root = {
			.name = method.name
					? string_pool_format(&snapshot->strings, "local in %s%s", method.name, doubt)
					: string_pool_format(&snapshot->strings, "thread stack%s", doubt),
			.node = local->node,
			.thread_id = local->thread_id,
			.kind = local->conservative ? ROOT_CONSERVATIVE : ROOT_LOCAL,
			.in_framework = method.in_framework,
		};
		root_vec_push(&snapshot->roots, root);
	}
	return NULL;
}

struct error *stacks_read(struct heap *heap)
{
	AUTO(stacks_deinit) struct stacks stacks = { .heap = heap };
	VEC_FOR_EACH (thread, &heap->state->threads)
		if (thread->id && thread_find(&heap->image->threads, thread->id))
			dac_thread_vec_push(&stacks.walked, *thread);
	if (!stacks.walked.count)
		snapshot_warn(heap->snapshot,
			      "none of the runtime's threads was found, so objects that only locals hold look dead");
	TRY(ask_about(&stacks, &stacks.walked, DAC_STACK_REFERENCES, take_references));
	TRY(ask_about(&stacks, &stacks.scanned, DAC_STACK_FRAMES, scan_thread));
	if (stacks.unwalked)
		snapshot_warn(
			heap->snapshot,
			"the runtime could not walk the stacks of %zu threads; every word on them counts as a root",
			stacks.unwalked);
	return add_roots(&stacks);
}
