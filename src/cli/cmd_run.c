#include <limits.h>

#include "cli/record_launch.h"
#include "cli/record_summary.h"
#include "cli/terminal.h"

static struct error *run(const struct arguments *arguments)
{
	const struct record_options *own = arguments->own;
	if (!arguments->launch || arguments->operands.count)
		return error_hint(error_usage("run needs a command after --"),
				  "For example: heapwhy run --duration 1m -- dotnet app.dll");
	struct record_plan plan;
	TRY(record_plan_init(&plan, arguments));
	TRY(proc_check());
	AUTO(record_loop_deinit) struct record_loop loop = { 0 };
	TRY(record_loop_init(&loop, &plan));
	const struct launch_plan launch = { arguments->launch, own->folder, own->no_keys, own->keys };
	TRY(record_launched(&loop, &launch, &command_exit_code));
	// The exit code is the child's, also if nobody listens to us.
	if (record_file_facts(loop.file).is_readable)
		error_discard(record_summary_print(&loop, arguments, true));
	else
		terminal_warn("nothing was recorded: %s started no .NET app, and no native program that took the agent",
			      *arguments->launch);
	return NULL;
}

static const struct option_row rows[] = {
	RECORD_OPTION("cwd", "DIR", OPTION_TEXT, folder, "run the command in this folder"),
	RECORD_EXACT_ROW,
	RECORD_ROWS,
	RECORD_OPTION("keys", NULL, OPTION_FLAG, keys, "listen for them even where that can swallow another key"),
};

const struct command run_command = {
	.name = "run",
	.usage = "[OPTIONS] -- COMMAND...",
	.summary = "Start a program, and record its allocations and memory",
	.details = "The terminal, signals and the exit code pass through. Of a script or `dotnet run`, the app is "
		   "recorded.\n"
		   "Key s or SIGUSR1 takes a snapshot. Key q and --duration end the recording, and then the program.\n",
	.options = OPTIONS_ANSWER OPTIONS_CAPTURE,
	.most_operands = UINT_MAX, // so that a missing -- gets its own message
	.launches = true,
	.via = { .content = VIA_RECORDING, .keys = VIA_RECORD_KEYS, .extension = ".heapwhy" },
	.run = run,
	OWN_OPTIONS(rows, record_defaults),
};
