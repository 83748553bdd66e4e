// A thread at the moment of a stop or a core dump.
#pragma once

#include <sys/user.h>

#include "base/vec.h"
#include "process/memory.h"

struct thread {
	uint32_t id;       // in the target's pid namespace, as its runtime knows it
	uint32_t outer_id; // in ours
	struct user_regs_struct registers;
	uint64_t thread_pointer; // of a stopped thread, on a processor where it is not among those registers
};
DEFINE_VEC(thread_vec, struct thread);

/** How far below the stack pointer a function may keep its data. */
#define THREAD_RED_ZONE 128

/** For the tracer, once the thread has stopped. */
bool thread_read_registers(struct thread *thread);

uint64_t thread_stack_pointer(const struct thread *thread);
uint64_t thread_instruction_pointer(const struct thread *thread);
/** Where the C library keeps its record of the thread. */
uint64_t thread_control_block(const struct thread *thread);

bool thread_is_in_system_call(const struct thread *thread, struct memory *memory);

/** A return address on a stack may be signed, in bits that no address uses. */
uint64_t thread_code_address(uint64_t word);

/** Appends the registers that can hold a reference. */
void thread_list_registers(const struct thread *thread, struct u64_vec *values);

/** The e_machine of the cores that this build can read. */
unsigned thread_elf_machine(void);

static inline const struct thread *thread_find(const struct thread_vec *threads, uint32_t id)
{
	VEC_FOR_EACH (thread, threads)
		if (thread->id == id)
			return thread;
	return NULL;
}
