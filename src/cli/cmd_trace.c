// In place of dotnet-trace. `collect` is in cmd_trace_collect.c.
#include "cli/cmd_trace.h"

#include "base/file.h"
#include "base/output_file.h"
#include "cli/output.h"
#include "cli/profile_input.h"
#include "cli/terminal.h"
#include "cli/trace_providers.h"
#include "export/profile_export.h"
#include "query/stacks.h"
#include "query/top_functions.h"
#include "source/trace_source.h"

static const char *const format_names[] = { "NetTrace", "Speedscope", "Chromium" };
static const char *const extensions[] = { "nettrace", "speedscope.json", "chromium.json" };

struct error *trace_format_parse(const struct arguments *arguments, enum trace_format *ret)
{
	unsigned format = *ret;
	TRY(arguments_choose("--format", arguments->format, format_names, ARRAY_LENGTH(format_names), &format));
	*ret = format;
	return NULL;
}

/** dotnet-trace would turn "a.speedscope.json" into "a.speedscope.speedscope.json", and so scripts expect that. */
static char *change_extension(const char *path, enum trace_format format)
{
	const char *dot = strrchr(basename(path), '.');
	if (strcmp(path, "-") == 0)
		return xstrdup(path);
	return xasprintf("%.*s.%s", (int)(dot ? (size_t)(dot - path) : strlen(path)), path, extensions[format]);
}

static struct error *copy_block(void *context, const struct nettrace_block *block)
{
	const struct output_file *output = context;
	return file_write_all(output->fd, block->whole, block->whole_size, output->path);
}

static struct error *write_timeline(const struct arguments *arguments, struct source *source, enum trace_format format,
				    const struct output_file *output)
{
	AUTO(drop_profile) struct profile *profile = NULL;
	TRY(source_load_profile(source, &arguments->capture, &profile));
	if (!profile->observations)
		terminal_warn("%s has no stack samples, so there is nothing to show", source_argument(source));
	VEC_FOR_EACH (warning, &profile->warnings)
		terminal_warn("%s", *warning);
	AUTO(profile_export_deinit)
	struct profile_export export = { profile, COST_WALL_TIME, output->fd, .name = output->path };
	return format == TRACE_SPEEDSCOPE ? speedscope_write_timeline(&export) : chromium_write(&export);
}

/** A name that looks like a pid is a file here. */
static struct error *open_trace(const struct arguments *arguments, const char *path, struct source **ret)
{
	if (access(path, F_OK) < 0)
		return error_usage("there is no file %s", path);
	AUTO(drop_memory) char *name = xasprintf("%s%s", path[strspn(path, "0123456789")] ? "" : "./", path);
	TRY(source_open(name, &arguments->capture, ret));
	return source_is_trace(*ret) ? NULL : error_usage("%s is not a .nettrace", path);
}

struct error *trace_convert(const struct arguments *arguments, const char *input, const char *output,
			    enum trace_format format)
{
	AUTO(drop_source) struct source *source = NULL;
	TRY(open_trace(arguments, input, &source));
	AUTO(drop_memory) char *path = change_extension(output, format);
	if (source_is_file_at(source, path) && format != TRACE_NETTRACE)
		return error_usage("%s would replace the trace", path);
	if (source_is_file_at(source, path)) {
		terminal_warn("%s is the input itself, so nothing was copied", path);
		return NULL;
	}
	AUTO(output_file_deinit) struct output_file file = OUTPUT_FILE_NONE;
	TRY(output_file_init(&file, path));
	AUTO(drop_memory) char *from = output_full_path(input);
	AUTO(drop_memory) char *to = output_full_path(path);
	tool_say(arguments, "Processing trace data file '%s' to create a new %s file '%s'.", from, format_names[format],
		 to);
	struct nettrace_summary summary;
	TRY(format == TRACE_NETTRACE
		    ? source_read_trace(source, &(struct nettrace_sink){ .context = &file, .block = copy_block },
					&summary)
		    : write_timeline(arguments, source, format, &file));
	TRY(output_file_publish(&file));
	tool_say(arguments, "Conversion complete");
	return NULL;
}

static struct error *convert(const struct arguments *arguments)
{
	enum trace_format format = TRACE_NETTRACE;
	TRY(trace_format_parse(arguments, &format));
	const char *input = arguments->operands.count ? arguments_operand(arguments, 0) : "trace.nettrace";
	return trace_convert(arguments, input, arguments->output ? arguments->output : input, format);
}

struct report_options {
	struct time_options time;
	uint64_t number;
	bool inclusive, verbose;
};

static struct error *report(const struct arguments *arguments)
{
	const struct report_options *options = arguments->own;
	if (strcasecmp(arguments_operand(arguments, 1), "topN") != 0)
		return error_usage("the only report is topN, not '%s'", arguments_operand(arguments, 1));
	struct time_range range = { 0 };
	TRY(time_options_parse(&options->time, &range));
	AUTO(drop_source) struct source *source = NULL;
	TRY(open_trace(arguments, arguments_operand(arguments, 0), &source));
	AUTO(drop_profile) struct profile *profile = NULL;
	TRY(profile_input_load(arguments, source, &range, &profile));
	AUTO(answer_deinit) struct answer answer = { 0 };
	struct top_functions_question question = { range.cost, options->number, options->inclusive, options->verbose };
	TRY(query_top_functions(profile, &question, &answer));
	answer_warn_of_profile(&answer, profile, range.cost);
	return command_print(arguments, &answer);
}

#define AT(member) offsetof(struct report_options, member)

static const struct report_options report_defaults = { .number = 5 };
static const struct option_row report_options[] = {
	{ "number", "N", OPTION_COUNT, AT(number), "how many functions (default 5)", 'n' },
	{ "inclusive", NULL, OPTION_FLAG, AT(inclusive), "order by the time with callees instead of without", 0 },
	{ "verbose", NULL, OPTION_FLAG, AT(verbose), "wrap long names instead of cutting them", 'v' },
	TIME_OPTION_ROWS,
};

static const struct command report_command = {
	.name = "trace report",
	.usage = "FILE topN [-n N] [--inclusive]",
	.summary = "List the functions that used the most CPU time",
	.details =
		"dotnet-trace counts waiting threads too, as --wall does. `heapwhy stacks` has lines and call trees.\n",
	.options = "",
	.least_operands = 2,
	.most_operands = 2,
	.run = report,
	OWN_OPTIONS(report_options, report_defaults),
};

static const struct command convert_command = {
	.name = "trace convert",
	.usage = "[FILE] --format Speedscope|Chromium|NetTrace [-o FILE]",
	.summary = "Write what each thread did when, for speedscope or Perfetto",
	.details = "The output's extension becomes .speedscope.json or .chromium.json.\n",
	.options = "format output",
	.required = "format",
	.most_operands = 1,
	.run = convert,
};

static const struct command list_profiles_command = {
	.name = "trace list-profiles",
	.usage = "",
	.summary = "List what --profile can name",
	.run = trace_list_profiles,
};

const struct command trace_command = {
	.name = "trace",
	.usage = "COMMAND [OPTIONS]",
	.summary = "Record CPU samples and events, as dotnet-trace does",
	.subcommands = (const struct command *const[]){ &trace_collect_command, &report_command, &convert_command,
							&list_profiles_command, TOOL_PS("trace"), NULL },
	.exit_code = tool_exit_as_trace,
};
