// The entry point, and Windows' CONTEXT structure, in which the DAC wants registers.
#include <string.h>

#include "dac_host/host.h"

#define FLAGS_AT 48
#define CS_AT 56
#define SS_AT 66
#define EFLAGS_AT 68
#define GENERAL_AT 120
#define RSP_AT 152
#define RIP_AT 248

const uint32_t cpu_machine_type = 0x8664;
const uint32_t cpu_context_size = 1232;
const uint32_t cpu_context_flags = 0x100003; // control and integer registers

// What crt1.o does, whose copy from this machine would ask for this machine's version of glibc.
__asm__(".text\n"
	".globl _start\n"
	"_start:\n"
	"	xor %ebp, %ebp\n"
	"	mov %rdx, %r9\n"
	"	pop %rsi\n"
	"	mov %rsp, %rdx\n"
	"	and $-16, %rsp\n"
	"	push %rax\n"
	"	push %rsp\n"
	"	xor %r8d, %r8d\n"
	"	xor %ecx, %ecx\n"
	"	lea main(%rip), %rdi\n"
	"	call __libc_start_main@PLT\n"
	"	hlt\n");

void cpu_fill_context(uint8_t *context, const struct user_regs_struct *registers)
{
	const struct user_regs_struct *r = registers;
	const uint64_t general[] = { r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp, r->rsi, r->rdi, r->r8,
				     r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip };
	memcpy(context + FLAGS_AT, &cpu_context_flags, sizeof(uint32_t));
	memcpy(context + CS_AT, &r->cs, sizeof(uint16_t));
	memcpy(context + SS_AT, &r->ss, sizeof(uint16_t));
	memcpy(context + EFLAGS_AT, &r->eflags, sizeof(uint32_t));
	memcpy(context + GENERAL_AT, general, sizeof(general));
}

struct dac_frame cpu_frame_of(const uint8_t *context)
{
	struct dac_frame frame = { .method.detail = DAC_METHOD_BY_CODE };
	memcpy(&frame.place, context + RSP_AT, sizeof(uint64_t));
	memcpy(&frame.method.subject, context + RIP_AT, sizeof(uint64_t));
	return frame;
}
