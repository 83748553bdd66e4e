// Answers about threads, their stacks, and the methods on them.
#include "dac_host/host.h"

#define WALK_MANAGED_FRAMES 0x2

bool answer_threads(struct dac_question question)
{
	(void)question;
	struct thread_store_data store = { 0 };
	if (CALL(dac.sos, SOS_THREAD_STORE, OUT(&store)) < 0)
		return false;
	struct thread_data data = { .next = store.first };
	for (unsigned links = 0; data.next; links++) {
		struct dac_thread thread = { .address = data.next };
		uint64_t frame;
		if (links > MOST_LINKS || CALL(dac.sos, SOS_THREAD_DATA, thread.address, OUT(&data)) < 0)
			return false;
		CALL(dac.sos, SOS_STACK_LIMITS, thread.address, OUT(&thread.stack_high), OUT(&thread.stack_low),
		     OUT(&frame));
		thread.allocation_start = data.allocation_start;
		thread.allocation_end = data.allocation_end;
		thread.id = data.os_id;
		thread.cooperative = data.cooperative;
		EMIT(thread);
	}
	return true;
}

static bool skipped_frames(void *references)
{
	RELEASED void *errors = NULL;
	uint32_t count = 0;
	if (CALL(references, STACK_ENUMERATOR_ERRORS, OUT(&errors)) >= 0 && errors)
		CALL(errors, ENUMERATOR_COUNT, OUT(&count));
	return count;
}

bool answer_stack_references(struct dac_question question)
{
	static struct stack_reference_data batch[1024];
	RELEASED void *references = NULL;
	if (CALL(dac.sos, SOS_STACK_REFERENCES, question.subject, OUT(&references)) < 0 || !references)
		return false;
	for (;;) {
		uint32_t count = 0;
		if (CALL(references, ENUMERATOR_NEXT, LENGTH(batch), OUT(batch), OUT(&count)) < 0)
			return false;
		if (!count)
			return !skipped_frames(references);
		for (const struct stack_reference_data *data = batch; data < batch + count; data++) {
			const struct dac_stack_reference reference = {
				data->object,
				{ data->source, data->from_frame ? DAC_METHOD_BY_FRAME : DAC_METHOD_BY_CODE }
			};
			if (reference.pointer)
				EMIT(reference);
		}
	}
}

bool answer_stack_frames(struct dac_question question)
{
	RELEASED void *task = NULL;
	RELEASED void *walk = NULL;
	if (CALL(dac.process, PROCESS_TASK_BY_THREAD_ID, question.subject, OUT(&task)) != S_OK ||
	    CALL(task, TASK_CREATE_STACK_WALK, WALK_MANAGED_FRAMES, OUT(&walk)) != S_OK)
		return false;
	for (unsigned links = 0; links < MOST_LINKS; links++) {
		_Alignas(16) uint8_t context[CONTEXT_MOST_SIZE];
		uint32_t size;
		if (CALL(walk, WALK_CONTEXT, cpu_context_flags, cpu_context_size, OUT(&size), OUT(context)) != S_OK)
			break;
		const struct dac_frame frame = cpu_frame_of(context);
		EMIT(frame);
		if (CALL(walk, WALK_NEXT, 0) != S_OK)
			break;
	}
	return true;
}

bool answer_method(struct dac_question question)
{
	uint64_t method = question.subject;
	unsigned lookup = question.detail == DAC_METHOD_BY_FRAME ? SOS_METHOD_FROM_FRAME : SOS_METHOD_FROM_CODE;
	if (question.detail != DAC_METHOD_BY_DESCRIPTOR && CALL(dac.sos, lookup, question.subject, OUT(&method)) < 0)
		return false;
	struct method_data data = { 0 };
	uint32_t count;
	if (!method || CALL(dac.sos, SOS_METHOD_DATA, method, 0, OUT(&data), 0, 0, OUT(&count)) < 0)
		return false;
	EMIT(data.module);
	emit_name(CALL(dac.sos, SOS_TYPE_NAME, data.method_table, DAC_MAX_NAME, OUT(name_buffer), OUT(&count)));
	emit_name(CALL(dac.sos, SOS_METHOD_NAME, method, DAC_MAX_NAME, OUT(name_buffer), OUT(&count)));
	return true;
}
