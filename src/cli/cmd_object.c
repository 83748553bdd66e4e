#include "cli/command.h"
#include "cli/input.h"
#include "cli/output.h"
#include "cli/units.h"
#include "query/object.h"

static struct error *run(const struct arguments *arguments)
{
	struct object_question question = { .show_values = arguments->show_values, .top = arguments->top };
	const char *address = arguments_operand(arguments, 1);
	if (!units_parse_address(address, &question.address))
		return error_hint(error_usage("'%s' is not an address", address),
				  "Give one in hexadecimal, as `heapwhy objects` lists them.");

	AUTO(input_deinit) struct input input = { 0 };
	TRY(input_load(&input, arguments, arguments_operand(arguments, 0), OBJECT_PARTS));
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(query_object(&input.subject, &question, &answer));
	return command_print(arguments, &answer);
}

const struct command object_command = {
	.name = "object",
	.usage = "SOURCE ADDRESS [--show-values]",
	.summary = "Show one object's fields, referrers, path from a root and allocation stack",
	.details = "An address holds for one snapshot only, since a GC moves objects. CSV lists the fields.\n",
	.options = "show-values" OPTIONS_TABLE OPTIONS_CAPTURE,
	.least_operands = 2,
	.most_operands = 2,
	.run = run,
};
