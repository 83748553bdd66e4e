#include "cli/command.h"
#include "query/memory.h"

static struct error *run(const struct arguments *arguments)
{
	// Refused beforehand, since either would cost the target a long pause for nothing.
	if (arguments->capture.mode == CAPTURE_EVENTS || arguments->capture.mode == CAPTURE_DUMP)
		return error_hint(error_usage("--mode %s gives no residency", arguments->mode), "Leave out --mode.");
	AUTO(input_deinit) struct input input = { 0 };
	TRY(input_load(&input, arguments, arguments_operand(arguments, 0), LEDGER_PARTS));
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(query_memory(&input.subject, arguments->top, &answer));
	return command_print(arguments, &answer);
}

const struct command memory_command = {
	.name = "memory",
	.usage = "[SOURCE]",
	.summary = "Show where every resident byte is, and what the container is charged for",
	.details = "The rows add up to the resident set. It needs no agent. FILE:N is the state at snapshot N of a\n"
		   "recording. A core does not say which pages were resident.\n",
	.options = OPTIONS_TABLE OPTIONS_CAPTURE,
	.most_operands = 1,
	.run = run,
};
