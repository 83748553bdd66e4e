#include "analysis/waits/thread_pool.h"

#include "base/big_array.h"

struct queue_reader {
	struct thread_pool *pool;
	const struct wait_graph *graph;
	struct map rows; // by a name's address
	uint64_t *seen;  // segments, by node
};

static void queue_reader_deinit(struct queue_reader *reader)
{
	map_deinit(&reader->rows);
	drop_big_array(&reader->seen);
}

static const char *name_work(const struct wait_graph *graph, uint32_t node)
{
	uint32_t waiter = wait_graph_waiter_of(graph, node);
	if (waiter != WAITER_NONE && waiter_is_call(&graph->waiters[waiter]))
		return graph->calls.items[graph->waiters[waiter].frame].function;
	const char *method = sync_action_name(&graph->heap, node);
	return method ? method : snapshot_type_of(graph->heap.snapshot, node)->name;
}

/** A queue clears a slot when its item is taken, so the references that are left are the items. */
static void read_items(struct queue_reader *reader, uint32_t holder)
{
	const struct graph *objects = &reader->graph->heap.snapshot->graph;
	uint32_t array = sync_follow(&reader->graph->heap, holder, SYNC_INNER);
	if (array == NODE_NONE)
		return;
	FOR_EACH_EDGE (edge, objects, array) {
		const char *name = name_work(reader->graph, objects->edge_target[edge]);
		uint32_t *row = map_entry(&reader->rows, (uintptr_t)name);
		if (*row == MAP_ABSENT) {
			*row = (uint32_t)reader->pool->queue.count;
			queued_work_vec_push(&reader->pool->queue, (struct queued_work){ 0, name });
		}
		reader->pool->queue.items[*row].count++;
		reader->pool->queued++;
	}
}

static void read_shared_queue(struct queue_reader *reader, uint32_t queue)
{
	const struct sync_heap *heap = &reader->graph->heap;
	if (sync_kind_of(heap, queue) != SYNC_SHARED_QUEUE)
		return;
	for (uint32_t segment = sync_follow(heap, queue, SYNC_NEXT);
	     segment != NODE_NONE && !bitset_has(reader->seen, segment);
	     segment = sync_follow(heap, segment, SYNC_NEXT)) {
		bitset_add(reader->seen, segment);
		read_items(reader, segment);
	}
}

/** Which queues there are differs between runtimes. All are fields of one object, or in an array there. */
static void read_shared_queues(struct queue_reader *reader, uint32_t holder)
{
	const struct snapshot *snapshot = reader->graph->heap.snapshot;
	FOR_EACH_EDGE (edge, &snapshot->graph, holder) {
		uint32_t member = snapshot->graph.edge_target[edge];
		read_shared_queue(reader, member);
		if (snapshot_type_of(snapshot, member)->shape == SHAPE_ARRAY)
			FOR_EACH_EDGE (element, &snapshot->graph, member)
				read_shared_queue(reader, snapshot->graph.edge_target[element]);
	}
}

static void read_sizes(struct thread_pool *pool, const struct sync_heap *heap, uint32_t node)
{
	pool->exists = true;
	pool->threads = POOL_THREAD_COUNT(sync_read(heap, node, SYNC_STATE));
	pool->least_threads = (uint32_t)sync_read(heap, node, SYNC_COUNT);
	pool->most_threads = (uint32_t)sync_read(heap, node, SYNC_MOST);
}

static int compare_work(const void *left, const void *right)
{
	const struct queued_work *a = left, *b = right;
	return a->count != b->count ? COMPARE(b->count, a->count) : strcmp(a->name, b->name);
}

static bool is_worker(const struct managed_thread *managed, const struct frame *frames)
{
	for (uint32_t i = managed->frame_count; frames && i--;)
		if (known_frame_is_pool_worker(&frames[i]))
			return true;
	return managed->flags & THREAD_POOL_WORKER && managed->flags & THREAD_STACK_INCOMPLETE;
}

bool thread_is_pool_worker(const struct wait_graph *graph, uint32_t thread)
{
	return is_worker(wait_graph_thread(graph, thread), wait_graph_frames(graph, thread));
}

uint32_t thread_pool_count_blocked(const struct snapshot_threads *threads)
{
	uint32_t count = 0;
	VEC_FOR_EACH (thread, &threads->threads) {
		if (!thread->frame_count || thread->flags & THREAD_COOPERATIVE)
			continue;
		const struct frame *frames = &threads->frames.items[thread->first_frame];
		count += is_worker(thread, frames) &&
			 activity_is_blocked(known_wait_of(frames, thread->frame_count).activity);
	}
	return count;
}

struct error *thread_pool_init(struct thread_pool *pool, const struct wait_graph *graph)
{
	*pool = (struct thread_pool){ 0 };
	const struct sync_heap *heap = &graph->heap;
	AUTO(queue_reader_deinit) struct queue_reader reader = { .pool = pool, .graph = graph };
	TRY(BIG_ARRAY_CREATE(&reader.seen, bitset_words(heap->snapshot->graph.node_count)));
	for (uint32_t node = 0; node < heap->snapshot->graph.node_count; node++) {
		enum sync_kind kind = sync_is_live(heap, node) ? sync_kind_of(heap, node) : SYNC_NONE;
		if (kind == SYNC_POOL)
			read_sizes(pool, heap, node);
		else if (kind == SYNC_POOL_QUEUES)
			read_shared_queues(&reader, node);
		else if (kind == SYNC_LOCAL_QUEUE)
			read_items(&reader, node);
	}
	queued_work_vec_sort(&pool->queue, compare_work);

	for (uint32_t thread = 0; thread < graph->thread_count; thread++) {
		pool->blocked += thread_is_blocked_worker(graph, thread);
		pool->idle +=
			thread_is_pool_worker(graph, thread) && graph->threads[thread].how.activity == ACTIVITY_IDLE;
	}
	// Below its minimum, the pool starts a thread at once.
	pool->starved = pool->queued && pool->blocked >= pool->least_threads && 2 * pool->blocked > pool->threads;
	return NULL;
}

void thread_pool_deinit(struct thread_pool *pool)
{
	queued_work_vec_deinit(&pool->queue);
}
