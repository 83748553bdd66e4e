#include "query/why.h"

#include "query/why_finding.h"

#define MOST_IN_FULL 3
#define MINOR_FRACTION 20 // a finding with less than this part of the first's growth gets one line
#define NOTABLE_BYTES (16 * MIB)

static const struct moment *last_moment(const struct why_question *question)
{
	return &question->history->moments[question->history->count - 1];
}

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
	answer_set(answer, "window_seconds", window ? json_real((double)window / SECOND) : json_null());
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
	if (finding->class == CLASS_WASTE)
		return false;
	return !finding->trend.count || finding->counted.what || finding->harm ||
	       finding_growth(finding) >= finding_growth(first) / MINOR_FRACTION;
}

static const char *heading_for(const struct finding *finding)
{
	static const char *const headings[] = { "These keep growing too:", "These grew too:", "Other causes:",
						"Waste, which is no leak:" };
	return finding->trend.count == 1 ? "Other large holders:" : headings[finding->class];
}

static void say_findings(const struct why_question *question, struct answer *answer)
{
	const struct diagnosis *diagnosis = question->diagnosis;
	const struct finding *findings = diagnosis->findings.items;
	size_t count = diagnosis->findings.count, in_full = 0;
	while (in_full < MIN(count, MOST_IN_FULL) && deserves_full(&findings[in_full], findings))
		why_say_in_full(question, &findings[in_full++], answer);
	if (in_full == count && !diagnosis->omitted)
		return;
	for (size_t i = in_full; i < count; i++) {
		if (i == in_full || findings[i].class != findings[i - 1].class)
			answer_line(answer, STYLE_PLAIN, "%s", heading_for(&findings[i]));
		why_say_in_brief(question, &findings[i], answer);
		if (findings[i].class == CLASS_WASTE)
			answer_line(answer, STYLE_FAINT, "%15s%s", "", findings[i].advice);
	}
	say_omitted(diagnosis->omitted, answer);
}

/** Beside findings, other growth is shown if it outweighs the first of them, or is large and has not levelled off. */
static bool is_worth_showing(const struct diagnosis *diagnosis, const struct finding *other)
{
	int64_t growth = trend_growth(&other->trend);
	return !diagnosis->findings.count || growth >= finding_growth(diagnosis->findings.items) ||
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
				    diagnosis->findings.count ? "These grew too, though less like a leak:"
				    : diagnosis->other_growth.items->is_undecided
					    ? "These grew:"
					    : "These grew, but levelled off or stayed small:");
		why_say_in_brief(question, other, answer);
	}
	if (shown)
		say_omitted(shown == diagnosis->other_growth.count ? diagnosis->others_omitted : 0, answer);
}

static void say_undecided(const struct finding *undecided, int64_t window, struct answer *answer)
{
	const char *holder = undecided->name;
	struct short_text growth = text_bytes(trend_growth(&undecided->trend));
	answer_line(answer, STYLE_STRONG, "nothing grew like one in these %s.", text_duration(window).text);
	if (undecided->doubt)
		answer_line(answer, STYLE_PLAIN, "%s seems to hold %s more, but %s.", holder, growth.text,
			    undecided->doubt);
	else
		answer_line(answer, STYLE_PLAIN,
			    "But %s grew by %s and has not levelled off. Watch longer to see whether it stops.", holder,
			    growth.text);
	answer_blank_line(answer);
}

/** A verdict of no leak must not hide what may yet be one. */
static void warn_of_undecided(const struct diagnosis *diagnosis, struct answer *answer)
{
	VEC_FOR_EACH (other, &diagnosis->other_growth) {
		struct short_text growth = text_bytes(trend_growth(&other->trend));
		if (other->doubt)
			answer_warn(answer, "%s seems to hold %s more, but %s", other->name, growth.text, other->doubt);
		else if (other == diagnosis_undecided(diagnosis))
			answer_warn(answer,
				    "%s grew by %s and has not levelled off; watch longer to rule out a leak in bursts",
				    other->name, growth.text);
	}
}

static void say_no_leak(const struct why_question *question, struct answer *answer)
{
	const struct history *history = question->history;
	const struct diagnosis *diagnosis = question->diagnosis;
	int64_t window = diagnosis->window, least_growth = (int64_t)TREND_NOISE_FLOOR * ((int64_t)history->count - 1);
	answer_say(answer, STYLE_GOOD, "No leak: ");
	if (diagnosis_undecided(diagnosis)) {
		say_undecided(diagnosis_undecided(diagnosis), window, answer);
		return;
	}
	answer_line(answer, STYLE_STRONG, "no %s kept growing in these %s.",
		    !history->count                  ? "allocation stack"
		    : diagnosis->activity.has_native ? "holder or native stack"
						     : "holder in the managed heap",
		    text_duration(window).text);
	// The floor is that of a quiet heap.
	if (!history->count || diagnosis->other_growth.count || diagnosis->largest_fall > least_growth)
		answer_say(answer, STYLE_PLAIN,
			   "A leak that is slow, comes in rare bursts or is in code that did not run");
	else
		answer_say(answer, STYLE_PLAIN, "A leak%s slower than %s/s, or in code that did not run,",
			   diagnosis->activity.has_native ? " of objects" : "",
			   text_bytes(MAX((uint64_t)(least_growth * SECOND / window), 1)).text);
	answer_line(answer, STYLE_PLAIN, " needs a longer look under load.");
	if (diagnosis->largest_fall >= TREND_LARGE_GROWTH)
		answer_line(answer, STYLE_PLAIN, "One could hide in %s, which fell by as much as %s at a time.",
			    diagnosis->noisiest, text_bytes(diagnosis->largest_fall).text);
	answer_blank_line(answer);
}

static void say_out_of_order(const struct history *history, struct answer *answer)
{
	answer_line(answer, STYLE_PLAIN,
		    "these snapshots are out of order, so what grew seems to shrink. Give the oldest first.");
	for (unsigned i = 0; i < history->count; i++) {
		if (history->moments[i].mode == SNAPSHOT_CORE) {
			answer_line(answer, STYLE_PLAIN,
				    "A core is dated by its file. If only copying has changed the dates, the order is "
				    "right.");
			return;
		}
	}
}

static void say_why_unknown_without_snapshots(const struct activity_summary *activity, struct answer *answer)
{
	if (activity->sees_all)
		answer_line(answer, STYLE_PLAIN,
			    "nothing kept growing in these %s, but it takes %s to rule out a leak.",
			    text_duration(activity->duration).text, text_duration(TREND_LEAST_WINDOW).text);
	else
		answer_line(answer, STYLE_PLAIN, "there are no snapshots, and no stacks that tell %s.",
			    *activity->process.runtime ? "which objects stay alive" : "what is freed");
}

static void say_why_unknown(const struct why_question *question, struct answer *answer)
{
	const struct history *history = question->history;
	answer_say(answer, STYLE_STRONG, "No verdict: ");
	if (!history->count)
		say_why_unknown_without_snapshots(&question->diagnosis->activity, answer);
	else if (history->count == 1)
		answer_line(answer, STYLE_PLAIN, "one snapshot shows what is large, but not what grows.");
	else if (history->mixes_processes)
		answer_line(answer, STYLE_PLAIN, "these snapshots are of different processes.");
	else if (history->is_out_of_order)
		say_out_of_order(history, answer);
	else if (history->count < TREND_LEAST_SAMPLES)
		answer_line(answer, STYLE_PLAIN, "%u snapshots show what grew, but it takes %d to tell if it goes on.",
			    history->count, TREND_LEAST_SAMPLES);
	else
		answer_line(answer, STYLE_PLAIN, "no holder kept growing, but it takes %s to rule out a leak.",
			    text_duration(TREND_LEAST_WINDOW).text);
	if (!question->diagnosis->findings.count && history->count > 1 && !history->is_out_of_order)
		answer_line(answer, STYLE_PLAIN, "No holder grew by more than noise.");
	answer_blank_line(answer);
}

/** Says where the memory is that the findings do not explain. */
static void say_totals(const struct why_question *question, struct answer *answer)
{
	const struct activity_summary *activity = &question->diagnosis->activity;
	if (!question->history->count) {
		if (activity->resident_before)
			answer_line(answer, STYLE_PLAIN, "Resident memory went from %s to %s.",
				    text_bytes(activity->resident_before).text,
				    text_bytes(activity->resident_now).text);
		return;
	}
	const struct moment *first = question->history->moments, *last = last_moment(question);
	if (first == last)
		answer_say(answer, STYLE_PLAIN, "The live heap is %s", text_bytes(last->live_bytes).text);
	else
		answer_say(answer, STYLE_PLAIN, "The live heap went from %s to %s", text_bytes(first->live_bytes).text,
			   text_bytes(last->live_bytes).text);
	answer_line(answer, STYLE_PLAIN, ", beside %s of garbage that is not yet collected.",
		    text_bytes(last->dead_bytes).text);
	if (!first->resident_bytes || !last->resident_bytes || question->history->mixes_processes)
		return;
	int64_t resident_change = (int64_t)(last->resident_bytes - first->resident_bytes);
	int64_t heap_change = (int64_t)(last->live_bytes + last->dead_bytes - first->live_bytes - first->dead_bytes);
	int64_t explained = MAX(heap_change, 0);
	VEC_FOR_EACH (finding, &question->diagnosis->findings)
		explained += finding->class == CLASS_CAUSE         ? (int64_t)finding->bytes
			     : finding->account == ACCOUNT_MANAGED ? finding->native_growth
								   : finding_growth(finding);
	if (resident_change - explained > MAX((int64_t)NOTABLE_BYTES, resident_change / 2))
		answer_line(
			answer, STYLE_PLAIN,
			"Resident memory grew by %s, to %s. Most of that is not objects: it is native memory, or free "
			"space that the GC keeps.",
			text_bytes(resident_change).text, text_bytes(last->resident_bytes).text);
}

/** One line for each thing that the source lacks. */
static void say_unavailable(const struct unavailable_vec *all, struct answer *answer)
{
	VEC_FOR_EACH (item, all) {
		const struct unavailable *first = all->items;
		while (first->needs != item->needs)
			first++;
		if (first != item)
			continue;
		answer_say(answer, STYLE_FAINT, "It takes %s to look for", item->needs);
		VEC_FOR_EACH (other, all)
			if (other->needs == item->needs)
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

static void suggest(const struct why_question *question, struct answer *answer)
{
	const struct diagnosis *diagnosis = question->diagnosis;
	AUTO(drop_memory) char *command = NULL;
	int64_t seconds = longer_window(question) / SECOND;
	if (seconds) {
		AUTO(drop_memory) char *duration = xasprintf("%llds", (long long)seconds);
		command = question->launch
				  ? why_launch_command(question, text_command("why", "--duration", duration, NULL))
				  : subject_command(&question->subject, "why", "--duration", duration, NULL);
	} else {
		command = why_next_command(question, diagnosis->findings.count ? diagnosis->findings.items : NULL);
	}
	answer_suggest(answer, command);
}

void query_why(const struct why_question *question, struct answer *answer)
{
	const struct history *history = question->history;
	if (history->mixes_processes)
		answer_warn(answer, "the snapshots are of different processes");
	if (history->is_out_of_order)
		answer_warn(answer, "a later snapshot is dated before an earlier one; give the oldest first");
	if (history->tree.reached_limit)
		answer_warn(answer,
			    "the heap has so many distinct paths that deep ones are counted with their holders");
	warn_of_undecided(question->diagnosis, answer);
	set_json(question, answer);
	if (question->diagnosis->verdict == VERDICT_NO_LEAK)
		say_no_leak(question, answer);
	else if (question->diagnosis->verdict == VERDICT_UNKNOWN)
		say_why_unknown(question, answer);
	say_findings(question, answer);
	say_other_growth(question, answer);
	say_totals(question, answer);
	say_unavailable(&question->diagnosis->unavailable, answer);
	say_method(question, answer);
	suggest(question, answer);
}
