#include "cli/output.h"

#include <errno.h>
#include <sys/stat.h>

#include "cli/terminal.h"

#include "base/output_file.h"
#include "query/render.h"

const char *output_label(const char *path)
{
	return strcmp(path, "-") == 0 ? "standard output" : path;
}

char *output_full_path(const char *path)
{
	AUTO(drop_memory) char *folder = *path == '/' || strcmp(path, "-") == 0 ? NULL : getcwd(NULL, 0);
	return folder ? xasprintf("%s/%s", strcmp(folder, "/") == 0 ? "" : folder, path) : xstrdup(path);
}

bool output_is_pipe_or_device(const char *path)
{
	struct stat existing;
	return stat(path, &existing) == 0 && !S_ISREG(existing.st_mode) && !S_ISDIR(existing.st_mode);
}

struct error *output_check_binary(const struct output_file *output, const char *what)
{
	if (!isatty(output->fd))
		return NULL;
	return error_hint(error_usage("%s is binary, and would go to the terminal", what),
			  "Name a file with -o, or redirect the output.");
}

bool arguments_output_is_standard(const struct arguments *arguments)
{
	return arguments->output && strcmp(arguments->output, "-") == 0;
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
	if (!path || strcmp(path, "-") == 0 || output_file_is_diverted(path) || output_is_pipe_or_device(path))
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
	if (arguments_output_is_standard(arguments))
		return print_to(STDERR_FILENO, "standard error", arguments, answer);
	return print_to(STDOUT_FILENO, "standard output", arguments, answer);
}
