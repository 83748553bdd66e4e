#include "cli/output.h"
#include "cli/subset_input.h"
#include "query/heap.h"

/** What no root reaches has no root, dominator or fate. */
static struct error *check_dead(const struct arguments *arguments, enum group_by by)
{
	if (arguments->dead && arguments->only)
		return error_hint(error_usage("--dead and --only exclude each other"),
				  "For what has died since the baseline, give --only dead alone.");
	AUTO(within_vec_deinit) struct within_vec groups = { 0 };
	TRY(arguments_read_within(arguments, &groups));
	within_vec_push(&groups, (struct within){ .by = by });
	VEC_FOR_EACH (group, &groups)
		TRY(group_request_check(&(struct group_request){ .by = group->by, .dead = arguments->dead }));
	return NULL;
}

static struct error *run(const struct arguments *arguments)
{
	static const char *const orders[] = {
		[ORDER_BY_BYTES] = "bytes",
		[ORDER_BY_RETAINED] = "retained",
		[ORDER_BY_COUNT] = "count",
	};
	unsigned by = GROUP_BY_TYPE, order = ORDER_BY_BYTES;
	TRY(arguments_choose("--by", arguments->by, group_by_names, GROUP_BY_COUNT, &by));
	TRY(arguments_choose("--sort", arguments->sort, orders, ARRAY_LENGTH(orders), &order));
	TRY(check_dead(arguments, by));
	TRY(arguments_refuse_growth(arguments));

	AUTO(subset_input_deinit) struct subset_input input = { 0 };
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(subset_input_load(&input, arguments, group_by_parts(by), &answer));
	struct heap_question question = { by, order, arguments->type, arguments->dead, arguments->top, input.subset };
	TRY(query_heap(&input.input.subject, &question, &answer));
	return command_print(arguments, &answer);
}

const struct command heap_command = {
	.name = "heap",
	.usage = "[SOURCE] [--by GROUP] [--type T] [--within GROUP=NAME] [--dead]",
	.summary = "Show what is in the heap",
	.details = "GROUP is type (the default), namespace, assembly, generation, root, or dominator:\n"
		   "the nearest object of your own types without which an object would be freed.\n"
		   "Size is that of the objects themselves. Retained adds all that only they keep alive.\n",
	.options = "by dead sort" OPTIONS_SUBSET OPTIONS_TABLE OPTIONS_CAPTURE,
	.most_operands = 1,
	.run = run,
};
