#include "cli/command.h"
#include "query/refs.h"

static struct error *run(const struct arguments *arguments)
{
	if (arguments->depth > REFS_MAX_DEPTH)
		return error_usage("--depth is at most %d", REFS_MAX_DEPTH);
	struct refs_question question = { arguments->type, arguments->incoming, arguments->depth, arguments->top,
					  arguments->through };

	AUTO(input_deinit) struct input baseline = { 0 }, input = { 0 };
	if (arguments->baseline)
		TRY(input_load(&baseline, arguments, arguments->baseline, REFS_PARTS));
	TRY(input_load(&input, arguments, arguments_operand(arguments, 0), REFS_PARTS));
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(query_refs(&input.subject, arguments->baseline ? &baseline.subject : NULL, &question, &answer));
	return command_print(arguments, &answer);
}

const struct command refs_command = {
	.name = "refs",
	.usage = "[SOURCE] [--type T] [--incoming] [--baseline SOURCE]",
	.summary = "Show which types refer to which, as a tree",
	.details = "With --type the tree goes two levels down, not counting arrays and collections; without it, one.\n"
		   "--top applies to each level.\n",
	.options = "type incoming depth through baseline" OPTIONS_TABLE OPTIONS_CAPTURE,
	.most_operands = 1,
	.run = run,
};
