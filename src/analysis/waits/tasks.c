// The part of the wait graph that comes from the heap alone.
//
// An async method keeps what it awaits in an awaiter field, which it clears when it resumes. All other waits are known
// only from the far end: an unfinished task lists its continuations.
#include "analysis/waits/wait_graph.h"
#include "base/big_array.h"
#include "base/hash.h"
#include "model/known_types.h"

struct task_search {
	struct wait_graph *graph;
	const struct sync_heap *heap;
	const struct graph *objects;
	struct map sites; // by site_key(): an index into the snapshot's await sites
	struct map calls; // by a type and a state: an index into the graph's calls
	uint64_t *seen;   // lists that have been read, by node
	uint32_t disposed_semaphore, disposed_count;
};

static void task_search_deinit(struct task_search *search)
{
	map_deinit(&search->sites);
	map_deinit(&search->calls);
	drop_big_array(&search->seen);
}

static uint64_t site_key(const char *state_machine, int32_t state)
{
	AUTO(buffer_deinit) struct buffer key = { 0 };
	known_append_bare_name(&key, state_machine);
	buffer_append_u32(&key, (uint32_t)state);
	return hash_bytes(key.data, key.size);
}

/** The object with the state machine's fields: @call itself, or the one that it refers to. */
static uint32_t machine_of(const struct sync_heap *heap, uint32_t call)
{
	if (sync_field_of(heap, call, SYNC_AWAIT_STATE))
		return call;
	uint32_t machine = sync_follow(heap, call, SYNC_INNER);
	return sync_kind_of(heap, machine) == SYNC_STATE_MACHINE ? machine : NODE_NONE;
}

static struct frame describe_call(struct task_search *search, uint32_t call, uint32_t machine, int32_t state)
{
	const struct snapshot *snapshot = search->heap->snapshot;
	const struct type *type = snapshot_type_of(snapshot, machine);
	const char *argument = known_last_type_argument(type->name);
	AUTO(drop_memory)
	char *name = machine == call ? xstrndup(argument, MAX(strlen(argument), 1) - 1) : xstrdup(type->name);
	uint32_t site = map_get(&search->sites, site_key(name, state));
	if (site != MAP_ABSENT)
		return snapshot->threads.await_sites.items[site].frame;

	AUTO(buffer_deinit) struct buffer method = { 0 };
	if (!known_describe_call(snapshot_type_of(snapshot, call)->name, &method) &&
	    !known_describe_call(name, &method))
		buffer_append_text(&method, name);
	struct frame frame = { .function = string_pool_add(&search->graph->strings, buffer_text(&method)) };
	// A struct's assembly is not known: its holder's type is always the framework's.
	frame.assembly = machine == call ? "" : type->assembly;
	frame.in_framework = machine == call ? known_name_is_frameworks(name) : type->flags & TYPE_FRAMEWORK;
	return frame;
}

static bool refers_to(const struct graph *objects, uint32_t from, uint32_t to)
{
	FOR_EACH_EDGE (edge, objects, from)
		if (objects->edge_target[edge] == to)
			return true;
	return false;
}

static struct error *add_call(struct task_search *search, uint32_t node)
{
	struct wait_graph *graph = search->graph;
	uint32_t machine = machine_of(search->heap, node), index = 0;
	int32_t state = (int32_t)sync_read(search->heap, machine, SYNC_AWAIT_STATE);
	if (machine == NODE_NONE || state < AWAIT_STATE_RUNNING)
		return NULL;
	// Back in its pool, a holder is all zeros, which reads as the first await. In use, its builder refers to it.
	if (sync_kind_of(search->heap, node) == SYNC_POOLED_CALL && !refers_to(search->objects, machine, node))
		return NULL;

	TRY(wait_graph_add_waiter(graph, state == AWAIT_STATE_RUNNING ? WAITER_RUNNING : WAITER_CALL, node, &index));
	graph->waiter_by_node[machine] = index + 1; // whoever awaits an iterator refers to its state machine
	uint32_t *frame = map_entry(&search->calls, (uint64_t)search->objects->type[machine] << 32 | (uint32_t)state);
	if (*frame == MAP_ABSENT) {
		*frame = (uint32_t)graph->calls.count;
		frame_vec_push(&graph->calls, describe_call(search, node, machine, state));
	}
	graph->waiters[index].frame = *frame;
	graph->waiters[index].abandoned = state != AWAIT_STATE_RUNNING && !sync_is_live(search->heap, node);
	return NULL;
}

static enum waiter_kind kind_of_task(const struct sync_heap *heap, uint32_t node, int64_t state)
{
	switch (sync_kind_of(heap, node)) {
	case SYNC_WHEN_ALL:
		return WAITER_ALL;
	case SYNC_WHEN_ANY:
		return WAITER_ANY;
	case SYNC_WRAPPER:
		return WAITER_LINK;
	case SYNC_LIMIT:
		return WAITER_LIMIT;
	case SYNC_DELAY:
		return sync_follow(heap, node, SYNC_INNER) == NODE_NONE ? WAITER_ENDLESS_DELAY : WAITER_DELAY;
	case SYNC_CANCELLABLE_DELAY:
		return WAITER_DELAY;
	case SYNC_SEMAPHORE_WAITER:
		return WAITER_DISPOSED_SEMAPHORE; // until it is found in a semaphore's queue
	default:
		break;
	}
	if (state & TASK_DELEGATE_INVOKED)
		return WAITER_RUNNING;
	if (state & TASK_STARTED)
		return WAITER_QUEUED;
	if (!(state & TASK_WAITING_FOR_ACTIVATION))
		return WAITER_UNSTARTED;
	if (sync_follow(heap, node, SYNC_ACTION) != NODE_NONE)
		return WAITER_LINK; // from ContinueWith
	return WAITER_ORPHAN;       // until something is found that could complete it
}

static struct error *add_waiters(struct task_search *search)
{
	const struct sync_heap *heap = search->heap;
	for (uint32_t node = 0, added = 0; node < search->objects->node_count; node++) {
		enum sync_kind kind = sync_kind_of(heap, node);
		if (!sync_kind_is_task(kind) && kind != SYNC_POOLED_CALL)
			continue;
		int64_t state = sync_read(heap, node, SYNC_STATE);
		if (state & TASK_FINISHED)
			continue;
		if (kind == SYNC_CALL || kind == SYNC_POOLED_CALL)
			TRY(add_call(search, node));
		else
			TRY(wait_graph_add_waiter(search->graph, kind_of_task(heap, node, state), node, &added));
	}
	return NULL;
}

/** Makes waiter @from wait for @node, which is no waiter yet if it has finished or is no task. */
static struct error *wait_for_object(struct task_search *search, uint32_t from, uint32_t node)
{
	if (node == NODE_NONE)
		return NULL;
	uint32_t to = wait_graph_waiter_of(search->graph, node);
	if (to == WAITER_NONE) {
		enum sync_kind kind = sync_kind_of(search->heap, node);
		bool finished = sync_kind_is_task(kind) || kind == SYNC_POOLED_CALL;
		enum waiter_kind other = kind == SYNC_CHANNEL_OPERATION ? WAITER_CHANNEL : WAITER_OTHER;
		TRY(wait_graph_add_waiter(search->graph, finished ? WAITER_FINISHED : other, node, &to));
	}
	return wait_graph_add_wait(search->graph, from, to);
}

static uint32_t find_awaited(const struct task_search *search, uint32_t call)
{
	uint32_t machine = machine_of(search->heap, call);
	FOR_EACH_EDGE (edge, search->objects, machine)
		if (known_field_is_awaiter(sync_edge_field(search->heap, machine, edge)))
			return search->objects->edge_target[edge];
	return NODE_NONE;
}

static struct error *add_continuation(struct task_search *search, uint32_t task, uint32_t node)
{
	struct wait_graph *graph = search->graph;
	if (sync_kind_of(search->heap, node) == SYNC_CONTINUE_WITH)
		node = sync_follow(search->heap, node, SYNC_INNER);
	uint32_t from = wait_graph_waiter_of(graph, node);
	if (from == WAITER_NONE && sync_kind_of(search->heap, node) == SYNC_TASK_EVENT)
		TRY(wait_graph_add_waiter(graph, WAITER_LINK, node, &from));
	if (from == WAITER_NONE || !waiter_passes_wait_on(&graph->waiters[from]))
		return NULL;
	return wait_graph_add_wait(graph, from, task);
}

static struct error *add_continuations(struct task_search *search, uint32_t task)
{
	uint32_t continuation = sync_follow(search->heap, search->graph->waiters[task].node, SYNC_CONTINUATION);
	if (sync_kind_of(search->heap, continuation) != SYNC_CONTINUATION_LIST)
		return add_continuation(search, task, continuation);
	uint32_t items = sync_follow(search->heap, continuation, SYNC_INNER);
	if (items == NODE_NONE || bitset_has(search->seen, items))
		return NULL;
	bitset_add(search->seen, items);
	FOR_EACH_EDGE (edge, search->objects, items)
		TRY(add_continuation(search, task, search->objects->edge_target[edge]));
	return NULL;
}

static struct error *add_waits(struct task_search *search)
{
	struct wait_graph *graph = search->graph;
	for (uint32_t i = graph->thread_count, end = graph->waiter_count; i < end; i++) {
		uint32_t node = graph->waiters[i].node;
		if (graph->waiters[i].kind == WAITER_CALL)
			TRY(wait_for_object(search, i, find_awaited(search, node)));
		else if (sync_kind_of(search->heap, node) == SYNC_WRAPPER)
			TRY(wait_for_object(search, i, sync_follow(search->heap, node, SYNC_INNER)));
		TRY(add_continuations(search, i));
	}
	return NULL;
}

static bool is_disposed_semaphore(const struct sync_heap *heap, uint32_t node)
{
	return sync_kind_of(heap, node) == SYNC_SEMAPHORE &&
	       sync_read(heap, sync_follow(heap, node, SYNC_INNER), SYNC_STATE);
}

static void read_semaphore(struct task_search *search, uint32_t semaphore)
{
	const struct sync_heap *heap = search->heap;
	if (is_disposed_semaphore(heap, semaphore)) {
		search->disposed_semaphore = semaphore;
		search->disposed_count++;
	}
	for (uint32_t node = sync_follow(heap, semaphore, SYNC_NEXT);
	     node != NODE_NONE && !bitset_has(search->seen, node); node = sync_follow(heap, node, SYNC_NEXT)) {
		bitset_add(search->seen, node);
		uint32_t index = wait_graph_waiter_of(search->graph, node);
		if (index != WAITER_NONE && search->graph->waiters[index].kind == WAITER_DISPOSED_SEMAPHORE) {
			search->graph->waiters[index].kind = WAITER_SEMAPHORE;
			search->graph->waiters[index].semaphore = semaphore;
		}
	}
}

/** A disposed semaphore that the async method at @call has in a variable, or in a field of one. */
static uint32_t find_disposed_near(const struct task_search *search, uint32_t call)
{
	const struct graph *objects = search->objects;
	uint32_t machine = machine_of(search->heap, call);
	FOR_EACH_EDGE (edge, objects, machine) {
		uint32_t variable = objects->edge_target[edge];
		if (is_disposed_semaphore(search->heap, variable))
			return variable;
		if (snapshot_type_of(search->heap->snapshot, variable)->shape != SHAPE_OBJECT)
			continue;
		FOR_EACH_EDGE (inner, objects, variable)
			if (is_disposed_semaphore(search->heap, objects->edge_target[inner]))
				return objects->edge_target[inner];
	}
	return NODE_NONE;
}

/** Dispose() drops a semaphore's queue, and with it the only link to those in it. So this is a guess, and says so. */
static void guess_disposed_semaphore(struct task_search *search, struct waiter *waiter)
{
	const struct wait_graph *graph = search->graph;
	const struct waiter *call =
		waiter->first_in == WAIT_NONE ? NULL : &graph->waiters[graph->waits[waiter->first_in].from];
	if (call && call->kind == WAITER_CALL)
		waiter->semaphore = find_disposed_near(search, call->node);
	if (waiter->semaphore == NODE_NONE && search->disposed_count == 1)
		waiter->semaphore = search->disposed_semaphore;
	waiter->doubtful = waiter->semaphore != NODE_NONE;
}

static bool is_releasing(const struct snapshot *snapshot, const struct root *root)
{
	VEC_FOR_EACH (thread, &snapshot->threads.threads)
		if (thread->id == root->thread_id && thread->flags & THREAD_COOPERATIVE)
			return true;
	return strstr(root->name, "SemaphoreSlim.") != NULL;
}

/** A thread may have one in hand, as Release() has between taking a waiter from the queue and completing it. */
static void spare_what_roots_hold(struct task_search *search)
{
	VEC_FOR_EACH (root, &search->heap->snapshot->roots) {
		uint32_t index = wait_graph_waiter_of(search->graph, root->node);
		struct waiter *waiter = index == WAITER_NONE ? NULL : &search->graph->waiters[index];
		if (waiter && waiter->kind == WAITER_ORPHAN)
			waiter->kind = WAITER_PROMISE;
		if (waiter && waiter->kind == WAITER_DISPOSED_SEMAPHORE && is_releasing(search->heap->snapshot, root))
			waiter->kind = WAITER_SEMAPHORE;
	}
}

/** Only a completion source or the framework can complete a promise. A variable of the user's can merely await it. */
static bool can_only_await(const struct task_search *search, uint32_t from, uint32_t edge)
{
	const char *field = sync_edge_field(search->heap, from, edge);
	if (known_field_is_awaiter(field))
		return true;
	if (!*field || known_field_completes_task(field) || sync_kind_of(search->heap, from) == SYNC_COMPLETION_SOURCE)
		return false;
	uint32_t holder = wait_graph_waiter_of(search->graph, from);
	if (holder != WAITER_NONE && waiter_is_call(&search->graph->waiters[holder]))
		return !search->graph->calls.items[search->graph->waiters[holder].frame].in_framework;
	return !(snapshot_type_of(search->heap->snapshot, from)->flags & (TYPE_FRAMEWORK | TYPE_DELEGATE));
}

static void spare_what_can_be_completed(struct task_search *search, uint32_t from)
{
	FOR_EACH_EDGE (edge, search->objects, from) {
		uint32_t to = search->objects->edge_target[edge];
		uint32_t index = wait_graph_waiter_of(search->graph, to);
		if (index != WAITER_NONE && search->graph->waiters[index].kind == WAITER_ORPHAN &&
		    !can_only_await(search, from, edge))
			search->graph->waiters[index].kind = WAITER_PROMISE;
	}
}

static void find_dead_ends(struct task_search *search)
{
	struct wait_graph *graph = search->graph;
	for (uint32_t node = 0; node < search->objects->node_count; node++) {
		if (sync_kind_of(search->heap, node) == SYNC_SEMAPHORE)
			read_semaphore(search, node);
		if (sync_is_live(search->heap, node))
			spare_what_can_be_completed(search, node);
	}
	spare_what_roots_hold(search);
	for (uint32_t i = 0; i < graph->waiter_count; i++)
		if (graph->waiters[i].kind == WAITER_DISPOSED_SEMAPHORE)
			guess_disposed_semaphore(search, &graph->waiters[i]);
}

struct error *wait_graph_add_tasks(struct wait_graph *graph)
{
	const struct snapshot *snapshot = graph->heap.snapshot;
	AUTO(task_search_deinit)
	struct task_search search = { .graph = graph, .heap = &graph->heap, .objects = &snapshot->graph };
	TRY(BIG_ARRAY_CREATE(&search.seen, bitset_words(snapshot->graph.node_count)));
	const struct await_site_vec *sites = &snapshot->threads.await_sites;
	for (uint32_t i = 0; i < sites->count; i++)
		map_put(&search.sites, site_key(sites->items[i].state_machine, sites->items[i].state), i);
	TRY(add_waiters(&search));
	TRY(add_waits(&search));
	find_dead_ends(&search);
	return NULL;
}
