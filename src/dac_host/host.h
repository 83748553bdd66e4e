// dac_host: the disposable process that loads a target's DAC (libmscordaccore.so) and answers heapwhy's questions.
//
// It is started by the target's own loader, with the target's libraries, so it uses only a few functions that every C
// library has, and names no version of them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/user.h>

#include "dac_host/abi.h"
#include "dac_host/protocol.h"

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/** A list that changes while it is read can seem to be a ring. Zeroed, this has seen no link. */
struct ring_check {
	uint64_t marked, links;
};

/** Brent's method: notices a ring within three times its length. */
static inline bool ring_closes(struct ring_check *check, uint64_t link)
{
	if (check->links && link == check->marked)
		return true;
	check->links++;
	if (!(check->links & (check->links - 1)))
		check->marked = link;
	return false;
}

// channel.c
void channel_receive(void *data, size_t size);
void channel_send(enum dac_message_kind kind, const void *data, size_t size);
void channel_flush(void);
/** Asks heapwhy for memory or registers, and returns how many bytes came. */
size_t channel_fetch(enum dac_message_kind kind, uint64_t subject, void *data, size_t size);
#define EMIT(record) channel_send(DAC_MESSAGE_PART, &(record), sizeof(record))
/** Emits the name that a call with @result left in name_buffer. */
void emit_name(hresult result);
extern uint16_t name_buffer[DAC_MAX_NAME];

// data_target.c
struct interfaces {
	void *process, *sos, *sos6, *sos8, *sos12, *sos13, *sos14; // the last three may be NULL
};
extern struct interfaces dac;
void *com_query(void *object, const struct guid *id);
void com_release(void **object);
#define RELEASED __attribute__((cleanup(com_release)))
uint64_t target_u64(uint64_t address);
/** Unless NULL, sees each whole read that the DAC makes, and may change what it gets. */
typedef void read_watcher(uint64_t address, void *data, uint32_t size);
extern read_watcher *target_watcher;

// heap.c
void emit_range(uint64_t start, uint64_t end, uint64_t kind);
bool visit_handles(void (*visit)(const struct handle_data *handle));

// own_memory.c
/** @heap is any one of the GC's. */
bool emit_bookkeeping(const struct heap_details *heap);

// handle_tables.c
/** Makes the DAC list the handles of every table. Until restored, its other answers about the GC are wrong. */
bool handle_tables_reveal(void);
void handle_tables_restore(void);

// cpu_*.c
#define CONTEXT_MOST_SIZE 4096
extern const uint32_t cpu_machine_type, cpu_context_size, cpu_context_flags;
void cpu_fill_context(uint8_t *context, const struct user_regs_struct *registers);
struct dac_frame cpu_frame_of(const uint8_t *context);

// One for each dac_operation. False is a failure.
typedef bool answer_function(struct dac_question question);
answer_function answer_open, answer_forget;
answer_function answer_gc_state, answer_layout, answer_handles;
answer_function answer_threads, answer_monitors, answer_stack_references, answer_stack_frames, answer_method;
answer_function answer_modules, answer_module_types, answer_type, answer_static_fields;
answer_function answer_type_statics, answer_module_statics;
answer_function answer_gc_memory, answer_loader_memory;

int main(void);
