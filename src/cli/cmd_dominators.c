#include "cli/output.h"
#include "cli/subset_input.h"
#include "query/dominators.h"

struct dominators_options {
	uint64_t at;
};

static struct error *run(const struct arguments *arguments)
{
	const struct dominators_options *options = arguments->own;
	if (arguments->depth > DOMINATORS_MAX_DEPTH)
		return error_usage("--depth is at most %d", DOMINATORS_MAX_DEPTH);
	TRY(arguments_refuse_growth(arguments));
	AUTO(subset_input_deinit) struct subset_input input = { 0 };
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(subset_input_load(&input, arguments, DOMINATORS_PARTS, &answer));
	struct dominators_question question = { options->at, arguments->depth, arguments->top, arguments->type,
						input.subset };
	TRY(query_dominators(&input.input.subject, &question, &answer));
	return command_print(arguments, &answer);
}

static const struct dominators_options defaults = { 0 };
static const struct option_row options[] = {
	{ "at", "ID", OPTION_COUNT, offsetof(struct dominators_options, at), "start below the row with this id", 0 },
};

const struct command dominators_command = {
	.name = "dominators",
	.usage = "[SOURCE] [--at ID] [--depth N]",
	.summary = "Show what keeps what alive, as a tree of retained sizes",
	.details = "Under a row are the objects that would be freed without it, merged by type. Lists and trees are "
		   "folded.\n"
		   "The tree goes three levels down, and --top applies to each.\n"
		   "With --type, --within or --only, every number counts only those objects.\n",
	.options = "depth" OPTIONS_SUBSET OPTIONS_TABLE OPTIONS_CAPTURE,
	.most_operands = 1,
	.run = run,
	OWN_OPTIONS(options, defaults),
};
