#include "analysis/heap_profile.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/profile_input.h"
#include "cli/terminal.h"
#include "export/gcdump.h"
#include "export/profile_export.h"
#include "query/stacks.h"

enum format {
	FORMAT_GCDUMP,
	FORMAT_PPROF,
	FORMAT_SPEEDSCOPE,
	FORMAT_CHROMIUM,
	FORMAT_FOLDED,
	FORMAT_COUNT
};

static const char *destination(const struct arguments *arguments)
{
	return strcmp(arguments->output, "-") == 0 ? "standard output" : arguments->output;
}

static struct error *report_gcdump(const struct arguments *arguments, const struct snapshot *snapshot,
				   const struct gcdump_totals *totals)
{
	AUTO(answer_deinit) struct answer answer = { 0 };
	answer_line(&answer, STYLE_PLAIN, "Wrote %s live object%s (%s) to %s.", text_count(totals->objects).text,
		    text_plural(totals->objects), text_bytes(totals->bytes).text, destination(arguments));
	answer_set(&answer, "file", json_text(arguments->output));
	answer_set(&answer, "objects", json_integer((json_int_t)totals->objects));
	answer_set(&answer, "bytes", json_integer((json_int_t)totals->bytes));
	answer_warn_of(&answer, snapshot, NULL);
	if (totals->shrunken_objects)
		answer_warn(&answer,
			    "a .gcdump cannot show more than 2 GiB for one object, which understates %s of them",
			    text_count(totals->shrunken_objects).text);
	return command_report(arguments, &answer);
}

static struct error *export_gcdump(const struct arguments *arguments, struct output_file *output)
{
	AUTO(input_deinit) struct input input = { 0 };
	TRY(input_load(&input, arguments, arguments_operand(arguments, 0), GCDUMP_PARTS));
	terminal_progress("Writing %s", arguments->output);
	struct gcdump_totals totals = { 0 };
	TRY(gcdump_write(input.snapshot, output->fd, arguments->output, &totals));
	TRY(output_file_publish(output));
	return report_gcdump(arguments, input.snapshot, &totals);
}

static uint64_t total_of(const struct profile *profile, enum cost cost)
{
	uint64_t total = 0;
	for (size_t i = 0; i < profile->samples.count; i++)
		total += profile_value(profile, i, cost);
	return total;
}

static struct error *report_profile(const struct arguments *arguments, const struct profile *profile, enum cost cost)
{
	AUTO(answer_deinit) struct answer answer = { 0 };
	uint64_t total = total_of(profile, cost);
	answer_set(&answer, "file", json_text(arguments->output));
	if (cost_is_time(cost)) {
		answer_line(&answer, STYLE_PLAIN, "Wrote %s of %s time to %s.", text_duration((int64_t)total).text,
			    cost == COST_CPU_TIME ? "CPU" : "wall", destination(arguments));
		answer_set(&answer, "seconds", json_real((double)total / SECOND));
		answer_set(&answer, "estimated", json_boolean(cost == COST_CPU_TIME && profile->cpu_is_estimated));
	} else {
		uint64_t objects = total_of(profile, COST_LIVE_COUNT);
		answer_line(&answer, STYLE_PLAIN, "Wrote the paths to %s live object%s (%s) to %s.",
			    text_count(objects).text, text_plural(objects), text_bytes(total).text,
			    destination(arguments));
		answer_set(&answer, "objects", json_integer((json_int_t)objects));
		answer_set(&answer, "bytes", json_integer((json_int_t)total));
	}
	answer_warn_of_profile(&answer, profile, cost);
	return command_report(arguments, &answer);
}

static struct error *load_heap_profile(const struct arguments *arguments, enum format format, struct source *source,
				       struct profile **ret)
{
	const struct time_options *options = arguments->own;
	if (format == FORMAT_CHROMIUM || options->wall || options->from || options->to)
		return error_hint(
			error_unsupported("%s has no stack samples over time, which %s", source_argument(source),
					  format == FORMAT_CHROMIUM ? "chromium shows"
								    : "--wall, --from and --to need"),
			"A heap goes to gcdump, pprof, speedscope or folded. `heapwhy trace collect` records samples.");
	terminal_progress(source_is_live(source) ? "Taking a snapshot of %s" : "Reading %s", source_argument(source));
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	TRY(source_load(source, SOURCE_LAST, HEAP_PROFILE_PARTS, &snapshot));
	return heap_profile_create(snapshot, ret);
}

static struct error *export_profile(const struct arguments *arguments, enum format format, struct output_file *output)
{
	static profile_writer *const writers[FORMAT_COUNT] = {
		[FORMAT_PPROF] = pprof_write,
		[FORMAT_SPEEDSCOPE] = speedscope_write,
		[FORMAT_CHROMIUM] = chromium_write,
		[FORMAT_FOLDED] = folded_write,
	};
	struct time_range range = { 0 };
	TRY(time_options_parse(arguments->own, &range));
	AUTO(drop_source) struct source *source = NULL;
	TRY(source_open(arguments_operand(arguments, 0), &arguments->capture, &source));
	AUTO(drop_profile) struct profile *profile = NULL;
	enum cost cost = COST_LIVE_BYTES;
	if (source_is_trace(source)) {
		TRY(profile_input_load(arguments, source, &range, &profile));
		cost = format == FORMAT_CHROMIUM ? COST_WALL_TIME : range.cost;
	} else {
		TRY(load_heap_profile(arguments, format, source, &profile));
	}
	terminal_progress("Writing %s", arguments->output);
	AUTO(profile_export_deinit)
	struct profile_export export = { profile, cost, output->fd, arguments->output, { 0 } };
	TRY(writers[format](&export));
	TRY(output_file_publish(output));
	return report_profile(arguments, profile, cost);
}

static struct error *run(const struct arguments *arguments)
{
	static const char *const formats[FORMAT_COUNT] = { "gcdump", "pprof", "speedscope", "chromium", "folded" };
	unsigned format = 0;
	TRY(arguments_choose("--format", arguments->format, formats, FORMAT_COUNT, &format));
	const struct time_options *options = arguments->own;
	if (format == FORMAT_GCDUMP && (options->wall || options->from || options->to))
		return error_usage("--wall, --from and --to are for stack samples, which a .gcdump does not hold");

	// The output comes first, so that a mistake there costs a live target no pause.
	AUTO(output_file_deinit) struct output_file output = OUTPUT_FILE_NONE;
	TRY(output_file_init(&output, arguments->output));
	if (isatty(output.fd) && (format == FORMAT_GCDUMP || format == FORMAT_PPROF))
		return error_hint(error_usage("a .%s is binary, and would go to the terminal", formats[format]),
				  "Name a file with -o, or redirect the output.");
	return format == FORMAT_GCDUMP ? export_gcdump(arguments, &output) : export_profile(arguments, format, &output);
}

static const struct time_options defaults = { 0 };
static const struct option_row options[] = { TIME_OPTION_ROWS };

const struct command export_command = {
	.name = "export",
	.usage = "[SOURCE] --format gcdump|pprof|speedscope|chromium|folded -o FILE",
	.summary = "Write a snapshot or a trace in another tool's format",
	.details = "gcdump is for PerfView and dotnet-gcdump: all live objects, with roots by name. The format has no\n"
		   "place for field names or values.\n"
		   "pprof, speedscope and folded hold a trace's CPU time by stack, or a heap's bytes by path from the "
		   "root.\n"
		   "chromium shows what each thread of a trace did when.\n",
	.options = "format" OPTIONS_ANSWER OPTIONS_CAPTURE,
	.required = "format output",
	.most_operands = 1,
	.run = run,
	OWN_OPTIONS(options, defaults),
};
