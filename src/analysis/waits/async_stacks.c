#include "analysis/waits/async_stacks.h"

#include "base/big_array.h"
#include "base/hash.h"

#define MOST_LINKS 16
// Stacks are merged if their chains of waits are alike this far.
#define COMPARED_CAUSES 8

static const struct frame when_all = { "System.Threading.Tasks.Task.WhenAll", "System.Private.CoreLib", NULL, 0, true };
static const struct frame when_any = { "System.Threading.Tasks.Task.WhenAny", "System.Private.CoreLib", NULL, 0, true };

uint32_t waiter_cause(const struct wait_graph *graph, uint32_t index)
{
	uint32_t cause = graph->waiters[index].next;
	for (unsigned i = 0; i < MOST_LINKS && cause != WAITER_NONE; i++) {
		if (!waiter_passes_wait_on(&graph->waiters[cause]) || graph->waiters[cause].next == WAITER_NONE)
			break;
		cause = graph->waiters[cause].next;
	}
	return cause;
}

static uint32_t find_only_awaiter(const struct wait_graph *graph, const struct waiter *waiter)
{
	if (waiter->first_in == WAIT_NONE || graph->waits[waiter->first_in].next_in != WAIT_NONE)
		return WAITER_NONE;
	uint32_t from = graph->waits[waiter->first_in].from;
	return waiter_is_call(&graph->waiters[from]) || waiter_passes_wait_on(&graph->waiters[from]) ? from
												     : WAITER_NONE;
}

static const struct frame *frame_of(const struct wait_graph *graph, const struct waiter *waiter)
{
	if (waiter_is_call(waiter))
		return &graph->calls.items[waiter->frame];
	return waiter->kind == WAITER_ALL ? &when_all : waiter->kind == WAITER_ANY ? &when_any : NULL;
}

struct stack_search {
	struct async_stacks *stacks;
	uint64_t *hash;    // by waiter: of its frame and its callers'. 0 until it is known
	uint64_t *on_path; // by waiter
	uint64_t *calls_another;
	uint32_t *path;
};

static void stack_search_deinit(struct stack_search *search)
{
	drop_big_array(&search->hash);
	drop_big_array(&search->on_path);
	drop_big_array(&search->calls_another);
	drop_big_array(&search->path);
}

/** Follows the callers of @call as far as they are new. A cycle is cut where it closes. */
static void climb(struct stack_search *search, uint32_t call)
{
	const struct wait_graph *graph = search->stacks->graph;
	uint32_t *caller = search->stacks->caller;
	uint32_t depth = 0, at = call;
	for (; at != WAITER_NONE && !search->hash[at]; at = caller[at]) {
		bitset_add(search->on_path, at);
		search->path[depth++] = at;
		uint32_t from = find_only_awaiter(graph, &graph->waiters[at]);
		bool closes = from != WAITER_NONE && bitset_has(search->on_path, from) && !search->hash[from];
		caller[at] = closes ? WAITER_NONE : from;
		if (caller[at] != WAITER_NONE)
			bitset_add(search->calls_another, from);
	}
	uint64_t hash = at == WAITER_NONE ? 1 : search->hash[at];
	while (depth) {
		at = search->path[--depth];
		const struct waiter *waiter = &graph->waiters[at];
		uint64_t parts[] = { hash, waiter->frame, waiter->kind };
		if (frame_of(graph, waiter))
			hash = hash_bytes(parts, sizeof(parts)) | 1;
		search->hash[at] = hash;
	}
}

/** Tells apart the objects and threads that calls wait for. */
static uint64_t identify_cause(const struct wait_graph *graph, uint32_t call)
{
	uint32_t cause = waiter_cause(graph, call);
	if (cause == WAITER_NONE || cause < graph->thread_count)
		return (uint64_t)1 << 32 | cause;
	return waiter_object(&graph->waiters[cause]);
}

/** Mixes into @hash what kind of thing waiter @index is, and where in the code, but not which one. */
static uint64_t hash_likeness(const struct wait_graph *graph, uint64_t hash, uint32_t index)
{
	const struct waiter *waiter = &graph->waiters[index];
	uint64_t parts[] = { hash, waiter->kind, waiter->frame, 0, 0 };
	if (waiter->kind == WAITER_THREAD) {
		const struct frame *frame = wait_graph_users_frame(graph, index);
		parts[2] = graph->threads[index].how.activity;
		parts[3] = frame ? hash_bytes(frame->function, strlen(frame->function)) : 0;
		parts[4] = frame ? frame->line : 0;
	} else {
		parts[3] = graph->heap.snapshot->graph.type[waiter->node];
	}
	return hash_bytes(parts, sizeof(parts));
}

static struct async_group describe_stack(const struct stack_search *search, uint32_t call)
{
	const struct wait_graph *graph = search->stacks->graph;
	const struct waiter *waiter = &graph->waiters[call];
	uint64_t parts[] = { search->hash[call], waiter->stuck, waiter->abandoned };
	uint64_t key = hash_bytes(parts, sizeof(parts));
	uint32_t cause = waiter_cause(graph, call);
	for (unsigned i = 0; i < COMPARED_CAUSES && cause != WAITER_NONE; i++, cause = waiter_cause(graph, cause))
		key = hash_likeness(graph, key, cause);
	return (struct async_group){ key, 1, call, waiter->stuck, true };
}

static bool starts_stack(const struct stack_search *search, uint32_t index)
{
	const struct wait_graph *graph = search->stacks->graph;
	if (!waiter_is_call(&graph->waiters[index]))
		return false;
	// In a WhenAll of calls and other tasks, it may be one of the others that never finishes.
	uint32_t cause = waiter_cause(graph, index);
	return !bitset_has(search->calls_another, index) ||
	       (graph->waiters[index].stuck && cause != WAITER_NONE && !waiter_is_call(&graph->waiters[cause]));
}

static int compare_keys(const void *left, const void *right)
{
	const struct async_group *a = left, *b = right;
	return a->key != b->key ? COMPARE(a->key, b->key) : COMPARE(a->call, b->call);
}

static int compare_groups(const void *left, const void *right)
{
	const struct async_group *a = left, *b = right;
	if (a->stuck != b->stuck)
		return COMPARE(b->stuck, a->stuck);
	return a->count != b->count ? COMPARE(b->count, a->count) : COMPARE(a->call, b->call);
}

static void merge(struct async_stacks *stacks)
{
	struct async_group *groups = stacks->groups;
	qsort(groups, stacks->stack_count, sizeof(*groups), compare_keys);
	for (uint32_t i = 0; i < stacks->stack_count; i++) {
		struct async_group *last = stacks->group_count ? &groups[stacks->group_count - 1] : NULL;
		if (!last || last->key != groups[i].key) {
			groups[stacks->group_count++] = groups[i];
			continue;
		}
		last->count++;
		last->same_object &=
			identify_cause(stacks->graph, last->call) == identify_cause(stacks->graph, groups[i].call);
	}
	qsort(groups, stacks->group_count, sizeof(*groups), compare_groups);
}

struct error *async_stacks_init(struct async_stacks *stacks, const struct wait_graph *graph)
{
	*stacks = (struct async_stacks){ .graph = graph };
	AUTO(stack_search_deinit) struct stack_search search = { .stacks = stacks };
	uint32_t count = graph->waiter_count;
	TRY(BIG_ARRAY_CREATE(&stacks->caller, count));
	TRY(BIG_ARRAY_CREATE(&search.hash, count));
	TRY(BIG_ARRAY_CREATE(&search.on_path, bitset_words(count)));
	TRY(BIG_ARRAY_CREATE(&search.calls_another, bitset_words(count)));
	TRY(BIG_ARRAY_CREATE(&search.path, count));
	for (uint32_t i = 0; i < count; i++) {
		if (!waiter_is_call(&graph->waiters[i]))
			continue;
		climb(&search, i);
		stacks->call_count++;
		stacks->stuck_count += graph->waiters[i].stuck;
	}
	TRY(BIG_ARRAY_CREATE(&stacks->groups, stacks->call_count));
	for (uint32_t i = 0; i < count; i++)
		if (starts_stack(&search, i))
			stacks->groups[stacks->stack_count++] = describe_stack(&search, i);
	merge(stacks);
	return NULL;
}

void async_stacks_deinit(struct async_stacks *stacks)
{
	drop_big_array(&stacks->groups);
	drop_big_array(&stacks->caller);
}

void async_stacks_get_frames(const struct async_stacks *stacks, uint32_t call, struct frame_vec *frames)
{
	for (uint32_t at = call; at != WAITER_NONE; at = stacks->caller[at]) {
		const struct frame *frame = frame_of(stacks->graph, &stacks->graph->waiters[at]);
		if (frame)
			frame_vec_push(frames, *frame);
	}
}
