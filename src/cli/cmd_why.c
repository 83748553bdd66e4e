#include "cli/output.h"
#include "cli/why_investigation.h"

static struct error *run_why(const struct arguments *arguments)
{
	AUTO(investigation_deinit) struct investigation why;
	investigation_init(&why, arguments, *(const struct why_options *)arguments->own);
	TRY(investigation_run(&why));
	query_why(&why.question, &why.answer);
	return command_print(arguments, &why.answer);
}

static const struct why_options defaults = { 0 };

static const struct option_row rows[] = {
	{ "no-native", NULL, OPTION_FLAG, offsetof(struct why_options, no_native), "leave out malloc and mmap", 0 },
	{ "from", "D", OPTION_TEXT, offsetof(struct why_options, time.from), "leave out the first D of a recording",
	  0 },
	{ "to", "D", OPTION_TEXT, offsetof(struct why_options, time.to), "leave out what comes after the first D", 0 },
};

const struct command why_command = {
	.name = "why",
	.usage = "[SOURCE [SOURCE2]] [--duration D] [-- COMMAND...]",
	.summary = "Tell whether memory leaks, which field holds it, and which line allocates it",
	.details =
		"A live process is recorded for D (default 30s), with four to seven snapshots. A COMMAND is started,\n"
		"watched in the same way, and then ended. A recording gives its own snapshots and stacks. Two files,\n"
		"the older first, show what grew, and one snapshot shows the largest holders.\n",
	.options = " duration top show-values" OPTIONS_ANSWER OPTIONS_CAPTURE,
	.most_operands = 2,
	.launches = true,
	.run = run_why,
	OWN_OPTIONS(rows, defaults),
};
