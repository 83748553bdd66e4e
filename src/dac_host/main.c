#include <signal.h>
#include <unistd.h>

#include "dac_host/host.h"

static answer_function *const answers[DAC_OPERATION_COUNT] = {
	[DAC_OPEN] = answer_open,
	[DAC_FORGET] = answer_forget,
	[DAC_GC_STATE] = answer_gc_state,
	[DAC_LAYOUT] = answer_layout,
	[DAC_THREADS] = answer_threads,
	[DAC_HANDLES] = answer_handles,
	[DAC_MONITORS] = answer_monitors,
	[DAC_STACK_REFERENCES] = answer_stack_references,
	[DAC_STACK_FRAMES] = answer_stack_frames,
	[DAC_METHOD] = answer_method,
	[DAC_MODULES] = answer_modules,
	[DAC_MODULE_TYPES] = answer_module_types,
	[DAC_TYPE] = answer_type,
	[DAC_STATIC_FIELDS] = answer_static_fields,
	[DAC_TYPE_STATICS] = answer_type_statics,
	[DAC_MODULE_STATICS] = answer_module_statics,
	[DAC_GC_MEMORY] = answer_gc_memory,
	[DAC_LOADER_MEMORY] = answer_loader_memory,
};

/** The answers that were still buffered tell heapwhy which question the DAC died of. */
static void flush_and_die(int signal_number)
{
	channel_flush();
	_exit(128 + signal_number);
}

static void catch_crashes(void)
{
	static char spare_stack[64 * 1024];
	const stack_t stack = { .ss_sp = spare_stack, .ss_size = sizeof(spare_stack) };
	sigaltstack(&stack, NULL);
	const struct sigaction action = { .sa_handler = flush_and_die, .sa_flags = SA_ONSTACK };
	static const int fatal[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP };
	for (size_t i = 0; i < LENGTH(fatal); i++)
		sigaction(fatal[i], &action, NULL);
}

int main(void)
{
	static struct dac_question questions[DAC_MAX_QUESTIONS];
	catch_crashes();
	for (;;) {
		struct dac_request request;
		channel_receive(&request, sizeof(request));
		if (request.operation >= DAC_OPERATION_COUNT || request.question_count > DAC_MAX_QUESTIONS)
			return 1;
		channel_receive(questions, request.question_count * sizeof(*questions));
		for (uint32_t i = 0; i < request.question_count; i++) {
			bool answered = answers[request.operation](questions[i]);
			channel_send(answered ? DAC_MESSAGE_ANSWERED : DAC_MESSAGE_FAILED, NULL, 0);
		}
		channel_flush();
	}
}
