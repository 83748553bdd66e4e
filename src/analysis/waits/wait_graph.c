#include "analysis/waits/wait_graph.h"

#include "base/big_array.h"

#define FIRST_CAPACITY 1024

static struct error *make_room(void *variable, uint32_t count, uint32_t *capacity, size_t item_size)
{
	if (count < *capacity)
		return NULL;
	if (count > GRAPH_MAX_COUNT / 2)
		return error_unsupported("the heap has too many tasks to follow");
	void *larger = NULL, **array = variable;
	TRY(big_array_create(&larger, MAX(2 * count, FIRST_CAPACITY), item_size));
	if (count)
		memcpy(larger, *array, count * item_size);
	big_array_destroy(*array);
	*array = larger;
	*capacity = MAX(2 * count, FIRST_CAPACITY);
	return NULL;
}

struct error *wait_graph_add_waiter(struct wait_graph *graph, enum waiter_kind kind, uint32_t node, uint32_t *ret)
{
	TRY(make_room(&graph->waiters, graph->waiter_count, &graph->waiter_capacity, sizeof(*graph->waiters)));
	*ret = graph->waiter_count++;
	graph->waiters[*ret] = (struct waiter){
		.node = node,
		.frame = MAP_ABSENT,
		.semaphore = NODE_NONE,
		.first_out = WAIT_NONE,
		.first_in = WAIT_NONE,
		.next = WAITER_NONE,
		.kind = kind,
	};
	if (node != NODE_NONE)
		graph->waiter_by_node[node] = *ret + 1;
	return NULL;
}

struct error *wait_graph_add_wait(struct wait_graph *graph, uint32_t from, uint32_t to)
{
	TRY(make_room(&graph->waits, graph->wait_count, &graph->wait_capacity, sizeof(*graph->waits)));
	graph->waits[graph->wait_count] =
		(struct wait){ from, to, graph->waiters[from].first_out, graph->waiters[to].first_in };
	graph->waiters[from].first_out = graph->waiters[to].first_in = graph->wait_count++;
	return NULL;
}

/** How many things must happen before waiter @index can go on. At a dead end, one of them never does. */
static uint32_t count_obstacles(const struct wait_graph *graph, uint32_t index)
{
	const struct waiter *waiter = &graph->waiters[index];
	if (waiter->kind == WAITER_THREAD && graph->threads[index].how.may_time_out)
		return 0;
	uint32_t count = 0;
	for (uint32_t wait = waiter->first_out; wait != WAIT_NONE; wait = graph->waits[wait].next_out)
		count++;
	if (waiter->abandoned || waiter->kind >= WAITER_DISPOSED_SEMAPHORE)
		return count + 1;
	return waiter->kind == WAITER_LIMIT ? 0 : waiter->kind == WAITER_ANY ? MIN(count, 1) : count;
}

/** Lets all that can go on do so, and then those that waited for them. What is left is stuck. */
static struct error *find_stuck(struct wait_graph *graph)
{
	AUTO(drop_big_array) uint32_t *obstacles = NULL;
	AUTO(drop_big_array) uint32_t *freed = NULL;
	TRY(BIG_ARRAY_CREATE(&obstacles, graph->waiter_count));
	TRY(BIG_ARRAY_CREATE(&freed, graph->waiter_count));
	uint32_t freed_count = 0;
	for (uint32_t i = 0; i < graph->waiter_count; i++) {
		obstacles[i] = count_obstacles(graph, i);
		if (!obstacles[i])
			freed[freed_count++] = i;
	}
	while (freed_count) {
		const struct waiter *done = &graph->waiters[freed[--freed_count]];
		for (uint32_t wait = done->first_in; wait != WAIT_NONE; wait = graph->waits[wait].next_in) {
			uint32_t from = graph->waits[wait].from;
			if (obstacles[from] && !--obstacles[from])
				freed[freed_count++] = from;
		}
	}
	for (uint32_t i = 0; i < graph->waiter_count; i++)
		graph->waiters[i].stuck = obstacles[i] != 0;
	return NULL;
}

/** How well @to explains why @from waits. Higher is better. */
static unsigned rank_cause(const struct wait_graph *graph, const struct waiter *from, const struct waiter *to)
{
	unsigned rank = to->kind == WAITER_CALL ? 2 : 1;
	if (to->kind == WAITER_RUNNING && to->first_out != WAIT_NONE) {
		uint32_t runner = graph->waits[to->first_out].to;
		rank = activity_is_lock(graph->threads[runner].how.activity) ? 4 : 3;
	}
	return rank + (to->stuck == from->stuck ? 8 : 0);
}

static void choose_causes(struct wait_graph *graph)
{
	for (uint32_t i = 0; i < graph->waiter_count; i++) {
		struct waiter *waiter = &graph->waiters[i];
		unsigned best = 0;
		for (uint32_t wait = waiter->first_out; wait != WAIT_NONE; wait = graph->waits[wait].next_out) {
			unsigned rank = rank_cause(graph, waiter, &graph->waiters[graph->waits[wait].to]);
			if (rank >= best) {
				best = rank;
				waiter->next = graph->waits[wait].to;
			}
		}
	}
}

static void mark_cycle(struct wait_graph *graph, uint32_t start)
{
	uint32_t first = start;
	bool stuck = true;
	for (uint32_t at = start; !graph->waiters[at].in_cycle; at = graph->waiters[at].next) {
		graph->waiters[at].in_cycle = true;
		stuck &= graph->waiters[at].stuck;
		first = MIN(first, at);
	}
	if (stuck)
		u32_vec_push(&graph->cycles, first);
}

static struct error *find_cycles(struct wait_graph *graph)
{
	AUTO(drop_big_array) uint32_t *visited_from = NULL; // one more than the waiter
	TRY(BIG_ARRAY_CREATE(&visited_from, graph->waiter_count));
	for (uint32_t start = 0; start < graph->waiter_count; start++) {
		uint32_t at = start;
		for (; at != WAITER_NONE && !visited_from[at]; at = graph->waiters[at].next)
			visited_from[at] = start + 1;
		if (at != WAITER_NONE && visited_from[at] == start + 1)
			mark_cycle(graph, at);
	}
	return NULL;
}

struct error *wait_graph_init(struct wait_graph *graph, const struct snapshot *snapshot, const uint64_t *live)
{
	*graph = (struct wait_graph){ .thread_count = (uint32_t)snapshot->threads.threads.count };
	graph->threads = xcalloc(graph->thread_count + 1, sizeof(*graph->threads));
	TRY(sync_heap_init(&graph->heap, snapshot, live));
	TRY(BIG_ARRAY_CREATE(&graph->waiter_by_node, snapshot->graph.node_count));
	for (uint32_t added = 0; graph->waiter_count < graph->thread_count;)
		TRY(wait_graph_add_waiter(graph, WAITER_THREAD, NODE_NONE, &added));
	TRY(wait_graph_add_tasks(graph));
	TRY(wait_graph_tie_threads(graph));
	TRY(find_stuck(graph));
	choose_causes(graph);
	return find_cycles(graph);
}

void wait_graph_deinit(struct wait_graph *graph)
{
	sync_heap_deinit(&graph->heap);
	string_pool_deinit(&graph->strings);
	drop_big_array(&graph->waiters);
	drop_big_array(&graph->waits);
	drop_big_array(&graph->waiter_by_node);
	free(TAKE(graph->threads));
	frame_vec_deinit(&graph->calls);
	u32_vec_deinit(&graph->cycles);
}

const struct frame *wait_graph_users_frame(const struct wait_graph *graph, uint32_t thread)
{
	if (graph->threads[thread].inlined.function)
		return &graph->threads[thread].inlined;
	const struct frame *frames = wait_graph_frames(graph, thread);
	for (uint32_t i = 0; frames && i < wait_graph_thread(graph, thread)->frame_count; i++)
		if (known_frame_is_users(&frames[i]))
			return &frames[i];
	return NULL;
}

void wait_graph_list_frames(const struct wait_graph *graph, uint32_t thread, struct frame_vec *frames)
{
	const struct frame *own = wait_graph_frames(graph, thread);
	const struct thread_wait *wait = &graph->threads[thread];
	for (uint32_t i = 0; own && i < wait_graph_thread(graph, thread)->frame_count; i++) {
		if (wait->inlined.function && i == wait->inlined_at)
			frame_vec_push(frames, wait->inlined);
		frame_vec_push(frames, own[i]);
	}
}
