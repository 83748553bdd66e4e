#include "cli/command.h"
#include "query/diff.h"

static struct error *diff_snapshots(const struct arguments *arguments, struct diff_question question)
{
	const char *first = arguments_operand(arguments, 0), *second = arguments_operand(arguments, 1);
	unsigned parts = group_by_parts(question.by) | PART_IDENTITY;
	AUTO(answer_deinit) struct answer answer = { 0 };
	AUTO(diff_side_deinit) struct diff_side before = { 0 }, after = { 0 };
	AUTO(input_deinit) struct input earlier = { 0 }, later = { 0 };
	AUTO(survival_deinit) struct survival survival = { 0 };

	TRY(input_load(&earlier, arguments, first, parts));
	if (earlier.snapshot->identity.series)
		TRY(input_load(&later, arguments, second, parts));
	if (later.snapshot && identity_is_shared(&earlier.snapshot->identity, &later.snapshot->identity)) {
		TRY(survival_init(&survival, earlier.snapshot, later.snapshot));
		question.survival = &survival;
	} else if (question.only != FATE_ANY) {
		return error_no_identity(first, second, arguments->type);
	}
	TRY(diff_side_init(&before, &earlier.subject, &question, &answer));
	input_deinit(&earlier);
	if (!later.snapshot)
		TRY(input_load(&later, arguments, second, group_by_parts(question.by)));
	TRY(diff_side_init(&after, &later.subject, &question, &answer));
	TRY(query_diff(&before, &after, &later.subject, first, &question, &answer));
	return command_print(arguments, &answer);
}

static struct error *run(const struct arguments *arguments)
{
	unsigned by = GROUP_BY_TYPE, only = FATE_ANY;
	TRY(arguments_choose("--by", arguments->by, group_by_names, GROUP_BY_COUNT, &by));
	TRY(arguments_choose("--only", arguments->only, fate_names, FATE_COUNT, &only));
	return diff_snapshots(arguments, (struct diff_question){ by, arguments->type, arguments->top, .only = only });
}

const struct command diff_command = {
	.name = "diff",
	.usage = "BEFORE AFTER [--by GROUP] [--type T] [--only new|survived|dead]",
	.summary = "Show what changed between two snapshots",
	.details = "Each of the two is a SOURCE, so AFTER may be the running process. Only live objects count.\n"
		   "GROUP is type (the default), namespace, assembly, generation, dominator or root.\n"
		   "Two snapshots of a recording made with --track-objects also show which objects are new, which\n"
		   "survived and which are dead: heapwhy diff app.heapwhy:1 app.heapwhy:2 --only new\n",
	.options = "by type only" OPTIONS_TABLE OPTIONS_CAPTURE,
	.least_operands = 2,
	.most_operands = 2,
	.run = run,
};
