// One thread runs all finalizers. While one of them blocks, no object that has a finalizer is freed.
#include "analysis/findings/counting.h"
#include "analysis/findings/site_finding.h"
#include "analysis/stack_vote.h"
#include "base/hash.h"

#define LEAST_SIGHTINGS 3
#define MOST_TYPES 8

enum {
	NOTE_QUEUED,
	NOTE_PLACE, // a hash of the finalizer that is running, or 0
};

static const struct managed_thread *find_thread(const struct snapshot_threads *threads)
{
	VEC_FOR_EACH (thread, &threads->threads)
		if (thread->flags & THREAD_FINALIZER)
			return thread;
	return NULL;
}

/** The outermost Finalize method on the stack of @thread, or NULL. */
static const struct frame *find_finalizer(const struct snapshot_threads *threads, const struct managed_thread *thread)
{
	for (uint32_t i = thread ? thread->frame_count : 0; i-- > 0;) {
		const struct frame *frame = &threads->frames.items[thread->first_frame + i];
		if (strcmp(strrchr(frame->function, '.') ?: "", ".Finalize") == 0)
			return frame;
	}
	return NULL;
}

static struct error *measure(struct inspection *inspection, uint64_t notes[INSPECTOR_NOTES])
{
	const struct snapshot *snapshot = inspection->snapshot;
	VEC_FOR_EACH (root, &snapshot->roots)
		notes[NOTE_QUEUED] += root->kind == ROOT_FINALIZATION_QUEUE;
	const struct frame *finalizer = find_finalizer(&snapshot->threads, find_thread(&snapshot->threads));
	notes[NOTE_PLACE] = finalizer ? hash_bytes(finalizer->function, strlen(finalizer->function)) | 1 : 0;
	return NULL;
}

/** In how many of the latest snapshots the thread was in the same finalizer, with a queue that had not shrunk. */
static unsigned count_sightings(const struct inspection *inspection)
{
	unsigned last = inspection->history->count - 1, first = last;
	while (first &&
	       inspection_notes(inspection, first - 1)[NOTE_PLACE] == inspection_notes(inspection, last)[NOTE_PLACE] &&
	       inspection_notes(inspection, first - 1)[NOTE_QUEUED] <= inspection_notes(inspection, first)[NOTE_QUEUED])
		first--;
	return counting_can_compare(inspection, NEED_THREADS) ? last - first + 1 : 1;
}

static void list_queue(struct inspection *inspection, struct finding *finding)
{
	const struct snapshot *snapshot = inspection->snapshot;
	AUTO(drop_memory) uint32_t *counts = xcalloc(snapshot->types.count + 1, sizeof(*counts));
	VEC_FOR_EACH (root, &snapshot->roots)
		counts[snapshot->graph.type[root->node]] += root->kind == ROOT_FINALIZATION_QUEUE;
	for (unsigned row = 0; row < MOST_TYPES; row++) {
		size_t most = 0;
		for (size_t type = 0; type < snapshot->types.count; type++)
			most = counts[type] > counts[most] ? type : most;
		if (!counts[most])
			return;
		const char *name = inspection_text(inspection, "%s", snapshot->types.items[most].name);
		finding_add_row_text(finding, "queue", row, "type", name);
		finding_add_row_integer(finding, "queue", row, "count", counts[most]);
		counts[most] = 0;
	}
}

static struct error *inspect(struct inspection *inspection)
{
	const struct snapshot_threads *threads = &inspection->snapshot->threads;
	const struct managed_thread *thread = find_thread(threads);
	const struct frame *finalizer = find_finalizer(threads, thread);
	if (!finalizer)
		return NULL;
	const struct frame *frames = &threads->frames.items[thread->first_frame];
	struct count_series queued = counting_get_note(inspection, NOTE_QUEUED);
	unsigned sightings = count_sightings(inspection);
	bool has_few = queued.count < TREND_LEAST_SAMPLES;
	// A GC queues many objects at once, so a long queue alone is no fault.
	bool seems_blocked = series_now(&queued) >= TREND_MANY_ITEMS && sightings == queued.count &&
			     activity_is_blocked(known_wait_of(frames, thread->frame_count).activity);
	if (has_few ? !seems_blocked : sightings < LEAST_SIGHTINGS || !series_now(&queued))
		return NULL;

	// The queue grows only at a GC, so it need not rise evenly.
	bool grows = series_now(&queued) > queued.counts[queued.count - sightings];
	struct finding *finding = inspection_report(inspection, "blocked-finalizer",
						    has_few ? CLASS_SUSPECT
						    : grows ? CLASS_LEAK
							    : CLASS_CAUSE,
						    0);
	finding->harm = has_few ? HARM_SLOWS : HARM_HANGS;
	finding->window = history_window(inspection->history);
	finding->stack = inspection_make_stack(inspection, frames, thread->frame_count);
	finding->stack_heading = "The finalizer thread is at:";
	const struct profile *stacks = inspection->diagnosis->stacks;
	uint32_t own = stack_from_own(stacks, finding->stack);
	own = own == STACK_NONE ? inspection_make_stack(inspection, finalizer, 1) : own;
	finding->title =
		inspection_text(inspection, "The finalizer thread is held up in %s, so dead objects are not freed",
				describe_frame(&inspection->diagnosis->strings, stacks, own));
	if (queued.count > 1)
		inspection_add_evidence(
			inspection, finding,
			"It was there in %u of %u snapshots, while the finalization queue went from %s to %s objects.",
			sightings, queued.count, text_count(queued.counts[0]).text,
			text_count(series_now(&queued)).text);
	else
		inspection_add_evidence(inspection, finding, "%s objects wait in the finalization queue.",
					text_count(series_now(&queued)).text);
	finding->advice =
		"One thread runs all finalizers, so a finalizer must not lock, sleep or wait. Move that work to "
		"Dispose, and call GC.SuppressFinalize there.";
	finding_add_integer(finding, "queued", (int64_t)series_now(&queued));
	list_queue(inspection, finding);
	FINDING_SET_NEXT(finding, "threads");
	return NULL;
}

const struct inspector blocked_finalizer_inspector = {
	.subject = "a blocked finalizer",
	.needs = NEED_THREADS,
	.measure = measure,
	.inspect = inspect,
};
