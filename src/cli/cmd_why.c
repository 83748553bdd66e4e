#include "cli/terminal.h"
#include "cli/why_watch.h"
#include "source/activity_source.h"

static void investigation_deinit(struct investigation *why)
{
	answer_deinit(&why->answer);
	diagnosis_deinit(&why->diagnosis);
	site_history_deinit(&why->sites);
	history_deinit(&why->history);
}

/** An argument that opens snapshot @index of @source again. */
static const char *name_snapshot(struct investigation *why, const struct source *source, size_t index)
{
	if (index + 1 == source_snapshot_count(source))
		return source_argument(source);
	return string_pool_format(&why->answer.strings, "%s:%zu", source_argument(source), index + 1);
}

/** Reads the snapshots of both sources as one series, or as many as a history holds, evenly spaced. */
static struct error *compare(struct investigation *why, struct source *const sources[2])
{
	size_t in_first = source_snapshot_count(sources[0]);
	size_t total = in_first + (sources[1] ? source_snapshot_count(sources[1]) : 0);
	size_t count = MAX(MIN(total, TREND_MOST_SAMPLES), 1);
	why->question.available = total;
	for (size_t i = 0; i < count; i++) {
		size_t position = count > 1 ? i * (total - 1) / (count - 1) : 0;
		bool is_second = position >= in_first && sources[1];
		struct source *source = sources[is_second];
		size_t index = is_second ? position - in_first : position;
		why->question.subject.source = name_snapshot(why, source, index);
		if (!i && count > 1 && !source_is_live(source))
			why->question.baseline = why->question.subject.source;

		terminal_progress(source_is_live(source) ? "Taking a snapshot of %s" : "Reading %s",
				  why->question.subject.source);
		AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
		TRY(source_load(source, index, WHY_PARTS, &snapshot));
		TRY(investigation_examine(why, snapshot, sources[1] ? source_argument(source) : NULL,
					  source_is_live(source), i + 1 == count));
	}
	return NULL;
}

static struct error *read_recording(struct investigation *why, struct source *source)
{
	if (source_snapshot_count(source))
		TRY(compare(why, (struct source *[]){ source, NULL }));
	why->question.subject.source = answer_keep(&why->answer, source_argument(source));
	terminal_progress("Reading %s", source_argument(source));
	AUTO(drop_activity) struct activity *activity = NULL;
	TRY(source_read_activity(source, true, &why->sites.sink, &activity));
	investigation_add_activity(why, activity);
	return NULL;
}

static struct error *refuse_options_of_a_watch(const struct arguments *arguments)
{
	static const char *const options[] = { "duration", "no-agent", "no-native" };
	for (size_t i = 0; i < ARRAY_LENGTH(options); i++)
		if (arguments_given(arguments, options[i]))
			return error_hint(error_usage("--%s is for watching one live process", options[i]),
					  "Leave it out to compare these snapshots.");
	return NULL;
}

static struct error *investigate(struct investigation *why, struct source **first, struct source **second)
{
	const struct arguments *arguments = why->arguments;
	if (arguments->launch && arguments->operands.count)
		return error_hint(error_usage("why takes a SOURCE or a command after --, not both"),
				  "For example: heapwhy why --duration 1m -- dotnet app.dll");
	if (arguments->launch)
		return investigation_watch(why);
	TRY(source_open(arguments_operand(arguments, 0), &arguments->capture, first));
	if (arguments->operands.count < 2 && source_is_live(*first))
		return investigation_watch(why);
	if (arguments_operand(arguments, 1))
		TRY(source_open(arguments_operand(arguments, 1), &arguments->capture, second));
	TRY(refuse_options_of_a_watch(arguments));
	if (!*second && source_has_activity(*first) && !source_names_snapshot(*first))
		return read_recording(why, *first);
	return compare(why, (struct source *[]){ *first, *second });
}

static struct error *run_why(const struct arguments *arguments)
{
	AUTO(drop_source) struct source *first = NULL;
	AUTO(drop_source) struct source *second = NULL;
	AUTO(investigation_deinit) struct investigation why = { .arguments = arguments, .sites = site_history_make() };
	why.question = (struct why_question){
		.history = &why.history,
		.diagnosis = &why.diagnosis,
		.subject = { .sysroot = arguments->capture.sysroot, .dac = arguments->capture.dac },
		.shows_all = !arguments->top,
	};
	TRY(investigate(&why, &first, &second));
	query_why(&why.question, &why.answer);
	return command_print(arguments, &why.answer);
}

static const struct why_options defaults = { 0 };

static const struct option_row rows[] = {
	{ "no-agent", NULL, OPTION_FLAG, offsetof(struct why_options, no_agent),
	  "load nothing into the process: sample over EventPipe", 0 },
	{ "no-native", NULL, OPTION_FLAG, offsetof(struct why_options, no_native), "leave out malloc and mmap", 0 },
};

const struct command why_command = {
	.name = "why",
	.usage = "[SOURCE [SOURCE2]] [--duration D] [-- COMMAND...]",
	.summary = "Tell whether memory leaks, which field holds it, and which line allocates it",
	.details =
		"A live process is recorded for D (default 30s), with four to seven snapshots. A COMMAND is started,\n"
		"watched in the same way, and then ended. A recording gives its own snapshots and stacks. Two files,\n"
		"the older first, show what grew, and one snapshot shows the largest holders.\n",
	.options = " duration top" OPTIONS_ANSWER OPTIONS_CAPTURE,
	.most_operands = 2,
	.launches = true,
	.run = run_why,
	OWN_OPTIONS(rows, defaults),
};
