#include "cli/command.h"

#include <errno.h>

#include "base/file.h"
#include "cli/terminal.h"
#include "query/render.h"

struct error *input_load(struct input *input, const struct arguments *arguments, const char *argument, unsigned parts)
{
	TRY(source_open(argument, &arguments->capture, &input->source));
	terminal_progress(source_is_live(input->source) ? "Taking a snapshot of %s" : "Reading %s",
			  source_argument(input->source));
	TRY(source_load(input->source, SOURCE_LAST, parts, &input->snapshot));
	terminal_progress("Analysing %s objects", text_count(input->snapshot->graph.node_count).text);
	return NULL;
}

void input_deinit(struct input *input)
{
	snapshot_destroy(TAKE(input->snapshot));
	source_destroy(TAKE(input->source));
}

static struct error *print_to(int fd, const char *name, const struct arguments *arguments, const struct answer *answer)
{
	terminal_clear_progress();
	enum answer_format format = arguments->json ? ANSWER_JSON : arguments->csv ? ANSWER_CSV : ANSWER_TEXT;
	struct error *error =
		render_answer(answer, &(struct render_target){ fd, name, format, terminal_has_colour(fd) });
	// A reader that has seen enough, such as `head`, is no failure.
	if (error && error->os_code == EPIPE)
		error_destroy(TAKE(error));
	VEC_FOR_EACH (warning, &answer->warnings)
		terminal_warn("%s", *warning);
	return error;
}

struct error *command_print(const struct arguments *arguments, const struct answer *answer)
{
	if (!arguments->output || strcmp(arguments->output, "-") == 0)
		return print_to(STDOUT_FILENO, "standard output", arguments, answer);
	AUTO(output_file_deinit) struct output_file output = OUTPUT_FILE_NONE;
	TRY(output_file_init(&output, arguments->output));
	TRY(print_to(output.fd, arguments->output, arguments, answer));
	return output_file_publish(&output);
}

struct error *command_report(const struct arguments *arguments, const struct answer *answer)
{
	if (arguments->output && strcmp(arguments->output, "-") == 0)
		return print_to(STDERR_FILENO, "standard error", arguments, answer);
	return print_to(STDOUT_FILENO, "standard output", arguments, answer);
}
