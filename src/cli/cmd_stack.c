// In place of dotnet-stack. That samples the process through its diagnostics socket; this reads it from outside.
#include "cli/input.h"
#include "cli/output.h"
#include "cli/thread_input.h"
#include "cli/tool.h"
#include "model/known_waits.h"
#include "query/waits/threads.h"

/** From the runtime's "(Int32 ByRef, System.String)" to dotnet-stack's "(int32&,System.String)". */
static void append_parameters(struct buffer *text, const char *parameters)
{
	static const char *const keywords[][2] = {
		{ "Boolean", "bool" },   { "Char", "wchar" },
		{ "SByte", "int8" },     { "Byte", "unsigned int8" },
		{ "Int16", "int16" },    { "UInt16", "unsigned int16" },
		{ "Int32", "int32" },    { "UInt32", "unsigned int32" },
		{ "Int64", "int64" },    { "UInt64", "unsigned int64" },
		{ "Single", "float32" }, { "Double", "float64" },
		{ "IntPtr", "int" },     { "UIntPtr", "unsigned int" },
		{ "Void", "void" },      { "ByRef", "&" },
	};
	for (const char *at = *parameters ? parameters : "(...)"; *at;) {
		size_t length = strcspn(at, " ,()[]<>*") ?: 1;
		const char *keyword = NULL;
		for (size_t i = 0; i < ARRAY_LENGTH(keywords); i++)
			if (strlen(keywords[i][0]) == length && memcmp(keywords[i][0], at, length) == 0)
				keyword = keywords[i][1];
		if (keyword)
			buffer_append_text(text, keyword);
		else if (*at != ' ')
			buffer_append(text, at, length);
		at += length;
	}
}

static void show_thread(struct answer *answer, const struct snapshot_threads *threads,
			const struct managed_thread *thread)
{
	answer_line(answer, STYLE_PLAIN, "Thread (0x%X):", thread->id);
	answer_line(answer, STYLE_PLAIN, "  %s", thread->flags & THREAD_COOPERATIVE ? "CPU_TIME" : "[Native Frames]");
	for (uint32_t i = thread->first_frame; i < thread->first_frame + thread->frame_count; i++) {
		const struct frame *frame = &threads->frames.items[i];
		AUTO(buffer_deinit) struct buffer parameters = { 0 };
		append_parameters(&parameters, threads->parameters.count ? threads->parameters.items[i] : "");
		if (!known_frame_is_stub(frame))
			answer_line(answer, STYLE_PLAIN, "  %s!%s%s", *frame->assembly ? frame->assembly : "?",
				    frame->function, buffer_text(&parameters));
	}
	answer_blank_line(answer);
}

static struct error *load(const struct arguments *arguments, struct input *input)
{
	struct arguments only_threads = *arguments;
	only_threads.capture.threads_only = true;
	const char *source = arguments_operand(arguments, 0);
	if (source && (arguments_given(arguments, "process-id") || arguments->process_name))
		return error_usage("give only one of a file, --process-id and --name");
	if (source)
		return thread_input_load(input, &only_threads, source, PART_THREADS);
	AUTO(tool_target_deinit) struct tool_target target = { 0 };
	TRY(tool_target_find(&target, arguments));
	AUTO(drop_memory) char *pid = xasprintf("%d", target.pid);
	return thread_input_load(input, &only_threads, pid, PART_THREADS);
}

static struct error *report(const struct arguments *arguments)
{
	AUTO(input_deinit) struct input input = { 0 };
	TRY(load(arguments, &input));
	TRY(subject_require_threads(&input.subject));

	AUTO(answer_deinit) struct answer answer = { 0 };
	answer_warn_of(&answer, input.snapshot, NULL);
	VEC_FOR_EACH (thread, &input.snapshot->threads.threads)
		if (thread->frame_count)
			show_thread(&answer, &input.snapshot->threads, thread);
	return command_print(arguments, &answer);
}

static const struct command report_command = {
	.name = "stack report",
	.usage = "[-p PID | -n NAME | FILE]",
	.summary = "Print the managed stack of each thread",
	.details = "FILE is a core or a recording.\n"
		   "--duration is accepted and has no effect: the stacks are read at one moment.\n"
		   "`heapwhy threads` merges them, and adds source lines and who waits for whom.\n",
	.options = OPTIONS_PROCESS "duration max-pause no-agent dac sysroot ",
	.most_operands = 1,
	.run = report,
};

const struct command stack_command = {
	.name = "stack",
	.usage = "COMMAND [OPTIONS]",
	.summary = "Print the stacks of a process, as dotnet-stack does",
	.subcommands = (const struct command *const[]){ &report_command, TOOL_PS("stack"), NULL },
	.exit_code = tool_exit_as_dump,
};
