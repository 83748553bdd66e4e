#include "cli/command.h"
#include "query/objects.h"

static struct error *run(const struct arguments *arguments)
{
	static const char *const selections[] = { "new", "survived" };
	unsigned selection = 0;
	TRY(arguments_choose("--only", arguments->only, selections, ARRAY_LENGTH(selections), &selection));
	if (!arguments->only != !arguments->baseline)
		return error_usage("--baseline and --only go together");
	const char *source = arguments_operand(arguments, 0);
	if (arguments->only)
		return error_no_identity(arguments->baseline, source, arguments->type);
	struct objects_question question = { arguments->type, arguments->show_values, arguments->top };

	AUTO(input_deinit) struct input input = { 0 };
	TRY(input_load(&input, arguments, source, objects_question_parts(&question)));
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(query_objects(&input.subject, &question, &answer));
	return command_print(arguments, &answer);
}

const struct command objects_command = {
	.name = "objects",
	.usage = "[SOURCE] --type T",
	.summary = "List the instances of a type, by retained size",
	.details = "--type '*' lists the objects that retain the most, of any type.\n",
	.options = "type baseline only show-values" OPTIONS_TABLE OPTIONS_CAPTURE,
	.required = "type",
	.most_operands = 1,
	.run = run,
};
