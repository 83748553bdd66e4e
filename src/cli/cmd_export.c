#include "base/file.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "export/gcdump.h"

static struct error *report(const struct arguments *arguments, const struct snapshot *snapshot,
			    const struct gcdump_totals *totals)
{
	AUTO(answer_deinit) struct answer answer = { 0 };
	answer_line(&answer, STYLE_PLAIN, "Wrote %s live object%s (%s) to %s.", text_count(totals->objects).text,
		    text_plural(totals->objects), text_bytes(totals->bytes).text,
		    strcmp(arguments->output, "-") == 0 ? "standard output" : arguments->output);
	answer_set(&answer, "file", json_text(arguments->output));
	answer_set(&answer, "objects", json_integer((json_int_t)totals->objects));
	answer_set(&answer, "bytes", json_integer((json_int_t)totals->bytes));
	answer_warn_of(&answer, snapshot, NULL);
	if (totals->shrunken_objects)
		answer_warn(&answer,
			    "a .gcdump cannot show more than 2 GiB for one object, which understates %s of them",
			    text_count(totals->shrunken_objects).text);
	return command_report(arguments, &answer);
}

static struct error *run(const struct arguments *arguments)
{
	static const char *const formats[] = { "gcdump" };
	unsigned format = 0;
	TRY(arguments_choose("--format", arguments->format, formats, ARRAY_LENGTH(formats), &format));

	// The output comes first, so that a mistake there costs a live target no pause.
	AUTO(output_file_deinit) struct output_file output = OUTPUT_FILE_NONE;
	TRY(output_file_init(&output, arguments->output));
	if (isatty(output.fd))
		return error_hint(error_usage("a .gcdump is binary, and would go to the terminal"),
				  "Name a file with -o, or redirect the output.");
	AUTO(input_deinit) struct input input = { 0 };
	TRY(input_load(&input, arguments, arguments_operand(arguments, 0), GCDUMP_PARTS));
	terminal_progress("Writing %s", arguments->output);
	struct gcdump_totals totals = { 0 };
	TRY(gcdump_write(input.snapshot, output.fd, arguments->output, &totals));
	TRY(output_file_publish(&output));
	return report(arguments, input.snapshot, &totals);
}

const struct command export_command = {
	.name = "export",
	.usage = "[SOURCE] --format gcdump -o FILE",
	.summary = "Write a snapshot in another tool's format",
	.details = "gcdump is for PerfView and dotnet-gcdump: all live objects, with roots by name. The format has no\n"
		   "place for field names or values.\n",
	.options = "format" OPTIONS_ANSWER OPTIONS_CAPTURE,
	.required = "format output",
	.most_operands = 1,
	.run = run,
};
