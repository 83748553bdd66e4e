#include "cli/profile_input.h"
#include "query/stacks.h"

struct stacks_options {
	struct time_options time;
	const char *kind, *view, *function, *sort, *cost, *type;
};

enum kind {
	KIND_CPU,
	KIND_MANAGED,
	KIND_MALLOC,
	KIND_MMAP,
	KIND_COUNT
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
		.source = arguments_operand(arguments, 0),
		.symbols = arguments->capture.symbols,
	};
	return NULL;
}

static struct error *run(const struct arguments *arguments)
{
	static const char *const kinds[KIND_COUNT] = { "cpu", "managed", "malloc", "mmap" };
	const struct stacks_options *options = arguments->own;
	unsigned kind = options->cost || options->type ? KIND_MANAGED : KIND_CPU;
	TRY(arguments_choose("--kind", options->kind, kinds, KIND_COUNT, &kind));
	if (kind == KIND_CPU && (options->cost || options->type))
		return error_usage("--cost and --type are for allocations, not for --kind cpu");
	struct stacks_question question = { 0 };
	TRY(parse_question(arguments, &question));
	struct time_range range = { 0 };
	TRY(time_options_parse(&options->time, &range));
	question.cost = range.cost;
	question.from = range.from;
	question.to = range.to;

	AUTO(drop_source) struct source *source = NULL;
	TRY(source_open(question.source, &arguments->capture, &source));
	if (kind != KIND_CPU) {
		AUTO(drop_memory)
		char *command = source_is_trace(source) ? text_command("stacks", question.source, "--kind", "cpu", NULL)
							: text_command("why", question.source, NULL);
		return error_hint(error_unsupported("%s has no stacks of %s allocations that heapwhy can read",
						    question.source, kinds[kind]),
				  "For what it does have, run: %s", command);
	}
	AUTO(drop_profile) struct profile *profile = NULL;
	TRY(profile_input_load(arguments, source, &range, &profile));
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(query_stacks(profile, &question, &answer));
	return command_print(arguments, &answer);
}

#define AT(member) offsetof(struct stacks_options, member)

static const struct stacks_options defaults = { 0 };
// clang-format off
static const struct option_row options[] = {
	{ "kind", "KIND", OPTION_TEXT, AT(kind), "cpu (default); or allocations: managed, malloc or mmap", 0 },
	{ "view", "VIEW", OPTION_TEXT, AT(view), "top (default), top-down, bottom-up or callers", 0 },
	{ "function", "F", OPTION_TEXT, AT(function), "whose callers and callees: a name, its end, or a glob", 0 },
	{ "sort", "KEY", OPTION_TEXT, AT(sort), "order the functions by self (default) or total time", 0 },
	TIME_OPTION_ROWS,
	{ "cost", "COST", OPTION_TEXT, AT(cost), "for allocations: what to count", 0 },
	{ "type", "T", OPTION_TEXT, AT(type), "for allocations: only those of this type", 0 },
};
// clang-format on

const struct command stacks_command = {
	.name = "stacks",
	.usage = "FILE [--kind cpu] [--view top|top-down|bottom-up|callers]",
	.summary = "Show which code used the CPU in a trace",
	.details = "Self is the time in a function itself, and Total adds what it calls; recursion counts once.\n"
		   "In a tree, --top counts branches. `heapwhy trace collect` records a trace.\n",
	.options = "depth symbols sysroot" OPTIONS_TABLE,
	.least_operands = 1,
	.most_operands = 1,
	.run = run,
	OWN_OPTIONS(options, defaults),
};
