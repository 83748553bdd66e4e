#include "cli/command.h"
#include "query/objects.h"

static struct error *compare(const struct arguments *arguments, const struct input *input, struct input *baseline,
			     struct survival *survival, struct answer *answer)
{
	if (!identity_is_shared(&baseline->snapshot->identity, &input->snapshot->identity))
		return error_no_identity(arguments->baseline, arguments_operand(arguments, 0), arguments->type);
	answer_warn_of(answer, baseline->snapshot, baseline->subject.source);
	TRY(survival_init(survival, baseline->snapshot, input->snapshot));
	input_deinit(baseline);
	return NULL;
}

static struct error *run(const struct arguments *arguments)
{
	unsigned only = FATE_ANY;
	// The dead are no longer there to be listed.
	TRY(arguments_choose("--only", arguments->only, fate_names, FATE_DEAD, &only));
	if (!arguments->only != !arguments->baseline)
		return error_usage("--baseline and --only go together");
	const char *source = arguments_operand(arguments, 0);
	struct objects_question question = { arguments->type, arguments->show_values, arguments->top, .only = only };

	AUTO(input_deinit) struct input baseline = { 0 }, input = { 0 };
	if (arguments->baseline)
		TRY(input_load(&baseline, arguments, arguments->baseline, PART_IDENTITY));
	if (arguments->baseline && !baseline.snapshot->identity.series)
		return error_no_identity(arguments->baseline, source, arguments->type);
	TRY(input_load(&input, arguments, source,
		       objects_question_parts(&question) | (arguments->baseline ? PART_IDENTITY : 0)));
	AUTO(answer_deinit) struct answer answer = { 0 };
	AUTO(survival_deinit) struct survival survival = { 0 };
	if (arguments->baseline) {
		TRY(compare(arguments, &input, &baseline, &survival, &answer));
		question.survival = &survival;
	}
	TRY(query_objects(&input.subject, &question, &answer));
	return command_print(arguments, &answer);
}

const struct command objects_command = {
	.name = "objects",
	.usage = "[SOURCE] --type T [--baseline SOURCE --only new|survived]",
	.summary = "List the instances of a type, by retained size",
	.details = "--type '*' lists the objects that retain the most, of any type.\n"
		   "--only needs two snapshots of one recording that was made with --track-objects.\n",
	.options = "type baseline only show-values" OPTIONS_TABLE OPTIONS_CAPTURE,
	.required = "type",
	.most_operands = 1,
	.run = run,
};
