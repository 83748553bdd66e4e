#include "cli/diff_by_stack.h"

#include "cli/activity_input.h"
#include "cli/output.h"
#include "query/stack_diff.h"

/** The type may be new, or gone. */
static struct error *keep_type(struct allocations sides[2], const char *pattern)
{
	bool is_new = error_discard(allocations_keep_type(&sides[0], pattern));
	AUTO(drop_error) struct error *error = allocations_keep_type(&sides[1], pattern);
	return is_new ? TAKE(error) : NULL;
}

static void sides_deinit(struct allocations (*sides)[2])
{
	allocations_deinit(&(*sides)[0]);
	allocations_deinit(&(*sides)[1]);
}

static struct error *load_side(const struct arguments *arguments, const char *argument,
			       struct allocations_request *request, struct allocations *side, bool *has_trace)
{
	AUTO(drop_source) struct source *source = NULL;
	TRY(source_open(argument, &arguments->capture, &source));
	if (arguments->operands.count == 1 && source_names_snapshot(source))
		return error_usage("%s is one moment: name a second, or leave out the number", argument);
	TRY(allocations_load(side, source, request));
	*has_trace |= source_is_trace(source);
	return source_is_trace(source) ? NULL : activity_need_lifetimes(side->activity, argument, request->account);
}

struct error *diff_by_stack(const struct arguments *arguments, const struct diff_options *options)
{
	const char *operands[] = { arguments_operand(arguments, 0),
				   arguments_operand(arguments, arguments->operands.count - 1) };
	bool has_two = arguments->operands.count > 1;
	if (has_two && (options->time.from || options->time.to))
		return error_usage("--from and --to are two moments of one recording, in place of BEFORE and AFTER");
	if (arguments->only)
		return error_usage("--only is not for --by stack");
	struct time_range range = { 0 };
	TRY(time_options_parse(&options->time, &range));
	struct allocations_request request = { .ends_at_snapshot = has_two, .uses_origins = has_two };
	TRY(account_parse(options->kind, arguments->type, &request.account));

	AUTO(sides_deinit) struct allocations sides[2] = { 0 };
	bool has_trace = false;
	request.to = range.to;
	TRY(load_side(arguments, operands[1], &request, &sides[1], &has_trace));
	// One nanosecond is the start, since 0 would be the end.
	request.to = has_two ? 0 : range.from ?: MAX(sides[1].known_from, 1);
	TRY(load_side(arguments, operands[0], &request, &sides[0], &has_trace));
	// Origins leave out the garbage that ticks count, so the two do not compare.
	if (sides[0].has_origins != sides[1].has_origins) {
		size_t i = sides[1].has_origins;
		allocations_deinit(&sides[i]);
		request.uses_origins = false;
		TRY(load_side(arguments, operands[i], &request, &sides[i], &has_trace));
	}
	TRY(activity_check_range(&(struct tick_range){ .from = range.from, .duration = sides[1].range.duration },
				 operands[1]));
	if (has_trace && !(sides[0].has_ticks && sides[1].has_ticks))
		return error_hint(
			error_unsupported("a trace has only what was allocated, and a snapshot only what is live"),
			"Compare two traces, or a trace and a whole recording.");
	if (arguments->type)
		TRY(keep_type(sides, arguments->type));
	const struct stack_diff_question question = { request.account, arguments->type, sides[1].has_origins,
						      arguments->top, .of_allocated = has_trace };
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(query_stack_diff(&sides[0], &sides[1], &question, &answer));
	return command_print(arguments, &answer);
}
