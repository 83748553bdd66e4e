#include "query/why.h"

#include "query/why_finding.h"
#include "query/why_totals.h"
#include "query/why_verdict.h"

#define MOST_IN_FULL 3
#define MOST_LISTED 5     // on the first screen
#define MINOR_FRACTION 20 // a finding with less than this part of the first's growth gets one line
#define SCREEN_ROWS 24
#define SCREEN_COLUMNS 100

static json_t *moments_as_json(const struct history *history)
{
	json_t *moments = json_array();
	for (const struct moment *moment = history->moments; moment < history->moments + history->count; moment++) {
		json_t *resident =
			moment->resident_bytes ? json_integer((json_int_t)moment->resident_bytes) : json_null();
		json_array_append_new(moments, json_pack("{s:I, s:I, s:o, s:f, s:I}", "live_bytes",
							 (json_int_t)moment->live_bytes, "dead_bytes",
							 (json_int_t)moment->dead_bytes, "resident_bytes", resident,
							 "pause_ms", (double)moment->pause / MILLISECOND, "stops",
							 (json_int_t)moment->stop_count));
	}
	return moments;
}

static void set_json(const struct why_question *question, struct answer *answer)
{
	const struct diagnosis *diagnosis = question->diagnosis;
	json_t *findings = json_array(), *others = json_array();
	VEC_FOR_EACH (finding, &diagnosis->findings)
		json_array_append_new(findings, why_finding_as_json(question, finding));
	VEC_FOR_EACH (finding, &diagnosis->other_growth)
		json_array_append_new(others, why_finding_as_json(question, finding));
	int64_t window = diagnosis->window;
	answer_set(answer, "verdict", json_text(verdict_name(diagnosis->verdict)));
	answer_set(answer, "summary", why_verdict_as_json(question));
	answer_set(answer, "findings", findings);
	if (diagnosis->omitted)
		answer_set(answer, "findings_omitted", json_integer((json_int_t)diagnosis->omitted));
	answer_set(answer, "other_growth", others);
	if (diagnosis->others_omitted)
		answer_set(answer, "other_growth_omitted", json_integer((json_int_t)diagnosis->others_omitted));
	json_t *unavailable = json_array();
	VEC_FOR_EACH (item, &diagnosis->unavailable)
		json_array_append_new(unavailable,
				      json_pack("{s:s, s:s}", "subject", item->subject, "needs", item->needs));
	answer_set(answer, "unavailable", unavailable);
	why_set_limit(answer->json, &diagnosis->limit);
	answer_set(answer, "ledger_change", why_ledger_change_as_json(question->history));
	answer_set(answer, "window_seconds", window ? json_nanoseconds(window) : json_null());
	answer_set(answer, "pause_ms", json_real((double)question->paused / MILLISECOND));
	answer_set(answer, "snapshots", moments_as_json(question->history));
}

static void say_omitted(size_t count, struct answer *answer)
{
	if (count)
		answer_line(answer, STYLE_FAINT, "... and %zu more (--top 0 shows all)", count);
	answer_blank_line(answer);
}

static bool deserves_full(const struct finding *finding, const struct finding *first)
{
	return !finding->trend.count || finding->counted.what || finding->harm ||
	       finding_growth(finding) >= finding_growth(first) / MINOR_FRACTION;
}

static const char *heading_for(const struct finding *finding)
{
	static const char *const headings[] = { "These keep growing too:", "These are suspect too:", "Also:",
						"Waste, which is no leak:" };
	return finding->trend.count == 1 ? "Other large holders:" : headings[finding->class];
}

/** One line each, for at most @most of the findings from @first on. */
static void list_findings(const struct why_question *question, size_t first, size_t most, struct answer *answer)
{
	const struct diagnosis *diagnosis = question->diagnosis;
	const struct finding *findings = diagnosis->findings.items;
	size_t count = diagnosis->findings.count, end = first + MIN(most, count - first);
	for (size_t i = first; i < end; i++) {
		if (i == first || strcmp(heading_for(&findings[i]), heading_for(&findings[i - 1])) != 0)
			answer_line(answer, STYLE_PLAIN, "%s", heading_for(&findings[i]));
		why_say_in_brief(question, &findings[i], answer);
	}
	if (end < count) {
		answer_line(answer, STYLE_FAINT, "... and %zu more below", count - end);
		answer_blank_line(answer);
	} else if (first < end || diagnosis->omitted) {
		say_omitted(diagnosis->omitted, answer);
	}
}

/** How many findings the first screen tells in words: the first, and after a kill or the like also the reason. */
static size_t count_leading(const struct diagnosis *diagnosis)
{
	const struct finding *findings = diagnosis->findings.items;
	size_t count = diagnosis->findings.count;
	if (!count || findings[0].class == CLASS_WASTE)
		return 0;
	return count > 1 && findings[0].harm == HARM_KILLED && findings[1].class != CLASS_WASTE ? 2 : 1;
}

/** Beside findings, other growth is shown if it outweighs the first of them, or is large and has not levelled off. */
static bool is_worth_showing(const struct diagnosis *diagnosis, const struct finding *other)
{
	int64_t growth = trend_growth(&other->trend);
	return !count_leading(diagnosis) || growth >= finding_growth(diagnosis->findings.items) ||
	       (other->is_undecided && growth >= TREND_LARGE_GROWTH);
}

static void say_other_growth(const struct why_question *question, struct answer *answer)
{
	const struct diagnosis *diagnosis = question->diagnosis;
	size_t shown = 0;
	VEC_FOR_EACH (other, &diagnosis->other_growth) {
		if (!is_worth_showing(diagnosis, other))
			continue;
		if (!shown++)
			answer_line(answer, STYLE_PLAIN, "%s",
				    count_leading(diagnosis) ? "These grew too, though less like a leak:"
				    : diagnosis->other_growth.items->is_undecided
					    ? "These grew:"
					    : "These grew, but levelled off or stayed small:");
		why_say_in_brief(question, other, answer);
	}
	if (shown)
		say_omitted(shown == diagnosis->other_growth.count ? diagnosis->others_omitted : 0, answer);
}

/** A verdict of no leak must not hide what may yet be one. */
static void warn_of_undecided(const struct diagnosis *diagnosis, struct answer *answer)
{
	VEC_FOR_EACH (other, &diagnosis->other_growth) {
		struct short_text growth = text_bytes(trend_growth(&other->trend));
		if (other->doubt)
			answer_warn(answer, "%s %s %s more, but %s", other->name, why_doubted_verb(other), growth.text,
				    other->doubt);
		else if (other == diagnosis_undecided(diagnosis))
			answer_warn(answer,
				    "%s grew by %s and has not levelled off; watch longer to rule out a leak in bursts",
				    other->name, growth.text);
	}
}

/** One line for each thing that the source lacks. */
static void say_unavailable(const struct unavailable_vec *all, struct answer *answer)
{
	VEC_FOR_EACH (item, all) {
		const struct unavailable *first = all->items;
		while (strcmp(first->needs, item->needs) != 0)
			first++;
		if (first != item)
			continue;
		answer_say(answer, STYLE_FAINT, "It takes %s to look for", item->needs);
		VEC_FOR_EACH (other, all)
			if (strcmp(other->needs, item->needs) == 0)
				answer_say(answer, STYLE_FAINT, "%s %s", other == item ? "" : ",", other->subject);
		answer_line(answer, STYLE_FAINT, ".");
	}
}

static void say_method(const struct why_question *question, struct answer *answer)
{
	const struct history *history = question->history;
	const struct activity_summary *activity = &question->diagnosis->activity;
	if (!history->count) {
		answer_line(answer, STYLE_FAINT, "From a recording of %s (pid %u) for %s, without snapshots.",
			    activity->process.name, activity->process.pid, text_duration(activity->duration).text);
		return;
	}
	answer_say(answer, STYLE_FAINT, "From %s%u", activity->process.pid ? "a recording and " : "", history->count);
	if (question->available > history->count)
		answer_say(answer, STYLE_FAINT, " of %zu", question->available);
	answer_say(answer, STYLE_FAINT, " snapshot%s", text_plural(history->count));
	if (history->process.pid && !history->mixes_processes)
		answer_say(answer, STYLE_FAINT, " of %s (pid %u)", history->process.name, history->process.pid);
	if (question->paused)
		answer_say(answer, STYLE_FAINT, ", which paused it for %s in %u stop%s of at most %s",
			   text_duration(question->paused).text, question->stop_count,
			   text_plural(question->stop_count), text_duration(question->longest_pause).text);
	answer_line(answer, STYLE_FAINT, ".");
}

/** How long another look at the process should be, or 0 if this one was enough. */
static int64_t longer_window(const struct why_question *question)
{
	const struct diagnosis *diagnosis = question->diagnosis;
	if (!question->is_watched || !(question->subject.source || question->launch) ||
	    diagnosis->verdict == VERDICT_LEAK)
		return 0;
	int64_t longer = MAX(diagnosis->window / SECOND * 10 * SECOND, 3 * TREND_LEAST_WINDOW);
	if (diagnosis->verdict == VERDICT_UNKNOWN)
		return 3 * TREND_LEAST_WINDOW;
	// What grew and stopped may be a leak that comes in rare bursts.
	const struct finding_vec *others = &diagnosis->other_growth;
	bool has_grown = others->count && trend_growth(&others->items[0].trend) >= TREND_LARGE_GROWTH;
	return has_grown || diagnosis_undecided(diagnosis) || diagnosis->largest_fall >= TREND_LARGE_GROWTH ? longer
													    : 0;
}

static char *next_command(const struct why_question *question)
{
	const struct diagnosis *diagnosis = question->diagnosis;
	size_t leading = count_leading(diagnosis);
	const struct finding *lead = leading ? &diagnosis->findings.items[leading - 1] : NULL;
	int64_t seconds = longer_window(question) / SECOND;
	// What a recording lacks, only the process can give.
	const char *name =
		question->history->count ? question->history->process.name : diagnosis->activity.process.name;
	if (diagnosis->lack && !question->is_watched && name && *name && *name != '-')
		return text_command("why", name, "--duration", "30s", NULL);
	if (!seconds || (lead && lead->class == CLASS_CAUSE))
		return why_next_command(question, lead);
	AUTO(drop_memory) char *duration = xasprintf("%llds", (long long)seconds);
	return question->launch ? why_launch_command(question, text_command("why", "--duration", duration, NULL))
				: subject_command(&question->subject, "why", "--duration", duration, NULL);
}

/** What fits on the first screen. */
struct layout {
	bool has_path, has_stack, has_other_growth;
	size_t listed; // findings, after the leading ones
};

static void say_first_screen(const struct why_question *question, const struct layout *layout, struct answer *answer)
{
	const struct finding *findings = question->diagnosis->findings.items;
	size_t leading = count_leading(question->diagnosis);
	bool leads_with_harm = leading && findings[0].harm && findings[0].class == CLASS_CAUSE;
	if (leads_with_harm && leading > 1)
		why_say_in_words(question, findings, answer);
	if (!leads_with_harm || leading > 1)
		why_say_verdict(question, answer);
	if (leading)
		why_say_in_words(question, &findings[leading - 1], answer);
	if (leading && layout->has_path)
		why_show_path(&findings[leading - 1], answer);
	if (leading && layout->has_stack)
		why_show_stack(question, &findings[leading - 1], answer);
	if (leads_with_harm && leading == 1)
		why_say_verdict(question, answer);
	list_findings(question, leading, layout->listed, answer);
	if (layout->has_other_growth)
		say_other_growth(question, answer);
	why_say_totals(question, answer);
}

static size_t count_rows(const struct answer *answer)
{
	size_t rows = 0, width = 0;
	VEC_FOR_EACH (passage, &answer->passages) {
		width += text_width(passage->text ?: "");
		if (passage->ends_line) {
			rows += MAX((width + SCREEN_COLUMNS - 1) / SCREEN_COLUMNS, 1);
			width = 0;
		}
	}
	return rows;
}

static bool fits(const struct why_question *question, const struct layout *layout, const char *next)
{
	AUTO(answer_deinit) struct answer trial = { 0 };
	say_first_screen(question, layout, &trial);
	answer_suggest(&trial, next);
	return count_rows(&trial) <= SCREEN_ROWS;
}

static void take_if_it_fits(const struct why_question *question, struct layout *layout, bool *part, const char *next)
{
	*part = true;
	*part = fits(question, layout, next);
}

/** The other findings come before the first one's path and stack, which its words have summed up. */
static struct layout lay_out(const struct why_question *question, const char *next)
{
	const struct diagnosis *diagnosis = question->diagnosis;
	struct layout layout = { .listed = MIN(diagnosis->findings.count, MOST_LISTED) };
	while (layout.listed && !fits(question, &layout, next))
		layout.listed--;
	take_if_it_fits(question, &layout, &layout.has_other_growth, next);
	// Where a thread waits says more than the path of what waits behind it.
	size_t leading = count_leading(diagnosis);
	bool is_of_thread = leading && diagnosis->findings.items[leading - 1].stack_heading;
	take_if_it_fits(question, &layout, is_of_thread ? &layout.has_stack : &layout.has_path, next);
	take_if_it_fits(question, &layout, is_of_thread ? &layout.has_path : &layout.has_stack, next);
	return layout;
}

static void say_details(const struct why_question *question, const struct layout *layout, struct answer *answer)
{
	const struct diagnosis *diagnosis = question->diagnosis;
	const struct finding *findings = diagnosis->findings.items;
	size_t leading = count_leading(diagnosis), count = diagnosis->findings.count;
	if (leading && !layout->has_path)
		why_show_path(&findings[leading - 1], answer);
	if (leading && !layout->has_stack)
		why_show_stack(question, &findings[leading - 1], answer);
	for (size_t i = leading, in_full = leading; i < count; i++) {
		if (findings[i].class == CLASS_WASTE)
			why_say_in_words(question, &findings[i], answer);
		else if (findings[i].values.count ||
			 (deserves_full(&findings[i], findings) && in_full++ < MOST_IN_FULL))
			why_say_in_full(question, &findings[i], answer);
	}
	if (leading + layout->listed < count)
		list_findings(question, leading + layout->listed, count, answer);
	if (!layout->has_other_growth)
		say_other_growth(question, answer);
}

static void say_all(const struct why_question *question, const char *next, bool is_long, struct answer *answer)
{
	struct layout layout = lay_out(question, next);
	say_first_screen(question, &layout, answer);
	if (is_long) {
		answer_suggest(answer, next);
		answer_blank_line(answer);
		answer_line(answer, STYLE_FAINT, "Details:");
	}
	say_details(question, &layout, answer);
	say_unavailable(&question->diagnosis->unavailable, answer);
	say_method(question, answer);
	answer_suggest(answer, next);
}

void query_why(const struct why_question *question, struct answer *answer)
{
	const struct history *history = question->history;
	if (history->mixes_processes)
		answer_warn(answer, "the snapshots are of different processes");
	if (history->is_out_of_order)
		answer_warn(answer, "a later snapshot is dated before an earlier one; give the oldest first");
	if (history->some_have_fields && history->some_lack_fields)
		answer_warn_of_unlike_paths(answer);
	if (history->tree.reached_limit)
		answer_warn(answer,
			    "the heap has so many distinct paths that deep ones are counted with their holders");
	warn_of_undecided(question->diagnosis, answer);
	set_json(question, answer);
	// An answer that is longer than a screen has its next command on the first one, and on the last.
	AUTO(drop_memory) char *next = next_command(question);
	AUTO(answer_deinit) struct answer trial = { 0 };
	say_all(question, next, false, &trial);
	say_all(question, next, count_rows(&trial) > SCREEN_ROWS, answer);
}
