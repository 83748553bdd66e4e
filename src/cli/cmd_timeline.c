#include "cli/activity_input.h"
#include "cli/output.h"
#include "cli/terminal.h"
#include "query/timeline.h"

struct timeline_options {
	struct time_options time;
	const char *kind, *by;
	uint64_t points;
};

static const char *const groupings[] = { [SITES_BY_FUNCTION] = "function", [SITES_BY_TYPE] = "type" };

static void list_snapshots(struct source *source, const struct timeline *timeline, struct mark_vec *marks,
			   struct answer *answer)
{
	const struct tick_range *range = &timeline->range;
	for (size_t i = 0; i < source_snapshot_count(source); i++) {
		AUTO(drop_snapshot) struct snapshot *facts = NULL;
		AUTO(drop_error) struct error *error = source_load_facts(source, i, &facts);
		if (error)
			answer_warn(answer, "%s", error->message);
		int64_t time = error ? 0 : activity_time_of(timeline->activity, facts);
		if (time && time >= range->from && (!range->to || time <= range->to))
			mark_vec_push(marks, (struct mark){ MARK_SNAPSHOT, time, facts->pause, (int64_t)i + 1, "" });
	}
}

static struct error *qualify_trace(const struct timeline *timeline, const char *name, struct answer *answer)
{
	if (!timeline->lines.count && !timeline->activity->series.count) {
		VEC_FOR_EACH (warning, &timeline->activity->stacks->warnings)
			terminal_warn("%s", *warning);
		return error_hint(
			error_not_found("%s has no GCs and no counters", name),
			"`heapwhy trace collect --profile gc-collect` records GCs, and `heapwhy attach` both.");
	}
	if (!timeline_find(timeline, LINE_GCS))
		answer_warn(answer, "the trace shows no GC: there was none, or their events were not recorded");
	else if (!timeline->gc.count)
		answer_warn(answer, "there was no GC in that time, and so the GC gave no heap sizes");
	if (!timeline_find(timeline, SERIES_RESIDENT))
		answer_warn(
			answer,
			"resident memory is missing: a trace has it only among the EventCounters of System.Runtime");
	return NULL;
}

static struct error *read_groups(struct source *source, enum site_grouping by, struct timeline_question *question,
				 struct timeline *timeline)
{
	AUTO(drop_activity) struct activity *details = NULL, *first_pass = NULL;
	TRY(activity_load_details(source, &details));
	TRY(activity_check_trace(source, details, question->account));
	TRY(activity_choose_account(details, question->source, &question->account));
	TRY(activity_need_lifetimes(details, question->source, question->account));
	AUTO(site_timeline_deinit) struct site_timeline sites = site_timeline_make(timeline, question->account, by);
	TRY(source_read_activity(source, true, &sites.sink, &first_pass));
	activity_destroy(TAKE(first_pass));
	site_timeline_choose(&sites, question->top);
	return source_read_activity(source, true, &sites.sink, &timeline->activity);
}

static struct error *parse_grouping(const struct timeline_options *options, unsigned *by,
				    struct timeline_question *question)
{
	TRY(arguments_choose("--by", options->by, groupings, ARRAY_LENGTH(groupings), by));
	TRY(account_parse(options->kind, *by == SITES_BY_TYPE, &question->account));
	question->by = options->by || options->kind ? groupings[*by] : NULL;
	return NULL;
}

static void question_deinit(struct timeline_question *question)
{
	mark_vec_deinit(&question->snapshots);
}

static struct error *run(const struct arguments *arguments)
{
	const struct timeline_options *options = arguments->own;
	AUTO(question_deinit)
	struct timeline_question question = { .source = arguments_operand(arguments, 0), .top = arguments->top };
	question.points = options->points;
	unsigned by = SITES_BY_FUNCTION;
	TRY(parse_grouping(options, &by, &question));
	struct time_range range = { 0 };
	TRY(time_options_parse(&options->time, &range));
	AUTO(drop_source) struct source *source = NULL;
	TRY(source_open(question.source, &arguments->capture, &source));
	if (source_names_snapshot(source))
		return error_hint(
			error_usage("%s is one snapshot, and a timeline is of the whole recording", question.source),
			"Leave out the number. --from and --to choose a part.");

	terminal_progress("Reading %s", question.source);
	AUTO(timeline_deinit) struct timeline timeline = timeline_make(range.from, range.to, question.top);
	TRY(question.by ? read_groups(source, by, &question, &timeline)
			: source_read_activity(source, false, &timeline.sink, &timeline.activity));
	timeline_finish(&timeline);
	TRY(activity_check_range(&timeline.range, question.source));
	if (!timeline.times.count)
		return error_hint(error_not_found("%s has no reading in that time", question.source),
				  "Readings are a second apart. Widen --from and --to, or leave them out.");
	AUTO(answer_deinit) struct answer answer = { 0 };
	if (source_is_trace(source))
		TRY(qualify_trace(&timeline, question.source, &answer));
	else
		list_snapshots(source, &timeline, &question.snapshots, &answer);
	TRY(query_timeline(&timeline, &question, &answer));
	return command_print(arguments, &answer);
}

#define AT(member) offsetof(struct timeline_options, member)

static const struct timeline_options defaults = { 0 };
// clang-format off
static const struct option_row options[] = {
	{ "by", "GROUP", OPTION_TEXT, AT(by), "instead, the memory that each function or type holds", 0 },
	{ "kind", "KIND", OPTION_TEXT, AT(kind), "which memory that is: managed, malloc or mmap", 0 },
	{ "from", "D", OPTION_TEXT, AT(time.from), "leave out the first D of the recording", 0 },
	{ "to", "D", OPTION_TEXT, AT(time.to), "leave out what comes after the first D", 0 },
	{ "points", "N", OPTION_COUNT, AT(points), "in JSON and CSV, merge ticks until N are left", 0 },
};
// clang-format on

const struct command timeline_command = {
	.name = "timeline",
	.usage = "FILE [--by function|type] [--from D] [--to D]",
	.summary = "Show memory, GCs and counters over the time of a recording or a trace",
	.details = "`heapwhy run` and `heapwhy attach` make the recording. JSON and CSV have a row for each second.\n",
	.options = OPTIONS_TABLE OPTIONS_VIA,
	.least_operands = 1,
	.most_operands = 1,
	.run = run,
	OWN_OPTIONS(options, defaults),
};
