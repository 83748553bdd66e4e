#include "analysis/waits/wait_faults.h"

#include "base/short_text.h"

#define MOST_STEPS 4096

#define SAY(story, ...) string_pool_format((story)->strings, __VA_ARGS__)

/** The first thread after @thread in its chain, or WAITER_NONE. */
static uint32_t next_thread(const struct wait_graph *graph, uint32_t thread)
{
	uint32_t at = graph->waiters[thread].next;
	for (unsigned step = 0; at != WAITER_NONE && at >= graph->thread_count; step++)
		at = step < MOST_STEPS ? graph->waiters[at].next : WAITER_NONE;
	return at;
}

/** Threads that have one finding in common. */
struct party {
	uint64_t key;
	struct u32_vec threads;
	uint32_t behind; // others that wait for them
};
DEFINE_VEC(party_vec, struct party);

struct parties {
	struct party_vec list;
	struct map by_key;
};

static void parties_deinit(struct parties *parties)
{
	VEC_FOR_EACH (party, &parties->list)
		u32_vec_deinit(&party->threads);
	party_vec_deinit(&parties->list);
	map_deinit(&parties->by_key);
}

static void join(struct parties *parties, uint64_t key, uint32_t thread)
{
	uint32_t *index = map_entry(&parties->by_key, key);
	if (*index == MAP_ABSENT) {
		*index = (uint32_t)parties->list.count;
		party_vec_push(&parties->list, (struct party){ .key = key });
	}
	u32_vec_push(&parties->list.items[*index].threads, thread);
}

static int compare_parties(const void *left, const void *right)
{
	const struct party *a = left, *b = right;
	size_t size_a = a->threads.count + a->behind, size_b = b->threads.count + b->behind;
	return size_a != size_b ? COMPARE(size_b, size_a) : COMPARE(a->threads.items[0], b->threads.items[0]);
}

/** Counts each other thread for the first party in its chain, and then sorts them, largest first. */
static void rank_parties(const struct wait_graph *graph, struct parties *parties)
{
	AUTO(map_deinit) struct map party_of = { 0 };
	for (uint32_t i = 0; i < parties->list.count; i++)
		VEC_FOR_EACH (thread, &parties->list.items[i].threads)
			map_put(&party_of, *thread, i);
	for (uint32_t thread = 0; thread < graph->thread_count; thread++) {
		uint32_t at = thread, party = map_get(&party_of, at);
		for (unsigned step = 0; party == MAP_ABSENT && at != WAITER_NONE && step < MOST_STEPS; step++) {
			at = next_thread(graph, at);
			party = map_get(&party_of, at);
		}
		if (party != MAP_ABSENT && at != thread)
			parties->list.items[party].behind++;
	}
	party_vec_sort(&parties->list, compare_parties);
}

/** "3 threads wait at ...", or for one "Thread 42 waits at ...". */
static const char *tell_party(struct wait_story *story, const struct party *party, unsigned how)
{
	uint32_t first = party->threads.items[0];
	if (party->threads.count == 1)
		return SAY(story, "T%s %s", wait_story_thread(story, first) + 1,
			   wait_story_tell(story, first, TELL_PLACE));
	return SAY(story, "%s threads %s", text_count(party->threads.count).text,
		   wait_story_tell(story, first, how | TELL_PLURAL | TELL_GENERAL));
}

static struct wait_fault describe_party(struct wait_story *story, enum wait_fault_kind kind, const char *title,
					const char *advice, const struct party *party)
{
	if (party->behind)
		title = SAY(story, "%s. %s more wait%s behind that", title, text_count(party->behind).text,
			    party->behind == 1 ? "s" : "");
	struct wait_fault fault = { kind, title, advice, .behind = party->behind, .waiter = party->threads.items[0] };
	fault.frame = wait_graph_users_frame(story->graph, fault.waiter);
	VEC_FOR_EACH (thread, &party->threads)
		u32_vec_push(&fault.threads, *thread);
	return fault;
}

static void add_deadlocks(struct wait_story *story, struct wait_fault_vec *faults)
{
	const struct wait_graph *graph = story->graph;
	AUTO(parties_deinit) struct parties cycles = { 0 };
	VEC_FOR_EACH (first, &graph->cycles) {
		uint32_t at = *first;
		do {
			if (at < graph->thread_count)
				join(&cycles, *first, at);
			at = graph->waiters[at].next;
		} while (at != *first);
	}
	rank_parties(graph, &cycles);
	VEC_FOR_EACH (cycle, &cycles.list) {
		uint32_t first = cycle->threads.items[0];
		bool only_locks = true;
		VEC_FOR_EACH (thread, &cycle->threads)
			only_locks &= activity_is_lock(graph->threads[*thread].how.activity);
		const char *title =
			SAY(story, "%s: %s %s", wait_story_is_certain(story, first) ? "Deadlock" : "Probable deadlock",
			    wait_story_thread(story, first), wait_story_tell(story, first, TELL_PLACE));
		wait_fault_vec_push(faults, describe_party(story, FAULT_DEADLOCK, title,
							   only_locks ? "Take these locks in the same order everywhere."
								      : "Only a time-out can end this. Do not block on "
									"a task or thread while holding "
									"what it needs.",
							   cycle));
	}
}

/** Whether the chain of stuck @thread ends at a dead end without passing another thread. */
static bool is_at_dead_end(const struct wait_graph *graph, uint32_t thread)
{
	return graph->waiters[thread].stuck && !graph->waiters[thread].in_cycle &&
	       next_thread(graph, thread) == WAITER_NONE;
}

static void add_dead_ends(struct wait_story *story, struct wait_fault_vec *faults)
{
	AUTO(parties_deinit) struct parties parties = { 0 };
	for (uint32_t thread = 0; thread < story->graph->thread_count; thread++)
		if (is_at_dead_end(story->graph, thread))
			join(&parties, (uintptr_t)wait_story_tell(story, thread, TELL_GENERAL), thread);
	rank_parties(story->graph, &parties);
	VEC_FOR_EACH (party, &parties.list)
		wait_fault_vec_push(
			faults,
			describe_party(story, FAULT_STUCK_THREADS, tell_party(story, party, 0),
				       "Nothing in the process can end this wait, unless it has a time-out.", party));
}

static void add_starvation(struct wait_story *story, struct wait_fault_vec *faults)
{
	const struct wait_graph *graph = story->graph;
	const struct thread_pool *pool = &story->pool;
	// A pool that has grown to keep its queue empty has the same fault.
	bool grown = pool->blocked > pool->least_threads && 2 * pool->blocked > pool->threads;
	if (!pool->starved && !grown)
		return;
	AUTO(parties_deinit) struct parties places = { 0 };
	struct u32_vec blocked = { 0 };
	for (uint32_t thread = 0; thread < graph->thread_count; thread++) {
		const struct frame *frame = wait_graph_users_frame(graph, thread);
		if (!thread_is_blocked_worker(graph, thread))
			continue;
		u32_vec_push(&blocked, thread);
		join(&places, (uintptr_t)(frame ? wait_story_place(story, frame) : NULL), thread);
	}
	if (!places.list.count)
		return;
	party_vec_sort(&places.list, compare_parties);
	const struct party *most = &places.list.items[0];
	const struct frame *frame = wait_graph_users_frame(graph, most->threads.items[0]);
	const char *queue = pool->starved ? SAY(story, " while %s work item%s for one", text_count(pool->queued).text,
						pool->queued == 1 ? " waits" : "s wait")
					  : "";
	const char *title =
		SAY(story, "%s: %u of its %u threads are blocked%s. %zu of them %s in %s",
		    pool->starved ? "The thread pool is starved" : "The thread pool has had to grow", pool->blocked,
		    pool->threads, queue, most->threads.count, most->threads.count == 1 ? "is" : "are",
		    frame ? wait_story_place(story, frame) : "the framework's code");
	wait_fault_vec_push(faults,
			    (struct wait_fault){
				    .kind = pool->starved ? FAULT_STARVATION : FAULT_BLOCKED_POOL,
				    .title = title,
				    .advice = "Await there instead of blocking, or give that work a thread of its own.",
				    .threads = blocked,
				    .waiter = most->threads.items[0],
				    .frame = frame,
			    });
}

static void add_blocked_finalizer(struct wait_story *story, struct wait_fault_vec *faults)
{
	const struct wait_graph *graph = story->graph;
	uint64_t queued = 0;
	VEC_FOR_EACH (root, &graph->heap.snapshot->roots)
		queued += root->kind == ROOT_FINALIZATION_QUEUE;
	for (uint32_t thread = 0; thread < graph->thread_count; thread++) {
		uint32_t flags = wait_graph_thread(graph, thread)->flags;
		enum thread_activity activity = graph->threads[thread].how.activity;
		bool in_call = activity == ACTIVITY_NATIVE && flags & THREAD_IN_SYSTEM_CALL &&
			       wait_graph_users_frame(graph, thread);
		if (!(flags & THREAD_FINALIZER) || !(activity_is_blocked(activity) || in_call))
			continue;
		const char *title =
			SAY(story, "The finalizer thread is blocked, with %s object%s in its queue: it %s",
			    text_count(queued).text, text_plural(queued), wait_story_tell(story, thread, TELL_PLACE));
		const struct party party = { .threads = { &thread, 1, 1 } };
		wait_fault_vec_push(
			faults,
			describe_party(
				story, FAULT_BLOCKED_FINALIZER, title,
				"While that lasts, no object with a finalizer is freed. A finalizer must not wait.",
				&party));
	}
}

static void add_contended_locks(struct wait_story *story, struct wait_fault_vec *faults)
{
	const struct wait_graph *graph = story->graph;
	AUTO(parties_deinit) struct parties locks = { 0 };
	for (uint32_t thread = 0; thread < graph->thread_count; thread++) {
		const struct waiter *waiter = &graph->waiters[thread];
		if (activity_is_lock(graph->threads[thread].how.activity) && !waiter->stuck)
			join(&locks, (uint64_t)waiter->doubtful << 32 | waiter->node, thread);
	}
	rank_parties(graph, &locks);
	VEC_FOR_EACH (lock, &locks.list)
		wait_fault_vec_push(
			faults,
			describe_party(story, FAULT_CONTENDED_LOCK, tell_party(story, lock, 0),
				       "If a second look shows the same, move the owner's slow work out of the lock.",
				       lock));
}

void thread_faults_find(struct wait_story *story, struct wait_fault_vec *faults)
{
	add_deadlocks(story, faults);
	add_starvation(story, faults);
	add_dead_ends(story, faults);
	add_blocked_finalizer(story, faults);
	add_contended_locks(story, faults);
}
