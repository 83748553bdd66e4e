// The entry point, and Windows' CONTEXT structure, in which the DAC wants registers.
#include <string.h>

#include "dac_host/host.h"

#define STATE_AT 4
#define GENERAL_AT 8
#define SP_AT 256
#define PC_AT 264

const uint32_t cpu_machine_type = 0xaa64;
const uint32_t cpu_context_size = 912;
const uint32_t cpu_context_flags = 0x400003; // control and integer registers

// What crt1.o does, whose copy from this machine would ask for this machine's version of glibc.
__asm__(".text\n"
	".globl _start\n"
	"_start:\n"
	"	mov x29, #0\n"
	"	mov x30, #0\n"
	"	mov x5, x0\n"
	"	ldr x1, [sp]\n"
	"	add x2, sp, #8\n"
	"	mov x6, sp\n"
	"	mov x3, #0\n"
	"	mov x4, #0\n"
	"	adr x0, main\n"
	"	bl __libc_start_main\n"
	"	brk #0\n");

void cpu_fill_context(uint8_t *context, const struct user_regs_struct *registers)
{
	memcpy(context, &cpu_context_flags, sizeof(uint32_t));
	memcpy(context + STATE_AT, &registers->pstate, sizeof(uint32_t));
	memcpy(context + GENERAL_AT, registers->regs, sizeof(registers->regs));
	memcpy(context + SP_AT, &registers->sp, sizeof(uint64_t));
	memcpy(context + PC_AT, &registers->pc, sizeof(uint64_t));
}

struct dac_frame cpu_frame_of(const uint8_t *context)
{
	struct dac_frame frame = { .method.detail = DAC_METHOD_BY_CODE };
	memcpy(&frame.place, context + SP_AT, sizeof(uint64_t));
	memcpy(&frame.method.subject, context + PC_AT, sizeof(uint64_t));
	return frame;
}
