#include "capture/recorder/recorder.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/thread.h"
#include "capture/recorder/agent_file.h"
#include "capture/recorder/agent_objects.h"
#include "capture/recorder/consent.h"
#include "capture/recorder/object_tracker.h"
#include "capture/recorder/recorder_state.h"
#include "process/live_memory.h"

#define POLL_MILLISECONDS 100
#define CALM_POLL_MILLISECONDS 330 // well within the time for which the agent holds up a dlclose()

struct recorder *recorder_create(const struct recorder_options *options, struct tick_sink *sink)
{
	struct recorder *recorder = xcalloc(1, sizeof(*recorder));
	recorder->options = *options;
	recorder->sink = sink;
	recorder->launch = LAUNCH_NONE;
	recorder->began = clock_now();
	pthread_mutex_init(&recorder->lock, NULL);
	pthread_mutex_init(&recorder->status_lock, NULL);
	return recorder;
}

static void fail(struct recorder *recorder, struct error *error)
{
	if (recorder->failure)
		error_destroy(error);
	else
		recorder->failure = error;
}

static void close_recorded(struct recorder *recorder)
{
	if (recorder->is_open)
		fail(recorder, recorded_finish(recorder->recorded, recorder->sink));
	recorder->is_open = false;
}

void recorder_turn_to(struct recorder *recorder, struct process *process)
{
	close_recorded(recorder);
	recorded_destroy(recorder->recorded);
	recorder->recorded = recorded_create(process, &recorder->options);
	recorder->is_open = true;
	recorder->has_exited = recorder->has_exit_snapshot = false;
}

static void publish_status(struct recorder *recorder)
{
	const struct recorded *recorded = recorder->recorded;
	struct recorder_status status = { .has_ended = recorder->failure,
					  .has_rival = recorder->has_rival,
					  .exit_snapshots = recorder->exit_snapshots };
	if (recorded) {
		status.pid = recorded->process->pid;
		snprintf(status.name, sizeof(status.name), "%s", recorded->process->name);
		status.has_runtime = recorder->is_open && recorded_has_runtime(recorded);
		status.is_exit_held = recorder->is_open && recorder->is_exit_held;
		// Another app may follow one that a script has started.
		status.has_ended |= recorder->has_exited && (!recorder->is_launch || status.pid == recorder->child);
	}
	pthread_mutex_lock(&recorder->status_lock);
	recorder->status = status;
	pthread_mutex_unlock(&recorder->status_lock);
}

static void step(struct recorder *recorder)
{
	bool is_ending = recorder->is_open && recorded_poll(recorder->recorded);
	recorder->is_exit_held = is_ending && recorder->options.holds_exit && !recorder->has_exit_snapshot &&
				 recorded_has_runtime(recorder->recorded) &&
				 !process_has_exited(recorder->recorded->process);
	if (is_ending && !recorder->is_exit_held && !recorder->is_in_capture) {
		recorder->has_exited = true;
		close_recorded(recorder);
	}
	if (recorder->is_launch)
		recorder_choose_app(recorder);
	if (recorder->is_open && recorded_tick_is_due(recorder->recorded))
		fail(recorder, recorded_tick(recorder->recorded, recorder->sink));
	publish_status(recorder);
}

/** The DAC's process ends with the thread that started it, so this thread also gives the last tick. */
static void *serve(void *context)
{
	struct recorder *recorder = context;
	pthread_mutex_lock(&recorder->lock);
	while (!recorder->is_stopping && !recorder->failure) {
		step(recorder);
		struct pollfd waits[] = {
			{ recorder->launch.socket, POLLIN, 0 },
			{ recorder->is_open ? oom_witness_alarm(recorder->recorded->witness) : -1, POLLIN, 0 },
		};
		bool is_calm = recorder->is_open && recorded_is_calm(recorder->recorded);
		pthread_mutex_unlock(&recorder->lock);
		poll(waits, ARRAY_LENGTH(waits), is_calm ? CALM_POLL_MILLISECONDS : POLL_MILLISECONDS);
		pthread_mutex_lock(&recorder->lock);
	}
	publish_status(recorder);
	while (recorder->is_in_capture) {
		pthread_mutex_unlock(&recorder->lock);
		clock_sleep(POLL_MILLISECONDS * MILLISECOND);
		pthread_mutex_lock(&recorder->lock);
	}
	drop_fd(&recorder->launch.socket);
	if (recorder->is_open)
		recorder->has_exited = recorded_poll(recorder->recorded);
	close_recorded(recorder);
	publish_status(recorder);
	pthread_mutex_unlock(&recorder->lock);
	return NULL;
}

struct error *recorder_start_serving(struct recorder *recorder)
{
	publish_status(recorder);
	TRY(thread_start(&recorder->thread, serve, recorder));
	recorder->has_thread = true;
	return NULL;
}

/** Names are read from the process's memory, so without that the agent is of no use. */
static struct error *connect_agent(struct recorded *recorded)
{
	AUTO(live_memory_deinit) struct live_memory memory = LIVE_MEMORY_NONE;
	consent_obtain(recorded->process);
	TRY(live_memory_init(&memory, recorded->process));
	struct error *error = recorded_use_agent(recorded);
	if (!error || error->kind != ERROR_NOT_FOUND)
		return error;
	error_destroy(error);
	TRY(agent_file_load(recorded->process));
	return recorded_use_agent(recorded);
}

struct error *recorder_attach(struct process *process, const struct recorder_options *options, struct tick_sink *sink,
			      struct recorder **ret)
{
	AUTO(drop_recorder) struct recorder *recorder = recorder_create(options, sink);
	struct process *own = NULL;
	TRY(process_open(process->pid, &own));
	recorder_turn_to(recorder, own);
	recorded_note_runtime(recorder->recorded);
	struct error *error = options->capture.no_agent ? NULL : connect_agent(recorder->recorded);
	if (error && (error->os_code == EWOULDBLOCK || error->kind == ERROR_TIMEOUT || process_has_exited(own)))
		return error;
	if (!recorder->recorded->feed)
		recorded_use_events(recorder->recorded, error);
	TRY(recorder_start_serving(recorder));
	*ret = TAKE(recorder);
	return NULL;
}

bool recorder_is_awaited_by(const struct process *process)
{
	return agent_link_is_awaited(process);
}

struct recorder_status recorder_status(struct recorder *recorder)
{
	pthread_mutex_lock(&recorder->status_lock);
	struct recorder_status status = recorder->status;
	pthread_mutex_unlock(&recorder->status_lock);
	return status;
}

static struct error *capture(struct recorder *recorder, pid_t pid, struct object_tags *tags, struct block_sink *sink,
			     struct snapshot **ret)
{
	if (!recorder->captured || recorder->captured->pid != pid) {
		object_tracker_destroy(TAKE(recorder->tracker));
		process_destroy(TAKE(recorder->captured));
		TRY(process_open(pid, &recorder->captured));
		if (recorder->options.track_objects)
			recorder->tracker = object_tracker_create(recorder->captured);
	}
	struct capture_options options = recorder->options.capture;
	options.tags = tags;
	return object_tracker_capture(recorder->tracker, recorder->captured, &options, sink, ret);
}

static void note_snapshot(struct recorder *recorder, const struct object_tags *tags, struct snapshot *snapshot)
{
	struct recorded *recorded = recorder->recorded;
	if (tags->list)
		recorded_name_origins(recorded, snapshot);
	// During a background GC a few are dead, and that has not been reported yet.
	if (tags->strays > tags->count / 100)
		snapshot_warn(snapshot,
			      "%zu of the %zu objects that the agent follows were not where it took them to be",
			      tags->strays, tags->count);
	mark_vec_push(&recorded->marks,
		      (struct mark){ MARK_SNAPSHOT, snapshot->taken_at - recorded->activity->started_at,
				     snapshot->pause, ++recorder->snapshot_count, "" });
}

struct error *recorder_snapshot(struct recorder *recorder, struct block_sink *sink, struct snapshot **ret)
{
	pthread_mutex_lock(&recorder->lock);
	const struct recorded *recorded = recorder->is_open ? recorder->recorded : NULL;
	recorder->is_in_capture = recorded;
	recorder->has_exit_snapshot |= recorder->is_exit_held;
	recorder->exit_snapshots += recorder->is_exit_held;
	publish_status(recorder);
	const struct agent_link *link = recorded && recorded->feed ? agent_feed_link(recorded->feed) : NULL;
	// So that the stacks have a reading of the same moment.
	if (recorded)
		recorder->recorded->next_tick = 0;
	if (link)
		agent_feed_hurry(recorded->feed);
	pthread_mutex_unlock(&recorder->lock);
	if (!recorded)
		return error_not_found("the process has ended");

	AUTO(agent_objects_deinit) struct agent_objects objects = agent_objects_make(link);
	struct error *error = capture(recorder, recorded->process->pid, link ? &objects.tags : NULL, sink, ret);
	pthread_mutex_lock(&recorder->lock);
	if (!error)
		note_snapshot(recorder, &objects.tags, *ret);
	recorder->is_in_capture = false;
	pthread_mutex_unlock(&recorder->lock);
	return error;
}

void recorder_warn(struct recorder *recorder, const char *text)
{
	pthread_mutex_lock(&recorder->lock);
	if (recorder->is_open) {
		activity_warn(recorder->recorded->activity, "%s", text);
		recorder->recorded->next_tick = 0;
	}
	pthread_mutex_unlock(&recorder->lock);
}

static void stop_serving(struct recorder *recorder)
{
	recorder->is_stopping = true;
	if (recorder->has_thread)
		pthread_join(recorder->thread, NULL);
	recorder->has_thread = false;
	object_tracker_destroy(TAKE(recorder->tracker));
}

struct error *recorder_finish(struct recorder *recorder, int exit_code)
{
	stop_serving(recorder);
	const struct recorded *recorded = recorder->recorded;
	if (!recorded || recorder->failure)
		return TAKE(recorder->failure);
	AUTO(tick_deinit) struct tick tick = { .time = clock_now() - recorded->began };
	if (recorder->has_exited) {
		bool is_child = recorded->process->pid == recorder->child;
		struct process_end end = oom_witness_conclude(recorded->witness, is_child ? exit_code : -1);
		end.time = MIN(end.time, recorded->began + tick.time);
		recorded_mark_end(&end, recorded->began, &tick.marks);
		// One that dies of a signal has had no last tick.
		if (end.exit_code > 128 && end.resident)
			tick_add_reading(&tick, recorded->activity, SERIES_RESIDENT, "bytes", (double)end.resident);
	}
	mark_vec_push(&tick.marks, (struct mark){ MARK_END, tick.time, 0, 0, "" });
	return recorder->sink->put(recorder->sink, recorded->activity, &tick);
}

const struct activity *recorder_activity(const struct recorder *recorder)
{
	return recorder->recorded ? recorder->recorded->activity : NULL;
}

void recorder_destroy(struct recorder *recorder)
{
	if (!recorder)
		return;
	stop_serving(recorder);
	recorded_destroy(recorder->recorded);
	process_destroy(recorder->captured);
	launch_deinit(&recorder->launch);
	error_destroy(recorder->failure);
	free(recorder);
}
