#include "capture/trace_recorder.h"
#include "cli/cmd_trace.h"
#include "cli/output.h"
#include "cli/stopping_event.h"
#include "cli/terminal.h"
#include "cli/trace_providers.h"

struct collect_options {
	struct provider_options providers;
	uint64_t buffer_mb;
	const char *buffering_mode;
	bool rundown;
	const char *stopping_provider, *stopping_name, *stopping_filter;
};

struct collection {
	const struct arguments *arguments;
	struct provider_plan plan;
	struct stopping_event stopping;
	enum trace_format format;
	struct tool_target target;
	struct trace_request request;
	struct trace_recorder *recorder;
	struct string_pool strings;
};

static void collection_deinit(struct collection *collection)
{
	trace_recorder_destroy(collection->recorder);
	tool_target_deinit(&collection->target);
	stopping_event_deinit(&collection->stopping);
	provider_plan_deinit(&collection->plan);
	string_pool_deinit(&collection->strings);
}

/** With --show-child-io, the output is the launched program's alone. */
#define SAY(collection, ...)                                            \
	do {                                                            \
		if (!(collection)->arguments->show_child_io)            \
			tool_say((collection)->arguments, __VA_ARGS__); \
	} while (0)

static struct error *plan_session(struct collection *collection)
{
	static const char *const modes[] = { "Drop", "Block", "0", "1" };
	const struct collect_options *options = collection->arguments->own;
	struct provider_plan *plan = &collection->plan;
	unsigned mode = 0;
	TRY(arguments_choose("--buffering-mode", options->buffering_mode, modes, ARRAY_LENGTH(modes), &mode));
	if (!options->buffer_mb || options->buffer_mb > UINT32_MAX)
		return error_usage("--buffersize needs a number of megabytes, such as 256");
	TRY(provider_plan_init(plan, &options->providers));
	if (plan->ignores_clr_events)
		terminal_warn("--clrevents is ignored, since --providers or --profile sets the runtime's provider");
	uint64_t rundown = plan->rundown_keywords;
	if (!rundown || arguments_given(collection->arguments, "rundown"))
		rundown |= USUAL_RUNDOWN_KEYWORDS;
	collection->request.session = (struct session_options){
		.providers = plan->providers.items,
		.provider_count = plan->providers.count,
		.buffer_mb = (uint32_t)options->buffer_mb,
		.rundown = options->rundown,
		.rundown_keywords = rundown == USUAL_RUNDOWN_KEYWORDS ? 0 : rundown,
		.lossless = mode % 2,
	};
	return NULL;
}

static struct error *plan_stop(struct collection *collection)
{
	const struct collect_options *options = collection->arguments->own;
	collection->stopping = (struct stopping_event){ .provider = options->stopping_provider,
							.name = options->stopping_name,
							.filter = options->stopping_filter };
	TRY(stopping_event_watch(&collection->stopping, &collection->request.observer));
	bool can_come = !options->stopping_provider;
	VEC_FOR_EACH (provider, &collection->plan.providers)
		can_come = can_come || strcasecmp(provider->name, options->stopping_provider) == 0;
	if (!can_come)
		terminal_warn("the stopping event will not come, since %s is not among the providers",
			      options->stopping_provider);
	return NULL;
}

static struct error *start(struct collection *collection)
{
	const struct arguments *arguments = collection->arguments;
	struct tool_target *target = &collection->target;
	TRY(tool_target_connect(target, arguments));
	const char *program = tool_target_program(&collection->strings, target);
	struct trace_request *request = &collection->request;
	request->path = arguments->output ? arguments->output
					  : string_pool_format(&collection->strings, "%s_%s.nettrace",
							       basename(program), tool_timestamp().text);
	request->ipc = target->ipc;
	request->process = target->process;
	request->is_running = !ipc_listening_path(target->ipc);
	request->symbols = arguments->capture.symbols;
	TRY(trace_recorder_start(request, &collection->recorder));
	TRY(tool_target_begin(target, arguments));

	AUTO(drop_memory) char *path = output_full_path(request->path);
	SAY(collection, "Process        : %s", program);
	SAY(collection, "Output File    : %s", path);
	int seconds = (int)MIN(arguments->duration / SECOND, INT32_MAX);
	if (arguments->duration)
		SAY(collection, "Trace Duration : %02d:%02d:%02d:%02d", seconds / 86400, seconds / 3600 % 24,
		    seconds / 60 % 60, seconds % 60);
	SAY(collection, "%s", "");
	return NULL;
}

static struct error *record(struct collection *collection)
{
	int64_t started_at = clock_now(), shown_at = 0;
	while (!trace_recorder_has_ended(collection->recorder) && !collection->stopping.has_come && !stop_wanted()) {
		TRY(trace_recorder_step(collection->recorder));
		if (collection->arguments->show_child_io || clock_now() < shown_at + SECOND / 4)
			continue;
		shown_at = clock_now();
		terminal_progress("Recording for %s: %s. Press %sCtrl+C to stop.",
				  text_duration(shown_at - started_at).text,
				  text_bytes(trace_recorder_bytes(collection->recorder)).text,
				  stop_has_keys() ? "Enter or " : "");
	}
	return NULL;
}

static void warn_of_gaps(struct collection *collection)
{
	const struct nettrace_summary *summary = trace_recorder_summary(collection->recorder);
	if (summary->lost)
		terminal_warn("the target dropped %s events: raise --buffersize, or trace less",
			      text_count(summary->lost).text);
	if (!summary->complete)
		terminal_warn("the target ended without closing the trace, which holds all that it had sent");
}

static struct error *finish(struct collection *collection, struct error *failure)
{
	const char *path = collection->request.path;
	if (!collection->arguments->show_child_io)
		terminal_progress("Stopping the trace");
	failure = trace_recorder_finish(collection->recorder, failure);
	terminal_clear_progress();
	uint64_t bytes = trace_recorder_bytes(collection->recorder);
	if (failure && bytes && !arguments_output_is_standard(collection->arguments))
		terminal_warn("%s holds the first %s of the trace, and can be read", path, text_bytes(bytes).text);
	TRY(failure);
	warn_of_gaps(collection);
	SAY(collection, "%s", "");
	SAY(collection, "Trace completed.");
	return collection->format == TRACE_NETTRACE
		       ? NULL
		       : trace_convert(collection->arguments, path, path, collection->format);
}

static struct error *collect(const struct arguments *arguments)
{
	AUTO(collection_deinit) struct collection collection = { .arguments = arguments };
	TRY(trace_format_parse(arguments, &collection.format));
	if (collection.format != TRACE_NETTRACE && arguments_output_is_standard(arguments))
		return error_usage("--format %s needs -o to name a file", arguments->format);
	TRY(plan_session(&collection));
	TRY(plan_stop(&collection));
	if (!arguments->show_child_io)
		provider_plan_print(&collection.plan, arguments);
	TRY(start(&collection));
	struct error *failure = record(&collection);
	bool ended_by_itself = trace_recorder_has_ended(collection.recorder);
	TRY(finish(&collection, failure));
	if (ended_by_itself && arguments->launch) {
		tool_target_pass_on_exit(&collection.target);
		SAY(&collection, "Process exited with code '%d'.", command_exit_code);
	}
	return NULL;
}

#define AT(member) offsetof(struct collect_options, member)

static const struct collect_options defaults = { .buffer_mb = 256, .rundown = true };
// clang-format off
static const struct option_row options[] = {
	{ "profile", "LIST", OPTION_LIST, AT(providers.profiles), "sets of providers: see `trace list-profiles`", 0 },
	{ "providers", "LIST", OPTION_LIST, AT(providers.providers), "Name[:Keywords[:Level[:key=value;...]]], with commas", 0 },
	{ "clrevents", "LIST", OPTION_TEXT, AT(providers.clr_events), "the runtime's keywords, such as gc+exception", 0 },
	{ "clreventlevel", "LEVEL", OPTION_TEXT, AT(providers.clr_level), "their level (default informational)", 0 },
	{ "buffersize", "MB", OPTION_COUNT, AT(buffer_mb), "the most that the target buffers (default 256)", 0 },
	{ "buffering-mode", "MODE", OPTION_TEXT, AT(buffering_mode), "when that is full: Drop (default), or Block on .NET 11", 0 },
	{ "rundown", NULL, OPTION_FLAG, AT(rundown), "list the methods and modules (default true)", 0 },
	{ "stopping-event-provider-name", "NAME", OPTION_TEXT, AT(stopping_provider), "stop at an event of this provider", 0 },
	{ "stopping-event-event-name", "NAME", OPTION_TEXT, AT(stopping_name), "with this name or number", 0 },
	{ "stopping-event-payload-filter", "LIST", OPTION_TEXT, AT(stopping_filter), "and these values: FIELD:VALUE, with commas", 0 },
};
// clang-format on

const struct command trace_collect_command = {
	.name = "trace collect",
	.usage = "[-p PID] [--profile LIST] [--duration D] [-o FILE] [-- COMMAND...]",
	.summary = "Record a .nettrace",
	.details = "It records until --duration, Enter or Ctrl+C, by default stack samples and the runtime's common "
		   "events.\n"
		   "--format Speedscope or Chromium writes that file too. Read the trace with `heapwhy stacks FILE`.\n",
	.options = OPTIONS_LAUNCH "duration format output symbols",
	.launches = true,
	.via = { .content = VIA_BINARY, .keys = VIA_KEY_ENDS, .extension = ".nettrace" },
	.run = collect,
	OWN_OPTIONS(options, defaults),
};
