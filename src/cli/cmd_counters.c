// In place of dotnet-counters.
#include <errno.h>

#include "base/file_name.h"
#include "base/output_file.h"
#include "cli/counters_screen.h"
#include "cli/output.h"
#include "cli/terminal.h"
#include "cli/tool.h"
#include "eventpipe/counters.h"
#include "export/counters_file.h"

#define DEFAULT_COUNTERS "System.Runtime"
#define LONGEST_INTERVAL 86400
#define TICK (50 * MILLISECOND)

struct counters_options {
	struct text_vec counters;
	struct meter_settings settings;
	const char *format;
	bool show_deltas, abbreviate;
};

static const struct counters_options defaults = {
	.settings = { .interval = 1, .most_histograms = 10, .most_series = 1000 },
	.abbreviate = true,
};

#define AT(member) offsetof(struct counters_options, member)
// clang-format off
#define SESSION_OPTIONS \
	{ "counters", "LIST", OPTION_LIST, AT(counters), "such as 'System.Runtime,My.Meter[a,b]' (default System.Runtime)", 0 }, \
	{ "refresh-interval", "N", OPTION_COUNT, AT(settings.interval), "seconds between values (default 1)", 0 }, \
	{ "maxHistograms", "N", OPTION_COUNT, AT(settings.most_histograms), "the most that the target tracks (default 10)", 0 }, \
	{ "maxTimeSeries", "N", OPTION_COUNT, AT(settings.most_series), "the most that the target tracks (default 1000)", 0 }

static const struct option_row monitor_options[] = {
	SESSION_OPTIONS,
	{ "showDeltas", NULL, OPTION_FLAG, AT(show_deltas), "show the last change of every counter", 0 },
	{ "abbreviateLargeNumbers", NULL, OPTION_FLAG, AT(abbreviate), "write 2,147,483,648 as 2.147G (default true)", 0 },
};

static const struct option_row collect_options[] = {
	SESSION_OPTIONS,
	{ "format", "F", OPTION_TEXT, AT(format), "csv (default) or json", 0 },
};
// clang-format on

enum destination {
	TO_SCREEN,
	TO_LINES,
	TO_FILE,
};

struct watch {
	const struct arguments *arguments;
	const struct counters_options *options;
	struct tool_target target;
	struct counter_selection selection;
	struct counter_reader reader;
	size_t warnings_told;
	bool begun, target_ended;

	enum destination destination;
	struct counters_screen screen;
	struct buffer lines;
	struct counters_file file;
};

static void watch_deinit(struct watch *watch)
{
	tool_target_deinit(&watch->target);
	counter_reader_deinit(&watch->reader);
	counter_selection_deinit(&watch->selection);
	counters_screen_deinit(&watch->screen);
	buffer_deinit(&watch->lines);
	counters_file_deinit(&watch->file);
}

static struct watch watch_make(const struct arguments *arguments, enum destination destination)
{
	const struct counters_options *options = arguments->own;
	return (struct watch){
		.arguments = arguments,
		.options = options,
		.destination = destination,
		.screen.table = { .all_changes = options->show_deltas, .abbreviate = options->abbreviate },
		.file = COUNTERS_FILE_NONE,
	};
}

/** The time, the provider, the counter, its value, and for a Meter's sum its change; between tabs. */
static void append_plain_line(struct buffer *out, const struct counter_reading *reading)
{
	AUTO(buffer_deinit) struct buffer name = { 0 };
	AUTO(buffer_deinit) struct buffer tags = { 0 };
	counter_append_label(&name, reading, reading->kind == COUNTER_INCREMENT);
	counter_append_tags(&tags, reading);
	if (tags.size)
		buffer_printf(&name, "[%s]", buffer_text(&tags));
	struct tm time = { 0 };
	localtime_r(&(time_t){ reading->time / SECOND }, &time);
	buffer_printf(out, "%02d:%02d:%02d\t", time.tm_hour, time.tm_min, time.tm_sec);
	text_append_safe(out, reading->provider);
	buffer_append_u8(out, '\t');
	text_append_safe(out, buffer_text(&name));
	buffer_append_u8(out, '\t');
	counter_append_number(out, reading->has_value ? reading->value : reading->change);
	if (reading->has_value && reading->has_change) {
		buffer_append_u8(out, '\t');
		counter_append_number(out, reading->change);
	}
	buffer_append_u8(out, '\n');
}

static struct error *take_reading(void *context, const struct counter_reading *reading)
{
	struct watch *watch = context;
	if (watch->destination == TO_SCREEN)
		counters_screen_add(&watch->screen, reading);
	else if (watch->destination == TO_LINES)
		append_plain_line(&watch->lines, reading);
	else
		counters_file_add(&watch->file, reading);
	return NULL;
}

static void tell_warnings(struct watch *watch)
{
	while (watch->warnings_told < watch->reader.warnings.count)
		terminal_warn("%s", watch->reader.warnings.items[watch->warnings_told++]);
}

static struct error *pass_on_readings(struct watch *watch)
{
	if (watch->destination == TO_SCREEN)
		return counters_screen_update(&watch->screen, &watch->reader.warnings);
	tell_warnings(watch);
	if (watch->destination == TO_FILE)
		return counters_file_flush(&watch->file);
	size_t size = watch->lines.size;
	watch->lines.size = 0;
	return file_write_all(STDOUT_FILENO, watch->lines.data, size, "standard output");
}

static struct error *begin(struct watch *watch)
{
	struct tool_target *target = &watch->target;
	TRY(tool_target_begin(target, watch->arguments));
	watch->begun = true;
	counters_screen_begin(&watch->screen, target->name, target->pid,
			      (int64_t)watch->reader.settings.interval * SECOND);
	if (watch->destination != TO_FILE)
		return NULL;
	AUTO(string_pool_deinit) struct string_pool pool = { 0 };
	counters_file_begin(&watch->file, path_file_name(tool_target_program(&pool, target)));
	tool_say(watch->arguments, "Starting a counter session. Press %s to quit.", stop_has_keys() ? "Q" : "Ctrl+C");
	return NULL;
}

static struct error *follow(struct watch *watch, struct session *session)
{
	if (!watch->begun)
		TRY(begin(watch));
	while (!session_has_ended(session) && !watch->reader.must_agree && !stop_wanted()) {
		TRY(session_read(session, TICK));
		TRY(pass_on_readings(watch));
	}
	watch->target_ended = session_has_ended(session);
	return NULL;
}

static struct error *run_session(struct watch *watch)
{
	struct counter_reader *reader = &watch->reader;
	struct session_options request = counter_reader_request(reader);
	struct nettrace_sink sink = counter_reader_sink(reader);
	AUTO(drop_nettrace) struct nettrace *trace = nettrace_create("the stream of counters", &sink);
	AUTO(drop_session) struct session *session = NULL;
	TRY(session_start(watch->target.ipc, &request, trace, &session));
	// Also after a failure: the target would go on gathering until it next tried to write.
	AUTO(drop_error) struct error *error = follow(watch, session);
	AUTO(drop_error) struct error *stop_error = session_stop(session);
	uint64_t lost = nettrace_summary(trace)->lost;
	if (lost)
		counter_reader_warn(reader, "the target dropped %s event%s, so values are missing",
				    text_count(lost).text, text_plural(lost));
	return error ? TAKE(error) : TAKE(stop_error);
}

/** Takes over the settings of the client that came first, unless the command line insists on others. */
static struct error *agree_with_other_client(struct watch *watch)
{
	const struct arguments *arguments = watch->arguments;
	struct counter_reader *reader = &watch->reader;
	struct meter_settings ours = reader->settings;
	struct meter_settings theirs = reader->running_settings;
	AUTO(drop_memory)
	char *options =
		xasprintf("--refresh-interval %ju --maxHistograms %ju --maxTimeSeries %ju", (uintmax_t)theirs.interval,
			  (uintmax_t)theirs.most_histograms, (uintmax_t)theirs.most_series);
	if (memcmp(&ours, &theirs, sizeof(ours)) == 0 || !theirs.interval || theirs.interval > LONGEST_INTERVAL ||
	    (arguments_given(arguments, "refresh-interval") && ours.interval != theirs.interval) ||
	    (arguments_given(arguments, "maxHistograms") && ours.most_histograms != theirs.most_histograms) ||
	    (arguments_given(arguments, "maxTimeSeries") && ours.most_series != theirs.most_series))
		return error_hint(
			error_unsupported("another client is reading the target's Meters, with other settings"),
			"Stop that client, or give the same: %s", options);
	counter_reader_warn(reader, "another client is reading the target's Meters, so its settings apply: %s",
			    options);
	reader->settings = theirs;
	watch->screen.interval = (int64_t)theirs.interval * SECOND;
	return NULL;
}

static struct error *read_options(struct watch *watch)
{
	const struct meter_settings *settings = &watch->options->settings;
	if (!settings->interval || settings->interval > LONGEST_INTERVAL)
		return error_usage("--refresh-interval is from 1 to %d seconds", LONGEST_INTERVAL);
	if (settings->most_histograms > INT32_MAX || settings->most_series > INT32_MAX)
		return error_usage("--maxHistograms and --maxTimeSeries are at most %d", INT32_MAX);
	VEC_FOR_EACH (list, &watch->options->counters)
		TRY(counter_selection_parse(&watch->selection, *list));
	// Older versions of dotnet-counters took the providers as arguments.
	VEC_FOR_EACH (list, &watch->arguments->operands)
		TRY(counter_selection_parse(&watch->selection, *list));
	if (watch->selection.choices.count)
		return NULL;
	if (watch->destination == TO_FILE)
		tool_say(watch->arguments,
			 "--counters is unspecified. Monitoring " DEFAULT_COUNTERS " counters by default.");
	return counter_selection_parse(&watch->selection, DEFAULT_COUNTERS);
}

static struct error *read_counters(struct watch *watch)
{
	TRY(read_options(watch));
	TRY(tool_target_connect(&watch->target, watch->arguments));
	AUTO(ipc_process_info_deinit) struct ipc_process_info info = { 0 };
	TRY(ipc_process_info(watch->target.ipc, &info));
	watch->reader = (struct counter_reader){
		.selection = &watch->selection,
		.settings = watch->options->settings,
		.runtime_major = (unsigned)strtoul(info.version, NULL, 10),
		.context = watch,
		.take = take_reading,
	};
	TRY(run_session(watch));
	while (watch->reader.must_agree && !stop_wanted()) {
		TRY(agree_with_other_client(watch));
		TRY(run_session(watch));
	}
	return NULL;
}

static void warn_of_silence(const struct watch *watch)
{
	VEC_FOR_EACH (choice, &watch->selection.choices)
		if (!choice->seen)
			terminal_warn(
				"no value came from %s%s%s%s: it measured nothing in this time, or the name is wrong",
				choice->provider, choice->counter ? "[" : "", choice->counter ? choice->counter : "",
				choice->counter ? "]" : "");
}

/** Whatever has been read is passed on, also after a failure. */
static struct error *run_watch(struct watch *watch)
{
	AUTO(drop_error) struct error *error = read_counters(watch);
	AUTO(drop_error) struct error *last_error = NULL;
	if (watch->destination == TO_SCREEN)
		counters_screen_end(&watch->screen);
	else if (watch->destination == TO_LINES)
		last_error = pass_on_readings(watch);
	else if (!error || watch->file.rows)
		last_error = counters_file_finish(&watch->file);
	tell_warnings(watch);
	if (!error)
		error = TAKE(last_error);
	// A reader that has seen enough, such as `head`, is no failure.
	if (error && error->os_code == EPIPE)
		return NULL;
	if (!error)
		warn_of_silence(watch);
	if (!error && watch->target_ended && !tool_target_await_exit(&watch->target))
		terminal_warn("process %d has exited", watch->target.pid);
	return TAKE(error);
}

static struct error *monitor(const struct arguments *arguments)
{
	AUTO(watch_deinit)
	struct watch watch = watch_make(arguments, terminal_can_draw(STDOUT_FILENO) ? TO_SCREEN : TO_LINES);
	return run_watch(&watch);
}

static char *file_name(const char *output, const char *extension)
{
	const char *dot = strrchr(output, '.');
	bool is_stream = strcmp(output, "-") == 0 || output_is_pipe_or_device(output);
	return is_stream || (dot && strcmp(dot + 1, extension) == 0) ? xstrdup(output)
								     : xasprintf("%s.%s", output, extension);
}

static struct error *collect(const struct arguments *arguments)
{
	static const char *const formats[] = { [COUNTERS_CSV] = "csv", [COUNTERS_JSON] = "json" };
	AUTO(watch_deinit) struct watch watch = watch_make(arguments, TO_FILE);
	unsigned format = COUNTERS_CSV;
	TRY(arguments_choose("--format", watch.options->format, formats, ARRAY_LENGTH(formats), &format));
	AUTO(drop_memory) char *path = file_name(arguments->output ? arguments->output : "counter", formats[format]);
	TRY(counters_file_init(&watch.file, path, format));
	if (!watch.file.output.is_stream && access(path, F_OK) == 0)
		tool_say(arguments, "[Warning] %s already exists. This file will be overwritten.", path);
	AUTO(drop_error) struct error *error = run_watch(&watch);
	if (watch.file.published && output_file_can_reopen(&watch.file.output))
		tool_say(arguments, "File saved to %s", path);
	return TAKE(error);
}

static const struct command monitor_command = {
	.name = "counters monitor",
	.usage = "[-p PID] [--counters LIST] [-- COMMAND...]",
	.summary = "Show counters as they change",
	.details = "Keys: p pauses, r resumes, the arrows, space and b scroll, q quits. Into a pipe it prints a line a "
		   "value.\n",
	.options = OPTIONS_LAUNCH "duration",
	.most_operands = UINT32_MAX,
	.launches = true,
	.via = { .keys = VIA_KEY_ENDS },
	.run = monitor,
	OWN_OPTIONS(monitor_options, defaults),
};

static const struct command collect_command = {
	.name = "counters collect",
	.usage = "[-p PID] [--counters LIST] [--format csv|json] [-o FILE] [-- COMMAND...]",
	.summary = "Write counters to a file as they change",
	.details = "The file is counter.csv unless -o names another, and gets its format's extension.\n",
	.options = OPTIONS_LAUNCH "duration output",
	.most_operands = UINT32_MAX,
	.launches = true,
	.via = { .content = VIA_TEXT, .keys = VIA_KEY_ENDS, .extension = ".csv" },
	.run = collect,
	OWN_OPTIONS(collect_options, defaults),
};

const struct command counters_command = {
	.name = "counters",
	.usage = "COMMAND [OPTIONS]",
	.summary = "Watch EventCounters and Meters, as dotnet-counters does",
	.subcommands = (const struct command *const[]){ &monitor_command, &collect_command, TOOL_PS("counters"), NULL },
	.exit_code = tool_exit_as_counters,
};
