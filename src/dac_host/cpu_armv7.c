// The entry point, and Windows' CONTEXT structure, in which the DAC wants registers.
#include <string.h>

#include "dac_host/host.h"

#define GENERAL_AT 4
#define GENERAL_COUNT 17 // up to the program counter, and then the status
#define SP_AT 56
#define PC_AT 64

const uint32_t cpu_machine_type = 0x01c4;
const uint32_t cpu_context_size = 416;
const uint32_t cpu_context_flags = 0x200003; // control and integer registers

// What crt1.o does, whose copy from this machine would ask for this machine's version of glibc.
__asm__(".text\n"
	".globl _start\n"
	".thumb\n"
	".thumb_func\n"
	"_start:\n"
	"	mov r11, #0\n"
	"	mov lr, #0\n"
	"	pop {r1}\n"
	"	mov r2, sp\n"
	"	push {r2}\n"
	"	push {r0}\n"
	"	mov r3, #0\n"
	"	push {r3}\n"
	"	ldr r0, 2f\n"
	"1:	add r0, pc\n"
	"	bl __libc_start_main\n"
	"	udf #0\n"
	".p2align 2\n"
	"2:	.word main - (1b + 4)\n");

void cpu_fill_context(uint8_t *context, const struct user_regs_struct *registers)
{
	memcpy(context, &cpu_context_flags, sizeof(uint32_t));
	memcpy(context + GENERAL_AT, registers->uregs, GENERAL_COUNT * sizeof(uint32_t));
}

struct dac_frame cpu_frame_of(const uint8_t *context)
{
	struct dac_frame frame = { .method.detail = DAC_METHOD_BY_CODE };
	memcpy(&frame.place, context + SP_AT, sizeof(uint32_t));
	memcpy(&frame.method.subject, context + PC_AT, sizeof(uint32_t));
	frame.method.subject &= ~(uint64_t)1; // that bit only tells that the code is Thumb
	return frame;
}
