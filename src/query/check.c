#include "query/check.h"

#include "analysis/holder_names.h"
#include "analysis/stack_vote.h"
#include "query/paths.h"
#include "query/stack_text.h"
#include "query/why_finding.h"

#define MOST_FRAMES 8
#define MINOR_FRACTION 10 // a path with less than this part of the first's bytes explains too little

static const char *const result_names[] = { "pass", "unknown", "breach" };

#define SAY(check, ...) string_pool_format(&(check)->answer->strings, __VA_ARGS__)

/** The first line of the text that starts with @label, without that and its full stop; or NULL. */
static const char *find_line(struct check *check, const struct answer *answer, const char *label)
{
	AUTO(buffer_deinit) struct buffer line = { 0 };
	VEC_FOR_EACH (passage, &answer->passages) {
		buffer_append_text(&line, passage->text ?: "");
		if (!passage->ends_line)
			continue;
		if (line.size > strlen(label) && starts_with(buffer_text(&line), label))
			return SAY(check, "%.*s", (int)(line.size - strlen(label) - 1),
				   buffer_text(&line) + strlen(label));
		line.size = 0;
	}
	return NULL;
}

static const struct finding *first_leak(const struct diagnosis *diagnosis)
{
	VEC_FOR_EACH (finding, &diagnosis->findings)
		if (finding->class == CLASS_LEAK)
			return finding;
	return NULL;
}

static const char *remedy_for_no_verdict(const struct why_question *why)
{
	if (why->launch)
		return "Keep the program running, under load, for all of --duration: at least 10s, by default 30s.";
	if (why->is_watched)
		return "Watch a process that keeps running, with a --duration of at least 10s.";
	return "Check a live process, a command, or a recording of at least 10 s: heapwhy run --snapshot-every 5s.";
}

static void judge_leak(struct check *check, struct rule *rule, const struct why_question *why)
{
	AUTO(answer_deinit) struct answer whole = { 0 };
	query_why(why, &whole);
	VEC_FOR_EACH (warning, &whole.warnings)
		answer_warn(check->answer, "%s", *warning);
	const struct diagnosis *diagnosis = why->diagnosis;
	if (diagnosis->verdict == VERDICT_LEAK) {
		rule->result = RULE_BROKEN;
		rule->title = first_leak(diagnosis) ? first_leak(diagnosis)->title : "memory leaks";
	} else if (diagnosis->verdict == VERDICT_NO_LEAK) {
		rule->title = SAY(check, "nothing grew like a leak in %s", text_duration(diagnosis->window).text);
	} else {
		rule->result = RULE_UNKNOWN;
		rule->title = find_line(check, &whole, "No verdict: ") ?: "there is too little data for a verdict";
		rule->remedy = remedy_for_no_verdict(why);
	}
}

static const char *describe_amount(struct check *check, const struct rule *rule)
{
	const char *at_most = check->snapshot_count > 1 ? "up to " : "";
	if (rule->kind == RULE_MAX_COUNT && !rule->worst)
		return SAY(check, "no live objects of %s", rule->type);
	if (rule->kind == RULE_MAX_COUNT)
		return SAY(check, "%s%s live object%s of %s", at_most, text_count((uint64_t)rule->worst).text,
			   text_plural((uint64_t)rule->worst), rule->type);
	if (rule->kind == RULE_MAX_LIVE)
		return SAY(check, "%s%s of live objects", at_most, text_bytes((uint64_t)rule->worst).text);
	return SAY(check, "%s%s of live objects since the baseline", at_most, text_bytes_change(rule->worst).text);
}

/** Snapshots are moments. The heap's size with its garbage tells whether a peak could lie between them. */
static void judge_peak(struct check *check, struct rule *rule)
{
	uint64_t most = check_most_live(check, rule);
	if (check->peak_bytes <= most)
		return;
	if (check->unexplained_peak <= most) {
		answer_warn(check->answer,
			    "%s: with its garbage the heap reached %s, so a brief peak of live objects between two "
			    "snapshots cannot be ruled out",
			    rule->name, text_bytes(check->peak_bytes).text);
		return;
	}
	rule->result = RULE_UNKNOWN;
	rule->title =
		SAY(check, "with its garbage the heap reached %s, too briefly for a snapshot to tell how much was live",
		    text_bytes(check->peak_bytes).text);
	rule->remedy = "Let the program wait a second or two where it holds most, or give it more work.";
}

static void judge_limit(struct check *check, struct rule *rule)
{
	if (!rule->is_measured) {
		rule->result = RULE_UNKNOWN;
		rule->title = "there is no snapshot";
		rule->remedy = "Record with --snapshot-every, or check a live process or a command that runs .NET.";
		return;
	}
	rule->title = describe_amount(check, rule);
	if (rule->type && !rule->has_met_type)
		answer_warn(check->answer,
			    "%s: no object, live or dead, has a type that matches '%s'; it may be a typo. %s",
			    rule->name, rule->type, rule->type_hint);
	if (!rule_is_exceeded(rule)) {
		judge_peak(check, rule);
		return;
	}
	uint64_t excess = (uint64_t)(rule->worst - rule->limit);
	rule->result = RULE_BROKEN;
	rule->title = SAY(check, "%s, %s too %s", rule->title, (rule->type ? text_count : text_bytes)(excess).text,
			  rule->type ? "many" : "much");
}

static void judge(struct check *check, struct rule *rule, const struct check_question *question)
{
	if (rule->kind == RULE_NO_LEAK)
		judge_leak(check, rule, question->why);
	else
		judge_limit(check, rule);
	if (check->doubt && rule->result != RULE_BROKEN) {
		rule->result = RULE_UNKNOWN;
		rule->title = check->doubt;
		rule->remedy = check->remedy;
	}
}

static uint32_t count_paths(const struct rule *rule)
{
	const struct path_search *search = &rule->search;
	uint32_t count = 0;
	while (count < MIN(search->end_count, CHECK_MOST_PATHS) &&
	       search->ends[count].bytes >= search->ends[0].bytes / MINOR_FRACTION)
		count++;
	return count;
}

static void append_holder(const struct path_search *search, uint32_t index, struct buffer *name)
{
	holder_append_name(&search->tree, holder_outside_of(&search->tree, search->ends[index].holder), name);
}

static void say_path(const struct check *check, const struct rule *rule, uint32_t index, bool shows_all,
		     struct answer *answer)
{
	AUTO(path_deinit) struct path path = path_search_get(&rule->search, index);
	AUTO(buffer_deinit) struct buffer name = { 0 };
	append_holder(&rule->search, index, &name);
	bool is_growth = rule->kind == RULE_MAX_GROWTH;
	answer_line(answer, STYLE_STRONG,
		    is_growth ? "%s has gained %s (%s object%s):" : "%s holds %s in %s object%s:", buffer_text(&name),
		    text_bytes((uint64_t)path.bytes).text,
		    (is_growth ? text_count_change(path.count) : text_count((uint64_t)path.count)).text,
		    text_plural((uint64_t)path.count));
	answer_show_path(answer, &path, true);
	if (rule->search.ends[index].stack != STACK_NONE) {
		answer_line(answer, STYLE_PLAIN, "Allocated at:");
		answer_add_stack(answer, check->stacks, rule->search.ends[index].stack, shows_all ? 0 : MOST_FRAMES);
	}
	answer_blank_line(answer);
}

static void say_breach(const struct check *check, const struct rule *rule, const struct check_question *question,
		       struct answer *answer)
{
	if (rule->kind != RULE_NO_LEAK) {
		for (uint32_t i = 0; i < count_paths(rule); i++)
			say_path(check, rule, i, question->shows_all, answer);
		return;
	}
	VEC_FOR_EACH (finding, &question->why->diagnosis->findings)
		if (finding->class == CLASS_LEAK)
			why_say_in_full(question->why, finding, answer);
}

static void say_result(const struct rule *rule, struct answer *answer)
{
	static const char *const labels[] = { "Pass:    ", "Unknown: ", "Breach:  " };
	static const enum text_style styles[] = { STYLE_GOOD, STYLE_STRONG, STYLE_BAD };
	answer_say(answer, styles[rule->result], "%s", labels[rule->result]);
	answer_line(answer, STYLE_PLAIN, "%s: %s.", rule->name, rule->title);
}

static json_t *path_with_stack_as_json(const struct check *check, const struct rule *rule, uint32_t index)
{
	AUTO(path_deinit) struct path path = path_search_get(&rule->search, index);
	AUTO(buffer_deinit) struct buffer name = { 0 };
	append_holder(&rule->search, index, &name);
	json_t *json = json_pack("{s:o}", "holder", json_text(buffer_text(&name)));
	json_object_update_new(json, path_as_json(&path));
	uint32_t stack = rule->search.ends[index].stack, own = stack_from_own(check->stacks, stack);
	if (stack != STACK_NONE)
		json_object_set_new(json, "stack", stack_as_json(check->stacks, stack));
	if (own != STACK_NONE) {
		json_t *frames = stack_as_json(check->stacks, own);
		json_object_set(json, "own_frame", json_array_get(frames, 0));
		json_decref(frames);
	}
	return json;
}

static json_t *rule_as_json(const struct check *check, const struct rule *rule, const struct why_question *why)
{
	static const char *const kinds[] = { "no-leak", "max-live", "max-count", "max-growth" };
	json_t *json = json_pack("{s:s, s:s, s:o}", "rule", kinds[rule->kind], "result", result_names[rule->result],
				 "title", json_text(rule->title));
	json_t *list = json_array();
	if (rule->kind == RULE_NO_LEAK) {
		VEC_FOR_EACH (finding, &why->diagnosis->findings)
			if (finding->class == CLASS_LEAK)
				json_array_append_new(list, why_finding_as_json(why, finding));
		json_object_set_new(json, "verdict", json_text(verdict_name(why->diagnosis->verdict)));
		json_object_set_new(json, "findings", list);
		return json;
	}
	if (rule->type)
		json_object_set_new(json, "type", json_text(rule->type));
	json_object_set_new(json, "limit", json_integer(rule->limit));
	json_object_set_new(json, "value", rule->is_measured ? json_integer(rule->worst) : json_null());
	for (uint32_t i = 0; i < count_paths(rule); i++)
		json_array_append_new(list, path_with_stack_as_json(check, rule, i));
	json_object_set_new(json, "paths", list);
	return json;
}

static char *next_command(const struct rule *rule, const struct check_question *question)
{
	const struct subject *subject = &question->subject;
	if (rule->kind == RULE_NO_LEAK)
		return why_next_command(question->why, first_leak(question->why->diagnosis));
	if (question->launch)
		return why_launch_command(&(struct why_question){ .launch = question->launch },
					  text_command("run", "--snapshot-every", "1s", NULL));
	if (!subject->source)
		return text_command("ps", NULL);
	if (rule->kind == RULE_MAX_GROWTH)
		return subject_command(subject, "paths", "--type", "*", "--baseline", question->baseline, NULL);
	if (rule->kind == RULE_MAX_COUNT)
		return subject_command(subject, "objects", "--type", rule->type, NULL);
	return subject_command(subject, "heap", "--by", "dominator", NULL);
}

enum rule_result query_check(struct check *check, const struct check_question *question)
{
	struct answer *answer = check->answer;
	const struct rule *worst = check->rules.items;
	json_t *rules = json_array();
	VEC_FOR_EACH (rule, &check->rules) {
		judge(check, rule, question);
		say_result(rule, answer);
		say_result(rule, &rule->details);
		json_array_append_new(rules, rule_as_json(check, rule, question->why));
		worst = rule->result > worst->result ? rule : worst;
	}
	answer_blank_line(answer);
	VEC_FOR_EACH (rule, &check->rules) {
		if (rule->result == RULE_UNKNOWN)
			answer_line(&rule->details, STYLE_PLAIN, "%s", rule->remedy);
		if (rule->result != RULE_BROKEN)
			continue;
		if (check->rules.count > 1)
			answer_line(answer, STYLE_BAD, "%s", rule->name);
		say_breach(check, rule, question, answer);
		answer_blank_line(&rule->details);
		say_breach(check, rule, question, &rule->details);
	}
	unsigned count = MAX(check->snapshot_count, question->why ? question->why->history->count : 0);
	answer_line(answer, STYLE_FAINT, "From %u snapshot%s.", count, text_plural(count));
	answer_set(answer, "result", json_text(result_names[worst->result]));
	answer_set(answer, "rules", rules);
	answer_set(answer, "snapshots", json_integer(count));
	if (worst->result == RULE_BROKEN) {
		AUTO(drop_memory) char *command = next_command(worst, question);
		answer_suggest(answer, command);
		if (check->doubt)
			answer_warn(answer, "%s", check->doubt);
	}
	return worst->result;
}
