#include <sys/stat.h>

#include "cli/output.h"
#include "cli/stop.h"
#include "cli/terminal.h"
#include "cli/view/live.h"
#include "cli/view/routes.h"
#include "server/jobs.h"
#include "server/server.h"

#define MOST_SOURCES 64

struct view_options {
	struct record_options record; // first, for record_plan_init()
	const char *listen, *source;
};

struct served_view {
	struct backend backend;
	struct view view;
	struct live *live; // or NULL
};

static void served_view_deinit(struct served_view *served)
{
	view_deinit(&served->view);
	live_destroy(served->live);
}

static struct error *answer(struct backend *backend, const struct request *request, struct buffer *json)
{
	terminal_divert_progress(server_progress);
	return view_answer(&CONTAINER_OF(backend, struct served_view, backend)->view, request, json);
}

static char *version(struct backend *backend, const struct request *request)
{
	const struct served_view *served = CONTAINER_OF(backend, struct served_view, backend);
	// How a recording goes may change while its file does not.
	return served->live && strcmp(request->route, "sources") == 0 ? NULL : view_version(&served->view, request);
}

static struct error *act(struct backend *backend, const struct request *request)
{
	struct live *live = CONTAINER_OF(backend, struct served_view, backend)->live;
	if (strcmp(request->route, "snapshot") != 0)
		return error_usage("%s takes no POST", request->route);
	if (!live)
		return error_hint(error_unsupported("no process is being recorded"), "Run `heapwhy view PID`.");
	return live_ask_snapshot(live);
}

static bool goes_on(struct backend *backend)
{
	struct live *live = CONTAINER_OF(backend, struct served_view, backend)->live;
	if (live)
		live_step(live);
	return !stop_wanted();
}

static struct error *announce(const struct arguments *arguments, const struct listener *listener,
			      const struct live *live)
{
	AUTO(answer_deinit) struct answer answer = { 0 };
	AUTO(drop_memory) char *url = xasprintf("http://%s/?token=%s", listener->authority, listener->token);
	answer_set(&answer, "url", json_text(url));
	answer_set(&answer, "file", json_text(live ? live_path(live) : NULL));
	answer_line(&answer, STYLE_COMMAND, "%s", url);
	if (!listener->is_loopback)
		answer_warn(&answer, "other machines can reach this address, and nothing is encrypted; "
				     "a tunnel to loopback, such as `ssh -L` makes, is safer");
	TRY(command_report(arguments, &answer));
	terminal_note("Open that in a browser. Ctrl-C ends the server%s.",
		      live ? " and the recording, and the process runs on" : "");
	return NULL;
}

/** Adds the SOURCE @argument if it is a file. Of a process it sets *@target to the pid, to free(). */
static struct error *add_source(struct view_files *files, const char *argument, char **target)
{
	struct stat status;
	// Opening may mean unpacking, which is not to be done twice.
	if (argument && stat(argument, &status) == 0)
		return view_files_add(files, argument);
	AUTO(drop_source) struct source *source = NULL;
	TRY(source_open(argument, &files->capture, &source));
	if (!source_is_live(source))
		return view_files_add(files, argument);
	if (*target)
		return error_hint(error_usage("view records one process, and %s is a second", argument),
				  "Record it with `heapwhy attach %s -o FILE`, and give that file.",
				  source_argument(source));
	*target = xstrdup(source_argument(source));
	return NULL;
}

static struct error *refuse_options_of_a_recording(const struct arguments *arguments)
{
	static const struct option_row rows[] = { RECORD_PLAN_ROWS, { .name = "output" } };
	for (size_t i = 0; i < ARRAY_LENGTH(rows); i++)
		if (arguments_given(arguments, rows[i].name))
			return error_hint(
				error_usage("--%s is for a running process, and these are files", rows[i].name),
				"Leave it out.");
	return NULL;
}

/** A process comes last among the files, as the page opens with the last. */
static struct error *add_sources(struct served_view *served, const struct arguments *arguments)
{
	struct record_plan plan;
	TRY(record_plan_init(&plan, arguments));
	AUTO(drop_memory) char *target = NULL;
	for (size_t i = 0; i < MAX(arguments->operands.count, 1); i++)
		TRY(add_source(&served->view.files, arguments_operand(arguments, i), &target));
	if (!target)
		return refuse_options_of_a_recording(arguments);
	TRY(live_begin(&plan, target, &served->live));
	served->view.files.live = served->live;
	return view_files_add(&served->view.files, live_path(served->live));
}

static struct error *run(const struct arguments *arguments)
{
	const struct view_options *options = arguments->own;
	AUTO(listener_deinit) struct listener listener = { .socket = -1 };
	TRY(listener_init(&listener, options->listen));
	AUTO(served_view_deinit) struct served_view served = { .backend = { answer, version, act, goes_on } };
	view_init(&served.view, &arguments->capture);
	TRY(source_folder_init(&served.view.sources, options->source));
	TRY(add_sources(&served, arguments));
	stop_begin(0, false);
	TRY(announce(arguments, &listener, served.live));
	bool is_busy = false;
	struct error *error = server_run(&listener, &served.backend, &is_busy);
	AUTO(drop_error) struct error *of_recording = served.live ? live_finish(served.live) : NULL;
	error = error ?: TAKE(of_recording);
	if (is_busy && error)
		terminal_print_error(error);
	if (is_busy)
		_exit(error ? EXIT_FAILURE : EXIT_SUCCESS);
	return error;
}

static const struct view_options defaults = { 0 };
// clang-format off
static const struct option_row options[] = {
	{ "listen", "ADDR", OPTION_TEXT, offsetof(struct view_options, listen), "PORT, IP or IP:PORT (default: a free port of 127.0.0.1)", 0 },
	{ "source", "DIR", OPTION_TEXT, offsetof(struct view_options, source), "where the source code is (default: the current folder)", 0 },
	RECORD_PLAN_ROWS,
};
// clang-format on

const struct command view_command = {
	.name = "view",
	.usage = "[SOURCE...] [--listen ADDR] [--source DIR]",
	.summary = "Explore recordings, cores, traces or a live process in a browser",
	.details = "It prints a URL with a secret token, and serves the page until it is interrupted.\n"
		   "A running process is recorded meanwhile, as by `attach`, and the file is kept.\n",
	.options = OPTIONS_ANSWER OPTIONS_HEAP,
	.most_operands = MOST_SOURCES,
	.run = run,
	OWN_OPTIONS(options, defaults),
};
