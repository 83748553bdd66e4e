#include "query/why.h"

#include "query/paths.h"

#define MOST_IN_FULL 3
#define MINOR_FRACTION 20 // a finding with less than this part of the first's growth gets one line
#define NOTABLE_BYTES (16 * MIB)

static const struct tally *held_now(const struct finding *finding)
{
	return &finding->trend.held[finding->trend.count - 1];
}

static const struct moment *last_moment(const struct why_question *question)
{
	return &question->history->moments[question->history->count - 1];
}

/** Bytes a second, or 0 if the time is not known. */
static double rate_of(const struct why_question *question, const struct finding *finding)
{
	int64_t window = history_window(question->history);
	return window ? (double)trend_growth(&finding->trend) * SECOND / (double)window : 0;
}

/** What to run to learn more of @finding, which may be NULL. The caller frees it. */
static char *next_command(const struct why_question *question, const struct finding *finding)
{
	const struct subject *subject = &question->subject;
	if (!subject->source)
		return text_command("ps", NULL);
	if (!finding)
		return subject_command(subject, "heap", NULL, NULL);
	if (finding->is_users_type)
		return subject_command(subject, "objects", "--type", finding->type, NULL);
	return subject_command(subject, "paths", "--type", finding->type, question->baseline ? "--baseline" : NULL,
			       question->baseline, NULL);
}

static json_t *holder_as_json(const struct named_path *holder)
{
	json_t *json = json_pack("{s:o}", "holder", json_text(holder->holder));
	json_object_update_new(json, path_as_json(&holder->path));
	return json;
}

static json_t *finding_as_json(const struct why_question *question, const struct finding *finding)
{
	const struct named_path *lead = &finding->holders.items[0];
	json_t *json = json_pack("{s:s, s:o, s:o, s:I}", "kind", finding->kind, "title", json_text(finding->title),
				 "holder", json_text(lead->holder), "bytes", (json_int_t)held_now(finding)->bytes);
	if (question->diagnosis->test != GROWTH_SIZE)
		json_object_set_new(json, "bytes_change", json_integer(trend_growth(&finding->trend)));
	if (history_window(question->history))
		json_object_set_new(json, "bytes_per_second", json_integer((json_int_t)rate_of(question, finding)));
	if (finding->is_undecided && finding->trend.count >= TREND_LEAST_SAMPLES)
		json_object_set_new(json, "undecided", json_true());
	if (finding->handler)
		json_object_set_new(json, "handler", json_text(finding->handler));
	AUTO(drop_memory) char *next = next_command(question, finding);
	json_object_set_new(json, "advice", json_text(finding->advice));
	json_object_set_new(json, "next", json_text(next));
	json_object_set_new(json, "path", path_as_json(&lead->path));
	json_t *others = json_array();
	for (size_t i = 1; i < finding->holders.count; i++)
		json_array_append_new(others, holder_as_json(&finding->holders.items[i]));
	json_object_set_new(json, "also_held_by", others);
	return json;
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
		json_array_append_new(findings, finding_as_json(question, finding));
	VEC_FOR_EACH (finding, &diagnosis->other_growth)
		json_array_append_new(others, finding_as_json(question, finding));
	int64_t window = history_window(question->history);
	answer_set(answer, "verdict", json_text(verdict_name(diagnosis->verdict)));
	answer_set(answer, "findings", findings);
	if (diagnosis->omitted)
		answer_set(answer, "findings_omitted", json_integer((json_int_t)diagnosis->omitted));
	answer_set(answer, "other_growth", others);
	if (diagnosis->others_omitted)
		answer_set(answer, "other_growth_omitted", json_integer((json_int_t)diagnosis->others_omitted));
	answer_set(answer, "window_seconds", window ? json_real((double)window / SECOND) : json_null());
	answer_set(answer, "pause_ms", json_real((double)question->paused / MILLISECOND));
	answer_set(answer, "snapshots", moments_as_json(question->history));
}

static void say_growth(const struct why_question *question, const struct finding *finding, struct answer *answer)
{
	struct short_text held = text_bytes(held_now(finding)->bytes);
	if (question->diagnosis->test == GROWTH_SIZE) {
		double share = (double)held_now(finding)->bytes / (double)last_moment(question)->live_bytes;
		answer_line(answer, STYLE_PLAIN, "That is %s, %.0f%% of the live heap.", held.text, 100 * share);
		return;
	}
	answer_say(answer, STYLE_PLAIN, "It grew by %s", text_bytes(trend_growth(&finding->trend)).text);
	int64_t window = history_window(question->history);
	if (window)
		answer_say(answer, STYLE_PLAIN, " in %s (%s/s)", text_duration(window).text,
			   text_bytes((uint64_t)rate_of(question, finding)).text);
	if (finding->trend.count > 2)
		answer_say(answer, STYLE_PLAIN, ", in %u of %u intervals,", trend_count_rises(&finding->trend),
			   finding->trend.count - 1);
	answer_line(answer, STYLE_PLAIN, " and now holds %s.", held.text);
}

static void say_time_to_limit(const struct why_question *question, struct answer *answer)
{
	const struct moment *last = last_moment(question);
	double rate = 0;
	VEC_FOR_EACH (finding, &question->diagnosis->findings)
		rate += rate_of(question, finding);
	if (rate < 1 || !last->resident_bytes || last->limit_bytes <= last->resident_bytes)
		return;
	double left = (double)(last->limit_bytes - last->resident_bytes) / rate * SECOND;
	if (left < (double)INT64_MAX)
		answer_line(answer, STYLE_PLAIN, "At this rate the process reaches its limit of %s in about %s.",
			    text_bytes(last->limit_bytes).text, text_duration((int64_t)left).text);
}

static void say_in_full(const struct why_question *question, const struct finding *finding, struct answer *answer)
{
	bool is_leak = question->diagnosis->verdict == VERDICT_LEAK;
	if (is_leak)
		answer_say(answer, STYLE_BAD, "Leak: ");
	answer_line(answer, STYLE_STRONG, "%s.", finding->title);
	say_growth(question, finding, answer);
	if (is_leak && finding == question->diagnosis->findings.items)
		say_time_to_limit(question, answer);
	if (question->diagnosis->test != GROWTH_SIZE || strcmp(finding->kind, "large-holder") != 0)
		answer_line(answer, STYLE_PLAIN, "%s", finding->advice);
	for (size_t i = 1; i < finding->holders.count; i++)
		answer_line(answer, STYLE_PLAIN, "They are also held by %s, which must let go of them too.",
			    finding->holders.items[i].holder);
	answer_blank_line(answer);
	const struct path *path = &finding->holders.items[0].path;
	answer_show_path(answer, path, true);
	answer_line(answer, STYLE_FAINT, "     (%s object%s)", text_count(path->count).text, text_plural(path->count));
	answer_blank_line(answer);
}

static void say_in_brief(const struct why_question *question, const struct finding *finding, struct answer *answer)
{
	struct short_text amount = question->diagnosis->test == GROWTH_SIZE
					   ? text_bytes(held_now(finding)->bytes)
					   : text_bytes_change(trend_growth(&finding->trend));
	answer_line(answer, STYLE_PLAIN, "  %11s  %s", amount.text, finding->holders.items[0].holder);
}

static void say_omitted(size_t count, struct answer *answer)
{
	if (count)
		answer_line(answer, STYLE_FAINT, "... and %zu more (--top 0 shows all)", count);
	answer_blank_line(answer);
}

static void say_findings(const struct why_question *question, struct answer *answer)
{
	const struct diagnosis *diagnosis = question->diagnosis;
	const struct finding *findings = diagnosis->findings.items;
	size_t count = diagnosis->findings.count, in_full = 0;
	while (in_full < MIN(count, MOST_IN_FULL) &&
	       trend_growth(&findings[in_full].trend) >= trend_growth(&findings[0].trend) / MINOR_FRACTION)
		say_in_full(question, &findings[in_full++], answer);
	if (in_full == count && !diagnosis->omitted)
		return;
	if (in_full < count)
		answer_line(answer, STYLE_PLAIN, "%s",
			    diagnosis->test == GROWTH_SIZE     ? "Other large holders:"
			    : diagnosis->test == GROWTH_STEADY ? "These keep growing too:"
							       : "These grew too:");
	for (size_t i = in_full; i < count; i++)
		say_in_brief(question, &findings[i], answer);
	say_omitted(diagnosis->omitted, answer);
}

/** Beside findings, other growth is shown if it outweighs the first of them, or is large and has not levelled off. */
static bool is_worth_showing(const struct diagnosis *diagnosis, const struct finding *other)
{
	int64_t growth = trend_growth(&other->trend);
	return !diagnosis->findings.count || growth >= trend_growth(&diagnosis->findings.items[0].trend) ||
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
				    diagnosis->findings.count        ? "These grew too, though less like a leak:"
				    : diagnosis_undecided(diagnosis) ? "These grew:"
								     : "These grew, but levelled off or stayed small:");
		say_in_brief(question, other, answer);
	}
	if (shown)
		say_omitted(shown == diagnosis->other_growth.count ? diagnosis->others_omitted : 0, answer);
}

static void say_undecided(const struct finding *undecided, int64_t window, struct answer *answer)
{
	const char *holder = undecided->holders.items[0].holder;
	struct short_text growth = text_bytes(trend_growth(&undecided->trend));
	answer_line(answer, STYLE_STRONG, "nothing grew like one in these %s.", text_duration(window).text);
	answer_line(answer, STYLE_PLAIN,
		    "But %s grew by %s and has not levelled off. Watch longer to see whether it stops.", holder,
		    growth.text);
	answer_blank_line(answer);
	answer_warn(answer, "%s grew by %s and has not levelled off; watch longer to rule out a leak in bursts", holder,
		    growth.text);
}

static void say_no_leak(const struct why_question *question, struct answer *answer)
{
	const struct history *history = question->history;
	const struct diagnosis *diagnosis = question->diagnosis;
	int64_t window = history_window(history), least_growth = (int64_t)TREND_NOISE_FLOOR * (history->count - 1);
	answer_say(answer, STYLE_GOOD, "No leak: ");
	if (diagnosis_undecided(diagnosis)) {
		say_undecided(diagnosis_undecided(diagnosis), window, answer);
		return;
	}
	answer_line(answer, STYLE_STRONG, "no holder in the managed heap kept growing in these %s.",
		    text_duration(window).text);
	// The floor is that of a quiet heap.
	if (diagnosis->other_growth.count || diagnosis->largest_fall > least_growth)
		answer_say(answer, STYLE_PLAIN,
			   "A leak that is slow, comes in rare bursts or is in code that did not run");
	else
		answer_say(answer, STYLE_PLAIN, "A leak slower than %s/s, or in code that did not run,",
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

static void say_why_unknown(const struct why_question *question, struct answer *answer)
{
	const struct history *history = question->history;
	answer_say(answer, STYLE_STRONG, "No verdict: ");
	if (history->count == 1)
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
	if (resident_change - MAX(heap_change, 0) > MAX((int64_t)NOTABLE_BYTES, resident_change / 2))
		answer_line(
			answer, STYLE_PLAIN,
			"Resident memory grew by %s, to %s. Most of that is not objects: it is native memory, or free "
			"space that the GC keeps.",
			text_bytes(resident_change).text, text_bytes(last->resident_bytes).text);
}

static void say_method(const struct why_question *question, struct answer *answer)
{
	const struct history *history = question->history;
	answer_say(answer, STYLE_FAINT, "From %u", history->count);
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
	if (!question->is_watched || !question->subject.source || diagnosis->verdict == VERDICT_LEAK)
		return 0;
	int64_t longer = MAX(history_window(question->history) / SECOND * 10 * SECOND, 3 * TREND_LEAST_WINDOW);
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
		command = subject_command(&question->subject, "why", "--duration", duration, NULL);
	} else {
		command = next_command(question, diagnosis->findings.count ? diagnosis->findings.items : NULL);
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
	set_json(question, answer);
	if (question->diagnosis->verdict == VERDICT_NO_LEAK)
		say_no_leak(question, answer);
	else if (question->diagnosis->verdict == VERDICT_UNKNOWN)
		say_why_unknown(question, answer);
	say_findings(question, answer);
	say_other_growth(question, answer);
	say_totals(question, answer);
	say_method(question, answer);
	suggest(question, answer);
}
