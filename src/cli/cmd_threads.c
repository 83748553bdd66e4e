#include "cli/input.h"
#include "cli/output.h"
#include "cli/thread_input.h"
#include "query/waits/threads.h"

struct threads_options {
	bool async, all_frames;
};

static const struct threads_options defaults;

static const struct option_row options[] = {
	{ "async", NULL, OPTION_FLAG, offsetof(struct threads_options, async),
	  "the stacks of async methods instead of threads", 0 },
	{ "all-frames", NULL, OPTION_FLAG, offsetof(struct threads_options, all_frames), "fold no frames in the text",
	  0 },
};

/** A Mini or Triage core has its stacks and no heap. @error is freed if they can be read, and else returned. */
static struct error *load_stacks_alone(struct input *input, const struct arguments *arguments, struct error *error,
				       struct answer *answer)
{
	source_options(input->source)->threads_only = true;
	if (error_discard(source_load(input->source, SOURCE_LAST, PART_ALL, &input->snapshot)))
		return error;
	input->subject = (struct subject){ .snapshot = input->snapshot,
					   .source = source_argument(input->source),
					   .sysroot = arguments->capture.sysroot,
					   .dac = arguments->capture.dac };
	AUTO(drop_memory) char *cause = error_text(error);
	answer_warn(answer,
		    "only the stacks are known, without locks, their owners, deadlocks, tasks, the thread pool, "
		    "exceptions or the names of threads: %s",
		    cause);
	error_destroy(error);
	return NULL;
}

static struct error *run(const struct arguments *arguments)
{
	const struct threads_options *own = arguments->own;
	AUTO(input_deinit) struct input input = { 0 };
	AUTO(answer_deinit) struct answer answer = { 0 };
	struct error *error = thread_input_load(&input, arguments, arguments_operand(arguments, 0), PART_ALL);
	bool lacks_heap = error && !own->async && input.source && source_is_core(input.source);
	TRY(lacks_heap ? load_stacks_alone(&input, arguments, error, &answer) : error);
	const struct threads_question question = { arguments->top, own->all_frames, arguments->show_values,
						   lacks_heap };
	TRY((own->async ? query_async_calls : query_threads)(&input.subject, &question, &answer));
	return command_print(arguments, &answer);
}

const struct command threads_command = {
	.name = "threads",
	.usage = "[SOURCE] [--async]",
	.summary = "Show who waits for whom: deadlocks, locks, tasks and the thread pool",
	.details = "Threads with the same stack are merged. It needs no help from the runtime, so it works on a hung\n"
		   "process.\n",
	.options = " show-values" OPTIONS_TABLE OPTIONS_CAPTURE,
	OWN_OPTIONS(options, defaults),
	.most_operands = 1,
	.run = run,
};
