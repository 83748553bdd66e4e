#include "cli/thread_input.h"

#include "cli/input.h"

struct error *thread_input_load(struct input *input, const struct arguments *arguments, const char *argument,
				unsigned parts)
{
	// Refused beforehand, since the walk would cost the target a GC.
	if (arguments->capture.mode == CAPTURE_EVENTS)
		return error_hint(error_usage("--mode events gives no threads"), "Leave out --mode.");
	struct arguments with_threads = *arguments;
	with_threads.capture.needs_dac = true;
	struct error *error = input_load(input, &with_threads, argument, parts);
	if (!input->source || !source_is_trace(input->source))
		return error;
	// Whatever is wrong with its heap walk, a better one would not help.
	error_discard(error);
	const char *file = source_argument(input->source);
	AUTO(drop_memory) char *command = text_command("stacks", file, "--kind", "cpu", "--wall", NULL);
	return error_hint(error_unsupported("%s is a trace of events: it has no threads, locks or async calls", file),
			  "Ask the running process, a core of it, or a file from `heapwhy snapshot`. "
			  "If the trace has stack samples, this shows where time was spent waiting: %s",
			  command);
}
