// The threads of the wait graph: what each waits for, and which thread owns or runs that.
//
// The runtime keeps no list of a lock's waiters. But a waiting thread refers to its object from the frames of the wait,
// so the object is the one there that fits. Where several do, the thread is marked as doubtful.
#include "analysis/waits/wait_graph.h"
#include "model/values.h"

// Past the frames of a wait, its object may still be in the caller's, behind a wrapper or two that the JIT kept.
#define CALLER_FRAMES 3

struct tying {
	struct wait_graph *graph;
	const struct sync_heap *heap;
	const struct snapshot_threads *threads;
	struct map by_id, by_managed_id; // threads
	struct map monitors;             // by node
	struct map wait_handles;         // by the node of the SafeWaitHandle inside
	struct map current_tasks;        // nodes, by thread
	uint32_t *untied;                // by monitor: its waiters that have not been found yet
	uint32_t *first_reference;       // by frame, and one more
};

static void tying_deinit(struct tying *tying)
{
	map_deinit(&tying->by_id);
	map_deinit(&tying->by_managed_id);
	map_deinit(&tying->monitors);
	map_deinit(&tying->wait_handles);
	map_deinit(&tying->current_tasks);
	free(tying->untied);
	free(tying->first_reference);
}

static void index_threads(struct tying *tying)
{
	const struct snapshot_threads *threads = tying->threads;
	for (uint32_t i = 0; i < threads->threads.count; i++) {
		map_put(&tying->by_id, threads->threads.items[i].id, i);
		map_put(&tying->by_managed_id, threads->threads.items[i].managed_id, i);
	}
	tying->untied = xcalloc(threads->monitors.count + 1, sizeof(*tying->untied));
	for (uint32_t i = 0; i < threads->monitors.count; i++) {
		map_put(&tying->monitors, threads->monitors.items[i].node, i);
		tying->untied[i] = threads->monitors.items[i].waiter_count;
	}
	tying->first_reference = xcalloc(threads->frames.count + 1, sizeof(*tying->first_reference));
	for (uint32_t frame = 0, at = 0; frame <= threads->frames.count; frame++) {
		while (at < threads->references.count && threads->references.items[at].frame < frame)
			at++;
		tying->first_reference[frame] = at;
	}
}

static void name_thread(struct tying *tying, uint32_t node)
{
	uint32_t thread = map_get(&tying->by_managed_id, (uint64_t)sync_read(tying->heap, node, SYNC_ID));
	uint32_t name = sync_follow(tying->heap, node, SYNC_TEXT);
	AUTO(buffer_deinit) struct buffer text = { 0 };
	if (thread != MAP_ABSENT && name != NODE_NONE && values_read_string(tying->heap->snapshot, name, &text))
		tying->graph->threads[thread].name = string_pool_add(&tying->graph->strings, buffer_text(&text));
}

static void index_objects(struct tying *tying)
{
	const struct sync_heap *heap = tying->heap;
	AUTO(map_deinit) struct map in_frames = { 0 };
	VEC_FOR_EACH (reference, &tying->threads->references)
		map_add(&in_frames, reference->node);
	for (uint32_t node = 0; node < heap->snapshot->graph.node_count; node++) {
		enum sync_kind kind = sync_kind_of(heap, node);
		if (kind == SYNC_THREAD && sync_is_live(heap, node))
			name_thread(tying, node);
		// Optimised code keeps only the inner handle while it waits.
		if (kind == SYNC_WAIT_HANDLE && map_get(&in_frames, sync_follow(heap, node, SYNC_INNER)) != MAP_ABSENT)
			map_put(&tying->wait_handles, sync_follow(heap, node, SYNC_INNER), node);
	}
}

static struct error *set_runner(struct tying *tying, uint32_t node, uint32_t thread)
{
	uint32_t task = wait_graph_waiter_of(tying->graph, node);
	if (task == WAITER_NONE || thread == MAP_ABSENT)
		return NULL;
	const struct waiter *waiter = &tying->graph->waiters[task];
	if (waiter->kind != WAITER_RUNNING || waiter->first_out != WAIT_NONE)
		return NULL;
	return wait_graph_add_wait(tying->graph, task, thread);
}

/** A thread's current task is only its innermost. Async methods, and tasks that run others, are found by frame. */
static struct error *find_runners(struct tying *tying)
{
	VEC_FOR_EACH (root, &tying->heap->snapshot->roots) {
		if (root->kind != ROOT_THREAD_STATIC || strcmp(root->name, KNOWN_CURRENT_TASK_ROOT) != 0)
			continue;
		uint32_t thread = map_get(&tying->by_id, root->thread_id);
		map_put(&tying->current_tasks, thread, root->node);
		TRY(set_runner(tying, root->node, thread));
	}
	for (uint32_t thread = 0; thread < tying->graph->thread_count; thread++) {
		const struct managed_thread *managed = wait_graph_thread(tying->graph, thread);
		uint32_t end = tying->first_reference[managed->first_frame + managed->frame_count];
		for (uint32_t i = tying->first_reference[managed->first_frame]; i < end; i++) {
			const struct frame_reference *reference = &tying->threads->references.items[i];
			if (!reference->conservative &&
			    known_frame_runs_task(&tying->threads->frames.items[reference->frame]))
				TRY(set_runner(tying, reference->node, thread));
		}
	}
	return NULL;
}

/** The method of the task that @thread is running, or NULL. */
static const char *current_method(const struct tying *tying, uint32_t thread)
{
	uint32_t node = map_get(&tying->current_tasks, thread);
	uint32_t task = node == MAP_ABSENT ? WAITER_NONE : wait_graph_waiter_of(tying->graph, node);
	bool runs = task != WAITER_NONE && tying->graph->waiters[task].kind == WAITER_RUNNING;
	return runs ? sync_action_name(tying->heap, node) : NULL;
}

/** The JIT can inline a hot task's method into the framework. No stack shows it then, but the task still names it. */
static void find_inlined(struct tying *tying, uint32_t thread)
{
	const struct frame *frames = wait_graph_frames(tying->graph, thread);
	uint32_t count = wait_graph_thread(tying->graph, thread)->frame_count, at = 0;
	for (; at < count && !known_frame_runs_task(&frames[at]); at++)
		if (known_frame_is_users(&frames[at]))
			return;
	const char *method = current_method(tying, thread);
	if (at == count || known_frame_resumes_call(&frames[at]) || !method)
		return;
	const struct frame inlined = { method, "", NULL, 0, known_name_is_frameworks(method) };
	if (!known_frame_is_users(&inlined))
		return;
	while (at && known_frame_is_plumbing(&frames[at - 1]))
		at--;
	tying->graph->threads[thread].inlined = inlined;
	tying->graph->threads[thread].inlined_at = at;
}

static bool could_be_awaited(const struct tying *tying, uint32_t thread, uint32_t node)
{
	static const enum sync_kind kinds[ACTIVITY_COUNT] = {
		[ACTIVITY_LOCK] = SYNC_LOCK,
		[ACTIVITY_READ_LOCK] = SYNC_READER_WRITER_LOCK,
		[ACTIVITY_WRITE_LOCK] = SYNC_READER_WRITER_LOCK,
		[ACTIVITY_SEMAPHORE] = SYNC_SEMAPHORE,
		[ACTIVITY_EVENT] = SYNC_EVENT,
		[ACTIVITY_HANDLE] = SYNC_WAIT_HANDLE,
		[ACTIVITY_COLLECTION] = SYNC_BLOCKING_COLLECTION,
	};
	uint32_t own_id = wait_graph_thread(tying->graph, thread)->managed_id;
	enum thread_activity activity = tying->graph->threads[thread].how.activity;
	enum sync_kind kind = sync_kind_of(tying->heap, node);
	uint32_t monitor = map_get(&tying->monitors, node);
	switch (activity) {
	case ACTIVITY_MONITOR:
		return monitor != MAP_ABSENT && tying->untied[monitor] &&
		       tying->threads->monitors.items[monitor].owner != own_id;
	case ACTIVITY_PULSE:
		return monitor == MAP_ABSENT || tying->threads->monitors.items[monitor].owner != own_id;
	case ACTIVITY_TASK:
		return kind == SYNC_TASK_EVENT && wait_graph_waiter_of(tying->graph, node) != WAITER_NONE;
	case ACTIVITY_JOIN:
		return kind == SYNC_THREAD && sync_read(tying->heap, node, SYNC_ID) != own_id;
	default:
		return kind != SYNC_NONE && kind == kinds[activity];
	}
}

struct candidates {
	uint32_t first; // the likeliest, or NODE_NONE
	bool several;
};

/** It has no other use than to be locked. */
static bool is_plain_object(const struct tying *tying, uint32_t node)
{
	return strcmp(snapshot_type_of(tying->heap->snapshot, node)->name, "System.Object") == 0;
}

static struct candidates find_candidates(const struct tying *tying, uint32_t thread, uint32_t frames, bool precise)
{
	const struct managed_thread *managed = wait_graph_thread(tying->graph, thread);
	uint32_t end = tying->first_reference[managed->first_frame + MIN(frames, managed->frame_count)];
	struct candidates found = { NODE_NONE, false };
	for (uint32_t i = tying->first_reference[managed->first_frame]; i < end; i++) {
		const struct frame_reference *reference = &tying->threads->references.items[i];
		uint32_t node = map_get(&tying->wait_handles, reference->node);
		if (node == MAP_ABSENT)
			node = reference->node;
		if ((precise && reference->conservative) || !could_be_awaited(tying, thread, node))
			continue;
		found.several |= found.first != NODE_NONE && found.first != node;
		if (found.first == NODE_NONE || (!is_plain_object(tying, found.first) && is_plain_object(tying, node)))
			found.first = node;
	}
	return found;
}

/** Unless @guess, it leaves a thread with several candidates for later: tying the others may rule some out. */
static void find_object(struct tying *tying, uint32_t thread, bool guess)
{
	struct waiter *waiter = &tying->graph->waiters[thread];
	struct known_wait how = tying->graph->threads[thread].how;
	if (waiter->node != NODE_NONE || !activity_is_blocked(how.activity))
		return;
	struct candidates found = find_candidates(tying, thread, how.frame_count, true);
	// A wait that was inlined has its variables in its caller's frame.
	if (found.first == NODE_NONE)
		found = find_candidates(tying, thread, how.frame_count + 1, true);
	if (found.first == NODE_NONE) {
		found = find_candidates(tying, thread, how.frame_count + CALLER_FRAMES, false);
		// Any object can be waited on, so being the only one in sight proves nothing.
		found.several |= how.activity == ACTIVITY_PULSE;
	}
	if (found.first == NODE_NONE || (found.several && !guess))
		return;
	waiter->node = found.first;
	waiter->doubtful = found.several;
	if (how.activity == ACTIVITY_MONITOR && !found.several)
		tying->untied[map_get(&tying->monitors, found.first)]--;
}

/** @id is 0 or less if the lock has no such owner. */
static struct error *wait_for_owner(struct tying *tying, uint32_t thread, const struct map *threads, int64_t id)
{
	uint32_t owner = id > 0 ? map_get(threads, (uint64_t)id) : thread;
	if (owner == MAP_ABSENT)
		tying->graph->waiters[thread].abandoned = true;
	return owner == MAP_ABSENT || owner == thread ? NULL : wait_graph_add_wait(tying->graph, thread, owner);
}

/** Each thread keeps its own list of the locks that it reads under. */
static struct error *wait_for_readers(struct tying *tying, uint32_t thread, int64_t lock_id)
{
	const struct sync_heap *heap = tying->heap;
	VEC_FOR_EACH (root, &heap->snapshot->roots) {
		if (root->kind != ROOT_THREAD_STATIC || strcmp(root->name, KNOWN_READER_COUNTS_ROOT) != 0)
			continue;
		AUTO(map_deinit) struct map seen = { 0 };
		for (uint32_t node = root->node; node != NODE_NONE && map_add(&seen, node);
		     node = sync_follow(heap, node, SYNC_NEXT))
			if (sync_read(heap, node, SYNC_ID) == lock_id && sync_read(heap, node, SYNC_COUNT) > 0)
				TRY(wait_for_owner(tying, thread, &tying->by_id, root->thread_id));
	}
	return NULL;
}

/** Without a writer, a writer waits for the readers. So, behind that writer, does a reader. */
static struct error *wait_at_reader_writer_lock(struct tying *tying, uint32_t thread, uint32_t lock)
{
	int64_t writer = sync_read(tying->heap, lock, SYNC_OWNER);
	if (writer > 0)
		return wait_for_owner(tying, thread, &tying->by_managed_id, writer);
	TRY(wait_for_owner(tying, thread, &tying->by_managed_id, sync_read(tying->heap, lock, SYNC_UPGRADER)));
	return wait_for_readers(tying, thread, sync_read(tying->heap, lock, SYNC_ID));
}

static struct error *add_waits(struct tying *tying, uint32_t thread)
{
	struct wait_graph *graph = tying->graph;
	uint32_t node = graph->waiters[thread].node;
	if (node == NODE_NONE)
		return NULL;
	switch (graph->threads[thread].how.activity) {
	case ACTIVITY_MONITOR:
		return wait_for_owner(tying, thread, &tying->by_managed_id,
				      tying->threads->monitors.items[map_get(&tying->monitors, node)].owner);
	case ACTIVITY_LOCK:
		return wait_for_owner(tying, thread, &tying->by_id, sync_read(tying->heap, node, SYNC_OWNER));
	case ACTIVITY_READ_LOCK:
	case ACTIVITY_WRITE_LOCK:
		return wait_at_reader_writer_lock(tying, thread, node);
	case ACTIVITY_TASK:
		return wait_graph_add_wait(graph, thread, wait_graph_waiter_of(graph, node));
	case ACTIVITY_JOIN: {
		uint32_t joined = map_get(&tying->by_managed_id, (uint64_t)sync_read(tying->heap, node, SYNC_ID));
		return joined == MAP_ABSENT ? NULL : wait_graph_add_wait(graph, thread, joined);
	}
	default:
		return NULL;
	}
}

struct error *wait_graph_tie_threads(struct wait_graph *graph)
{
	if (!graph->thread_count)
		return NULL;
	AUTO(tying_deinit)
	struct tying tying = { .graph = graph, .heap = &graph->heap, .threads = &graph->heap.snapshot->threads };
	index_threads(&tying);
	index_objects(&tying);
	TRY(find_runners(&tying));
	for (uint32_t i = 0; i < graph->thread_count; i++) {
		const struct managed_thread *thread = wait_graph_thread(graph, i);
		if (!(thread->flags & THREAD_COOPERATIVE))
			graph->threads[i].how = known_wait_of(wait_graph_frames(graph, i), thread->frame_count);
		if (!thread->frame_count && thread->flags & THREAD_STACK_INCOMPLETE)
			graph->threads[i].how.activity = ACTIVITY_NATIVE;
		find_inlined(&tying, i);
		find_object(&tying, i, false);
	}
	for (uint32_t i = 0; i < graph->thread_count; i++) {
		find_object(&tying, i, true);
		TRY(add_waits(&tying, i));
	}
	return NULL;
}
