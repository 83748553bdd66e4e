// A recorder whose process is started under it, and the choice of that process among the command's.
#include "base/clock.h"
#include "capture/recorder/agent_file.h"
#include "capture/recorder/recorder_state.h"
#include "capture/targets.h"

#define AGENT_START_TIME (5 * SECOND)
#define LONGEST_SEARCH_INTERVAL (500 * MILLISECOND) // between the programs of a script

static uint32_t agent_flags(const struct recorder_options *options)
{
	return (options->no_native ? 0 : AGENT_NATIVE) | (options->exact ? AGENT_EXACT : 0);
}

struct error *recorder_prepare_launch(const struct recorder_options *options, struct tick_sink *sink,
				      struct recorder **ret)
{
	AUTO(drop_recorder) struct recorder *recorder = recorder_create(options, sink);
	recorder->is_launch = true;
	if (!options->capture.no_agent)
		TRY(launch_init(&recorder->launch, agent_flags(options)));
	TRY(recorder_start_serving(recorder));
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
	recorder_turn_to(recorder, TAKE(greeting->process));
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
		recorder_turn_to(recorder, TAKE(app));
	recorded_note_runtime(recorder->recorded);
	recorded_use_events(recorder->recorded,
			    recorder->options.capture.no_agent
				    ? NULL
				    : error_unsupported("the runtime did not load it, as happens with "
							"DOTNET_EnableDiagnostics=0, a cleared environment or a fork"));
}

void recorder_choose_app(struct recorder *recorder)
{
	answer_greetings(recorder);
	search_for_app(recorder);
}
