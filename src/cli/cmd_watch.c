#include <limits.h>

#include "cli/watch.h"
#include "query/fate_text.h"

#define DEFAULT_MAX_SIZE GIB
#define DEFAULT_MAX_SIZE_IN_MEMORY (32 * MIB)

static struct error *print_summary(const struct watch *watch, const struct arguments *arguments)
{
	AUTO(answer_deinit) struct answer answer = { 0 };
	json_t *list = json_array();
	const struct watch_result *best = NULL;
	VEC_FOR_EACH (result, &watch->results) {
		const struct fate *fate = &result->fate;
		AUTO(drop_memory) char *phrase = fate_describe(fate);
		answer_line(&answer, STYLE_PLAIN, "%s: %s (pid %d) %s.", result->path, result->name, result->pid,
			    phrase);
		bool has_code = fate->kind && fate->exit_code >= 0;
		json_array_append_new(list, json_pack("{so so si so so}", "file", json_text(result->path), "name",
						      json_text(result->name), "pid", result->pid, "exit_code",
						      has_code ? json_integer(fate->exit_code) : json_null(),
						      "out_of_memory", json_out_of_memory(fate)));
		if (!best || fate_is_out_of_memory(fate) >= fate_is_out_of_memory(&best->fate))
			best = result;
	}
	answer_set(&answer, "recordings", list);
	VEC_FOR_EACH (failure, &watch->failures.strings)
		answer_warn(&answer, "%s", *failure);
	AUTO(drop_memory) char *next = best ? text_command("why", best->path, NULL) : NULL;
	if (next)
		answer_suggest(&answer, next);
	else
		answer_line(&answer, STYLE_PLAIN, "Nothing was recorded. `heapwhy ps` lists the .NET processes.");
	return command_report(&(struct arguments){ .json = arguments->json }, &answer);
}

static struct error *run(const struct arguments *arguments)
{
	const struct record_options *own = arguments->own;
	if (arguments->output && own->folder)
		return error_usage("-o and --dir exclude each other");
	if (arguments->output && arguments->operands.count > 1)
		return error_hint(error_usage("-o is for one target"), "Name a folder with --dir.");
	AUTO(watch_deinit) struct watch watch = { .with_keys = !own->no_keys };
	TRY(record_plan_init(&watch.plan, arguments));
	watch.store = (struct watch_store){ .folder = arguments->output ? NULL : own->folder ?: ".",
					    .file = arguments->output };
	TRY(watch_store_prepare(&watch.store));
	watch.store.max_size = own->max_size
				       ?: watch.store.is_in_memory ? DEFAULT_MAX_SIZE_IN_MEMORY
								   : DEFAULT_MAX_SIZE;
	watch.plan.max_size = watch_store_file_size(&watch.store);
	for (size_t i = 0; i < MAX(arguments->operands.count, 1); i++)
		watch_add(&watch, arguments_operand(arguments, i));
	TRY(watch_run(&watch));
	return print_summary(&watch, arguments);
}

static const struct option_row rows[] = {
	RECORD_OPTION("dir", "DIR", OPTION_TEXT, folder, "keep the recordings here, and not in the current folder"),
	RECORD_ROWS,
};

const struct command watch_command = {
	.name = "watch",
	.usage = "[TARGET...] [--dir DIR] [OPTIONS]",
	.summary = "Keep recording through restarts, and leave an answer behind an OOM kill",
	.details = "It waits for a target that is not there. All that it keeps of one target stays within --max-size\n"
		   "(default 1G), and the recording of a process that ran out of memory is the last to go.\n"
		   "It takes no snapshot unless told to. For the field that leaked, give --snapshot-at 85%.\n"
		   "Key s or SIGUSR1 takes one of each target. Key q, SIGINT or SIGTERM ends the watch.\n",
	.options = OPTIONS_ANSWER OPTIONS_CAPTURE,
	.most_operands = UINT_MAX,
	.run = run,
	OWN_OPTIONS(rows, record_defaults),
};
