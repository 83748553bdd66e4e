#include "cli/command.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"
#include "cli/terminal.h"
#include "query/render.h"

int command_exit_code;

struct error *input_load(struct input *input, const struct arguments *arguments, const char *argument, unsigned parts)
{
	TRY(source_open(argument, &arguments->capture, &input->source));
	return input_load_snapshot(input, arguments, parts);
}

struct error *input_load_snapshot(struct input *input, const struct arguments *arguments, unsigned parts)
{
	terminal_progress(source_is_live(input->source) ? "Taking a snapshot of %s" : "Reading %s",
			  source_argument(input->source));
	TRY(source_load(input->source, SOURCE_LAST, parts, &input->snapshot));
	input->subject = (struct subject){
		.snapshot = input->snapshot,
		.source = source_argument(input->source),
		.sysroot = arguments->capture.sysroot,
		.dac = arguments->capture.dac,
		.is_live = source_is_live(input->source),
	};
	terminal_progress("Analysing %s objects", text_count(input->snapshot->graph.node_count).text);
	return NULL;
}

void input_deinit(struct input *input)
{
	snapshot_destroy(TAKE(input->snapshot));
	source_destroy(TAKE(input->source));
}

struct error *error_no_identity(const char *before, const char *after, const char *type)
{
	AUTO(drop_memory)
	char *command = text_command("paths", "--type", type ? type : "*", "--baseline", before, after, NULL);
	return error_hint(
		error_unsupported(
			"--only needs object identity, which these snapshots do not have: a GC moves objects"),
		"Take both in one recording, with --track-objects. Or to see what holds the growth, run: %s", command);
}

static bool is_same_file(const char *first, const char *second)
{
	struct stat a, b;
	return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/** @source may be FILE:N, or NULL. */
static bool would_replace(const char *output, const char *source)
{
	const char *colon = source ? strrchr(source, ':') : NULL;
	AUTO(drop_memory) char *file = colon ? xstrndup(source, (size_t)(colon - source)) : NULL;
	return (source && is_same_file(output, source)) || (file && is_same_file(output, file));
}

struct error *arguments_check_output(const struct arguments *arguments, const char *option, const char *path)
{
	// Opening a pipe would tell its reader that nothing more comes.
	struct stat existing;
	if (!path || strcmp(path, "-") == 0 ||
	    (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode) && !S_ISDIR(existing.st_mode)))
		return NULL;
	bool replaces = would_replace(path, arguments->baseline);
	VEC_FOR_EACH (operand, &arguments->operands)
		replaces |= would_replace(path, *operand);
	if (replaces)
		return error_hint(error_usage("%s %s would replace the source", option, path),
				  "Give the output a name of its own.");
	AUTO(output_file_deinit) struct output_file trial = OUTPUT_FILE_NONE;
	return output_file_init(&trial, path);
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
