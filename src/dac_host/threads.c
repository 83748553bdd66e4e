// Answers about threads, their stacks, and the methods on them.
#include "dac_host/host.h"

#define MOST_SYNC_BLOCKS (1 << 26)
#define MOST_FRAMES (1 << 19)
#define WALK_ALL_FRAMES 0xf
#define REQUEST_RUNTIME_FRAME 0xf0000000
#define MOST_UNMAPPED_CODE 2048
#define SHORTEST_STATEMENT 2
#define FARTHEST_NEXT_ENTRY 128
#define IL_PROLOGUE 0xfffffffe
#define IL_FIRST_SPECIAL 0xfffffffd

bool answer_threads(struct dac_question question)
{
	struct thread_store_data store = { 0 };
	if (CALL(dac.sos, SOS_THREAD_STORE, OUT(&store)) < 0)
		return false;
	struct thread_data data = { .next = question.subject ? question.subject : store.first };
	for (struct ring_check ring = { 0 }; data.next;) {
		struct dac_thread thread = { .address = data.next };
		uint64_t frame;
		if (ring_closes(&ring, thread.address) ||
		    CALL(dac.sos, SOS_THREAD_DATA, thread.address, OUT(&data)) < 0)
			return false;
		CALL(dac.sos, SOS_STACK_LIMITS, thread.address, OUT(&thread.stack_high), OUT(&thread.stack_low),
		     OUT(&frame));
		thread.stack_high = ADDRESS(thread.stack_high);
		thread.stack_low = ADDRESS(thread.stack_low);
		thread.allocation_start = data.allocation_start;
		thread.allocation_end = data.allocation_end;
		thread.id = data.state & THREAD_STATE_DEAD ? 0 : data.os_id;
		thread.managed_id = data.managed_id;
		thread.last_thrown = data.last_thrown_handle ? target_u64(data.last_thrown_handle) : 0;
		thread.cooperative = data.cooperative != 0;
		thread.background = (data.state & THREAD_STATE_BACKGROUND) != 0;
		thread.pool_worker = (data.state & THREAD_STATE_POOL_WORKER) != 0;
		thread.finalizer = thread.address == store.finalizer;
		EMIT(thread);
	}
	return true;
}

bool answer_monitors(struct dac_question question)
{
	(void)question;
	for (uint32_t number = 1, count = 1; number <= count && number < MOST_SYNC_BLOCKS; number++) {
		struct sync_block_data data = { 0 };
		CALL(dac.sos, SOS_SYNC_BLOCK, number, OUT(&data));
		count = number == 1 ? data.count : count;
		const struct dac_monitor monitor = { data.address, data.object, data.held & 1 ? data.owner : 0,
						     data.held / 2 };
		if (!data.is_free && data.address && data.held)
			EMIT(monitor);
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
	if (CALL(dac.sos, SOS_STACK_REFERENCES, (uint32_t)question.subject, OUT(&references)) < 0 || !references)
		return false;
	for (;;) {
		uint32_t count = 0;
		if (CALL(references, ENUMERATOR_NEXT, LENGTH(batch), OUT(batch), OUT(&count)) < 0)
			return false;
		if (!count)
			return !skipped_frames(references);
		for (const struct stack_reference_data *data = batch; data < batch + count; data++) {
			struct dac_stack_reference reference = {
				data->object, { data->stack_pointer, { data->source, DAC_METHOD_BY_CODE } }
			};
			if (data->from_frame)
				reference.frame =
					(struct dac_frame){ data->source, { data->source, DAC_METHOD_BY_FRAME } };
			if (reference.pointer)
				EMIT(reference);
		}
	}
}

static bool read_frame(void *walk, struct dac_frame *ret)
{
	_Alignas(16) uint8_t context[CONTEXT_MOST_SIZE];
	uint32_t size;
	uint64_t runtime_frame = 0;
	if (CALL(walk, WALK_CONTEXT, cpu_context_flags, cpu_context_size, OUT(&size), OUT(context)) != S_OK)
		return false;
	CALL(walk, WALK_REQUEST, REQUEST_RUNTIME_FRAME, 0, 0, sizeof(runtime_frame), OUT(&runtime_frame));
	runtime_frame = ADDRESS(runtime_frame);
	*ret = runtime_frame ? (struct dac_frame){ runtime_frame, { runtime_frame, DAC_METHOD_BY_FRAME } }
			     : cpu_frame_of(context);
	return true;
}

bool answer_stack_frames(struct dac_question question)
{
	RELEASED void *task = NULL;
	RELEASED void *walk = NULL;
	RELEASED void *exception = NULL;
	if (CALL(dac.process, PROCESS_TASK_BY_THREAD_ID, (uint32_t)question.subject, OUT(&task)) != S_OK)
		return false;
	const uint32_t throwing = CALL(task, TASK_CURRENT_EXCEPTION, OUT(&exception)) == S_OK;
	EMIT(throwing);
	// S_FALSE: the thread has no managed frame.
	hresult result = CALL(task, TASK_CREATE_STACK_WALK, WALK_ALL_FRAMES, OUT(&walk));
	struct dac_frame frame;
	uint64_t last_place = 0;
	for (unsigned links = 0; result == S_OK && read_frame(walk, &frame); result = CALL(walk, WALK_NEXT, 0)) {
		if (++links > MOST_FRAMES)
			return false;
		// .NET 9 and 10 report the frame of a P/Invoke twice.
		if (frame.place != last_place)
			EMIT(frame);
		last_place = frame.place;
	}
	return result >= 0;
}

/** The IL offset of the entry that holds @code, or a special one. False if the method has no map. */
static bool read_map(void *method, uint64_t code, uint32_t *ret)
{
	uint32_t offsets[8];
	uint32_t count = 0;
	if (CALL(method, METHOD_IL_OFFSETS, EXTENDED(code), LENGTH(offsets), OUT(&count), OUT(offsets)) < 0)
		return false;
	*ret = count ? offsets[0] : DAC_NO_OFFSET;
	for (uint32_t i = 1; i < count && i < LENGTH(offsets) && *ret >= IL_FIRST_SPECIAL; i++)
		if (offsets[i] < IL_FIRST_SPECIAL)
			*ret = offsets[i];
	return true;
}

/** Code that stands for no IL counts as the last that does. */
static uint32_t il_offset_at(void *method, uint64_t code)
{
	uint32_t offset = 0;
	for (uint64_t back = 0; back < MOST_UNMAPPED_CODE && read_map(method, code - back, &offset);
	     back += SHORTEST_STATEMENT)
		if (offset < IL_FIRST_SPECIAL || offset == IL_PROLOGUE)
			return offset == IL_PROLOGUE ? 0 : offset;
	return DAC_NO_OFFSET;
}

/** It has to probe: the DAC lists a whole map only for a method's first code, not for that of a later tier. */
static void find_next_entry(void *method, uint64_t code, struct dac_method *record)
{
	uint32_t own = 0, next = 0;
	if (!read_map(method, code, &own))
		return;
	for (uint32_t between = 0; between <= FARTHEST_NEXT_ENTRY && read_map(method, code + 1 + between, &next);
	     between += SHORTEST_STATEMENT) {
		if (next != own) {
			record->next_il_offset = next;
			record->bytes_to_next = between;
			return;
		}
	}
}

static void find_offsets(uint64_t code, bool wants_next, struct dac_method *record)
{
	uint64_t methods = 0;
	RELEASED void *method = NULL;
	if (CALL(dac.process, PROCESS_START_METHODS_AT, EXTENDED(code), 0, OUT(&methods)) != S_OK)
		return;
	CALL(dac.process, PROCESS_NEXT_METHOD_AT, OUT(&methods), OUT(&method));
	CALL(dac.process, PROCESS_END_METHODS_AT, methods);
	if (method)
		record->il_offset = il_offset_at(method, code);
	if (method && wants_next)
		find_next_entry(method, code, record);
}

bool answer_method(struct dac_question question)
{
	uint64_t method = question.subject;
	unsigned lookup = question.detail == DAC_METHOD_BY_FRAME ? SOS_METHOD_FROM_FRAME : SOS_METHOD_FROM_CODE;
	if (question.detail != DAC_METHOD_BY_DESCRIPTOR && CALL(dac.sos, lookup, question.subject, OUT(&method)) < 0)
		return false;
	struct method_data data = { 0 };
	uint32_t count;
	if (!method || CALL(dac.sos, SOS_METHOD_DATA, method, ADDRESS(0), OUT(&data), 0, 0, OUT(&count)) < 0)
		return false;
	struct dac_method record = { data.module, data.token, DAC_NO_OFFSET, DAC_NO_OFFSET, UINT32_MAX };
	bool wants_next = question.detail == DAC_METHOD_BY_CODE_WITH_NEXT_OFFSET;
	if (wants_next || question.detail == DAC_METHOD_BY_CODE_WITH_OFFSET)
		find_offsets(question.subject, wants_next, &record);
	EMIT(record);
	emit_name(CALL(dac.sos, SOS_TYPE_NAME, data.method_table, DAC_MAX_NAME, OUT(name_buffer), OUT(&count)));
	emit_name(CALL(dac.sos, SOS_METHOD_NAME, method, DAC_MAX_NAME, OUT(name_buffer), OUT(&count)));
	return true;
}
