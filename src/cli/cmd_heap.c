#include "cli/command.h"
#include "query/heap.h"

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
	TRY(group_request_check(&(struct group_request){ .by = by, .dead = arguments->dead }));
	struct heap_question question = { by, order, arguments->type, arguments->dead, arguments->top };

	AUTO(input_deinit) struct input input = { 0 };
	TRY(input_load(&input, arguments, arguments_operand(arguments, 0), group_by_parts(by)));
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(query_heap(&input.subject, &question, &answer));
	return command_print(arguments, &answer);
}

const struct command heap_command = {
	.name = "heap",
	.usage = "[SOURCE] [--by GROUP] [--type T] [--dead]",
	.summary = "Show what is in the heap",
	.details = "GROUP is type (the default), namespace, assembly, generation, root, or dominator:\n"
		   "the nearest object of your own types without which an object would be freed.\n"
		   "Size is that of the objects themselves. Retained adds all that only they keep alive.\n",
	.options = "by type dead sort" OPTIONS_TABLE OPTIONS_CAPTURE,
	.most_operands = 1,
	.run = run,
};
