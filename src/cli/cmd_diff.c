#include "cli/diff_by_stack.h"
#include "cli/input.h"
#include "cli/output.h"
#include "cli/subset_input.h"
#include "query/diff.h"

#define BY_STACK GROUP_BY_COUNT

static struct error *diff_snapshots(const struct arguments *arguments, struct diff_question question)
{
	const char *first = arguments_operand(arguments, 0), *second = arguments_operand(arguments, 1);
	AUTO(within_vec_deinit) struct within_vec within = { 0 };
	TRY(arguments_read_within(arguments, &within));
	question.within = within;
	unsigned parts = group_by_parts(question.by) | subset_parts(&(struct subset){ .within = within });
	AUTO(answer_deinit) struct answer answer = { 0 };
	AUTO(diff_side_deinit) struct diff_side before = { 0 }, after = { 0 };
	AUTO(input_deinit) struct input earlier = { 0 }, later = { 0 };
	AUTO(survival_deinit) struct survival survival = { 0 };

	TRY(input_load(&earlier, arguments, first, parts | PART_IDENTITY));
	if (earlier.snapshot->identity.series)
		TRY(input_load(&later, arguments, second, parts | PART_IDENTITY));
	if (later.snapshot && identity_is_shared(&earlier.snapshot->identity, &later.snapshot->identity)) {
		TRY(survival_init(&survival, earlier.snapshot, later.snapshot));
		question.survival = &survival;
	} else if (question.only != FATE_ANY) {
		return error_no_identity(first, second, arguments->type);
	}
	TRY(diff_side_init(&before, &earlier.subject, &question, &answer));
	input_deinit(&earlier);
	if (!later.snapshot)
		TRY(input_load(&later, arguments, second, parts));
	TRY(diff_side_init(&after, &later.subject, &question, &answer));
	TRY(query_diff(&before, &after, &later.subject, first, &question, &answer));
	return command_print(arguments, &answer);
}

static struct error *run(const struct arguments *arguments)
{
	const struct diff_options *options = arguments->own;
	bool needs_stacks = options->kind || options->time.from || options->time.to;
	unsigned by = GROUP_BY_TYPE, only = FATE_ANY;
	const char *groupings[GROUP_BY_COUNT + 1] = { [BY_STACK] = "stack" };
	memcpy(groupings, group_by_names, GROUP_BY_COUNT * sizeof(*groupings));
	TRY(arguments_choose("--by", arguments->by, groupings, ARRAY_LENGTH(groupings), &by));
	bool by_stack = by == BY_STACK || (needs_stacks && !arguments->by);
	if (by_stack && arguments->within.count)
		return error_usage("--within is not for --by stack");
	if (by_stack)
		return diff_by_stack(arguments, options);
	if (needs_stacks)
		return error_usage("--kind, --from and --to are for --by stack");
	if (arguments->operands.count < 2)
		return error_usage("diff needs 2 arguments, or one recording and --by stack");
	TRY(arguments_choose("--only", arguments->only, fate_names, FATE_COUNT, &only));
	return diff_snapshots(arguments, (struct diff_question){ by, arguments->type, arguments->top, .only = only });
}

#define AT(member) offsetof(struct diff_options, member)

static const struct diff_options defaults = { 0 };
// clang-format off
static const struct option_row options[] = {
	{ "kind", "KIND", OPTION_TEXT, AT(kind), "for --by stack: managed, malloc or mmap", 0 },
	{ "from", "D", OPTION_TEXT, AT(time.from), "for --by stack of one recording: the first moment (default its start)", 0 },
	{ "to", "D", OPTION_TEXT, AT(time.to), "the second (default its end)", 0 },
};
// clang-format on

const struct command diff_command = {
	.name = "diff",
	.usage = "BEFORE AFTER [--by GROUP] [--type T] [--only new|survived|dead]",
	.summary = "Show what changed between two snapshots, or two moments of a recording",
	.details = "Each of the two is a SOURCE, so AFTER may be the running process. Only live objects count.\n"
		   "GROUP is type (the default), namespace, assembly, generation, dominator, root or stack.\n"
		   "By stack, one recording will do: heapwhy diff app.heapwhy --by stack --from 10s --to 1m\n"
		   "Two snapshots of a recording made with --track-objects also show which objects are new, which\n"
		   "survived and which are dead: heapwhy diff app.heapwhy:1 app.heapwhy:2 --only new\n",
	.options = "by type within only" OPTIONS_TABLE OPTIONS_CAPTURE,
	.least_operands = 1,
	.most_operands = 2,
	.run = run,
	OWN_OPTIONS(options, defaults),
};
