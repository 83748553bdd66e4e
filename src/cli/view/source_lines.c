#include "cli/view/source_lines.h"

#include "base/file_name.h"
#include "cli/activity_input.h"
#include "cli/terminal.h"
#include "process/mappings.h"
#include "source/trace_source.h"

#define USUAL_CONTEXT 8
#define MOST_CONTEXT 50
#define MOST_LINE_BYTES 500

struct lines_question {
	const struct view *view;
	const char *argument, *path;
	unsigned long line, context;
};

static void add_path(struct string_pool *paths, const struct frame *frame)
{
	if (frame->file)
		string_pool_add(paths, frame->file);
}

static void add_paths_of_profile(struct string_pool *paths, const struct profile *profile)
{
	for (size_t i = 0; profile && i < profile->frames.count; i++)
		add_path(paths, &profile->frames.items[i].place);
}

static void destroy_paths(void *paths)
{
	string_pool_deinit(paths);
	free(paths);
}

static struct error *load_paths_of_stacks(const void *context, void **ret)
{
	const struct lines_question *question = context;
	const struct capture_options *capture = &question->view->files.capture;
	struct capture_options options = *capture;
	options.files_only = true;
	AUTO(drop_source) struct source *source = NULL;
	AUTO(drop_activity) struct activity *activity = NULL;
	AUTO(drop_profile) struct profile *samples = NULL;
	TRY(source_open(question->argument, &options, &source));
	if (source_has_activity(source) || source_is_trace(source))
		TRY(activity_load_stacks(source, &activity));
	if (source_is_trace(source))
		TRY(source_load_profile(source, capture, &samples));
	struct string_pool *paths = *ret = xcalloc(1, sizeof(*paths));
	add_paths_of_profile(paths, activity ? activity->stacks : NULL);
	add_paths_of_profile(paths, samples);
	return NULL;
}

static void *paths_of_snapshot(const struct snapshot *snapshot)
{
	struct string_pool *paths = xcalloc(1, sizeof(*paths));
	VEC_FOR_EACH (frame, &snapshot->threads.frames)
		add_path(paths, frame);
	VEC_FOR_EACH (site, &snapshot->threads.await_sites)
		add_path(paths, &site->frame);
	add_paths_of_profile(paths, snapshot->origins.stacks);
	return paths;
}

static struct error *load_paths_of_snapshot(const void *context, void **ret)
{
	const struct lines_question *question = context;
	struct capture_options options = question->view->files.capture;
	options.files_only = true;
	AUTO(loan_deinit) struct loan loan = { 0 };
	struct snapshot *borrowed = NULL;
	if (!error_discard(
		    snapshot_shelf_borrow(question->view->snapshots, question->argument, &options, &loan, &borrowed))) {
		*ret = paths_of_snapshot(borrowed);
		return NULL;
	}
	// A Mini or Triage core has its stacks and no heap. A file without a snapshot names nothing here.
	options.threads_only = true;
	AUTO(drop_source) struct source *source = NULL;
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	TRY(source_open(question->argument, &options, &source));
	if (source_is_core(source))
		TRY(source_load(source, SOURCE_LAST, PART_ALL, &snapshot));
	*ret = snapshot ? paths_of_snapshot(snapshot) : xcalloc(1, sizeof(struct string_pool));
	return NULL;
}

static struct error *check_is_named(const struct lines_question *question)
{
	static const char *const aspects[] = { "paths of stacks", "paths of the snapshot" };
	const struct loader loaders[] = { { load_paths_of_stacks, destroy_paths, question },
					  { load_paths_of_snapshot, destroy_paths, question } };
	terminal_progress("Reading %s", question->argument);
	for (size_t i = 0; i < ARRAY_LENGTH(loaders); i++) {
		AUTO(loan_deinit) struct loan loan = { 0 };
		TRY(loan_init(&loan, question->view->profiles, question->argument, aspects[i], &loaders[i]));
		const struct string_pool *paths = loan.item;
		VEC_FOR_EACH (path, &paths->strings)
			if (strcmp(*path, question->path) == 0)
				return NULL;
	}
	return error_not_found("no stack of %s names the file %s", path_file_name(question->argument), question->path);
}

static struct error *parse_number(const char *name, const char *text, unsigned long least, unsigned long most,
				  unsigned long *ret)
{
	*ret = strtoul(text, NULL, 10);
	if (!*text || text[strspn(text, "0123456789")] || *ret < least || *ret > most)
		return error_usage("%s is a number from %lu to %lu", name, least, most);
	return NULL;
}

static struct error *parse_question(const struct request *request, struct lines_question *question)
{
	VEC_FOR_EACH (parameter, &request->parameters) {
		if (strcmp(parameter->name, "path") == 0)
			question->path = parameter->value;
		else if (strcmp(parameter->name, "line") == 0)
			TRY(parse_number("line", parameter->value, 1, UINT32_MAX, &question->line));
		else if (strcmp(parameter->name, "context") == 0)
			TRY(parse_number("context", parameter->value, 0, MOST_CONTEXT, &question->context));
		else if (strcmp(parameter->name, "source") != 0)
			return error_usage("lines takes no parameter '%s'", parameter->name);
	}
	return question->path && question->line ? NULL : error_usage("lines needs the parameters path and line");
}

static json_t *line_as_json(const char *line)
{
	size_t length = strnlen(line, MOST_LINE_BYTES);
	while (length && (line[length] & 0xc0) == 0x80)
		length--;
	AUTO(drop_memory) char *text = xasprintf("%.*s%s", (int)length, line, line[length] ? "…" : "");
	return json_text(text);
}

struct error *view_source_lines(const struct view *view, const struct request *request, struct answer *answer)
{
	struct lines_question question = { view, .context = USUAL_CONTEXT };
	TRY(parse_question(request, &question));
	AUTO(drop_memory) char *argument = NULL;
	TRY(view_files_resolve(&view->files, request_value(request, "source") ?: "1", &argument));
	question.argument = argument;
	TRY(check_is_named(&question));
	AUTO(source_file_deinit) struct source_file file = { 0 };
	TRY(source_file_read(&file, &view->sources, question.path));
	if (question.line > file.lines.count)
		return error_hint(error_not_found("%s has no line %lu", file.name, question.line),
				  "It is another file than was built, or has changed since.");

	size_t first = question.line - MIN(question.context, question.line - 1);
	json_t *lines = json_array();
	for (size_t line = first; line <= MIN(question.line + question.context, file.lines.count); line++)
		json_array_append_new(lines, line_as_json(file.lines.items[line - 1]));
	answer_set(answer, "file", json_text(file.name));
	answer_set(answer, "is_exact", json_boolean(file.is_exact));
	answer_set(answer, "first_line", json_integer((json_int_t)first));
	answer_set(answer, "lines", lines);
	return NULL;
}
