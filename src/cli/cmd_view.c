#include "cli/stop.h"
#include "cli/terminal.h"
#include "cli/view/routes.h"
#include "server/jobs.h"
#include "server/server.h"

#define MOST_SOURCES 64

struct view_options {
	const char *listen, *source;
};

struct served_view {
	struct backend backend;
	struct view view;
};

static void served_view_deinit(struct served_view *served)
{
	view_deinit(&served->view);
}

static struct error *answer(struct backend *backend, const struct request *request, struct buffer *json)
{
	terminal_divert_progress(server_progress);
	return view_answer(&CONTAINER_OF(backend, struct served_view, backend)->view, request, json);
}

static char *version(struct backend *backend, const struct request *request)
{
	return view_version(&CONTAINER_OF(backend, struct served_view, backend)->view, request);
}

static struct error *act(struct backend *backend, const struct request *request)
{
	(void)backend;
	return error_usage("%s takes no POST", request->route);
}

static bool goes_on(struct backend *backend)
{
	(void)backend;
	return !stop_wanted();
}

static struct error *announce(const struct arguments *arguments, const struct listener *listener)
{
	AUTO(answer_deinit) struct answer answer = { 0 };
	AUTO(drop_memory) char *url = xasprintf("http://%s/?token=%s", listener->authority, listener->token);
	answer_set(&answer, "url", json_text(url));
	answer_line(&answer, STYLE_COMMAND, "%s", url);
	if (!listener->is_loopback)
		answer_warn(&answer, "other machines can reach this address, and nothing is encrypted; "
				     "a tunnel to loopback, such as `ssh -L` makes, is safer");
	TRY(command_print(arguments, &answer));
	terminal_note("Open that in a browser. Ctrl-C ends the server.");
	return NULL;
}

static struct error *run(const struct arguments *arguments)
{
	const struct view_options *options = arguments->own;
	AUTO(listener_deinit) struct listener listener = { .socket = -1 };
	TRY(listener_init(&listener, options->listen));
	AUTO(served_view_deinit) struct served_view served = { .backend = { answer, version, act, goes_on } };
	view_init(&served.view, &arguments->capture);
	TRY(source_folder_init(&served.view.sources, options->source));
	VEC_FOR_EACH (operand, &arguments->operands)
		TRY(view_files_add(&served.view.files, *operand));
	stop_begin(0, false);
	TRY(announce(arguments, &listener));
	bool is_busy = false;
	struct error *error = server_run(&listener, &served.backend, &is_busy);
	if (is_busy)
		_exit(error ? EXIT_FAILURE : EXIT_SUCCESS);
	return error;
}

static const struct view_options defaults = { 0 };
// clang-format off
static const struct option_row options[] = {
	{ "listen", "ADDR", OPTION_TEXT, offsetof(struct view_options, listen), "PORT, IP or IP:PORT (default: a free port of 127.0.0.1)", 0 },
	{ "source", "DIR", OPTION_TEXT, offsetof(struct view_options, source), "where the source code is (default: the current folder)", 0 },
};
// clang-format on

const struct command view_command = {
	.name = "view",
	.usage = "SOURCE... [--listen ADDR] [--source DIR]",
	.summary = "Explore recordings, cores and traces in a browser",
	.details = "It prints a URL with a secret token, and serves the page until it is interrupted.\n",
	.options = "json redact sysroot dac symbols",
	.least_operands = 1,
	.most_operands = MOST_SOURCES,
	.run = run,
	OWN_OPTIONS(options, defaults),
};
