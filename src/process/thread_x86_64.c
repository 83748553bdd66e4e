#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "process/thread.h"

bool thread_read_registers(struct thread *thread)
{
	struct iovec registers = { &thread->registers, sizeof(thread->registers) };
	return ptrace(PTRACE_GETREGSET, thread->outer_id, NT_PRSTATUS, &registers) == 0;
}

uint64_t thread_stack_pointer(const struct thread *thread)
{
	return thread->registers.rsp;
}

uint64_t thread_instruction_pointer(const struct thread *thread)
{
	return thread->registers.rip;
}

uint64_t thread_control_block(const struct thread *thread)
{
	return thread->registers.fs_base;
}

bool thread_is_in_system_call(const struct thread *thread, struct memory *memory)
{
	(void)memory;
	return (int64_t)thread->registers.orig_rax >= 0;
}

uint64_t thread_code_address(uint64_t word)
{
	return word;
}

void thread_list_registers(const struct thread *thread, struct u64_vec *values)
{
	const struct user_regs_struct *r = &thread->registers;
	const uint64_t general[] = { r->rax, r->rbx, r->rcx, r->rdx, r->rsi, r->rdi, r->rbp, r->r8,
				     r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15 };
	for (size_t i = 0; i < ARRAY_LENGTH(general); i++)
		u64_vec_push(values, general[i]);
}

unsigned thread_elf_machine(void)
{
	return EM_X86_64;
}
