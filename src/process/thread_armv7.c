#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "process/thread.h"

#define STACK_POINTER 13
#define PROGRAM_COUNTER 15
#define STATUS 16
#define STATUS_THUMB 0x20
#define ARM_SYSTEM_CALL 0xef000000 // svc #0
#define THUMB_SYSTEM_CALL 0xdf00

bool thread_read_registers(struct thread *thread)
{
	struct iovec registers = { &thread->registers, sizeof(thread->registers) };
	return ptrace(PTRACE_GETREGSET, thread->outer_id, NT_PRSTATUS, &registers) == 0;
}

uint64_t thread_stack_pointer(const struct thread *thread)
{
	return thread->registers.uregs[STACK_POINTER];
}

uint64_t thread_instruction_pointer(const struct thread *thread)
{
	return thread->registers.uregs[PROGRAM_COUNTER];
}

/** Unknown: it is asked for only with a walk of the heap. */
uint64_t thread_control_block(const struct thread *thread)
{
	(void)thread;
	return 0;
}

/** The kernel steps back to the instruction if the call is to be repeated. */
bool thread_is_in_system_call(const struct thread *thread, struct memory *memory)
{
	uint64_t next = thread_instruction_pointer(thread);
	if (!(thread->registers.uregs[STATUS] & STATUS_THUMB))
		return memory_u32(memory, next) == ARM_SYSTEM_CALL ||
		       memory_u32(memory, next - sizeof(uint32_t)) == ARM_SYSTEM_CALL;
	uint32_t around = memory_u32(memory, next - sizeof(uint16_t));
	return (uint16_t)around == THUMB_SYSTEM_CALL || around >> 16 == THUMB_SYSTEM_CALL;
}

uint64_t thread_code_address(uint64_t word)
{
	return word & ~(uint64_t)1;
}

void thread_list_registers(const struct thread *thread, struct u64_vec *values)
{
	for (size_t i = 0; i < PROGRAM_COUNTER; i++)
		u64_vec_push(values, thread->registers.uregs[i]);
}

unsigned thread_elf_machine(void)
{
	return EM_ARM;
}
