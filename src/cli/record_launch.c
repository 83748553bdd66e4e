#include "cli/record_launch.h"

#include <signal.h>

#include "base/clock.h"
#include "cli/record_keys.h"
#include "cli/record_relay.h"
#include "cli/terminal.h"
#include "process/child.h"

// From the end of the recorded process to that of the command, whose code then goes into the recording.
#define TIME_TO_EXIT SECOND
#define TIME_FOR_APP_TO_EXIT (5 * SECOND)

struct launch {
	struct record_loop *loop;
	struct child child;
	struct process *app; // the recorded process, if it is not the child itself
	bool quit_key_seen, was_terminated;
};

static void launch_deinit(struct launch *launch)
{
	record_keys_end();
	process_destroy(launch->app);
}

static bool child_has_ended(struct launch *launch, int64_t timeout)
{
	if (child_wait(&launch->child, timeout))
		record_relay_end();
	return launch->child.ended;
}

static void follow_app(struct launch *launch)
{
	pid_t pid = launch->loop->status.pid;
	if (!pid || pid == launch->child.pid || (launch->app && launch->app->pid == pid))
		return;
	process_destroy(TAKE(launch->app));
	error_discard(process_open(pid, &launch->app));
}

static bool app_runs(const struct launch *launch)
{
	return launch->app && !process_has_exited(launch->app);
}

static void record(struct launch *launch)
{
	AUTO(drop_memory) char *without_keys = xasprintf("kill -USR1 %d: snapshot", getpid());
	for (; !record_relay_saw_stop() && !child_has_ended(launch, 0); clock_sleep(RECORD_STEP)) {
		char key = record_keys_take();
		if (key == 's')
			record_loop_ask_snapshot(launch->loop);
		launch->quit_key_seen = key == 'q';
		bool is_last = launch->quit_key_seen || record_loop_is_overdue(launch->loop);
		bool goes_on =
			record_loop_step(launch->loop, record_keys_are_on() ? "s: snapshot  q: end" : without_keys);
		follow_app(launch);
		if (launch->loop->status.has_ended && !app_runs(launch))
			child_has_ended(launch, TIME_TO_EXIT);
		if (!goes_on || is_last)
			break;
	}
	record_keys_end();
}

/** A wrapper script seldom passes the signal on, and would leave the app behind. */
static void terminate(struct launch *launch)
{
	if (app_runs(launch))
		kill(launch->app->pid, SIGTERM);
	kill(launch->child.pid, SIGTERM);
	launch->was_terminated = true;
}

static void await_end(struct launch *launch)
{
	for (int64_t timeout = 0; !child_has_ended(launch, timeout); timeout = RECORD_STEP) {
		bool is_due =
			launch->quit_key_seen || (record_loop_is_overdue(launch->loop) && !record_relay_saw_stop());
		if (is_due && !launch->was_terminated)
			terminate(launch);
	}
	int64_t deadline = clock_now() + TIME_FOR_APP_TO_EXIT;
	while (launch->was_terminated && app_runs(launch) && clock_now() < deadline)
		clock_sleep(RECORD_STEP);
}

struct error *record_launched(struct record_loop *loop, const struct launch_plan *plan, int *exit_code)
{
	*exit_code = EXIT_FAILURE;
	AUTO(launch_deinit) struct launch launch = { .loop = loop };
	TRY(recorder_prepare_launch(&loop->options, tally_sink(loop->tally), &loop->recorder));
	const struct child_plan child = { plan->words, recorder_variables(loop->recorder), plan->folder,
					  record_file_facts(loop->file).is_standard_output };
	record_relay_begin();
	// Before the child starts, so that its changes to the terminal show as changes.
	if (!plan->no_keys)
		record_keys_begin(plan->may_lose_a_key);
	AUTO(drop_error) struct error *error = child_start_free(&launch.child, &child);
	if (error) {
		*exit_code = launch.child.exit_code ?: EXIT_FAILURE;
		return TAKE(error);
	}
	record_relay_to(launch.child.pid);
	recorder_follow(loop->recorder, launch.child.pid);
	record_screen_begin(loop->plan->shows_live ? SCREEN_FOOTER : SCREEN_NONE);
	record(&launch);
	error = record_loop_finish(loop, child_has_ended(&launch, 0) ? launch.child.exit_code : -1);
	// To exit now could end the command too: heapwhy may be a service's main process, or a container's first.
	if (error && !child_has_ended(&launch, 0))
		terminal_warn("the recording has ended, and %s runs on: %s", *plan->words, error->message);
	await_end(&launch);
	if (!error)
		*exit_code =
			launch.was_terminated && launch.child.exit_code == 128 + SIGTERM ? 0 : launch.child.exit_code;
	return TAKE(error);
}
