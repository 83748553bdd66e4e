#include "capture/recorder/recorder.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/thread.h"
#include "capture/capture.h"
#include "capture/recorder/agent_file.h"
#include "capture/recorder/agent_objects.h"
#include "capture/recorder/consent.h"
#include "capture/recorder/launch.h"
#include "capture/recorder/object_tracker.h"
#include "capture/recorder/recorded.h"
#include "capture/targets.h"
#include "process/live_memory.h"

#define POLL_MILLISECONDS 100
#define CALM_POLL_MILLISECONDS 330 // well within the time for which the agent holds up a dlclose()
#define AGENT_START_TIME (5 * SECOND)
#define LONGEST_SEARCH_INTERVAL (500 * MILLISECOND) // between the programs of a script

struct recorder {
	struct recorder_options options;
	struct tick_sink *sink;
	struct launch launch;
	bool is_launch;
	pthread_t thread;
	bool has_thread;
	_Atomic bool is_stopping;
	_Atomic pid_t child;

	pthread_mutex_t lock; // for these:
	struct recorded *recorded;
	bool is_open;       // its last tick has not been given
	bool has_exited;    // as far as was seen
	bool is_in_capture; // so it has to stay
	bool is_exit_held, has_exit_snapshot;
	bool has_rival;
	unsigned exit_snapshots;
	struct error *failure;
	int64_t began, next_search;

	pthread_mutex_t status_lock;
	struct recorder_status status;

	// The caller's thread's:
	struct process *captured;
	struct object_tracker *tracker;
	int64_t snapshot_count;
};

static struct recorder *create(const struct recorder_options *options, struct tick_sink *sink)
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

static uint32_t agent_flags(const struct recorder_options *options)
{
	return (options->no_native ? 0 : AGENT_NATIVE) | (options->exact ? AGENT_EXACT : 0);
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

static void begin_recorded(struct recorder *recorder, struct process *process)
{
	close_recorded(recorder);
	recorded_destroy(recorder->recorded);
	recorder->recorded = recorded_create(process, &recorder->options);
	recorder->is_open = true;
	recorder->has_exited = recorder->has_exit_snapshot = false;
}

static bool is_recording(const struct recorder *recorder, const struct process *process)
{
	return recorder->is_open && recorder->recorded->process->pid == process->pid;
}

static bool has_agent(const struct recorder *recorder, const struct process *process)
{
	return is_recording(recorder, process) && recorder->recorded->feed;
}

/** The agent makes its shared memory once it has its answer. */
static void meet_agent(struct recorder *recorder, struct greeting *greeting)
{
	if (has_agent(recorder, greeting->process))
		agent_feed_give_up(recorder->recorded->feed);
	greeting_accept(greeting);
	begin_recorded(recorder, TAKE(greeting->process));
	const struct process *process = recorder->recorded->process;
	for (int64_t deadline = clock_now() + AGENT_START_TIME;
	     !agent_link_is_awaited(process) && clock_now() < deadline && !process_has_exited(process);)
		clock_sleep(MILLISECOND);
	AUTO(drop_error) struct error *error = recorded_use_agent(recorder->recorded);
	if (error)
		activity_warn(recorder->recorded->activity, "the agent could not be used: %s", error->message);
}

static void warn_of_rival(struct recorder *recorder, const struct process *other)
{
	struct recorded *recorded = recorder->recorded;
	if (!other || recorded->has_rival || other->pid == recorded->process->pid)
		return;
	recorded->has_rival = true;
	recorder->has_rival |=
		recorded->process->pid != recorder->child || strcmp(recorded->process->name, "pwsh") == 0;
	activity_warn(recorded->activity,
		      "the command also started %s (pid %d), which is not recorded; if that is the app, "
		      "run it directly or attach to it",
		      other->name, other->pid);
}

static void answer_greetings(struct recorder *recorder)
{
	AUTO(greeting_deinit) struct greeting greeting = GREETING_NONE;
	for (; launch_take_greeting(&recorder->launch, &greeting); greeting_deinit(&greeting)) {
		bool is_same = is_recording(recorder, greeting.process);
		bool had_dotnet = recorder->recorded && recorder->recorded->runs_dotnet;
		// A program that greets again has replaced itself.
		bool is_better = greeting.is_runtime ? !recorder->is_open || !had_dotnet
						     : is_same || (!recorder->is_open && !had_dotnet);
		if (greeting.is_runtime && !is_better)
			warn_of_rival(recorder, greeting.process);
		if (greeting.is_runtime && has_agent(recorder, greeting.process))
			greeting_accept(&greeting);
		else if (is_better && !recorder->is_in_capture)
			meet_agent(recorder, &greeting);
		else
			continue;
		if (greeting.is_runtime)
			recorded_note_runtime(recorder->recorded);
	}
}

/** Whoever waits for exits wants every program of a script, even one without the agent. */
static bool has_app(const struct recorder *recorder)
{
	return recorder->recorded && recorder->recorded->runs_dotnet &&
	       (recorder->is_open || !recorder->options.holds_exit);
}

/** For an app that does not greet, since it has no agent. */
static void search_for_app(struct recorder *recorder)
{
	int64_t now = clock_now();
	if (now < recorder->next_search)
		return;
	recorder->next_search = now + MIN((now - recorder->began) / 4,
					  recorder->options.holds_exit ? LONGEST_SEARCH_INTERVAL : INT64_MAX);
	if (has_app(recorder)) {
		// What was taken for the app may be a launcher that is written in .NET.
		AUTO(drop_process)
		struct process *child = recorder->is_open ? launch_find_child_app(recorder->recorded->process) : NULL;
		warn_of_rival(recorder, child);
		return;
	}
	AUTO(drop_process) struct process *app = launch_find_app();
	if (!app || !target_has_started(app))
		return;
	answer_greetings(recorder);
	// The one before may still be on its way out.
	if (has_app(recorder) || (recorder->has_exited && recorder->recorded->process->pid == app->pid))
		return;
	if (!is_recording(recorder, app))
		begin_recorded(recorder, TAKE(app));
	recorded_note_runtime(recorder->recorded);
	recorded_use_events(recorder->recorded,
			    recorder->options.capture.no_agent
				    ? NULL
				    : error_unsupported("the runtime did not load it, as happens with "
							"DOTNET_EnableDiagnostics=0, a cleared environment or a fork"));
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
	if (recorder->is_launch) {
		answer_greetings(recorder);
		search_for_app(recorder);
	}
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

static struct error *start_serving(struct recorder *recorder)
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
	AUTO(drop_recorder) struct recorder *recorder = create(options, sink);
	struct process *own = NULL;
	TRY(process_open(process->pid, &own));
	begin_recorded(recorder, own);
	recorded_note_runtime(recorder->recorded);
	struct error *error = options->capture.no_agent ? NULL : connect_agent(recorder->recorded);
	if (error && (error->os_code == EWOULDBLOCK || error->kind == ERROR_TIMEOUT || process_has_exited(own)))
		return error;
	if (!recorder->recorded->feed)
		recorded_use_events(recorder->recorded, error);
	TRY(start_serving(recorder));
	*ret = TAKE(recorder);
	return NULL;
}

bool recorder_is_awaited_by(const struct process *process)
{
	return agent_link_is_awaited(process);
}

struct error *recorder_prepare_launch(const struct recorder_options *options, struct tick_sink *sink,
				      struct recorder **ret)
{
	AUTO(drop_recorder) struct recorder *recorder = create(options, sink);
	recorder->is_launch = true;
	if (!options->capture.no_agent)
		TRY(launch_init(&recorder->launch, agent_flags(options)));
	TRY(start_serving(recorder));
	*ret = TAKE(recorder);
	return NULL;
}

char *const *recorder_variables(const struct recorder *recorder)
{
	return recorder->launch.variables;
}

void recorder_follow(struct recorder *recorder, pid_t child)
{
	recorder->child = child;
}

struct error *recorder_describe_environment(const struct recorder_options *options, const char *folder,
					    struct string_pool *variables)
{
	AUTO(drop_memory) char *path = NULL;
	TRY(agent_file_store(folder, &path));
	launch_list_variables(path, (char[]){ (char)('0' + agent_flags(options)), 0 }, false, variables);
	return NULL;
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
			reading_vec_push(
				&tick.readings,
				(struct reading){ activity_add_series(recorded->activity, SERIES_RESIDENT, "bytes"),
						  (double)end.resident });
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
