#include "analysis/findings/inspection.h"
#include "cli/check_launch.h"
#include "cli/input.h"
#include "cli/output.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "cli/why_investigation.h"
#include "export/junit.h"
#include "formats/recording.h"
#include "query/check.h"

#define EXIT_BREACH 3

struct check_options {
	bool no_leak;
	const char *max_live, *max_growth, *junit;
	struct text_vec max_counts;
	struct why_options watch;
};

static struct error *add_size_rule(struct check *check, enum rule_kind kind, const char *option, const char *text)
{
	uint64_t limit = 0;
	if (!text)
		return NULL;
	if (!units_parse_size(text, &limit) || limit > INT64_MAX)
		return error_usage("%s takes a size such as 512M or 2GiB, not '%s'", option, text);
	const char *name = string_pool_format(&check->answer->strings, "%s %s", option, text);
	rule_vec_push(&check->rules, (struct rule){ .kind = kind, .name = name, .limit = (int64_t)limit });
	return NULL;
}

static struct error *add_count_rule(struct check *check, const char *text)
{
	struct string_pool *strings = &check->answer->strings;
	const char *sign = strrchr(text, '=');
	uint64_t limit = 0;
	if (!sign || sign == text || !units_parse_count(sign + 1, &limit) || limit > INT64_MAX)
		return error_usage("--max-count takes TYPE=N, such as Shop.Order=1000, not '%s'", text);
	struct rule rule = {
		.kind = RULE_MAX_COUNT,
		.name = string_pool_format(strings, "--max-count %s", text),
		.type = string_pool_format(strings, "%.*s", (int)(sign - text), text),
		.limit = (int64_t)limit,
	};
	rule_vec_push(&check->rules, rule);
	return NULL;
}

static struct error *read_rules(struct check *check, const struct arguments *arguments)
{
	const struct check_options *own = arguments->own;
	if (own->no_leak)
		rule_vec_push(&check->rules, (struct rule){ .kind = RULE_NO_LEAK, .name = "--no-leak" });
	TRY(add_size_rule(check, RULE_MAX_LIVE, "--max-live", own->max_live));
	VEC_FOR_EACH (text, &own->max_counts)
		TRY(add_count_rule(check, *text));
	TRY(add_size_rule(check, RULE_MAX_GROWTH, "--max-growth", own->max_growth));
	if (!own->max_growth != !arguments->baseline)
		return error_usage("--baseline and --max-growth go together");
	if (!check->rules.count)
		return error_usage("check needs a rule: --no-leak, --max-live, --max-count or --max-growth");
	return NULL;
}

static struct error *refuse_clashes(const struct arguments *arguments)
{
	const char *junit = ((const struct check_options *)arguments->own)->junit;
	if (arguments->launch && arguments->operands.count)
		return error_usage("check takes a SOURCE or a command after --, not both");
	if (junit && strcmp(junit, arguments->output ?: "-") == 0)
		return error_hint(error_usage("--junit %s is where the answer goes", junit),
				  "Give the report a file of its own.");
	return arguments_check_output(arguments, "--junit", junit);
}

static struct error *load_baseline(struct check *check, const struct arguments *arguments)
{
	AUTO(input_deinit) struct input baseline = { 0 };
	TRY(error_wrap(input_load(&baseline, arguments, arguments->baseline, PART_SLOTS), "the baseline"));
	return check_set_baseline(check, baseline.snapshot);
}

static bool has_dropped_last_snapshot(struct source *source, const struct fate *fate)
{
	AUTO(drop_snapshot) struct snapshot *last = NULL;
	return source_snapshot_count(source) && !error_discard(source_load_facts(source, SOURCE_LAST, &last)) &&
	       fate->snapshot_at > last->taken_at;
}

/** A recording's last snapshot does not always stand for its end. FILE:N asks for that moment alone. */
static void note_end_of_file(struct check *check, struct source *source)
{
	const struct recording *recording = source ? source_recording(source) : NULL;
	if (!recording || source_names_snapshot(source))
		return;
	struct fate fate = recording_read_fate(recording);
	if (fate_is_out_of_memory(&fate)) {
		AUTO(drop_memory) char *phrase = fate_describe(&fate);
		AUTO(drop_memory) char *doubt = xasprintf("the process %s", phrase);
		check_doubt(check, doubt, "`heapwhy why` on the file tells why. FILE:N checks one snapshot by itself.");
	}
	if (recording_lost_last_snapshot(recording))
		check_doubt(check, "the file is incomplete after its last whole snapshot",
			    "Copy the file again once its recording has ended, or name a snapshot as FILE:N.");
	if (has_dropped_last_snapshot(source, &fate))
		check_doubt(check, "the last snapshot that was taken is not in the file",
			    "Record with a larger --max-size, or name an earlier snapshot as FILE:N.");
}

static struct error *examine_inspected(void *check, struct inspection *inspection)
{
	return check_examine(check, inspection->snapshot);
}

static struct error *investigate(struct check *check, struct investigation *why, struct check_question *question)
{
	if (check->rules.count > 1 || !check_find_rule(check, RULE_NO_LEAK)) {
		why->options.visit = examine_inspected;
		why->options.context = check;
	}
	// A leak must not be cut off by findings that rank higher.
	why->options.top = MAX(why->options.top, DEFAULT_TOP);
	TRY(investigation_run(why));
	question->why = &why->question;
	question->subject = why->question.subject;
	check_note_end(check, question->launch, why->is_interrupted, why->exit_code);
	note_end_of_file(check, why->sources[0]);
	if (why->has_rival)
		check_note_rival(check);
	if (why->has_given_up)
		check_doubt(check, "too many snapshots failed to watch for all of the time",
			    "The warnings say why each failed. Remove that cause, and check again.");
	if (why->has_target_ended && !check->doubt && (!question->launch || why->options.visit)) {
		check->doubt = "the process ended before the watch did";
		check->remedy = question->launch
					? "Give a --duration that it outlasts, or leave out --no-leak to follow "
					  "it to its end."
					: "Give a --duration that it outlasts, or let check start it: "
					  "heapwhy check RULES -- COMMAND";
	}
	return NULL;
}

static struct error *examine_source(struct check *check, const struct arguments *arguments,
				    struct check_question *question)
{
	AUTO(input_deinit) struct input input = { 0 };
	TRY(input_load(&input, arguments, arguments_operand(arguments, 0), PART_SLOTS | PART_ORIGINS));
	question->subject = input.subject;
	question->subject.snapshot = NULL;
	question->subject.source = answer_keep(check->answer, input.subject.source);
	note_end_of_file(check, input.source);
	return check_examine(check, input.snapshot);
}

static struct error *examine(struct check *check, struct investigation *why, struct check_question *question)
{
	const struct arguments *arguments = why->arguments;
	const struct check_options *own = arguments->own;
	if (arguments->baseline)
		TRY(load_baseline(check, arguments));
	if (arguments->launch && !own->no_leak)
		return check_launch(check, arguments);
	if (own->no_leak || arguments->duration)
		return investigate(check, why, question);
	return examine_source(check, arguments, question);
}

/** With @failure, no rule was judged. */
static struct error *write_junit(const struct check *check, const struct error *failure, int64_t duration,
				 const char *path)
{
	static const enum junit_outcome outcomes[] = { JUNIT_PASSED, JUNIT_ERROR, JUNIT_FAILURE };
	AUTO(drop_memory) struct junit_case *cases = xcalloc(check->rules.count, sizeof(*cases));
	AUTO(answer_deinit) struct answer cause = { 0 };
	if (failure) {
		answer_line(&cause, STYLE_PLAIN, "%s", failure->message);
		answer_line(&cause, STYLE_PLAIN, "%s", failure->hint ?: "");
	}
	for (size_t i = 0; i < check->rules.count; i++) {
		const struct rule *rule = &check->rules.items[i];
		cases[i] = failure ? (struct junit_case){ rule->name, JUNIT_ERROR, failure->message, &cause }
				   : (struct junit_case){ rule->name, outcomes[rule->result], rule->title,
							  &rule->details };
	}
	const struct junit_suite suite = { "heapwhy check", duration, cases, check->rules.count,
					   &check->answer->warnings };
	return junit_write(&suite, path);
}

static struct error *error_unjudged(const struct check *check)
{
	const struct rule *rule = check->rules.items;
	while (rule->result != RULE_UNKNOWN)
		rule++;
	return error_hint(error_not_found("%s could not be judged: %s", rule->name, rule->title), "%s", rule->remedy);
}

static struct error *run_check(const struct arguments *arguments)
{
	const struct check_options *own = arguments->own;
	int64_t began = clock_now();
	AUTO(investigation_deinit) struct investigation why;
	investigation_init(&why, arguments, own->watch);
	AUTO(check_deinit) struct check check = { .answer = &why.answer };
	TRY(read_rules(&check, arguments));
	TRY(refuse_clashes(arguments));

	struct check_question question = { .baseline = arguments->baseline,
					   .launch = arguments->launch,
					   .shows_all = !arguments->top };
	AUTO(drop_error) struct error *failure = examine(&check, &why, &question);
	enum rule_result result = failure ? RULE_UNKNOWN : query_check(&check, &question);
	AUTO(drop_error) struct error *unwritten = NULL;
	if (own->junit && !(failure && failure->kind == ERROR_USAGE))
		unwritten = write_junit(&check, failure, clock_now() - began, own->junit);
	if (failure && unwritten)
		terminal_warn("%s", unwritten->message);
	if (failure)
		return TAKE(failure);
	if (result == RULE_BROKEN)
		command_exit_code = EXIT_BREACH;
	TRY(command_print(arguments, &why.answer));
	return unwritten ? TAKE(unwritten) : result == RULE_UNKNOWN ? error_unjudged(&check) : NULL;
}

static const struct check_options defaults = { 0 };

#define AT(member) offsetof(struct check_options, member)
static const struct option_row rows[] = {
	{ "no-leak", NULL, OPTION_FLAG, AT(no_leak), "the verdict of `why` must be no-leak", 0 },
	{ "max-live", "SIZE", OPTION_TEXT, AT(max_live), "live objects may take at most this much", 0 },
	{ "max-count", "TYPE=N", OPTION_LIST, AT(max_counts), "at most N objects of TYPE may be live; repeatable", 0 },
	{ "max-growth", "SIZE", OPTION_TEXT, AT(max_growth), "live objects may take this much more than in --baseline",
	  0 },
	{ "junit", "FILE", OPTION_TEXT, AT(junit), "also write a JUnit XML report", 0 },
	{ "no-native", NULL, OPTION_FLAG, AT(watch.no_native), "leave malloc and mmap out of --no-leak", 0 },
};

const struct command check_command = {
	.name = "check",
	.usage = "[SOURCE] RULE... [--junit FILE] [-- COMMAND...]",
	.summary = "Fail a CI job if memory leaks or exceeds a limit",
	.details = "It exits with 0 if all rules hold, 3 on a breach, and 1 if a rule could not be judged.\n"
		   "A COMMAND runs to its end, or for --duration, and the limits hold for every snapshot of it,\n"
		   "of which one is taken as it exits. --no-leak watches as `why` does, by default for 30s.\n",
	.options = " baseline duration top" OPTIONS_ANSWER OPTIONS_CAPTURE,
	.most_operands = 1,
	.launches = true,
	.run = run_check,
	OWN_OPTIONS(rows, defaults),
};
