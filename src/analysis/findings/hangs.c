// Deadlocks, a starved thread pool, and waits that nothing can end: the faults of `threads` that are not passing.
#include "analysis/findings/significance.h"
#include "analysis/waits/wait_faults.h"

#define MOST_STEPS 4096
#define LEAST_ADDED_THREADS 8 // a few endless loops on the pool make it grow too, and do no harm

struct inquiry {
	struct inspection *inspection;
	struct wait_story story;
	struct async_stacks stacks;
	struct wait_fault_vec faults;
	struct map explained; // the dead ends that have a finding, by object
};

static void inquiry_deinit(struct inquiry *inquiry)
{
	map_deinit(&inquiry->explained);
	wait_faults_deinit(&inquiry->faults);
	async_stacks_deinit(&inquiry->stacks);
	wait_story_deinit(&inquiry->story);
}

static struct error *measure(struct inspection *inspection, uint64_t notes[INSPECTOR_NOTES])
{
	notes[0] = thread_pool_count_blocked(&inspection->snapshot->threads);
	return NULL;
}

/** Where the chain from @waiter ends, or comes to a cycle. */
static const struct waiter *find_end(const struct wait_graph *graph, uint32_t waiter)
{
	const struct waiter *at = &graph->waiters[waiter];
	for (unsigned step = 0; step < MOST_STEPS && !at->in_cycle && at->next != WAITER_NONE; step++)
		at = &graph->waiters[at->next];
	return at;
}

/** Whether @waiter, which is in a cycle, shares it with a thread. That is a deadlock, which has its own finding. */
static bool cycle_has_thread(const struct wait_graph *graph, const struct waiter *waiter)
{
	const struct waiter *at = waiter;
	do {
		at = &graph->waiters[at->next];
	} while (at != waiter && at->kind != WAITER_THREAD);
	return at->kind == WAITER_THREAD;
}

static bool is_new_dead_end(struct inquiry *inquiry, const struct wait_fault *fault)
{
	const struct wait_graph *graph = inquiry->story.graph;
	const struct waiter *end = find_end(graph, fault->waiter);
	if (end->in_cycle && cycle_has_thread(graph, end))
		return false;
	// Waiting for a task that never completes is a common way to keep a program running.
	bool may_be_meant = !end->in_cycle && end->kind != WAITER_DISPOSED_SEMAPHORE && end->kind != WAITER_THREAD;
	if (may_be_meant && (fault->calls + fault->threads.count < 2 || !fault->frame || fault->frame->in_framework))
		return false;
	return map_add(&inquiry->explained, waiter_object(end));
}

static bool is_lasting(struct inquiry *inquiry, const struct wait_fault *fault)
{
	uint64_t blocked = lasting_note(inquiry->inspection), least = inquiry->story.pool.least_threads;
	switch (fault->kind) {
	case FAULT_DEADLOCK:
		return true;
	case FAULT_STARVATION:
		return blocked >= least;
	case FAULT_BLOCKED_POOL:
		return blocked >= least + LEAST_ADDED_THREADS;
	case FAULT_STUCK_THREADS:
	case FAULT_NEVER_RESUMES:
		return is_new_dead_end(inquiry, fault);
	default:
		return false;
	}
}

static void add_stack(struct inquiry *inquiry, const struct wait_fault *fault, struct finding *finding)
{
	AUTO(frame_vec_deinit) struct frame_vec frames = { 0 };
	if (fault->calls)
		async_stacks_get_frames(&inquiry->stacks, fault->waiter, &frames);
	else
		wait_graph_list_frames(inquiry->story.graph, fault->waiter, &frames);
	finding->stack = inspection_make_stack(inquiry->inspection, frames.items, frames.count);
	finding->stack_heading = fault->calls + fault->threads.count > 1 ? "One of them waits at:" : "It waits at:";
}

static void report(struct inquiry *inquiry, const struct wait_fault *fault)
{
	struct inspection *inspection = inquiry->inspection;
	const struct wait_graph *graph = inquiry->story.graph;
	bool is_of_pool = fault->kind == FAULT_STARVATION || fault->kind == FAULT_BLOCKED_POOL;
	uint32_t call = fault->calls ? graph->waiters[fault->waiter].node : NODE_NONE;
	uint64_t bytes = call == NODE_NONE ? 0 : fault->calls * snapshot_size_of(inspection->snapshot, call);
	struct finding *finding = inspection_report(inspection, wait_fault_names[fault->kind], CLASS_CAUSE, bytes);
	finding->harm = is_of_pool ? HARM_SLOWS : HARM_HANGS;
	finding->title = inspection_text(inspection, "%s", fault->title);
	finding->advice = fault->advice;
	FINDING_SET_NEXT(finding, "threads", fault->calls ? "--async" : NULL);
	add_stack(inquiry, fault, finding);
	finding_add_integer(finding, fault->calls ? "calls" : "blocked_threads",
			    (int64_t)(fault->calls + fault->threads.count));
	if (!is_of_pool)
		return;
	if (graph->waiters[fault->waiter].node != NODE_NONE)
		inspection_add_evidence(inspection, finding, "One of them %s.",
					wait_story_tell(&inquiry->story, fault->waiter, TELL_GENERAL));
	const struct history *history = inspection->history;
	if (history_window(history) && history->moments[0].has & NEED_THREADS)
		inspection_add_evidence(inspection, finding, "%s earlier, %s were blocked.",
					text_duration(history_window(history)).text,
					text_count(*inspection_notes(inspection, 0)).text);
	finding_add_integer(finding, "queued", (int64_t)inquiry->story.pool.queued);
}

static struct error *inspect(struct inspection *inspection)
{
	const struct wait_graph *graph = NULL;
	AUTO(string_pool_deinit) struct string_pool strings = { 0 };
	AUTO(inquiry_deinit) struct inquiry inquiry = { .inspection = inspection };
	struct wait_story *story = &inquiry.story;
	TRY(inspection_waits(inspection, &graph));
	TRY(wait_story_init(story, graph, &strings));
	TRY(async_stacks_init(&inquiry.stacks, graph));
	// Names take several passes over the heap, which a healthy process is spared.
	for (uint32_t thread = 0; thread < graph->thread_count; thread++)
		if (graph->waiters[thread].stuck ||
		    (story->pool.blocked >= story->pool.least_threads && thread_is_blocked_worker(graph, thread)))
			wait_story_prepare(story, thread);
	size_t groups = async_faults_prepare(story, &inquiry.stacks, 0);
	TRY(object_names_find(&story->names, &graph->heap));
	thread_faults_find(story, &inquiry.faults);
	async_faults_find(story, &inquiry.stacks, groups, &inquiry.faults);

	VEC_FOR_EACH (fault, &inquiry.faults)
		if (is_lasting(&inquiry, fault))
			report(&inquiry, fault);
	return NULL;
}

const struct inspector hangs_inspector = { "deadlocks and starvation", NEED_VALUES | NEED_THREADS, .is_costly = true,
					   .measure = measure, .inspect = inspect };
