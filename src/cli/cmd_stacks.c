#include "cli/allocation_input.h"
#include "cli/output.h"
#include "cli/view/shelf.h"
#include "query/allocation_stacks.h"
#include "query/stacks.h"
#include "source/trace_source.h"

struct stacks_options {
	struct allocation_options allocations;
	const char *view, *function, *assembly, *sort, *search, *zoom;
	bool my_code, brief;
};

/** A question about a source, which is opened only if what it needs is not on the page's shelf. */
struct reading_order {
	const struct arguments *arguments;
	struct source **source;
};

static struct error *parse_zoom(const char *text, uint64_t *ret)
{
	*ret = text ? strtoull(text, NULL, 16) : 0;
	if (text && (!*ret || text[strspn(text, "0123456789abcdef")]))
		return error_usage("--zoom takes the id of a node, not '%s'", text);
	return NULL;
}

static struct error *check_view(const struct arguments *arguments, enum stacks_view view)
{
	const struct stacks_options *options = arguments->own;
	bool is_flame = view == VIEW_FLAME || view == VIEW_FLAME_REVERSE;
	if (options->function && view != VIEW_CALLERS)
		return error_usage("--function is for --view callers");
	if (options->assembly && !options->function)
		return error_usage("--assembly is for --function");
	if ((options->sort || options->search) && view != VIEW_TOP)
		return error_usage("%s is for --view top", options->sort ? "--sort" : "--search");
	if (arguments->depth && view != VIEW_TOP_DOWN && view != VIEW_BOTTOM_UP)
		return error_usage("--depth is for --view top-down and bottom-up");
	if (options->zoom && !is_flame)
		return error_usage("--zoom is for --view flame and flame-reverse");
	if (is_flame && !arguments->json)
		return error_hint(error_usage("--view %s needs --json", stacks_view_names[view]),
				  "`heapwhy view` draws it. As text, the same tree is --view %s.",
				  stacks_view_names[view == VIEW_FLAME ? VIEW_TOP_DOWN : VIEW_BOTTOM_UP]);
	return NULL;
}

static struct error *parse_question(const struct arguments *arguments, struct stacks_question *question)
{
	static const char *const orders[] = { "self", "total" };
	const struct stacks_options *options = arguments->own;
	unsigned view = options->function ? VIEW_CALLERS : VIEW_TOP, order = 0;
	TRY(arguments_choose("--view", options->view, stacks_view_names, VIEW_COUNT, &view));
	TRY(arguments_choose("--sort", options->sort, orders, ARRAY_LENGTH(orders), &order));
	TRY(check_view(arguments, view));
	*question = (struct stacks_question){
		.view = view,
		.by_total = order,
		.function = options->function,
		.top = arguments->top,
		.depth = arguments->depth,
		.wants_json = arguments->json,
		.assembly = options->assembly,
		.search = options->search,
		.own_code = options->my_code,
		.is_brief = options->brief || view == VIEW_TYPES || view == VIEW_FLAME || view == VIEW_FLAME_REVERSE,
	};
	return parse_zoom(options->zoom, &question->zoom);
}

/** The command that asks about the same cost, in any view. The caller frees it. */
static char *command_again(const struct arguments *arguments, const char *kind)
{
	const struct stacks_options *own = arguments->own;
	const struct allocation_options *options = &own->allocations;
	const struct subject subject = { .source = arguments_operand(arguments, 0),
					 .sysroot = arguments->capture.sysroot };
	AUTO(drop_memory) char *start = subject_command(&subject, "stacks", "--kind", kind, NULL);
	struct buffer command = { 0 };
	buffer_printf(&command, "%s%s%s", start, options->time.wall ? " --wall" : "", own->my_code ? " --my-code" : "");
	text_append_option(&command, "--cost", options->cost);
	text_append_option(&command, "--type", options->type);
	text_append_option(&command, "--from", options->time.from);
	text_append_option(&command, "--to", options->time.to);
	text_append_option(&command, "--symbols", arguments->capture.symbols);
	return buffer_take_text(&command);
}

static struct error *open_source(const struct reading_order *order)
{
	const struct arguments *arguments = order->arguments;
	return *order->source ? NULL : source_open(arguments_operand(arguments, 0), &arguments->capture, order->source);
}

static struct error *load_samples(const void *context, void **ret)
{
	const struct reading_order *order = context;
	struct profile *profile = NULL;
	TRY(open_source(order));
	TRY(profile_input_read(order->arguments, *order->source, &profile));
	*ret = profile;
	return NULL;
}

static void destroy_samples(void *profile)
{
	profile_destroy(profile);
}

static void destroy_allocations(void *input)
{
	allocation_input_deinit(input);
	free(input);
}

static struct error *load_allocations(const void *context, void **ret)
{
	const struct reading_order *order = context;
	TRY(open_source(order));
	struct allocation_input *input = xcalloc(1, sizeof(*input));
	struct error *error = allocation_input_load(input, *order->source, order->arguments->own);
	if (error)
		destroy_allocations(input);
	else
		*ret = input;
	return error;
}

static struct error *borrow(struct loan *loan, const struct arguments *arguments, const char *aspect,
			    const struct loader *loader)
{
	return loan_init(loan, arguments->page ? arguments->page->profiles : NULL, arguments_operand(arguments, 0),
			 aspect, loader);
}

static struct error *refuse_types(void)
{
	return error_usage("--view types is for --kind managed");
}

static struct error *answer_for_cpu(const struct reading_order *order, const struct time_range *range,
				    struct stacks_question question)
{
	const struct arguments *arguments = order->arguments;
	if (question.view == VIEW_TYPES)
		return refuse_types();
	AUTO(loan_deinit) struct loan loan = { 0 };
	TRY(borrow(&loan, arguments, "samples", &(struct loader){ load_samples, destroy_samples, order }));
	AUTO(profile_part_deinit) struct profile profile = { 0 };
	TRY(profile_part_init(&profile, loan.item, arguments_operand(arguments, 0), range));
	AUTO(drop_memory) char *command = command_again(arguments, "cpu");
	question.command = command;
	question.cost = range->cost;
	question.from = range->from;
	question.to = range->to;
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(query_stacks(&profile, &question, &answer));
	return command_print(arguments, &answer);
}

static struct error *answer_for_allocations(const struct reading_order *order, struct stacks_question question)
{
	const struct arguments *arguments = order->arguments;
	const struct allocation_options *options = arguments->own;
	AUTO(drop_memory) char *aspect = NULL;
	TRY(allocation_options_aspect(options, &aspect));
	AUTO(loan_deinit) struct loan loan = { 0 };
	TRY(borrow(&loan, arguments, aspect, &(struct loader){ load_allocations, destroy_allocations, order }));
	const struct allocation_input *input = loan.item;
	if (question.view == VIEW_TYPES && input->account != ACCOUNT_MANAGED)
		return refuse_types();
	TRY(allocation_input_cost(input, arguments_operand(arguments, 0), options, &question.cost));
	AUTO(drop_memory) char *command = command_again(arguments, account_name(input->account));
	question.command = command;
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(query_allocation_stacks(&input->allocations, input->account, options->type, &question, &answer));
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
	const struct reading_order order = { arguments, &source };
	if (kind == PROFILE_OF_SOURCE && question.view != VIEW_TYPES) {
		TRY(open_source(&order));
		if (source_is_trace(source) && !source_traces_only_allocations(source))
			kind = PROFILE_OF_TIME;
	}
	return kind == PROFILE_OF_TIME ? answer_for_cpu(&order, &range, question)
				       : answer_for_allocations(&order, question);
}

#define AT(member) offsetof(struct stacks_options, member)

static const struct stacks_options defaults = { 0 };
// clang-format off
static const struct option_row options[] = {
	ALLOCATION_OPTION_ROWS,
	{ "view", "VIEW", OPTION_TEXT, AT(view), "top (default), top-down, bottom-up, callers or types; with --json also flame or flame-reverse", 0 },
	{ "function", "F", OPTION_TEXT, AT(function), "whose callers and callees: a name, its end, or a glob", 0 },
	{ "assembly", "NAME", OPTION_TEXT, AT(assembly), "the assembly or library of that function", 0 },
	{ "my-code", NULL, OPTION_FLAG, AT(my_code), "count other frames as the nearest of the program's own that called them", 0 },
	{ "search", "WORDS", OPTION_TEXT, AT(search), "only the functions whose names have all of these", 0 },
	{ "zoom", "ID", OPTION_TEXT, AT(zoom), "of a flame, only that node, in finer detail", 0 },
	{ "brief", NULL, OPTION_FLAG, AT(brief), "leave out the whole stacks and the hot path", 0 },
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
	.options = "depth symbols sysroot" OPTIONS_TABLE OPTIONS_VIA,
	.least_operands = 1,
	.most_operands = 1,
	.run = run,
	OWN_OPTIONS(options, defaults),
};
