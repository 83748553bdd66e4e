#include "cli/command.h"
#include "query/diff.h"

static struct error *run(const struct arguments *arguments)
{
	static const char *const selections[] = { "new", "survived", "dead" };
	unsigned by = GROUP_BY_TYPE, selection = 0;
	TRY(arguments_choose("--by", arguments->by, group_by_names, GROUP_BY_COUNT, &by));
	TRY(arguments_choose("--only", arguments->only, selections, ARRAY_LENGTH(selections), &selection));
	const char *first = arguments_operand(arguments, 0), *second = arguments_operand(arguments, 1);
	if (arguments->only)
		return error_no_identity(first, second, arguments->type);
	struct diff_question question = { by, arguments->type, arguments->top };

	AUTO(answer_deinit) struct answer answer = { 0 };
	AUTO(diff_side_deinit) struct diff_side before = { 0 }, after = { 0 };
	AUTO(input_deinit) struct input input = { 0 };
	TRY(input_load(&input, arguments, first, group_by_parts(by)));
	TRY(diff_side_init(&before, &input.subject, &question, &answer));
	input_deinit(&input);
	TRY(input_load(&input, arguments, second, group_by_parts(by)));
	TRY(diff_side_init(&after, &input.subject, &question, &answer));
	TRY(query_diff(&before, &after, &input.subject, first, &question, &answer));
	return command_print(arguments, &answer);
}

const struct command diff_command = {
	.name = "diff",
	.usage = "BEFORE AFTER [--by GROUP] [--type T]",
	.summary = "Show what changed between two snapshots",
	.details = "Each of the two is a SOURCE, so AFTER may be the running process. Only live objects count.\n"
		   "GROUP is type (the default), namespace, assembly, generation, dominator or root.\n",
	.options = "by type only" OPTIONS_TABLE OPTIONS_CAPTURE,
	.least_operands = 2,
	.most_operands = 2,
	.run = run,
};
