#include "base/clock.h"
#include "capture/targets.h"
#include "cli/record_summary.h"
#include "cli/stop.h"
#include "cli/terminal.h"

#define LEAST_POLL_INTERVAL (20 * MILLISECOND)
#define REST_FOR_EACH_LOOK 9 // so that waiting takes a tenth of a core at most

static bool can_be_recorded(const struct process *process)
{
	return recorder_is_awaited_by(process) || target_has_started(process);
}

static struct error *await_target(const char *argument, struct process **ret)
{
	stop_catch_signals();
	for (bool told = false; !stop_interrupt; told = true) {
		int64_t began = clock_now();
		TRY(target_look_for(argument, can_be_recorded, ret));
		if (*ret && told && !recorder_is_awaited_by(*ret))
			clock_sleep(TIME_TO_FINISH_STARTING);
		if (*ret)
			return process_refresh_mappings(*ret);
		if (!told)
			terminal_note("waiting for %s", argument ?: "a .NET process");
		clock_sleep(MAX((clock_now() - began) * REST_FOR_EACH_LOOK, LEAST_POLL_INTERVAL));
	}
	return error_hint(error_not_found("stopped waiting for %s", argument ?: "a .NET process"),
			  "Run `heapwhy ps` to see the names of the .NET processes.");
}

/** A program without a runtime will do if it has the agent. */
static struct error *find_target(const char *argument, struct process **ret)
{
	struct error *error = target_find(argument, ret);
	if (error && !error_discard(target_look_for(argument, can_be_recorded, ret)) && *ret)
		error_destroy(TAKE(error));
	return error;
}

static struct error *run(const struct arguments *arguments)
{
	const struct record_options *own = arguments->own;
	if (own->exact)
		return error_hint(
			error_usage("--exact works only from the start of a process"),
			"Use `heapwhy run --exact -- COMMAND`, or start it with the variables of `heapwhy env "
			"--exact` and attach with --wait.");
	struct record_plan plan;
	TRY(record_plan_init(&plan, arguments));
	AUTO(drop_process) struct process *process = NULL;
	AUTO(record_loop_deinit) struct record_loop loop = { 0 };
	TRY(record_loop_init(&loop, &plan));
	TRY((own->wait ? await_target : find_target)(arguments_operand(arguments, 0), &process));
	TRY(record_attached(&loop, process, !own->no_keys));
	if (!record_file_facts(loop.file).is_readable)
		return error_hint(error_not_found("process %d ended before anything was recorded", process->pid),
				  "Record it from its start, with `heapwhy run`.");
	return record_summary_print(&loop, arguments, false);
}

static const struct option_row rows[] = {
	RECORD_OPTION("wait", NULL, OPTION_FLAG, wait, "wait until such a process has started"),
	RECORD_ROWS,
	RECORD_OPTION("exact", NULL, OPTION_FLAG, exact, "not here: give it to run or env"),
};

const struct command attach_command = {
	.name = "attach",
	.usage = "[TARGET] [OPTIONS]",
	.summary = "Record the allocations and memory of a running process",
	.details = "Key s or SIGUSR1 takes a snapshot. Key q, SIGINT or SIGTERM ends the recording, and the process "
		   "runs on.\n"
		   "To record from its start a program that something else launches, see `heapwhy env --help`.\n",
	.options = OPTIONS_ANSWER OPTIONS_CAPTURE,
	.most_operands = 1,
	.via = { .content = VIA_RECORDING, .keys = VIA_RECORD_KEYS, .extension = ".heapwhy" },
	.run = run,
	OWN_OPTIONS(rows, record_defaults),
};
