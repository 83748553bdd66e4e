#include "cli/input.h"
#include "cli/output.h"
#include "cli/subset_input.h"
#include "query/refs.h"

_Static_assert(REFS_USUAL_TOP == DEFAULT_TOP, "the page gives no --top, and must find the trees that are prepared");

static struct error *run(const struct arguments *arguments)
{
	if (arguments->depth > REFS_MAX_DEPTH)
		return error_usage("--depth is at most %d", REFS_MAX_DEPTH);
	AUTO(subset_input_deinit) struct subset_input input = { 0 };
	AUTO(input_deinit) struct input baseline = { 0 };
	AUTO(answer_deinit) struct answer answer = { 0 };
	if (arguments->baseline && !arguments->only)
		TRY(input_load(&baseline, arguments, arguments->baseline, REFS_PARTS));
	TRY(subset_input_load(&input, arguments, REFS_PARTS, &answer));
	struct refs_question question = { arguments->type, arguments->incoming, arguments->depth,
					  arguments->top,  input.subset,        arguments->through };
	TRY(query_refs(&input.input.subject, baseline.snapshot ? &baseline.subject : NULL, &question, &answer));
	return command_print(arguments, &answer);
}

const struct command refs_command = {
	.name = "refs",
	.usage = "[SOURCE] [--type T] [--incoming] [--baseline SOURCE]",
	.summary = "Show which types refer to which, as a tree",
	.details = "With --type the tree goes two levels down, not counting arrays and collections; without it, one.\n"
		   "--top applies to each level.\n",
	.options = "incoming depth through" OPTIONS_SUBSET OPTIONS_TABLE OPTIONS_CAPTURE,
	.most_operands = 1,
	.run = run,
};
