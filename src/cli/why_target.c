#include "cli/why_target.h"

#include <signal.h>

#include "capture/capture.h"
#include "capture/targets.h"
#include "cli/terminal.h"
#include "model/graph_builder.h"
#include "model/redaction.h"

#define TIME_TO_EXIT (5 * SECOND)

struct error *why_target_attach(struct why_target *target, const char *argument)
{
	TRY(target_find(argument, &target->process));
	target->has_runtime = true;
	terminal_progress("Attaching to %s (pid %d)", target->process->name, target->process->pid);
	AUTO(drop_error)
	struct error *error = recorder_attach(target->process, &target->options, target->ticks, &target->recorder);
	if (error)
		answer_warn(target->answer, "working from snapshots alone, so without stacks and native memory: %s",
			    error->message);
	else
		target->has_runtime = recorder_status(target->recorder).has_runtime;
	return NULL;
}

struct error *why_target_launch(struct why_target *target, char **words)
{
	TRY(proc_check());
	TRY(recorder_prepare_launch(&target->options, target->ticks, &target->recorder));
	const struct child_plan plan = { .words = words,
					 .variables = recorder_variables(target->recorder),
					 .output_to_error = true };
	TRY(child_start_bound(&target->child, &plan));
	recorder_follow(target->recorder, target->child.pid);
	return NULL;
}

bool why_target_poll(struct why_target *target)
{
	// A .NET app may follow a native program that was taken for the app, but then it is the app for good.
	if (target->recorder && !target->has_runtime) {
		struct recorder_status status = recorder_status(target->recorder);
		if (status.pid && (!target->process || target->process->pid != status.pid || status.has_runtime)) {
			process_destroy(TAKE(target->process));
			error_discard(process_open(status.pid, &target->process));
		}
		target->has_runtime = status.has_runtime && target->process;
	}
	bool runs = target->process && !process_has_exited(target->process);
	return !runs && (target->has_runtime || !target->child.pid || child_wait(&target->child, 0));
}

struct error *why_target_snapshot(struct why_target *target, unsigned parts, struct snapshot **ret)
{
	AUTO(graph_builder_deinit) struct graph_builder builder = graph_builder_make(parts);
	AUTO(redaction_deinit) struct redaction redaction = redaction_make(&builder.sink);
	struct block_sink *sink = target->options.capture.redact ? &redaction.sink : &builder.sink;
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	if (target->recorder && !recorder_status(target->recorder).has_ended)
		TRY(recorder_snapshot(target->recorder, sink, &snapshot));
	else
		TRY(capture_live(target->process, &target->options.capture, sink, &snapshot));
	TRY(graph_builder_finish(&builder));
	*ret = TAKE(snapshot);
	return NULL;
}

/** A wrapper script seldom passes a signal on, and would leave the app behind. */
static void end_command(struct why_target *target)
{
	const struct process *app = target->process;
	bool is_wrapped = target->child.pid && app && app->pid != target->child.pid;
	if (is_wrapped && !process_has_exited(app))
		kill(app->pid, SIGTERM);
	int64_t deadline = clock_now() + TIME_TO_EXIT;
	child_deinit(&target->child);
	while (is_wrapped && !process_has_exited(app) && clock_now() < deadline)
		clock_sleep(10 * MILLISECOND);
	if (is_wrapped && !process_has_exited(app))
		kill(app->pid, SIGKILL);
}

const struct activity *why_target_finish(struct why_target *target)
{
	if (!target->recorder)
		return NULL;
	AUTO(drop_error)
	struct error *error =
		recorder_finish(target->recorder, child_wait(&target->child, 0) ? target->child.exit_code : -1);
	if (error)
		answer_warn(target->answer, "the recording ended early: %s", error->message);
	end_command(target);
	return recorder_activity(target->recorder);
}

void why_target_deinit(struct why_target *target)
{
	recorder_destroy(TAKE(target->recorder));
	end_command(target);
	process_destroy(TAKE(target->process));
}
