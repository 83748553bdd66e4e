#include "cli/command.h"
#include "query/paths.h"

/** The baseline is gone again before the source is loaded, so only one heap is in memory at a time. */
static struct error *load_baseline(const struct arguments *arguments, struct path_search *search, struct answer *answer)
{
	AUTO(input_deinit) struct input baseline = { 0 };
	TRY(input_load(&baseline, arguments, arguments->baseline, PART_SLOTS));
	answer_warn_of(answer, baseline.snapshot, "baseline");
	return path_search_set_baseline(search, baseline.snapshot);
}

static struct error *run_paths(const struct arguments *arguments)
{
	AUTO(path_search_deinit) struct path_search search = { 0 };
	AUTO(answer_deinit) struct answer answer = { 0 };
	if (arguments->baseline)
		TRY(load_baseline(arguments, &search, &answer));
	AUTO(input_deinit) struct input input = { 0 };
	TRY(input_load(&input, arguments, arguments_operand(arguments, 0), PART_SLOTS));
	struct paths_question question = { arguments->type, &search, arguments->top };
	TRY(query_paths(&input.subject, &question, &answer));
	return command_print(arguments, &answer);
}

const struct command paths_command = {
	.name = "paths",
	.usage = "[SOURCE] --type T [--baseline SOURCE]",
	.summary = "Show what holds the objects of a type, or holds their growth",
	.details =
		"Each live object is counted once, on the path that explains it best. Paths with the same fields are\n"
		"merged, and linked lists, trees and the insides of collections are folded.\n",
	.options = " type baseline" OPTIONS_TABLE OPTIONS_CAPTURE,
	.required = " type ",
	.most_operands = 1,
	.run = run_paths,
};
