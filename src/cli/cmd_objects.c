#include "cli/output.h"
#include "cli/subset_input.h"
#include "query/objects.h"

struct objects_options {
	uint64_t skip;
};

static struct error *run(const struct arguments *arguments)
{
	const struct objects_options *options = arguments->own;
	if (!arguments->type && !arguments->within.count && !arguments->only)
		return error_usage("objects needs --type T, --within GROUP=NAME or --only WHICH");
	TRY(arguments_refuse_growth(arguments));
	struct objects_question question = { arguments->type, arguments->show_values, arguments->top,
					     .skip = options->skip };

	AUTO(subset_input_deinit) struct subset_input input = { 0 };
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(subset_input_load(&input, arguments, objects_question_parts(&question), &answer));
	question.subset = input.subset;
	TRY(query_objects(&input.input.subject, &question, &answer));
	return command_print(arguments, &answer);
}

static const struct objects_options defaults = { 0 };
static const struct option_row options[] = {
	{ "skip", "N", OPTION_COUNT, offsetof(struct objects_options, skip), "leave out the first N rows", 0 },
};

const struct command objects_command = {
	.name = "objects",
	.usage = "[SOURCE] --type T [--baseline SOURCE --only new|survived|dead]",
	.summary = "List the instances of a type, by retained size",
	.details = "--type '*' lists the objects that retain the most, of any type.\n"
		   "--only needs two snapshots of one recording that was made with --track-objects.\n",
	.options = "show-values" OPTIONS_SUBSET OPTIONS_TABLE OPTIONS_CAPTURE,
	.most_operands = 1,
	.run = run,
	OWN_OPTIONS(options, defaults),
};
