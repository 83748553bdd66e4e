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

static struct error *run(const struct arguments *arguments)
{
	const struct threads_options *own = arguments->own;
	AUTO(input_deinit) struct input input = { 0 };
	TRY(thread_input_load(&input, arguments, arguments_operand(arguments, 0), PART_ALL));
	AUTO(answer_deinit) struct answer answer = { 0 };
	const struct threads_question question = { arguments->top, own->all_frames, arguments->show_values };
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
