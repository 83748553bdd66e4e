#include "capture/recorder/object_tracker.h"

#include "base/big_array.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "capture/capture.h"
#include "capture/recorder/event_feed.h"
#include "capture/recorder/serial_map.h"
#include "formats/trace_events.h"

// A GC's ranges all wait in the target until it is over, at 24 bytes each. Only what is used is allocated.
#define BUFFER_MB 256
#define PATIENCE (10 * SECOND)
#define NUDGE_INTERVAL SECOND
// A run is held about so many times over while it is worked on.
#define COPIES_OF_RUN 6

struct object_tracker {
	const struct process *process;
	uint64_t series;
	struct event_feed *feed;
	int64_t choked_at; // as the feed said at the last snapshot

	// Of the snapshot under way:
	struct block_sink sink;
	const struct snapshot *snapshot;
	struct tracked_run_vec objects[PARALLEL_MAX_WORKERS];
	int64_t asked_at, walked_at;
	bool was_followed; // the session ran before it began

	pthread_mutex_t lock; // of what follows, which the feed's thread changes too
	struct gc_moves moves;
	struct serial_map map;
	bool holds_steps; // until it is known which of them came before the snapshot
	size_t most_runs;
	uint64_t lost_events;
	int64_t heard_until;
};

static const struct session_provider movement = { PROVIDER_RUNTIME, KEYWORD_GC | KEYWORD_GC_MOVEMENT,
						  EVENT_LEVEL_INFORMATIONAL, NULL };

static void apply_until(struct object_tracker *tracker, int64_t time)
{
	struct gc_step_vec *steps = &tracker->moves.steps;
	size_t kept = 0;
	VEC_FOR_EACH (step, steps) {
		if (step->time > time) {
			steps->items[kept++] = *step;
			continue;
		}
		serial_map_apply(&tracker->map, step);
		gc_step_deinit(step);
	}
	steps->count = kept;
}

static size_t runs_in_memory(const struct object_tracker *tracker)
{
	size_t count = serial_map_size(&tracker->map) + tracker->moves.open.survivors.count;
	VEC_FOR_EACH (step, &tracker->moves.steps)
		count += step->survivors.count;
	return count;
}

static void add_gap(struct object_tracker *tracker, int64_t time)
{
	gc_step_vec_push(&tracker->moves.steps, (struct gc_step){ .kind = STEP_GAP, .time = time });
}

/** A loss shows only later, so it counts on both sides of a snapshot that is under way. */
static void note_loss(struct object_tracker *tracker)
{
	tracker->map.gaps++;
	add_gap(tracker, INT64_MAX);
}

static void note_lost_events(struct object_tracker *tracker, uint64_t lost)
{
	if (lost > tracker->lost_events)
		note_loss(tracker);
	tracker->lost_events = MAX(tracker->lost_events, lost);
}

static void tag_kind(void *context, struct nettrace_kind *kind)
{
	(void)context;
	kind->tag = gc_is_runtime_kind(kind);
}

static struct error *take_event(void *context, const struct nettrace_event *event)
{
	struct object_tracker *tracker = context;
	note_lost_events(tracker, event->trace->lost);
	tracker->heard_until = event_feed_time(event);
	if (event->kind->tag)
		gc_moves_add(&tracker->moves, event, tracker->heard_until);
	bool has_ranges = event->kind->id == GC_EVENT_SURVIVORS || event->kind->id == GC_EVENT_MOVES;
	if (has_ranges && runs_in_memory(tracker) > tracker->most_runs) {
		gc_moves_deinit(&tracker->moves);
		serial_map_forget(&tracker->map);
		note_loss(tracker);
	}
	if (!tracker->holds_steps)
		apply_until(tracker, INT64_MAX);
	return NULL;
}

static void drop_objects(struct object_tracker *tracker)
{
	for (size_t i = 0; i < ARRAY_LENGTH(tracker->objects); i++)
		tracked_run_vec_deinit(&tracker->objects[i]);
}

static struct error *begin(struct block_sink *sink, struct snapshot *snapshot, const struct graph_extent *extent)
{
	struct object_tracker *tracker = CONTAINER_OF(sink, struct object_tracker, sink);
	drop_objects(tracker);
	tracker->snapshot = snapshot;
	tracker->walked_at = clock_now();
	return sink->next->begin(sink->next, snapshot, extent);
}

/** Free space must stay out of the runs, since threads fill it without a word from the GC. */
static void list_objects(const struct snapshot *snapshot, const struct block *block, struct tracked_run_vec *runs)
{
	struct tracked_run *run = NULL;
	for (uint32_t i = 0; i < block->node_count; i++) {
		uint64_t start = block->address + (uint64_t)block->word_offset[i] * WORD_SIZE;
		uint64_t size = type_object_size(&snapshot->types.items[block->type[i]], block->length[i]);
		// With its address as its serial number, a run joins the one from the block before.
		if (!run || run->end != start)
			run = tracked_run_vec_push(
				runs, (struct tracked_run){ start, .serial = start, .generation = block->generation });
		run->end = start + size;
	}
}

static struct error *put(struct block_sink *sink, unsigned worker, const struct block *block)
{
	struct object_tracker *tracker = CONTAINER_OF(sink, struct object_tracker, sink);
	struct tracked_run_vec *runs = &tracker->objects[worker];
	if (!tracker->snapshot->bare && runs->count <= tracker->most_runs)
		list_objects(tracker->snapshot, block, runs);
	return sink->next->put(sink->next, worker, block);
}

struct object_tracker *object_tracker_create(const struct process *process)
{
	struct object_tracker *tracker = xcalloc(1, sizeof(*tracker));
	const int64_t seed[] = { clock_wall(), getpid(), process->pid, process->started_at };
	*tracker = (struct object_tracker){
		.process = process,
		.series = hash_bytes(seed, sizeof(seed)) | 1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	return tracker;
}

void object_tracker_destroy(struct object_tracker *tracker)
{
	if (!tracker)
		return;
	event_feed_destroy(tracker->feed);
	drop_objects(tracker);
	gc_moves_deinit(&tracker->moves);
	serial_map_forget(&tracker->map);
	free(tracker);
}

static void start_session(struct object_tracker *tracker)
{
	event_feed_destroy(tracker->feed);
	gc_moves_deinit(&tracker->moves);
	tracker->lost_events = 0;
	tracker->map.gaps++;
	tracker->feed = event_feed_start(&(struct event_feed_options){
		.process = tracker->process,
		.session = { &movement, 1, event_feed_buffer_mb(tracker->process, BUFFER_MB), .no_stacks = true },
		.sink = { .context = tracker, .kind = tag_kind, .event = take_event, .in_time_order = true },
		.lock = &tracker->lock,
	});
}

/** The sink that it returns passes everything on to @sink. */
static struct block_sink *begin_snapshot(struct object_tracker *tracker, struct block_sink *sink)
{
	uint64_t room = big_array_room();
	pthread_mutex_lock(&tracker->lock);
	tracker->most_runs = runs_in_memory(tracker) + room / COPIES_OF_RUN / sizeof(struct tracked_run);
	tracker->holds_steps = true;
	pthread_mutex_unlock(&tracker->lock);

	if (!tracker->feed || event_feed_state(tracker->feed).phase == FEED_ENDED)
		start_session(tracker);
	tracker->was_followed = !error_discard(event_feed_await_start(tracker->feed, PATIENCE));
	tracker->asked_at = clock_now();
	tracker->sink = block_sink_in_front_of(sink);
	tracker->sink.parts |= PART_ADDRESSES;
	tracker->sink.begin = begin;
	tracker->sink.put = put;
	return &tracker->sink;
}

static bool has_heard_of(struct object_tracker *tracker, int64_t moment)
{
	pthread_mutex_lock(&tracker->lock);
	int64_t unfinished = tracker->moves.open.time;
	bool has_heard = tracker->heard_until > moment && (!unfinished || unfinished > moment);
	pthread_mutex_unlock(&tracker->lock);
	return has_heard;
}

/** A runtime without GCs is silent. But when any session ends, all get an event, which flushes those before it. */
static void nudge(struct object_tracker *tracker, struct event_feed **brief)
{
	static const struct session_provider nothing = { .name = PROVIDER_HEAPWHY };
	if (*brief && event_feed_state(*brief).phase != FEED_ENDED)
		return;
	event_feed_destroy(*brief);
	*brief = event_feed_start(&(struct event_feed_options){
		.process = tracker->process, .session = { &nothing, 1, .buffer_mb = 1 }, .is_brief = true });
}

static struct error *await_events(struct object_tracker *tracker, int64_t moment)
{
	AUTO(drop_event_feed) struct event_feed *brief = NULL;
	for (int64_t began = clock_now(), nudge_at = began; !has_heard_of(tracker, moment);) {
		if (clock_now() - began > PATIENCE || process_is_stopped(tracker->process))
			return error_create(ERROR_TIMEOUT, "the runtime's events did not come");
		if (clock_now() >= nudge_at) {
			nudge(tracker, &brief);
			nudge_at = clock_now() + NUDGE_INTERVAL;
		}
		struct event_feed_state state = event_feed_await(tracker->feed, FEED_ENDED, 10 * MILLISECOND);
		if (state.phase == FEED_ENDED && !state.is_complete && !has_heard_of(tracker, moment))
			return error_not_found("the runtime's events were cut off");
		if (state.phase == FEED_ENDED)
			break;
	}
	return NULL;
}

/** With the lock held. The snapshot shows some moment from @earliest to @latest. */
static struct error *renew(struct object_tracker *tracker, int64_t earliest, int64_t latest, struct identity *identity)
{
	apply_until(tracker, earliest);
	VEC_FOR_EACH (step, &tracker->moves.steps)
		if (step->kind == STEP_COLLECTION && step->time <= latest)
			return error_unsupported("a GC ran while the runtime made its core");
	struct tracked_run_vec *objects = &tracker->objects[0];
	for (size_t i = 1; i < ARRAY_LENGTH(tracker->objects); i++)
		VEC_FOR_EACH (run, &tracker->objects[i])
			tracked_run_vec_push(objects, *run);
	if (objects->count > tracker->most_runs)
		return error_create(ERROR_NOMEM, "there is too little memory here to follow its objects");
	serial_map_renew(&tracker->map, objects, identity);
	identity->series = tracker->series;
	return NULL;
}

static struct error *identify(struct object_tracker *tracker, struct snapshot *snapshot)
{
	if (snapshot->bare)
		return error_unsupported("--mode events cannot give it");
	if (!tracker->was_followed)
		return event_feed_failure(tracker->feed)
			       ?: error_create(ERROR_TIMEOUT, "the runtime answered too late");
	// No thread ran at `taken_at`, so every event is clearly before it or after it.
	int64_t earliest = snapshot->taken_at - (clock_wall() - clock_now()), latest = earliest;
	if (snapshot->mode == SNAPSHOT_DUMP || earliest < tracker->asked_at || latest > tracker->walked_at) {
		earliest = tracker->asked_at;
		latest = tracker->walked_at;
	}
	if (event_feed_state(tracker->feed).clock_shift)
		return error_unsupported("the process has a clock of its own, in a time namespace");
	TRY(await_events(tracker, latest));

	struct event_feed_state state = event_feed_state(tracker->feed);
	pthread_mutex_lock(&tracker->lock);
	note_lost_events(tracker, state.lost);
	// Only the number of a later GC can show that none is missing.
	if (state.choked_at > MAX(tracker->moves.last_start, tracker->choked_at))
		note_loss(tracker);
	tracker->choked_at = state.choked_at;
	struct error *error = renew(tracker, earliest, latest, &snapshot->identity);
	pthread_mutex_unlock(&tracker->lock);
	return error;
}

/** @snapshot is NULL if it failed. */
static void end_snapshot(struct object_tracker *tracker, struct snapshot *snapshot)
{
	AUTO(drop_error) struct error *error = snapshot ? identify(tracker, snapshot) : NULL;
	if (error)
		snapshot_warn(snapshot, "this snapshot has no object identity: %s", error->message);
	drop_objects(tracker);
	pthread_mutex_lock(&tracker->lock);
	tracker->holds_steps = false;
	apply_until(tracker, INT64_MAX);
	pthread_mutex_unlock(&tracker->lock);
}

struct error *object_tracker_capture(struct object_tracker *tracker, struct process *process,
				     const struct capture_options *options, struct block_sink *sink,
				     struct snapshot **ret)
{
	if (!tracker)
		return capture_live(process, options, sink, ret);
	struct error *error = capture_live(process, options, begin_snapshot(tracker, sink), ret);
	end_snapshot(tracker, error ? NULL : *ret);
	return error;
}
