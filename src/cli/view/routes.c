#include "cli/view/routes.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/view/source_lines.h"

#define SOURCE "source"
#define BASELINE "baseline"
#define MOST_IDLE_PROFILES 4

extern const struct command why_command, memory_command, timeline_command, threads_command, sql_command;
extern const struct command heap_command, paths_command, refs_command, objects_command, object_command, diff_command;
extern const struct command dominators_command;
extern const struct command stacks_command;

struct route {
	const struct command *command;
	const char *options;    // the only ones that a request may give. None may name a file
	const char *operand;    // the parameter that follows the source, or NULL
	bool baseline_is_first; // an operand before the source, and no option
};

// clang-format off
static const struct route routes[] = {
	{ &why_command, .options = "top from to show-values", .baseline_is_first = true },
	{ &memory_command, .options = "top" },
	{ &timeline_command, .options = "top by kind from to points" },
	{ &threads_command, .options = "top async all-frames show-values" },
	{ &sql_command, .options = "top show-values", .operand = "query" },

	{ &heap_command, .options = "top by type within only dead sort" },
	{ &dominators_command, .options = "top type within only at depth" },
	{ &paths_command, .options = "top type within only" },
	{ &refs_command, .options = "top type within only incoming depth through" },
	{ &objects_command, .options = "top skip type within only show-values" },
	{ &object_command, .options = "top show-values", .operand = "address" },
	{ &diff_command, .options = "top by type within only kind from to", .baseline_is_first = true },

	{ &stacks_command, .options = "top kind cost type from to wall view function assembly sort depth my-code search zoom brief" },
};
// clang-format on

/** A command line in the making. It owns its words. */
DEFINE_VEC(word_vec, char *);

static void words_deinit(struct word_vec *words)
{
	VEC_FOR_EACH (word, words)
		free(*word);
	word_vec_deinit(words);
}

static bool profile_may_stay(const void *oldest, size_t idle)
{
	(void)oldest;
	return idle < MOST_IDLE_PROFILES;
}

void view_init(struct view *view, const struct capture_options *capture)
{
	*view = (struct view){ .files.capture = *capture,
			       .snapshots = snapshot_shelf_create(),
			       .profiles = shelf_create(profile_may_stay) };
}

void view_deinit(struct view *view)
{
	snapshot_shelf_destroy(TAKE(view->snapshots));
	shelf_destroy(TAKE(view->profiles));
	source_folder_deinit(&view->sources);
	view_files_deinit(&view->files);
}

static struct error *add_option(struct word_vec *words, const struct route *route, const struct parameter *parameter)
{
	const struct option_row *row = NULL;
	for (size_t i = 0; (row = command_option(route->command, i)) && strcmp(row->name, parameter->name) != 0;)
		i++;
	if (!row || !option_is_listed(route->options, row))
		return error_hint(error_usage("%s takes no parameter '%s'", route->command->name, parameter->name),
				  "Beside the source, it takes: %s", route->options);
	if (row->kind == OPTION_FLAG && strcmp(parameter->value, "1") != 0)
		return error_usage("%s is 1, or is left out", row->name);
	word_vec_push(words, row->kind == OPTION_FLAG ? xasprintf("--%s", row->name)
						      : xasprintf("--%s=%s", row->name, parameter->value));
	return NULL;
}

static struct error *add_source(struct word_vec *words, const struct view *view, const char *reference)
{
	char *argument = NULL;
	TRY(view_files_resolve(&view->files, reference, &argument));
	word_vec_push(words, argument);
	return NULL;
}

static struct error *spell_out(struct word_vec *words, const struct view *view, const struct route *route,
			       const struct request *request)
{
	VEC_FOR_EACH (parameter, &request->parameters)
		if (strcmp(parameter->name, SOURCE) != 0 && strcmp(parameter->name, BASELINE) != 0 &&
		    (!route->operand || strcmp(parameter->name, route->operand) != 0))
			TRY(add_option(words, route, parameter));
	const char *baseline = request_value(request, BASELINE);
	if (baseline && !route->baseline_is_first)
		word_vec_push(words, xstrdup("--baseline"));
	if (baseline)
		TRY(add_source(words, view, baseline));
	TRY(add_source(words, view, request_value(request, SOURCE) ?: "1"));
	if (!route->operand)
		return NULL;
	const char *operand = request_value(request, route->operand);
	// A dash would mean standard input.
	if (!operand || strcmp(operand, "-") == 0)
		return error_usage("%s needs the parameter %s", request->route, route->operand);
	word_vec_push(words, xstrdup("--"));
	word_vec_push(words, xstrdup(operand));
	return NULL;
}

static struct error *run_route(const struct view *view, const struct request *request, struct page_question *question)
{
	const struct route *route = routes;
	while (route < routes + ARRAY_LENGTH(routes) && strcmp(route->command->name, request->route) != 0)
		route++;
	if (route == routes + ARRAY_LENGTH(routes))
		return error_usage("there is no route '%s'", request->route);
	AUTO(words_deinit) struct word_vec words = { 0 };
	TRY(spell_out(&words, view, route, request));
	word_vec_push(&words, NULL);
	AUTO(arguments_deinit) struct arguments arguments = { 0 };
	TRY(arguments_parse_for(&arguments, route->command, words.items));
	arguments.json = true;
	arguments.page = question;
	arguments.capture = view->files.capture;
	// Once a file is gone, its name could mean a process.
	arguments.capture.files_only = true;
	return route->command->run(&arguments);
}

static struct error *list_sources(const struct view *view, struct page_question *question)
{
	AUTO(answer_deinit) struct answer answer = { 0 };
	view_files_describe(&view->files, &answer);
	return command_print(&(struct arguments){ .json = true, .page = question }, &answer);
}

static struct error *show_lines(const struct view *view, const struct request *request, struct page_question *question)
{
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(view_source_lines(view, request, &answer));
	return command_print(&(struct arguments){ .json = true, .page = question }, &answer);
}

struct error *view_answer(const struct view *view, const struct request *request, struct buffer *json)
{
	AUTO(drop_fd) int reply = memfd_create("reply", MFD_CLOEXEC);
	if (reply < 0)
		return error_os(errno, "making room for an answer");
	struct page_question question = { view->snapshots, view->profiles, reply };
	TRY(strcmp(request->route, "sources") == 0 ? list_sources(view, &question)
	    : strcmp(request->route, "lines") == 0 ? show_lines(view, request, &question)
						   : run_route(view, request, &question));
	size_t size = (size_t)lseek(reply, 0, SEEK_CUR);
	size_t got = file_read_at(reply, buffer_reserve(json, size), size, 0);
	json->size += got;
	return NULL;
}

char *view_version(const struct view *view, const struct request *request)
{
	// A source file can change while the recording does not.
	if (strcmp(request->route, "lines") == 0)
		return xasprintf("%" PRId64, clock_now());
	struct buffer version = { 0 };
	const char *references[] = { request_value(request, SOURCE), request_value(request, BASELINE) };
	for (size_t i = 0; i < ARRAY_LENGTH(references); i++) {
		AUTO(drop_memory) char *argument = NULL;
		if (references[i] && !error_discard(view_files_resolve(&view->files, references[i], &argument)))
			view_append_version(&version, argument);
	}
	for (size_t i = 0; !references[0] && i < view->files.arguments.count; i++)
		view_append_version(&version, view->files.arguments.items[i]);
	return buffer_take_text(&version);
}
