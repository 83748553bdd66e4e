#include "cli/input.h"
#include "cli/output.h"
#include "cli/subset_input.h"
#include "query/paths.h"

/** Unless it stays loaded anyway, the baseline is gone again before the source comes, so only one heap is in memory. */
static struct error *load_baseline(const struct arguments *arguments, struct input *baseline,
				   struct path_search *search, bool *is_bare, struct answer *answer)
{
	AUTO(within_vec_deinit) struct within_vec within = { 0 };
	TRY(arguments_read_within(arguments, &within));
	TRY(input_load(baseline, arguments, arguments->baseline, PART_SLOTS));
	answer_warn_of(answer, baseline->snapshot, "baseline");
	*is_bare = baseline->snapshot->bare;
	if (baseline->snapshot->memo)
		return NULL;
	TRY(paths_question_set_baseline(&(struct paths_question){ .search = search, .subset.within = within },
					baseline->snapshot));
	input_deinit(baseline);
	return NULL;
}

static struct error *run_paths(const struct arguments *arguments)
{
	if (!arguments->type && !arguments->within.count && !arguments->only)
		return error_usage("paths needs --type T, --within GROUP=NAME or --only WHICH");
	AUTO(subset_input_deinit) struct subset_input input = { 0 };
	AUTO(input_deinit) struct input baseline = { 0 };
	AUTO(path_search_deinit) struct path_search search = { 0 };
	AUTO(answer_deinit) struct answer answer = { 0 };
	bool is_growth = arguments->baseline && !arguments->only, was_bare = false;
	if (is_growth)
		TRY(load_baseline(arguments, &baseline, &search, &was_bare, &answer));
	TRY(subset_input_load(&input, arguments, PART_SLOTS, &answer));
	if (is_growth && was_bare != input.input.subject.snapshot->bare)
		answer_warn_of_unlike_paths(&answer);
	struct paths_question question = { arguments->type, &search, arguments->top, input.subset, baseline.snapshot };
	TRY(query_paths(&input.input.subject, &question, &answer));
	return command_print(arguments, &answer);
}

const struct command paths_command = {
	.name = "paths",
	.usage = "[SOURCE] --type T [--baseline SOURCE]",
	.summary = "Show what holds the objects of a type, or holds their growth",
	.details =
		"Each live object is counted once, on the path that explains it best. Paths with the same fields are\n"
		"merged, and linked lists, trees and the insides of collections are folded.\n",
	.options = OPTIONS_SUBSET OPTIONS_TABLE OPTIONS_CAPTURE,
	.most_operands = 1,
	.run = run_paths,
};
