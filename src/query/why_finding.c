#include "query/why_finding.h"

#include <math.h>

#include "analysis/findings/site_finding.h"
#include "analysis/stack_vote.h"
#include "query/paths.h"
#include "query/stack_text.h"

#define MOST_FRAMES 8

static const struct tally *held_now(const struct finding *finding)
{
	return &finding->trend.held[finding->trend.count - 1];
}

/** Of @bytes in the finding's window, or 0 if the time is not known. */
static double rate_of(const struct finding *finding, int64_t bytes)
{
	return finding->window > 0 ? (double)bytes * SECOND / (double)finding->window : 0;
}

static int64_t own_growth(const struct finding *finding)
{
	return finding_growth(finding) - finding->native_growth;
}

/** Relative, or NAN if it is exact. */
static double error_of(const struct finding *finding)
{
	if (!finding->trend.count)
		return NAN;
	double bytes = (double)own_growth(finding);
	return estimate_error(
		bytes, sampling_variance(bytes, (double)held_now(finding)->count ?: bytes, finding->sample_interval));
}

char *why_launch_command(const struct why_question *question, char *start)
{
	struct buffer line = { 0 };
	buffer_printf(&line, "%s --", start);
	free(start);
	for (char **word = question->launch; *word; word++) {
		buffer_append_u8(&line, ' ');
		text_append_shell_word(&line, *word);
	}
	return buffer_take_text(&line);
}

/** For what no path leads to. */
static char *next_for_stacks(const struct why_question *question, const struct finding *finding)
{
	const struct subject *subject = &question->subject;
	if (question->is_watched)
		return subject_command(subject, "attach", "--duration", "1m", NULL);
	if (!finding || finding->counted.what)
		return text_command("timeline", subject->source, NULL);
	return text_command("stacks", subject->source, "--kind", account_name(finding->account), NULL);
}

char *why_next_command(const struct why_question *question, const struct finding *finding)
{
	const struct subject *subject = &question->subject;
	if (question->launch)
		return why_launch_command(question, question->history->count
							    ? text_command("run", "--snapshot-every", "10s", NULL)
							    : text_command("run", NULL));
	if (!subject->source)
		return text_command("ps", NULL);
	if (finding && *finding->next) {
		const char *const *words = finding->next;
		// These two read a recording, and a watch keeps none.
		if (question->is_watched && (strcmp(*words, "stacks") == 0 || strcmp(*words, "timeline") == 0))
			return next_for_stacks(question, finding);
		return subject_command(subject, words[0], words[1], words[2], words[3], words[4], words[5], NULL);
	}
	if (finding && !finding->trend.count && !finding->type)
		return subject_command(subject, question->history->count ? "memory" : "timeline", NULL, NULL);
	if (finding ? !finding->type || (finding->trend.count && !finding->holders.count) : !question->history->count)
		return next_for_stacks(question, finding);
	if (!finding)
		return subject_command(subject, "heap", NULL, NULL);
	if (finding->is_users_type)
		return subject_command(subject, "objects", "--type", finding->type, NULL);
	return subject_command(subject, "paths", "--type", finding->type, question->baseline ? "--baseline" : NULL,
			       question->baseline, NULL);
}

static void set_holders(json_t *json, const struct named_path_vec *holders)
{
	json_t *others = json_array();
	VEC_FOR_EACH (holder, holders) {
		json_t *name = json_text(holder->holder), *path = path_as_json(&holder->path);
		if (holder == holders->items) {
			json_object_set_new(json, "holder", name);
			json_object_set_new(json, "path", path);
			continue;
		}
		json_t *other = json_pack("{s:o}", "holder", name);
		json_object_update_new(other, path);
		json_array_append_new(others, other);
	}
	json_object_set_new(json, "also_held_by", others);
}

static void set_stack(json_t *json, const struct profile *stacks, const struct finding *finding)
{
	json_t *frames = stack_as_json(stacks, finding->stack);
	json_object_set_new(json, "stack", frames);
	if (!finding->stack_heading)
		json_object_set_new(json, "stack_basis", json_text(finding->stack_is_guessed ? "type" : "growth"));
	uint32_t own = stack_from_own(stacks, finding->stack);
	size_t depth = 0;
	for (uint32_t at = finding->stack; own != STACK_NONE && at != own; at = stacks->stacks.items[at].caller)
		depth++;
	if (own != STACK_NONE)
		json_object_set(json, "own_frame", json_array_get(frames, depth));
}

static void set_amounts(json_t *json, const struct finding *finding)
{
	json_object_set_new(json, "bytes", json_integer((json_int_t)finding_bytes(finding)));
	if (finding->trend.count > 1)
		json_object_set_new(json, "bytes_change", json_integer(own_growth(finding)));
	if (finding->window)
		json_object_set_new(json, "bytes_per_second",
				    json_integer((json_int_t)rate_of(finding, own_growth(finding))));
	if (!isnan(error_of(finding))) {
		json_object_set_new(json, "estimated", json_true());
		json_object_set_new(json, "error", json_real(error_of(finding)));
	}
	if (finding->native_growth)
		json_object_set_new(json, "native_bytes_change", json_integer(finding->native_growth));
	const struct counted *counted = &finding->counted;
	if (counted->what)
		json_object_set_new(json, counted->what,
				    json_pack("{s:I, s:I}", "before", (json_int_t)counted->before, "now",
					      (json_int_t)counted->now));
}

static void set_figure(json_t *json, const struct figure *figure)
{
	if (figure->list) {
		if (!json_object_get(json, figure->list))
			json_object_set_new(json, figure->list, json_array());
		json_t *list = json_object_get(json, figure->list);
		while (json_is_array(list) && json_array_size(list) <= figure->row)
			json_array_append_new(list, json_object());
		json = json_array_get(list, figure->row);
	}
	json_object_set_new(json, figure->key,
			    figure->kind == FIGURE_INTEGER ? json_integer(figure->integer)
			    : figure->kind == FIGURE_TRUTH ? json_boolean(figure->integer)
			    : figure->kind == FIGURE_REAL  ? json_real(figure->real)
							   : json_text(figure->text));
}

static json_t *texts_as_json(const struct text_vec *texts)
{
	json_t *json = json_array();
	VEC_FOR_EACH (text, texts)
		json_array_append_new(json, json_text(*text));
	return json;
}

json_t *why_finding_as_json(const struct why_question *question, const struct finding *finding)
{
	static const char *const classes[] = { "leak", "suspect", "cause", "waste" };
	json_t *json = json_pack("{s:s, s:s, s:o, s:s}", "kind", finding->kind, "class", classes[finding->class],
				 "title", json_text(finding->title), "memory", account_name(finding->account));
	set_amounts(json, finding);
	json_object_set_new(json, "evidence", texts_as_json(&finding->evidence));
	if (finding->values.count)
		json_object_set_new(json, "values", texts_as_json(&finding->values));
	VEC_FOR_EACH (figure, &finding->figures)
		set_figure(json, figure);
	if (finding->is_undecided && finding->trend.count >= TREND_LEAST_SAMPLES)
		json_object_set_new(json, "undecided", json_true());
	if (finding->handler)
		json_object_set_new(json, "handler", json_text(finding->handler));
	AUTO(drop_memory) char *next = why_next_command(question, finding);
	json_object_set_new(json, "advice", json_text(finding->advice));
	json_object_set_new(json, "next", json_text(next));
	set_holders(json, &finding->holders);
	if (finding->stack != STACK_NONE)
		set_stack(json, question->diagnosis->stacks, finding);
	return json;
}

static void say_growth(const struct finding *finding, struct answer *answer)
{
	const char *about = isnan(error_of(finding)) ? "" : "about ";
	bool is_runtimes = finding->counted.what && !finding->holders.count;
	answer_say(answer, STYLE_PLAIN, "%s grew by %s%s", is_runtimes ? "The runtime's memory" : "It", about,
		   text_bytes(own_growth(finding)).text);
	if (finding->window)
		answer_say(answer, STYLE_PLAIN, " in %s (%s/s)", text_duration(finding->window).text,
			   text_bytes((uint64_t)rate_of(finding, own_growth(finding))).text);
	if (finding->trend.count > 2 && !finding->counted.what)
		answer_say(answer, STYLE_PLAIN, ", in %u of %u intervals,", trend_count_rises(&finding->trend),
			   finding->trend.count - 1);
	if (!is_runtimes)
		answer_say(answer, STYLE_PLAIN, " and now holds %s%s", about,
			   text_bytes(held_now(finding)->bytes).text);
	answer_line(answer, STYLE_PLAIN, ".");
}

static void say_amounts(const struct why_question *question, const struct finding *finding, struct answer *answer)
{
	const struct counted *counted = &finding->counted;
	if (finding->trend.count == 1) {
		uint64_t held = held_now(finding)->bytes;
		answer_line(answer, STYLE_PLAIN, "That is %s, %.0f%% of the live heap.", text_bytes(held).text,
			    100 * (double)held / (double)question->history->moments[0].live_bytes);
		return;
	}
	if (counted->what)
		answer_line(answer, STYLE_PLAIN, "The number of %s went from %s to %s.", counted->what,
			    text_count(counted->before).text, text_count(counted->now).text);
	if (own_growth(finding))
		say_growth(finding, answer);
	if (finding->native_growth)
		answer_line(answer, STYLE_PLAIN, "Native memory grew with it, by about %s.",
			    text_bytes(finding->native_growth).text);
}

static void say_time_to_limit(const struct why_question *question, struct answer *answer)
{
	const struct history *history = question->history;
	const struct moment *last = history->count ? &history->moments[history->count - 1] : NULL;
	uint64_t resident = last ? last->resident_bytes : question->diagnosis->activity.resident_now;
	uint64_t limit = last ? last->limit_bytes : question->diagnosis->activity.limit;
	double rate = 0;
	VEC_FOR_EACH (finding, &question->diagnosis->findings)
		rate += rate_of(finding, finding_growth(finding));
	if (rate < 1 || !resident || limit <= resident)
		return;
	double left = (double)(limit - resident) / rate * SECOND;
	if (left < (double)INT64_MAX)
		answer_line(answer, STYLE_PLAIN, "At this rate the process reaches its limit of %s in about %s.",
			    text_bytes(limit).text, text_duration((int64_t)left).text);
}

/** The titles of the other findings have their line. */
static void say_line(const struct profile *stacks, const struct finding *finding, struct answer *answer)
{
	if (finding->stack == STACK_NONE || finding->stack_heading ||
	    (!finding->holders.count && !finding->stack_is_guessed))
		return;
	uint32_t own = stack_from_own(stacks, finding->stack);
	const char *line = describe_frame(&answer->strings, stacks, own == STACK_NONE ? finding->stack : own);
	if (finding->stack_is_guessed)
		answer_line(answer, STYLE_STRONG, "No sample is known to be one of them, but %s allocates %s.", line,
			    finding->objects);
	else if (own == STACK_NONE && frame_is_generated(&profile_innermost(stacks, finding->stack)->place))
		answer_line(answer, STYLE_STRONG,
			    "The memory is allocated by generated code (%s), which may have inlined yours.", line);
	else
		answer_line(answer, STYLE_STRONG, "The memory is allocated by %s.", line);
}

void why_say_in_full(const struct why_question *question, const struct finding *finding, struct answer *answer)
{
	const struct diagnosis *diagnosis = question->diagnosis;
	static const char *const labels[] = { "Leak: ", "", "Cause: ", "Waste: " };
	bool is_leak = finding->class == CLASS_LEAK;
	answer_say(answer, is_leak || finding->harm ? STYLE_BAD : STYLE_STRONG, "%s", labels[finding->class]);
	answer_line(answer, STYLE_STRONG, "%s.", finding->title);
	say_line(diagnosis->stacks, finding, answer);
	say_amounts(question, finding, answer);
	VEC_FOR_EACH (sentence, &finding->evidence)
		answer_line(answer, STYLE_PLAIN, "%s", *sentence);
	if (is_leak && finding == diagnosis->findings.items)
		say_time_to_limit(question, answer);
	if (strcmp(finding->kind, "large-holder") != 0)
		answer_line(answer, STYLE_PLAIN, "%s", finding->advice);
	for (size_t i = 1; i < finding->holders.count; i++)
		answer_line(answer, STYLE_PLAIN, "They are also held by %s, which must let go of them too.",
			    finding->holders.items[i].holder);
	answer_blank_line(answer);
	if (finding->holders.count) {
		const struct path *path = &finding->holders.items[0].path;
		answer_show_path(answer, path, true);
		answer_line(answer, STYLE_FAINT, "     (%s object%s)", text_count(path->count).text,
			    text_plural(path->count));
		answer_blank_line(answer);
	}
	if (finding->stack != STACK_NONE) {
		answer_line(answer, STYLE_PLAIN, "%s",
			    finding->stack_heading
				    ?: finding->stack_is_guessed ? "Such objects are allocated at:"
								 : "Allocated at:");
		answer_add_stack(answer, diagnosis->stacks, finding->stack, question->shows_all ? 0 : MOST_FRAMES);
		answer_blank_line(answer);
	}
}

void why_say_in_brief(const struct why_question *question, const struct finding *finding, struct answer *answer)
{
	const struct counted *counted = &finding->counted;
	struct short_text amount = finding->trend.count < 2 ? text_bytes(finding_bytes(finding))
							    : text_bytes_change(finding_growth(finding));
	answer_say(answer, STYLE_PLAIN, "  %11s  %s", amount.text,
		   finding->trend.count && finding->name ? finding->name : finding->title);
	if (finding->trend.count && finding->account != ACCOUNT_MANAGED)
		answer_say(answer, STYLE_PLAIN, ", by %s", account_name(finding->account));
	if (counted->what)
		answer_say(answer, STYLE_PLAIN, ", %s %s",
			   text_count_change((int64_t)(counted->now - counted->before)).text, counted->what);
	uint32_t own = stack_from_own(question->diagnosis->stacks, finding->stack);
	if (finding->holders.count && own != STACK_NONE && !finding->stack_is_guessed)
		answer_say(answer, STYLE_FAINT, ", from %s",
			   describe_frame(&answer->strings, question->diagnosis->stacks, own));
	answer_line(answer, STYLE_PLAIN, "%s", "");
}
