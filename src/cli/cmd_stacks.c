#include "cli/allocation_input.h"
#include "query/allocation_stacks.h"
#include "query/stacks.h"
#include "source/trace_source.h"

struct stacks_options {
	struct allocation_options allocations;
	const char *view, *function, *sort;
};

static struct error *parse_question(const struct arguments *arguments, struct stacks_question *question)
{
	static const char *const orders[] = { "self", "total" };
	const struct stacks_options *options = arguments->own;
	unsigned view = options->function ? VIEW_CALLERS : VIEW_TOP, order = 0;
	TRY(arguments_choose("--view", options->view, stacks_view_names, VIEW_COUNT, &view));
	TRY(arguments_choose("--sort", options->sort, orders, ARRAY_LENGTH(orders), &order));
	if (options->function && view != VIEW_CALLERS)
		return error_usage("--function is for --view callers");
	if (options->sort && view != VIEW_TOP)
		return error_usage("--sort is for --view top");
	if (arguments->depth && view != VIEW_TOP_DOWN && view != VIEW_BOTTOM_UP)
		return error_usage("--depth is for --view top-down and bottom-up");
	*question = (struct stacks_question){
		.view = view,
		.by_total = order,
		.function = options->function,
		.top = arguments->top,
		.depth = arguments->depth,
		.wants_json = arguments->json,
	};
	return NULL;
}

static void append_option(struct buffer *command, const char *option, const char *value)
{
	if (!value)
		return;
	buffer_printf(command, " %s ", option);
	text_append_shell_word(command, value);
}

/** The command that asks about the same cost, in any view. The caller frees it. */
static char *command_again(const struct arguments *arguments, const char *kind)
{
	const struct allocation_options *options = arguments->own;
	const struct subject subject = { .source = arguments_operand(arguments, 0),
					 .sysroot = arguments->capture.sysroot };
	AUTO(drop_memory) char *start = subject_command(&subject, "stacks", "--kind", kind, NULL);
	struct buffer command = { 0 };
	buffer_printf(&command, "%s%s", start, options->time.wall ? " --wall" : "");
	append_option(&command, "--cost", options->cost);
	append_option(&command, "--type", options->type);
	append_option(&command, "--from", options->time.from);
	append_option(&command, "--to", options->time.to);
	append_option(&command, "--symbols", arguments->capture.symbols);
	return buffer_take_text(&command);
}

static struct error *answer_for_cpu(const struct arguments *arguments, struct source *source,
				    const struct time_range *range, struct stacks_question question)
{
	AUTO(drop_profile) struct profile *profile = NULL;
	TRY(profile_input_load(arguments, source, range, &profile));
	AUTO(drop_memory) char *command = command_again(arguments, "cpu");
	question.command = command;
	question.cost = range->cost;
	question.from = range->from;
	question.to = range->to;
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(query_stacks(profile, &question, &answer));
	return command_print(arguments, &answer);
}

static struct error *answer_for_allocations(const struct arguments *arguments, struct source *source,
					    struct stacks_question question)
{
	const struct allocation_options *options = arguments->own;
	AUTO(allocation_input_deinit) struct allocation_input input = { 0 };
	TRY(allocation_input_load(&input, source, options));
	AUTO(drop_memory) char *command = command_again(arguments, account_name(input.account));
	question.command = command;
	question.cost = input.cost;
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(query_allocation_stacks(&input.allocations, input.account, options->type, &question, &answer));
	return command_print(arguments, &answer);
}

static struct error *run(const struct arguments *arguments)
{
	const struct allocation_options *options = arguments->own;
	struct stacks_question question = { 0 };
	struct time_range range = { 0 };
	enum profile_kind kind = PROFILE_OF_SOURCE;
	TRY(parse_question(arguments, &question));
	TRY(allocation_options_parse(options, &range, &kind));
	AUTO(drop_source) struct source *source = NULL;
	TRY(source_open(arguments_operand(arguments, 0), &arguments->capture, &source));
	if (kind == PROFILE_OF_TIME ||
	    (kind == PROFILE_OF_SOURCE && source_is_trace(source) && !source_traces_only_allocations(source)))
		return answer_for_cpu(arguments, source, &range, question);
	return answer_for_allocations(arguments, source, question);
}

#define AT(member) offsetof(struct stacks_options, member)

static const struct stacks_options defaults = { 0 };
// clang-format off
static const struct option_row options[] = {
	ALLOCATION_OPTION_ROWS,
	{ "view", "VIEW", OPTION_TEXT, AT(view), "top (default), top-down, bottom-up or callers", 0 },
	{ "function", "F", OPTION_TEXT, AT(function), "whose callers and callees: a name, its end, or a glob", 0 },
	{ "sort", "KEY", OPTION_TEXT, AT(sort), "order the functions by self (default) or total cost", 0 },
};
// clang-format on

const struct command stacks_command = {
	.name = "stacks",
	.usage = "FILE [--kind managed|malloc|mmap|cpu] [--cost COST] [--view VIEW] [--type T]",
	.summary = "Show which code allocated memory, or used the CPU, in a recording or a trace",
	.details = "COST is live, peak, allocated (bytes), peak-count, count or temporary (allocations), and for mmap "
		   "also\n"
		   "resident, private-dirty, private-clean or shared. FILE:N asks about the objects of snapshot N.\n"
		   "Self is the cost of a function itself, and Total adds what it calls; recursion counts once.\n"
		   "In a tree, --top counts branches. `heapwhy run` and `heapwhy attach` record allocations, and\n"
		   "`heapwhy trace collect` CPU time or, with --profile gc-verbose, allocations without lifetimes.\n",
	.options = "depth symbols sysroot" OPTIONS_TABLE,
	.least_operands = 1,
	.most_operands = 1,
	.run = run,
	OWN_OPTIONS(options, defaults),
};
