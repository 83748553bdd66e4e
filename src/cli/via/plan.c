#include "cli/via/plan.h"

#include <strings.h>

#include "base/file.h"
#include "base/file_name.h"
#include "cli/options.h"
#include "cli/output.h"
#include "process/mappings.h"

static bool is(const struct arguments *arguments, const char *command)
{
	return strcmp(arguments->command->name, command) == 0;
}

static bool has_format(const struct arguments *arguments, const char *format)
{
	const char *given = arguments_text(arguments, "format");
	return given && strcasecmp(given, format) == 0;
}

static struct via_manner manner_of(const struct arguments *arguments)
{
	struct via_manner manner = arguments->command->via;
	if (is(arguments, "counters collect") && has_format(arguments, "json"))
		manner.extension = ".json";
	if (is(arguments, "export") && (has_format(arguments, "gcdump") || has_format(arguments, "pprof")))
		manner.content = VIA_BINARY;
	return manner;
}

/** Each of these would leave a file on the other machine that nobody looks for there. */
static struct error *check(const struct arguments *arguments)
{
	if (is(arguments, "watch") && (arguments->output || !arguments_given(arguments, "dir")))
		return error_hint(
			error_usage("watch keeps its recordings on the other machine, and needs --dir for them"),
			"Name a folder there, or use `heapwhy attach --via` to bring one recording here.");
	if (is(arguments, "trace collect") && arguments->format && !has_format(arguments, "nettrace"))
		return error_hint(error_usage("--via brings back only the .nettrace"),
				  "Leave out --format, and run `heapwhy trace convert` on the file here.");
	if (arguments_given(arguments, "crashreport"))
		return error_hint(error_usage("--via brings back only the core"), "Leave out --crashreport.");
	return NULL;
}

/** The pid keeps apart the files of a loop over machines. */
static const char *choose_name(struct via_plan *plan, const struct arguments *arguments, const char *extension)
{
	const char *stem = arguments->launch ? *arguments->launch
			   : arguments->tool ? arguments->process_name ?: arguments->tool->name
					     : arguments_operand(arguments, 0) ?: arguments->command->name;
	const char *ending = string_pool_format(&plan->strings, "-%d%s", getpid(), extension);
	AUTO(drop_memory) char *name = file_name_for_now(path_file_name(stem), ending);
	return string_pool_add(&plan->strings, name);
}

/** The tools complete a name with a folder and an extension. One that has both stays as it is there. */
static const char *complete_for_tool(struct via_plan *plan, const struct arguments *arguments, const char *path,
				     const char *extension)
{
	if (strcmp(path, "-") == 0)
		return path;
	const char *dot = strrchr(path, '.');
	bool insists = is(arguments, "gcdump collect") || is(arguments, "counters collect");
	AUTO(drop_memory) char *full = is(arguments, "counters collect") ? NULL : output_full_path(path);
	return string_pool_format(&plan->strings, "%s%s", full ?: path,
				  insists && !(dot && strcmp(dot, extension) == 0) ? extension : "");
}

static struct error *plan_files(struct via_plan *plan, const struct arguments *arguments,
				const struct via_manner *manner)
{
	const char *path = arguments->output
				   ?: manner->extension ? choose_name(plan, arguments, manner->extension)
							: NULL;
	const char *far_path = arguments->tool && manner->extension
				       ? complete_for_tool(plan, arguments, path, manner->extension)
				       : path;
	if (far_path && is(arguments, "dump collect") && strchr(far_path, '%'))
		return error_hint(error_usage("--via fills in no placeholders, and %s has a %%", far_path),
				  "Give -o a full path without one.");
	if (path && far_path && (manner->content != VIA_ANSWER || strcmp(path, "-") != 0))
		plan->files[plan->file_count++] =
			(struct via_file_plan){ output_is_pipe_or_device(path) ? path : far_path, far_path,
						manner->content, !arguments->output };
	const char *junit = arguments_text(arguments, "junit");
	if (junit && strcmp(junit, "-") != 0)
		plan->files[plan->file_count++] = (struct via_file_plan){ junit, junit, VIA_TEXT, false };
	return NULL;
}

/** An option's value points into the word that it came from, which follows the option's own or is that. */
static bool is_part_of(char *const *word, const char *value)
{
	return value && (word[1] == value || (uintptr_t)value - (uintptr_t)*word < strlen(*word));
}

/** No value can pass for it: the parser takes none that starts with two hyphens from a word of its own. */
static bool is_timeout(char *const *word)
{
	static const char option[] = "--via-timeout";
	return starts_with(*word, option) || strcmp(word[-1], option) == 0;
}

static void plan_words(struct via_plan *plan, const struct arguments *arguments, const struct via_manner *manner)
{
	char *const *word = arguments->words;
	text_vec_push(&plan->words, path_file_name(*word++));
	for (; *word && strcmp(*word, "--") != 0; word++)
		if (!is_part_of(word, arguments->via) && !is_part_of(word, arguments->via_heapwhy) &&
		    !is_timeout(word) && !(manner->extension && is_part_of(word, arguments->output)))
			text_vec_push(&plan->words, *word);
	if (manner->extension)
		text_vec_push(&plan->words, string_pool_format(&plan->strings, "--output=%s", plan->files[0].far_path));
	for (; *word; word++)
		text_vec_push(&plan->words, *word);
}

static const char *program_in_answer(struct via_plan *plan, const struct arguments *arguments)
{
	AUTO(drop_memory)
	char *program = text_command("--via", arguments->via, arguments->via_heapwhy ? "--via-heapwhy" : NULL,
				     arguments->via_heapwhy, NULL);
	if (!arguments->json)
		return string_pool_add(&plan->strings, program);
	AUTO(buffer_deinit) struct buffer quoted = { 0 };
	json_append_text(&quoted, program);
	return string_pool_format(&plan->strings, "%.*s", (int)quoted.size - 2, buffer_text(&quoted) + 1);
}

struct error *via_plan_init(struct via_plan *plan, const struct arguments *arguments)
{
	*plan = (struct via_plan){ 0 };
	TRY(check(arguments));
	struct via_manner manner = manner_of(arguments);
	TRY(plan_files(plan, arguments, &manner));
	plan_words(plan, arguments, &manner);
	if (manner.content == VIA_ANSWER) {
		plan->flags |= VIA_ASKS_AGAIN;
		plan->program = program_in_answer(plan, arguments);
	}
	if (is(arguments, "run"))
		plan->flags |= VIA_OUTLIVES_LINK;
	if (is(arguments, "env"))
		plan->flags |= VIA_KEEPS_CACHE;
	plan->shares_output = is(arguments, "run") || arguments->show_child_io;
	plan->keys = arguments_given(arguments, "no-keys") || arguments->show_child_io ? VIA_NO_KEYS : manner.keys;
	// Otherwise it stays unread, for the loop of a script that feeds on it.
	const char *query = arguments_operand(arguments, 1);
	plan->takes_input = is(arguments, "sql") ? (query ? strcmp(query, "-") == 0 : !isatty(STDIN_FILENO))
						 : arguments->launch && (!arguments->tool || arguments->show_child_io);
	return NULL;
}

void via_plan_deinit(struct via_plan *plan)
{
	text_vec_deinit(&plan->words);
	string_pool_deinit(&plan->strings);
}
