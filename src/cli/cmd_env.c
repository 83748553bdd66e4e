#include <errno.h>

#include "base/file.h"
#include "base/file_name.h"
#include "cli/output.h"
#include "cli/record_options.h"

// The first are special to a shell that splits $(...), or to systemd; the others part the lists that hold the path.
#define UNSAFE_IN_PATH " \t\r\n*?[]\\'\"$`#:;="

static struct error *check_spelling(const char *path)
{
	const char *unsafe = strpbrk(path, UNSAFE_IN_PATH);
	return unsafe ? error_unsupported("the variables cannot name %s, because of its '%c'", path, *unsafe) : NULL;
}

/** Gives an absolute path, since the program will not start where we are. */
static struct error *prepare_folder(const char *wanted, char **ret)
{
	AUTO(drop_memory) char *cache = cache_folder();
	const char *folder = wanted ?: cache;
	if (!folder)
		return error_not_found("there is no cache folder for the agent, since HOME is not set");
	TRY(check_spelling(folder));
	TRY(folder_create(folder, 0755));
	*ret = realpath(folder, NULL);
	return *ret ? check_spelling(*ret) : error_os(errno, "opening %s", folder);
}

static struct error *run(const struct arguments *arguments)
{
	static const char hint[] = "Name a folder with --dir that the program can read, such as /var/lib/heapwhy.";
	const struct record_options *own = arguments->own;
	struct record_plan plan;
	TRY(record_plan_init(&plan, arguments));
	AUTO(drop_memory) char *folder = NULL;
	AUTO(string_pool_deinit) struct string_pool variables = { 0 };
	TRY(error_hint(prepare_folder(own->folder, &folder), hint));
	TRY(error_hint(recorder_describe_environment(&plan.recorder, folder, &variables), hint));

	AUTO(answer_deinit) struct answer answer = { 0 };
	json_t *by_name = json_object();
	answer_set(&answer, "variables", by_name);
	VEC_FOR_EACH (variable, &variables.strings) {
		AUTO(drop_memory) char *name = xstrndup(*variable, strcspn(*variable, "="));
		json_object_set_new(by_name, name, json_text(*variable + strlen(name) + 1));
		answer_line(&answer, STYLE_PLAIN, "%s", *variable);
	}
	return command_print(arguments, &answer);
}

static const struct option_row rows[] = {
	RECORD_OPTION("dir", "DIR", OPTION_TEXT, folder, "where to keep the agent (default: ~/.cache/heapwhy)"),
	RECORD_EXACT_ROW,
	RECORD_NO_NATIVE_ROW,
};

const struct command env_command = {
	.name = "env",
	.usage = "[OPTIONS]",
	.summary = "Print the variables that load the agent when a program starts",
	.details = "For a program that something else launches. Start `heapwhy attach --wait NAME`, and then the "
		   "program:\n"
		   "    env $(heapwhy env) dotnet app.dll\n"
		   "The output also serves as an EnvironmentFile of systemd, and for docker's --env-file.\n",
	.options = OPTIONS_ANSWER OPTIONS_VIA,
	.run = run,
	OWN_OPTIONS(rows, record_defaults),
};
