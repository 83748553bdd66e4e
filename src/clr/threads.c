// From walked stacks and sync blocks to the snapshot's threads and monitors.
#include "clr/stack_walk.h"

// A lock that nobody has waited for is only in the word before its object.
#define HEADER_BEFORE_OBJECT 4
#define HEADER_IS_HASH_OR_SYNC_BLOCK 0x08000000u
#define HEADER_OWNER_MASK 0xffffu
#define HEADER_OWNER_MASK_OF_6 0x3ffu
// A sync block begins with its lock.
#define LOCK_SIZE 64

static uint32_t managed_id_of(const struct runtime_state *state, uint64_t address)
{
	VEC_FOR_EACH (thread, &state->threads)
		if (thread->address == address)
			return thread->managed_id;
	return 0;
}

static void add_contended_monitors(struct heap *heap)
{
	VEC_FOR_EACH (found, &heap->state->monitors) {
		struct monitor monitor = { object_index_node(&heap->index, found->object),
					   managed_id_of(heap->state, found->owner), (uint32_t)found->waiter_count };
		if (monitor.node != NODE_NONE)
			monitor_vec_push(&heap->snapshot->threads.monitors, monitor);
	}
}

/** Whoever holds a lock keeps its object in a frame, to release it. So only those objects are looked at. */
static void add_thin_monitors(struct heap *heap, const struct stack_walk *walk)
{
	uint32_t owner_mask = heap->runtime->major == 6 ? HEADER_OWNER_MASK_OF_6 : HEADER_OWNER_MASK;
	AUTO(map_deinit) struct map seen = { 0 };
	VEC_FOR_EACH (thread, &walk->threads) {
		VEC_FOR_EACH (reference, &thread->references) {
			if (!map_add(&seen, reference->node))
				continue;
			uint32_t header = memory_u32(&heap->image->memory, reference->address - HEADER_BEFORE_OBJECT);
			if (!(header & HEADER_IS_HASH_OR_SYNC_BLOCK) && header & owner_mask)
				monitor_vec_push(&heap->snapshot->threads.monitors,
						 (struct monitor){ reference->node, header & owner_mask, 0 });
		}
	}
}

/** The runtime lists no waiters, but the native code in which one waits has a pointer to the lock. */
static void add_locks_in_native_code(struct heap *heap, const struct walked_thread *thread, uint32_t frame)
{
	AUTO(u64_vec_deinit) struct u64_vec words = { 0 };
	thread_list_registers(thread->native, &words);
	struct dac_range stack = runtime_stack_in_use(thread->managed, thread->native);
	for (uint64_t at = stack.start, word; stack_next_word(heap->image, &at, stack.end, &word); at += WORD_SIZE) {
		const struct walked_frame *owner = walked_frame_at(thread, at);
		if (owner && !owner->is_runtimes)
			break;
		u64_vec_push(&words, word);
	}
	AUTO(map_deinit) struct map seen = { 0 };
	VEC_FOR_EACH (word, &words) {
		const struct dac_monitor *monitor = VEC_FLOOR(&heap->state->monitors, *word);
		if (!monitor || *word - monitor->sync_block >= LOCK_SIZE || !monitor->waiter_count)
			continue;
		uint32_t node = object_index_node(&heap->index, monitor->object);
		if (node != NODE_NONE && map_add(&seen, node))
			frame_reference_vec_push(&heap->snapshot->threads.references,
						 (struct frame_reference){ frame, node, true });
	}
}

/** Leaves out the runtime's frames that stand for no method. @shown gets, by number, the frame that stands for each. */
static void add_frames(struct snapshot_threads *threads, const struct stack_walk *walk,
		       const struct walked_thread *thread, uint32_t *shown)
{
	VEC_FOR_EACH (frame, &thread->frames)
		shown[frame->number] = frame->method;
	for (size_t number = 0; number < thread->frames.count; number++) {
		const struct frame *method = &walk->methods[shown[number]];
		const char *parameters = walk->parameters[shown[number]];
		shown[number] = (uint32_t)threads->frames.count;
		if (!method->function)
			continue;
		frame_vec_push(&threads->frames, *method);
		text_vec_push(&threads->parameters, parameters ? parameters : "");
	}
}

static void add_thread(struct heap *heap, const struct stack_walk *walk, const struct walked_thread *walked)
{
	struct snapshot_threads *threads = &heap->snapshot->threads;
	const struct dac_thread *managed = walked->managed;
	struct managed_thread thread = {
		.id = managed->id,
		.managed_id = managed->managed_id,
		.flags = (managed->background ? THREAD_BACKGROUND : 0) |
			 (managed->pool_worker ? THREAD_POOL_WORKER : 0) | (managed->finalizer ? THREAD_FINALIZER : 0) |
			 (managed->cooperative ? THREAD_COOPERATIVE : 0) |
			 (thread_is_in_system_call(walked->native, &heap->image->memory) ? THREAD_IN_SYSTEM_CALL : 0) |
			 (walked->lacks_frames ? THREAD_STACK_INCOMPLETE : 0),
		.exception = walked->is_throwing ? object_index_node(&heap->index, managed->last_thrown) : NODE_NONE,
		.first_frame = (uint32_t)threads->frames.count,
	};
	AUTO(drop_memory) uint32_t *shown = xcalloc(walked->frames.count + 1, sizeof(*shown));
	add_frames(threads, walk, walked, shown);
	thread.frame_count = (uint32_t)threads->frames.count - thread.first_frame;
	managed_thread_vec_push(&threads->threads, thread);
	if (!thread.frame_count)
		return;

	VEC_FOR_EACH (reference, &walked->references) {
		const struct walked_frame *frame = walked_frame_at(walked, reference->place);
		uint32_t index = MIN(shown[frame ? frame->number : 0], (uint32_t)threads->frames.count - 1);
		frame_reference_vec_push(&threads->references,
					 (struct frame_reference){ index, reference->node, reference->conservative });
	}
	if (heap->state->monitors.count)
		add_locks_in_native_code(heap, walked, thread.first_frame);
}

static int compare_references(const void *a, const void *b)
{
	const struct frame_reference *left = a;
	const struct frame_reference *right = b;
	if (left->frame != right->frame)
		return COMPARE(left->frame, right->frame);
	return left->node != right->node ? COMPARE(left->node, right->node)
					 : COMPARE(left->conservative, right->conservative);
}

void threads_describe(struct heap *heap, const struct stack_walk *walk)
{
	struct snapshot_threads *threads = &heap->snapshot->threads;
	threads->known = true;
	VEC_FOR_EACH (thread, &walk->threads)
		add_thread(heap, walk, thread);
	frame_reference_vec_sort(&threads->references, compare_references);
	add_contended_monitors(heap);
	add_thin_monitors(heap, walk);
}
