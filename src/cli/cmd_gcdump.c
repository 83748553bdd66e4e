// In place of dotnet-gcdump.
#include <errno.h>
#include <stdio.h>

#include "base/file.h"
#include "base/output_file.h"
#include "capture/capture.h"
#include "capture/events_heap.h"
#include "cli/input.h"
#include "cli/output.h"
#include "cli/terminal.h"
#include "cli/tool.h"
#include "export/gcdump.h"
#include "export/gcdump_report.h"
#include "model/graph_builder.h"
#include "source/plain_file.h"

#define SUFFIX ".gcdump"
#define DEFAULT_TIMEOUT_SECONDS 30
#define MOST_TIMEOUT_SECONDS 1000000

struct gcdump_options {
	bool verbose;
	uint64_t timeout;
	const char *report_type;
};
static const struct gcdump_options defaults = { .timeout = DEFAULT_TIMEOUT_SECONDS };

#define AT(member) offsetof(struct gcdump_options, member)
#define VERBOSE_OPTION                                                                     \
	{                                                                                  \
		"verbose", NULL, OPTION_FLAG, AT(verbose),                                 \
			"say how many objects there were, and how long the pause was", 'v' \
	}

static const struct option_row collect_options[] = {
	VERBOSE_OPTION,
	{ "timeout", "SECONDS", OPTION_COUNT, AT(timeout),
	  "how long to wait for the runtime's heap events (default 30)", 't' },
};
static const struct option_row convert_options[] = { VERBOSE_OPTION };
static const struct option_row report_options[] = {
	{ "report-type", "TYPE", OPTION_TEXT, AT(report_type), "heapstat, the only one", 't' },
};

/** The full path, which always ends in the suffix. The caller frees it. */
static char *output_path(const char *name)
{
	if (strcmp(name, "-") == 0)
		return xstrdup(name);
	AUTO(drop_memory) char *folder = *name == '/' ? NULL : getcwd(NULL, 0);
	const char *dot = strrchr(name, '.');
	name += strncmp(name, "./", 2) == 0 && folder ? 2 : 0;
	return xasprintf("%s%s%s%s", folder ?: "", folder && folder[1] ? "/" : "", name,
			 dot && strcmp(dot, SUFFIX) == 0 ? "" : SUFFIX);
}

static struct error *begin_output(const struct arguments *arguments, const char *name, struct output_file *output)
{
	AUTO(drop_memory) char *path = output_path(name);
	TRY(output_file_init(output, path));
	TRY(output_check_binary(output, "a .gcdump"));
	tool_say(arguments, "Writing gcdump to '%s'...", path);
	return NULL;
}

/** tool_say() would spell out the tab. Nothing here is a target's text. */
PRINTF_LIKE(2) static void say_indented(const struct arguments *arguments, const char *format, ...)
{
	AUTO(drop_memory) char *line = FORMATTED(format);
	dprintf(arguments_output_is_standard(arguments) ? STDERR_FILENO : STDOUT_FILENO, "\t%s\n", line);
}

static struct error *write_snapshot(const struct arguments *arguments, const struct snapshot *snapshot, int fd,
				    const char *name)
{
	const struct gcdump_options *options = arguments->own;
	struct gcdump_totals totals = { 0 };
	TRY(gcdump_write(snapshot, fd, name, &totals));
	VEC_FOR_EACH (warning, &snapshot->warnings)
		terminal_warn("%s", *warning);
	if (totals.shrunken_objects)
		terminal_warn("a .gcdump cannot show more than 2 GiB for one object, which understates %s of them",
			      text_count(totals.shrunken_objects).text);
	if (options->verbose)
		say_indented(arguments, "%s live objects (%s). The process stood still for %s (%s mode).",
			     text_count(totals.objects).text, text_bytes(totals.bytes).text,
			     text_duration(snapshot->pause).text, snapshot_mode_name(snapshot->mode));
	return NULL;
}

static struct error *find_target(const struct arguments *arguments, struct tool_target *target)
{
	if (!arguments->diagnostic_port && arguments->capture.mode != CAPTURE_EVENTS)
		return tool_target_find(target, arguments);
	if (arguments->diagnostic_port && !strcasestr(arguments->diagnostic_port, ",connect"))
		return error_hint(error_usage("--diagnostic-port works only in connect mode here"),
				  "Give the runtime's own socket, as PATH,connect.");
	return tool_target_connect(target, arguments);
}

/** A runtime that is known only by its socket can be read only through its events. */
static struct error *take_snapshot(const struct arguments *arguments, struct tool_target *target, struct snapshot **ret)
{
	const struct gcdump_options *options = arguments->own;
	int64_t timeout = (int64_t)MIN(options->timeout, MOST_TIMEOUT_SECONDS) * SECOND;
	AUTO(graph_builder_deinit) struct graph_builder builder = graph_builder_make(GCDUMP_PARTS);
	if (!target->process || arguments->capture.mode == CAPTURE_EVENTS)
		TRY(capture_events_through(target->ipc, target->process, &arguments->capture, timeout, &builder.sink,
					   ret));
	else
		TRY(capture_live(target->process, &arguments->capture, &builder.sink, ret));
	return graph_builder_finish(&builder);
}

static struct error *run_collect(const struct arguments *arguments)
{
	AUTO(tool_target_deinit) struct tool_target target = { 0 };
	AUTO(output_file_deinit) struct output_file output = OUTPUT_FILE_NONE;
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	TRY(find_target(arguments, &target));
	AUTO(drop_memory) char *default_name = xasprintf("%s_%d", tool_timestamp().text, target.pid);
	TRY(begin_output(arguments, arguments->output ?: default_name, &output));
	TRY(take_snapshot(arguments, &target, &snapshot));
	TRY(write_snapshot(arguments, snapshot, output.fd, output.path));
	off_t size = lseek(output.fd, 0, SEEK_CUR);
	TRY(output_file_publish(&output));
	if (size > 0)
		say_indented(arguments, "Finished writing %jd bytes.", (intmax_t)size);
	return NULL;
}

static struct error *run_convert(const struct arguments *arguments)
{
	const char *trace = arguments_operand(arguments, 0);
	AUTO(input_deinit) struct input input = { 0 };
	AUTO(output_file_deinit) struct output_file output = OUTPUT_FILE_NONE;
	// As a SOURCE, a name that is no file's could be a process's.
	if (access(trace, F_OK) < 0)
		return error_hint(error_os(errno, "opening %s", trace), "Check the file's name.");
	AUTO(drop_memory) char *file = xasprintf("%s%s", strchr(trace, '/') ? "" : "./", trace);
	TRY(source_open(file, &arguments->capture, &input.source));

	const char *dot = strrchr(strrchr(file, '/'), '.');
	AUTO(drop_memory) char *stem = xstrndup(file, dot ? (size_t)(dot - file) : strlen(file));
	AUTO(drop_memory) char *path = output_path(arguments->output ?: stem);
	if (source_is_file_at(input.source, path))
		return error_hint(error_usage("the output would replace %s", trace), "Give it another name with -o.");
	TRY(begin_output(arguments, path, &output));
	TRY(source_load(input.source, SOURCE_LAST, GCDUMP_PARTS, &input.snapshot));
	TRY(write_snapshot(arguments, input.snapshot, output.fd, path));
	return output_file_publish(&output);
}

static struct error *open_gcdump(const char *name, int *ret)
{
	TRY(error_hint(plain_file_open(name, ret, NULL), "Name a .gcdump file."));
	if (gcdump_recognise(*ret))
		return NULL;
	return error_hint(error_unsupported("%s is not a .gcdump", name),
			  "`heapwhy heap` lists the types of any snapshot, core or trace with a heap walk.");
}

static struct error *collect_to_scratch(const struct arguments *arguments, int *ret)
{
	AUTO(tool_target_deinit) struct tool_target target = { 0 };
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	TRY(find_target(arguments, &target));
	TRY(scratch_file_create(ret));
	TRY(take_snapshot(arguments, &target, &snapshot));
	return write_snapshot(arguments, snapshot, *ret, "a temporary file");
}

static struct error *run_report(const struct arguments *arguments)
{
	static const char *const types[] = { "heapstat" };
	const struct gcdump_options *options = arguments->own;
	const char *name = arguments_operand(arguments, 0);
	unsigned type = 0;
	TRY(arguments_choose("--report-type", options->report_type, types, ARRAY_LENGTH(types), &type));
	if (!!name ==
	    (arguments_given(arguments, "process-id") || arguments->process_name || arguments->diagnostic_port))
		return error_usage("give one of a .gcdump file, --process-id and --diagnostic-port");

	AUTO(drop_fd) int fd = -1;
	AUTO(mapped_file_deinit) struct mapped_file bytes = { 0 };
	AUTO(gcdump_file_deinit) struct gcdump_file file = { 0 };
	AUTO(buffer_deinit) struct buffer text = { 0 };
	TRY(name ? open_gcdump(name, &fd) : collect_to_scratch(arguments, &fd));
	TRY(mapped_file_init(&bytes, fd, name ?: "a temporary file"));
	TRY(gcdump_file_init(&file, reader_over(bytes.data, bytes.size), name ?: "a temporary file"));
	if (gcdump_file_is_sampled(&file))
		terminal_warn("the .gcdump holds a sample of the heap, and these are the sample's counts; "
			      "`heapwhy heap` estimates those of the whole");
	gcdump_report(&file, !name, &text);
	return file_write_all(STDOUT_FILENO, text.data, text.size, "standard output");
}

static const struct command collect = {
	.name = "gcdump collect",
	.usage = "[-p PID | -n NAME] [-o FILE]",
	.summary = "Write the live objects of a process to a .gcdump",
	.details = "The heap is copied as by `heapwhy snapshot`, and no size is too large but the\n"
		   "format's 2 GiB. FILE is yyyyMMdd_HHmmss_PID.gcdump unless given, and always ends in .gcdump.\n",
	.options = OPTIONS_PORT "output mode max-pause no-agent dac ",
	OWN_OPTIONS(collect_options, defaults),
	.via = { .content = VIA_BINARY, .extension = ".gcdump" },
	.run = run_collect,
};

static const struct command report = {
	.name = "gcdump report",
	.usage = "FILE | -p PID",
	.summary = "List the types in a .gcdump or a process",
	.details = "Object Bytes is the size of one object, not of all. `heapwhy heap` gives totals.\n",
	.options = OPTIONS_PORT "mode max-pause no-agent dac ",
	OWN_OPTIONS(report_options, defaults),
	.most_operands = 1,
	.run = run_report,
};

static const struct command convert = {
	.name = "gcdump convert",
	.usage = "FILE.nettrace [-o FILE]",
	.summary = "Write the heap walk in a trace to a .gcdump",
	.options = " output sysroot ",
	OWN_OPTIONS(convert_options, defaults),
	.least_operands = 1,
	.most_operands = 1,
	.run = run_convert,
};

const struct command gcdump_command = {
	.name = "gcdump",
	.usage = "COMMAND [OPTIONS]",
	.summary = "Write and list .gcdump files, as dotnet-gcdump does",
	.subcommands = (const struct command *const[]){ TOOL_PS("gcdump"), &collect, &report, &convert, NULL },
	.exit_code = tool_exit_as_dump,
};
