#include "analysis/heap_profile.h"
#include "base/file.h"
#include "base/output_file.h"
#include "cli/allocation_input.h"
#include "cli/export_html.h"
#include "cli/input.h"
#include "cli/output.h"
#include "cli/terminal.h"
#include "export/gcdump.h"
#include "export/profile_export.h"
#include "query/activity_subject.h"
#include "query/allocation_stacks.h"
#include "query/stacks.h"
#include "source/trace_source.h"

enum format {
	FORMAT_GCDUMP,
	FORMAT_PPROF,
	FORMAT_SPEEDSCOPE,
	FORMAT_CHROMIUM,
	FORMAT_FOLDED,
	FORMAT_HTML,
	FORMAT_COUNT
};

static struct error *report_gcdump(const struct arguments *arguments, const struct snapshot *snapshot,
				   const struct gcdump_totals *totals)
{
	AUTO(answer_deinit) struct answer answer = { 0 };
	answer_line(&answer, STYLE_PLAIN, "Wrote %s live object%s (%s) to %s.", text_count(totals->objects).text,
		    text_plural(totals->objects), text_bytes(totals->bytes).text, output_label(arguments->output));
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

static struct error *report_profile(const struct arguments *arguments, const struct profile *profile, enum cost cost)
{
	AUTO(answer_deinit) struct answer answer = { 0 };
	uint64_t total = profile_sum(profile, cost, 0, profile->samples.count);
	answer_set(&answer, "file", json_text(arguments->output));
	if (cost_is_time(cost)) {
		answer_line(&answer, STYLE_PLAIN, "Wrote %s of %s time to %s.", text_duration((int64_t)total).text,
			    cost == COST_CPU_TIME ? "CPU" : "wall", output_label(arguments->output));
		answer_set(&answer, "seconds", json_nanoseconds(total));
		answer_set(&answer, "estimated", json_boolean(cost == COST_CPU_TIME && profile->cpu_is_estimated));
	} else {
		uint64_t objects = profile_sum(profile, COST_LIVE_COUNT, 0, profile->samples.count);
		answer_line(&answer, STYLE_PLAIN, "Wrote the paths to %s live object%s (%s) to %s.",
			    text_count(objects).text, text_plural(objects), text_bytes(total).text,
			    output_label(arguments->output));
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
	if (format == FORMAT_CHROMIUM || options->from || options->to)
		return error_hint(
			error_unsupported("%s has no stack samples over time, which %s", source_argument(source),
					  format == FORMAT_CHROMIUM ? "chromium shows" : "--from and --to need"),
			"A heap goes to gcdump, pprof, speedscope or folded. `heapwhy trace collect` records samples.");
	terminal_progress(source_is_live(source) ? "Taking a snapshot of %s" : "Reading %s", source_argument(source));
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	TRY(source_load(source, SOURCE_LAST, HEAP_PROFILE_PARTS, &snapshot));
	return heap_profile_create(snapshot, ret);
}

static struct error *write_profile(const struct arguments *arguments, enum format format, const struct profile *profile,
				   enum cost cost, struct output_file *output)
{
	static profile_writer *const writers[FORMAT_COUNT] = {
		[FORMAT_PPROF] = pprof_write,
		[FORMAT_SPEEDSCOPE] = speedscope_write,
		[FORMAT_CHROMIUM] = chromium_write,
		[FORMAT_FOLDED] = folded_write,
	};
	terminal_progress("Writing %s", arguments->output);
	AUTO(profile_export_deinit)
	struct profile_export export = { profile, cost, output->fd, .name = arguments->output };
	TRY(writers[format](&export));
	return output_file_publish(output);
}

static struct error *export_allocations(const struct arguments *arguments, enum format format, struct source *source,
					struct output_file *output)
{
	if (format == FORMAT_CHROMIUM)
		return error_hint(error_unsupported("allocations have no threads over time, which chromium shows"),
				  "They go to pprof, speedscope or folded.");
	AUTO(allocation_input_deinit) struct allocation_input input = { 0 };
	TRY(allocation_input_load(&input, source, arguments->own));
	struct activity *activity = input.allocations.activity;
	const struct profile *profile = input.profile;
	AUTO(answer_deinit) struct answer answer = { 0 };
	answer_set(&answer, "file", json_text(arguments->output));
	answer_set(&answer, "kind", json_text(account_name(input.account)));
	answer_set(&answer, "cost", json_text(allocation_cost_name(input.cost)));
	answer_set_allocation_totals(&answer, profile);
	answer_warn_of_profile(&answer, profile, input.cost);
	activity_qualify(activity, input.account, &answer);
	// pprof keeps a profile's warnings as comments.
	VEC_FOR_EACH (warning, &answer.warnings)
		activity_warn(activity, "%s", *warning);
	bool is_estimated = activity->accounts[input.account].sample_interval;
	if (is_estimated)
		activity_warn(activity, "the values are estimated from a sample");
	TRY(write_profile(arguments, format, profile, input.cost, output));
	uint64_t total = profile_sum(profile, input.cost, 0, profile->samples.count);
	answer_line(&answer, STYLE_PLAIN, "Wrote the stacks of %s allocations (%s: %s%s) to %s.",
		    account_name(input.account), allocation_cost_name(input.cost), is_estimated ? "an estimated " : "",
		    (cost_is_count(input.cost) ? text_count(total) : text_bytes(total)).text,
		    output_label(arguments->output));
	return command_report(arguments, &answer);
}

static struct error *export_profile(const struct arguments *arguments, enum format format, struct output_file *output)
{
	struct time_range range = { 0 };
	enum profile_kind kind = PROFILE_OF_SOURCE;
	TRY(allocation_options_parse(arguments->own, &range, &kind));
	AUTO(drop_source) struct source *source = NULL;
	TRY(source_open(arguments_operand(arguments, 0), &arguments->capture, &source));
	// FILE:N is a heap, like any snapshot.
	bool is_of_activity =
		kind == PROFILE_OF_SOURCE && ((source_has_activity(source) && !source_names_snapshot(source)) ||
					      source_traces_only_allocations(source));
	if (kind == PROFILE_OF_ALLOCATIONS || is_of_activity)
		return export_allocations(arguments, format, source, output);
	AUTO(drop_profile) struct profile *profile = NULL;
	enum cost cost = COST_LIVE_BYTES;
	if (kind == PROFILE_OF_TIME || source_is_trace(source)) {
		TRY(profile_input_load(arguments, source, &range, &profile));
		cost = format == FORMAT_CHROMIUM ? COST_WALL_TIME : range.cost;
	} else {
		TRY(load_heap_profile(arguments, format, source, &profile));
	}
	TRY(write_profile(arguments, format, profile, cost, output));
	return report_profile(arguments, profile, cost);
}

static struct error *run(const struct arguments *arguments)
{
	static const char *const formats[FORMAT_COUNT] = {
		"gcdump", "pprof", "speedscope", "chromium", "folded", "html"
	};
	unsigned format = 0;
	TRY(arguments_choose("--format", arguments->format, formats, FORMAT_COUNT, &format));
	const struct allocation_options *options = arguments->own;
	bool chooses_stacks = options->time.wall || options->time.from || options->time.to || options->kind ||
			      options->cost || options->type;
	if (format == FORMAT_HTML && chooses_stacks)
		return error_usage("a report has every kind and cost, so it takes no --kind, --cost, --type, --wall, "
				   "--from or --to");
	if (format != FORMAT_HTML && (arguments->baseline || arguments->show_values))
		return error_usage("--baseline and --show-values are for --format html");
	if (format == FORMAT_GCDUMP && chooses_stacks)
		return error_usage("--kind, --cost, --type, --wall, --from and --to are for stack samples, which a "
				   ".gcdump does not hold");

	// The output comes first, so that a mistake there costs a live target no pause.
	AUTO(output_file_deinit) struct output_file output = OUTPUT_FILE_NONE;
	TRY(output_file_init(&output, arguments->output));
	if (format == FORMAT_GCDUMP || format == FORMAT_PPROF)
		TRY(output_check_binary(&output, format == FORMAT_GCDUMP ? "a .gcdump" : "a .pprof"));
	if (format == FORMAT_HTML)
		return export_html(arguments, &output);
	return format == FORMAT_GCDUMP ? export_gcdump(arguments, &output) : export_profile(arguments, format, &output);
}

static const struct allocation_options defaults = { 0 };
static const struct option_row options[] = { ALLOCATION_OPTION_ROWS };

const struct command export_command = {
	.name = "export",
	.usage = "[SOURCE] --format html|gcdump|pprof|speedscope|chromium|folded -o FILE",
	.summary = "Write a report to share, or another tool's format",
	.details = "html is one page that opens offline. It has no contents of strings without --show-values.\n"
		   "gcdump is for PerfView and dotnet-gcdump: all live objects, with roots by name. The format has no\n"
		   "place for field names or values.\n"
		   "pprof, speedscope and folded hold CPU time or allocations by stack, as\n"
		   "`heapwhy stacks` chooses them, or a snapshot's bytes by path from the root.\n"
		   "chromium shows what each thread of a trace did when.\n",
	.options = "format baseline show-values" OPTIONS_ANSWER OPTIONS_CAPTURE,
	.required = "format output",
	.most_operands = 1,
	.via = { .content = VIA_TEXT },
	.run = run,
	OWN_OPTIONS(options, defaults),
};
