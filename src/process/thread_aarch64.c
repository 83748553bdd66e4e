#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "process/thread.h"

#define SYSTEM_CALL 0xd4000001 // svc #0
// glibc's record of a thread ends at the thread pointer. Its size varies, and this much of it has the start routine.
#define CONTROL_BLOCK_TAIL 0x600

bool thread_read_registers(struct thread *thread)
{
	struct iovec pointer = { &thread->thread_pointer, sizeof(thread->thread_pointer) };
	struct iovec registers = { &thread->registers, sizeof(thread->registers) };
	ptrace(PTRACE_GETREGSET, thread->outer_id, NT_ARM_TLS, &pointer);
	return ptrace(PTRACE_GETREGSET, thread->outer_id, NT_PRSTATUS, &registers) == 0;
}

uint64_t thread_stack_pointer(const struct thread *thread)
{
	return thread->registers.sp;
}

uint64_t thread_instruction_pointer(const struct thread *thread)
{
	return thread->registers.pc;
}

uint64_t thread_control_block(const struct thread *thread)
{
	return thread->thread_pointer - MIN(thread->thread_pointer, CONTROL_BLOCK_TAIL);
}

/** The kernel forgets the call before the thread stops, and steps back to the instruction if it is to be repeated. */
bool thread_is_in_system_call(const struct thread *thread, struct memory *memory)
{
	uint64_t next = thread->registers.pc;
	return memory_u32(memory, next) == SYSTEM_CALL || memory_u32(memory, next - sizeof(uint32_t)) == SYSTEM_CALL;
}

uint64_t thread_code_address(uint64_t word)
{
	register uint64_t address __asm__("x30") = word;
	__asm__("hint 7" : "+r"(address)); // xpaclri, which older processors skip
	return address;
}

void thread_list_registers(const struct thread *thread, struct u64_vec *values)
{
	for (size_t i = 0; i < ARRAY_LENGTH(thread->registers.regs); i++)
		u64_vec_push(values, thread->registers.regs[i]);
}

unsigned thread_elf_machine(void)
{
	return EM_AARCH64;
}
