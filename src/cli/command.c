#include "cli/command.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"
#include "cli/terminal.h"
#include "cli/view/snapshot_shelf.h"
#include "query/render.h"

int command_exit_code;

static struct error *load(struct input *input, const struct arguments *arguments, const char *argument, unsigned parts)
{
	bool is_live = input->source && source_is_live(input->source);
	terminal_progress(is_live ? "Taking a snapshot of %s" : "Reading %s", argument);
	TRY(arguments->page ? snapshot_shelf_borrow(arguments->page->snapshots, argument, &arguments->capture,
						    &input->loan, &input->snapshot)
			    : source_load_for_questions(input->source, parts, &input->snapshot));
	input->subject = (struct subject){
		.snapshot = input->snapshot,
		.source = argument,
		.sysroot = arguments->capture.sysroot,
		.dac = arguments->capture.dac,
		.is_live = is_live,
	};
	terminal_progress("Analysing %s objects", text_count(input->snapshot->graph.node_count).text);
	return NULL;
}

struct error *input_load(struct input *input, const struct arguments *arguments, const char *argument, unsigned parts)
{
	if (!arguments->page) {
		TRY(source_open(argument, &arguments->capture, &input->source));
		return input_load_snapshot(input, arguments, parts);
	}
	// Opening may mean unpacking. So it is left out, unless the caller may want to see what kind of file failed.
	struct error *error = load(input, arguments, argument, parts);
	if (error)
		error_discard(source_open(argument, &arguments->capture, &input->source));
	return error;
}

struct error *input_load_snapshot(struct input *input, const struct arguments *arguments, unsigned parts)
{
	return load(input, arguments, source_argument(input->source), parts);
}

void input_deinit(struct input *input)
{
	if (!input->loan.item)
		snapshot_destroy(input->snapshot);
	input->snapshot = NULL;
	loan_deinit(&input->loan);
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
	if (!path || strcmp(path, "-") == 0 || output_file_is_diverted(path) ||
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
	if (arguments->page)
		return render_answer(
			answer, &(struct render_target){ arguments->page->reply, "the reply", .format = ANSWER_JSON });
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
