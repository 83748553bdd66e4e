#include "query/why_verdict.h"

#include <ctype.h>

#include "query/why_finding.h"

static void say_undecided(const struct finding *undecided, int64_t window, struct answer *answer)
{
	const char *holder = undecided->name;
	struct short_text growth = text_bytes(trend_growth(&undecided->trend));
	answer_line(answer, STYLE_STRONG, "nothing grew like one in these %s.", text_duration(window).text);
	if (undecided->doubt)
		answer_line(answer, STYLE_PLAIN, "%s %s %s more, but %s.", holder, why_doubted_verb(undecided),
			    growth.text, undecided->doubt);
	else
		answer_line(answer, STYLE_PLAIN,
			    "But %s grew by %s and has not levelled off. Watch longer to see whether it stops.", holder,
			    growth.text);
	answer_blank_line(answer);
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
	VEC_FOR_EACH (finding, &diagnosis->findings) {
		if (finding->class != CLASS_CAUSE)
			continue;
		answer_line(answer, STYLE_STRONG, "nothing%s kept growing in these %s.",
			    finding->is_steady ? " else" : "", text_duration(window).text);
		answer_blank_line(answer);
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

static void say_lack(const struct diagnosis *diagnosis, struct answer *answer)
{
	if (diagnosis->lack == LACK_TIME)
		answer_line(answer, STYLE_PLAIN,
			    "memory grew like a leak for %s, but it takes %s to tell that from a warm-up.",
			    text_duration(diagnosis->window ?: diagnosis->activity.duration).text,
			    text_duration(TREND_LEAST_WINDOW).text);
	else if (diagnosis->lack == LACK_STACKS)
		answer_line(answer, STYLE_PLAIN,
			    "some allocations are lost, and the answer depends on them. Record again.");
	else
		answer_line(answer, STYLE_PLAIN, "the heap was not consistent in a snapshot. Take them again.");
}

static void say_why_unknown(const struct why_question *question, struct answer *answer)
{
	const struct history *history = question->history;
	answer_say(answer, STYLE_STRONG, "No verdict: ");
	if (question->diagnosis->lack)
		say_lack(question->diagnosis, answer);
	else if (!history->count)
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
	if (!question->diagnosis->findings.count && !question->diagnosis->lack && history->count > 1 &&
	    !history->is_out_of_order)
		answer_line(answer, STYLE_PLAIN, "No holder grew by more than noise.");
	answer_blank_line(answer);
}

void why_say_verdict(const struct why_question *question, struct answer *answer)
{
	if (question->diagnosis->verdict == VERDICT_NO_LEAK)
		say_no_leak(question, answer);
	else if (question->diagnosis->verdict == VERDICT_UNKNOWN)
		say_why_unknown(question, answer);
}

json_t *why_verdict_as_json(const struct why_question *question)
{
	AUTO(answer_deinit) struct answer said = { 0 };
	why_say_verdict(question, &said);
	json_t *lines = json_array();
	AUTO(buffer_deinit) struct buffer line = { 0 };
	for (size_t i = 1; i < said.passages.count; i++) {
		buffer_append_text(&line, said.passages.items[i].text ?: "");
		if (!said.passages.items[i].ends_line || !line.size)
			continue;
		if (!json_array_size(lines))
			line.data[0] = (uint8_t)toupper(line.data[0]);
		json_array_append_new(lines, json_text(buffer_text(&line)));
		line.size = 0;
	}
	return lines;
}
