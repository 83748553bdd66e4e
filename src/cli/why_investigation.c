#include "cli/why_investigation.h"

#include "analysis/conclusion.h"
#include "cli/activity_input.h"
#include "cli/terminal.h"
#include "cli/why_watch.h"

void investigation_init(struct investigation *why, const struct arguments *arguments, struct why_options watch)
{
	*why = (struct investigation){
		.arguments = arguments,
		.watch = watch,
		.options = { .top = arguments->top, .shows_values = arguments->show_values },
		.sites = site_history_make(),
		.question = {
			.history = &why->history,
			.diagnosis = &why->diagnosis,
			.subject = { .sysroot = arguments->capture.sysroot, .dac = arguments->capture.dac },
			.shows_all = !arguments->top,
		},
	};
}

void investigation_deinit(struct investigation *why)
{
	answer_deinit(&why->answer);
	diagnosis_deinit(&why->diagnosis);
	site_history_deinit(&why->sites);
	history_deinit(&why->history);
	drop_source(&why->sources[0]);
	drop_source(&why->sources[1]);
}

struct error *investigation_examine(struct investigation *why, const struct snapshot *snapshot, const char *label,
				    bool is_live, enum snapshot_place place)
{
	if (is_live) {
		why->question.paused += snapshot->total_pause;
		why->question.stop_count += snapshot->stop_count;
		why->question.longest_pause = MAX(why->question.longest_pause, snapshot->pause);
	}
	answer_warn_of(&why->answer, snapshot, label);
	answer_warn_of_missing(&why->answer, snapshot, MISSING_FIELDS);
	return history_add(&why->history, snapshot, place, &why->options, &why->diagnosis);
}

void investigation_conclude(struct investigation *why, const struct activity *activity)
{
	const struct history *history = &why->history;
	if (activity && history->count && (history->mixes_processes || history->process.pid != activity->process.pid)) {
		answer_warn(&why->answer,
			    "the stacks of pid %u are left out: the snapshots are not all of that process",
			    activity->process.pid);
		activity = NULL;
	}
	if (activity)
		VEC_FOR_EACH (warning, &activity->stacks->warnings)
			answer_warn(&why->answer, "%s", *warning);
	diagnosis_conclude(&why->diagnosis, &why->history, &why->sites, activity, &why->options);
}

/** An argument that opens snapshot @index of @source again. */
static const char *name_snapshot(struct investigation *why, const struct source *source, size_t index)
{
	if (index + 1 == source_snapshot_count(source))
		return source_argument(source);
	return string_pool_format(&why->answer.strings, "%s:%zu", source_argument(source), index + 1);
}

/** Of the snapshots of both sources as one series, reads @total from @first on, or evenly spaced ones of those. */
static struct error *compare(struct investigation *why, struct source *const sources[2], size_t first, size_t total)
{
	size_t in_first = source_snapshot_count(sources[0]);
	size_t count = MAX(MIN(total, TREND_MOST_SAMPLES), 1);
	why->question.available = total;
	for (size_t i = 0; i < count; i++) {
		size_t position = first + (count > 1 ? i * (total - 1) / (count - 1) : 0);
		bool is_second = position >= in_first && sources[1];
		struct source *source = sources[is_second];
		size_t index = is_second ? position - in_first : position;
		why->question.subject.source = name_snapshot(why, source, index);
		if (!i && count > 1 && !source_is_live(source))
			why->question.baseline = why->question.subject.source;

		terminal_progress(source_is_live(source) ? "Taking a snapshot of %s" : "Reading %s",
				  why->question.subject.source);
		AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
		TRY(source_load(source, index, DIAGNOSIS_PARTS, &snapshot));
		TRY(investigation_examine(why, snapshot, sources[1] ? source_argument(source) : NULL,
					  source_is_live(source), i + 1 == count ? PLACE_LAST : PLACE_NOT_LAST));
	}
	return NULL;
}

static bool has_range(const struct investigation *why)
{
	return why->watch.time.from || why->watch.time.to;
}

static struct error *find_snapshots_in(const struct time_range *range, struct source *source, size_t *first,
				       size_t *count)
{
	AUTO(drop_activity) struct activity *details = NULL;
	TRY(activity_load_details(source, &details));
	*count = 0;
	for (size_t i = 0; i < source_snapshot_count(source); i++) {
		AUTO(drop_snapshot) struct snapshot *facts = NULL;
		TRY(source_load_facts(source, i, &facts));
		int64_t time = activity_time_of(details, facts);
		if (!time || time < range->from || (range->to && time > range->to))
			continue;
		*first = *count ? *first : i;
		*count = i + 1 - *first;
	}
	return NULL;
}

static struct error *read_recording(struct investigation *why, struct source *source)
{
	struct time_range range;
	TRY(time_options_parse(&why->watch.time, &range));
	why->sites.from = range.from;
	why->sites.to = range.to;
	size_t first = 0, count = source_snapshot_count(source);
	if (has_range(why))
		TRY(find_snapshots_in(&range, source, &first, &count));
	if (count)
		TRY(compare(why, (struct source *[]){ source, NULL }, first, count));
	else
		why->question.subject.source = answer_keep(&why->answer, source_argument(source));
	terminal_progress("Reading %s", source_argument(source));
	AUTO(drop_activity) struct activity *activity = NULL;
	TRY(source_read_activity(source, true, &why->sites.sink, &activity));
	if (has_range(why) && !why->sites.stored_count)
		return error_hint(error_not_found("%s has too few readings in that time", source_argument(source)),
				  "Readings are a second apart. Widen --from and --to, or leave them out.");
	investigation_conclude(why, activity);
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

static struct error *refuse_range(const struct investigation *why)
{
	if (!has_range(why))
		return NULL;
	return error_hint(error_usage("--from and --to are for one whole recording of `run`, `attach` or `watch`"),
			  "--duration says how long to watch a process, and FILE:N names a snapshot.");
}

struct error *investigation_run(struct investigation *why)
{
	struct source **first = &why->sources[0], **second = &why->sources[1];
	const struct arguments *arguments = why->arguments;
	if (arguments->launch && arguments->operands.count)
		return error_hint(
			error_usage("%s takes a SOURCE or a command after --, not both", arguments->command->name),
			"For example: heapwhy %s --duration 1m -- dotnet app.dll", arguments->command->name);
	if (arguments->launch)
		return refuse_range(why) ?: investigation_watch(why);
	TRY(source_open(arguments_operand(arguments, 0), &arguments->capture, first));
	if (arguments->operands.count < 2 && source_is_live(*first))
		return refuse_range(why) ?: investigation_watch(why);
	if (arguments_operand(arguments, 1))
		TRY(source_open(arguments_operand(arguments, 1), &arguments->capture, second));
	TRY(refuse_options_of_a_watch(arguments));
	if (!*second && source_has_activity(*first) && !source_names_snapshot(*first))
		return read_recording(why, *first);
	TRY(refuse_range(why));
	TRY(compare(why, why->sources, 0,
		    source_snapshot_count(*first) + (*second ? source_snapshot_count(*second) : 0)));
	investigation_conclude(why, NULL);
	return NULL;
}
