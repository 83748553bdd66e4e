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

void why_set_limit(json_t *json, const struct limit *limit)
{
	static const char *const names[] = { NULL, "container", "gc", "machine", "descriptors" };
	if (!limit->kind)
		return;
	json_object_set_new(json, "limit", json_text(names[limit->kind]));
	json_object_set_new(json, limit->kind == LIMIT_DESCRIPTORS ? "limit_count" : "limit_bytes",
			    json_integer((json_int_t)limit->size));
	json_object_set_new(json, "seconds_to_limit", json_real(round(limit->seconds)));
}

json_t *why_finding_as_json(const struct why_question *question, const struct finding *finding)
{
	static const char *const classes[] = { "leak", "suspect", "cause", "waste" };
	json_t *json = json_pack("{s:s, s:s, s:o, s:s}", "kind", finding->kind, "class", classes[finding->class],
				 "title", json_text(finding->title), "memory", account_name(finding->account));
	set_amounts(json, finding);
	why_set_limit(json, &finding->limit);
	json_object_set_new(json, "evidence", texts_as_json(&finding->evidence));
	if (finding->values.count)
		json_object_set_new(json, "values", texts_as_json(&finding->values));
	if (finding->type)
		json_object_set_new(json, "type", json_text(finding->type));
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
	bool is_runtimes = finding_is(finding, "dynamic-assemblies");
	const char *subject = is_runtimes                                        ? "The runtime's memory"
			      : finding->counted.what                            ? "Their memory"
			      : finding->stack_heading && finding->holders.count ? "The memory that waits"
										 : "It";
	answer_say(answer, STYLE_PLAIN, "%s grew by %s%s", subject, about, text_bytes(own_growth(finding)).text);
	if (finding->window && finding->counted.what)
		answer_say(answer, STYLE_PLAIN, " (%s/s)",
			   text_bytes((uint64_t)rate_of(finding, own_growth(finding))).text);
	else if (finding->window)
		answer_say(answer, STYLE_PLAIN, " in %s (%s/s)", text_duration(finding->window).text,
			   text_bytes((uint64_t)rate_of(finding, own_growth(finding))).text);
	if (finding->trend.count > 2 && !finding->counted.what && !finding->stack_heading)
		answer_say(answer, STYLE_PLAIN, ", in %u of %u intervals,", trend_count_rises(&finding->trend),
			   finding->trend.count - 1);
	if (!is_runtimes)
		answer_say(answer, STYLE_PLAIN, " and %s %s%s", strcmp(subject, "It") == 0 ? "now holds" : "is now",
			   about, text_bytes(held_now(finding)->bytes).text);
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
		answer_line(answer, STYLE_PLAIN, "The number of %s%s went from %s to %s%s%s.",
			    known_list_has("threads contexts descriptors", counted->what) ? "such " : "", counted->what,
			    text_count(counted->before).text, text_count(counted->now).text,
			    finding->window ? " in " : "", finding->window ? text_duration(finding->window).text : "");
	if (own_growth(finding))
		say_growth(finding, answer);
	if (finding->native_growth)
		answer_line(answer, STYLE_PLAIN, "Native memory grew with %s, by about %s.",
			    counted->what ? "them" : "it", text_bytes(finding->native_growth).text);
}

static void say_limit(const struct limit *limit, struct answer *answer)
{
	const double day = 24 * 3600;
	struct short_text bytes = text_bytes(limit->size);
	if (!limit->kind)
		return;
	answer_say(answer, STYLE_PLAIN, "At this rate ");
	if (limit->kind == LIMIT_CONTAINER)
		answer_say(answer, STYLE_PLAIN, "the container reaches its limit of %s", bytes.text);
	else if (limit->kind == LIMIT_GC)
		answer_say(answer, STYLE_PLAIN, "the heap reaches the GC's hard limit of %s", bytes.text);
	else if (limit->kind == LIMIT_MACHINE)
		answer_say(answer, STYLE_PLAIN, "the machine's %s of memory run out", bytes.text);
	else
		answer_say(answer, STYLE_PLAIN, "the process reaches its limit of %s descriptors",
			   text_count(limit->size).text);
	if (limit->seconds > 365 * day)
		answer_line(answer, STYLE_PLAIN, " in more than a year.");
	else if (limit->seconds > 2 * day)
		answer_line(answer, STYLE_PLAIN, " in about %.0f days.", limit->seconds / day);
	else
		answer_line(answer, STYLE_PLAIN, " in about %s.",
			    text_duration((int64_t)MAX(limit->seconds, 1) * SECOND).text);
}

/** The line to mend is seldom in a constructor. This is the user's code that calls the one at @own, or STACK_NONE. */
static uint32_t find_constructors_caller(const struct profile *stacks, uint32_t own)
{
	uint32_t at = own;
	while (at != STACK_NONE && strstr(profile_innermost(stacks, at)->place.function, "..ctor"))
		at = stack_from_own(stacks, stacks->stacks.items[at].caller);
	return at == own ? STACK_NONE : at;
}

/** The titles of the other findings have their line. */
static void say_line(const struct profile *stacks, const struct finding *finding, struct answer *answer)
{
	if (finding->stack == STACK_NONE || finding->stack_heading ||
	    (!finding->holders.count && !finding->stack_is_guessed))
		return;
	uint32_t own = stack_from_own(stacks, finding->stack);
	const char *line = describe_own_frame(&answer->strings, stacks, finding->stack);
	uint32_t caller = find_constructors_caller(stacks, own);
	if (finding->stack_is_guessed && finding->objects)
		answer_line(answer, STYLE_STRONG, "The likeliest source is %s, which allocates %s.", line,
			    finding->objects);
	else if (own == STACK_NONE && frame_is_generated(&profile_innermost(stacks, finding->stack)->place))
		answer_line(answer, STYLE_STRONG,
			    "The memory is allocated by generated code (%s), which may have inlined yours.", line);
	else if (caller != STACK_NONE)
		answer_line(answer, STYLE_STRONG, "The memory is allocated by %s, called from %s.", line,
			    describe_frame(&answer->strings, stacks, caller));
	else
		answer_line(answer, STYLE_STRONG, "The memory is allocated by %s.", line);
}

static const char *const labels[] = { "Leak: ", "Suspect: ", "Cause: ", "Waste: " };

static void say_values(const struct finding *finding, struct answer *answer)
{
	VEC_FOR_EACH (value, &finding->values)
		answer_line(answer, STYLE_PLAIN, "%s  %s",
			    value == finding->values.items ? "For example:" : "            ", *value);
}

/** Several paths may end in one field. */
static bool is_first_of_its_name(const struct named_path_vec *holders, size_t index)
{
	size_t first = 0;
	while (strcmp(holders->items[first].holder, holders->items[index].holder) != 0)
		first++;
	return first == index;
}

void why_say_in_words(const struct why_question *question, const struct finding *finding, struct answer *answer)
{
	// Being large raises no suspicion, and a kill is no cause of anything.
	if (finding->trend.count != 1 && finding->harm != HARM_KILLED)
		answer_say(answer, finding->class == CLASS_LEAK || finding->harm ? STYLE_BAD : STYLE_STRONG, "%s",
			   labels[finding->class]);
	answer_line(answer, finding->harm == HARM_KILLED ? STYLE_BAD : STYLE_STRONG, "%s.", finding->title);
	if (!finding->repeats_another)
		say_line(question->diagnosis->stacks, finding, answer);
	// The evidence for a mechanism comes before what follows from it.
	size_t leading = finding->stack_heading && finding->evidence.count;
	if (leading)
		answer_line(answer, STYLE_PLAIN, "%s", finding->evidence.items[0]);
	say_amounts(question, finding, answer);
	for (size_t i = leading; i < finding->evidence.count; i++)
		answer_line(answer, STYLE_PLAIN, "%s", finding->evidence.items[i]);
	// All leaks share a limit, which is told once.
	const struct finding *first = question->diagnosis->findings.items;
	while (finding->limit.kind && first->limit.kind != finding->limit.kind)
		first++;
	if (first == finding)
		say_limit(&finding->limit, answer);
	if (!finding_is(finding, "large-holder"))
		answer_line(answer, STYLE_PLAIN, "%s", finding->advice);
	for (size_t i = 1; i < finding->holders.count && !finding->repeats_another; i++)
		if (is_first_of_its_name(&finding->holders, i))
			answer_line(answer, STYLE_PLAIN, "They are also held by %s, which must let go of them too.",
				    finding->holders.items[i].holder);
	say_values(finding, answer);
	answer_blank_line(answer);
}

void why_show_path(const struct finding *finding, struct answer *answer)
{
	if (!finding->holders.count || finding->repeats_another)
		return;
	const struct path *path = &finding->holders.items[0].path;
	answer_show_path(answer, path, true);
	answer_line(answer, STYLE_FAINT, "     (%s object%s)", text_count(path->count).text, text_plural(path->count));
	answer_blank_line(answer);
}

void why_show_stack(const struct why_question *question, const struct finding *finding, struct answer *answer)
{
	if (finding->stack == STACK_NONE || finding->repeats_another)
		return;
	const char *heading = finding->stack_is_guessed ? "Such objects are allocated at:" : "Allocated at:";
	answer_line(answer, STYLE_PLAIN, "%s", finding->stack_heading ?: heading);
	answer_add_stack(answer, question->diagnosis->stacks, finding->stack, question->shows_all ? 0 : MOST_FRAMES);
	answer_blank_line(answer);
}

void why_say_in_full(const struct why_question *question, const struct finding *finding, struct answer *answer)
{
	why_say_in_words(question, finding, answer);
	why_show_path(finding, answer);
	why_show_stack(question, finding, answer);
}

void why_say_in_brief(const struct why_question *question, const struct finding *finding, struct answer *answer)
{
	const struct counted *counted = &finding->counted;
	bool is_growth = finding->trend.count > 1 || finding->native_growth;
	struct short_text amount =
		is_growth ? text_bytes_change(finding_growth(finding)) : text_bytes(finding_bytes(finding));
	bool has_amount = finding_growth(finding) || finding_bytes(finding);
	bool is_plain =
		finding->trend.count && finding->name && !finding->stack_heading && !finding_is(finding, "descriptors");
	answer_say(answer, STYLE_PLAIN, "  %11s  %s", has_amount ? amount.text : "",
		   is_plain ? finding->name : finding->title);
	if (is_plain && finding->account != ACCOUNT_MANAGED)
		answer_say(answer, STYLE_PLAIN, ", by %s", account_name(finding->account));
	if (counted->what)
		answer_say(answer, STYLE_PLAIN, ", %s %s",
			   text_count_change((int64_t)(counted->now - counted->before)).text, counted->what);
	uint32_t own = stack_from_own(question->diagnosis->stacks, finding->stack);
	if (is_plain && finding->holders.count && own != STACK_NONE && !finding->stack_is_guessed)
		answer_say(answer, STYLE_FAINT, ", from %s",
			   describe_frame(&answer->strings, question->diagnosis->stacks, own));
	answer_line(answer, STYLE_PLAIN, "%s", "");
}
