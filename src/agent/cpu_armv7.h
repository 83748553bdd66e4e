// The agent is compiled to leave r7 and r11 alone, so that they hold the caller's values all through a hook.
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>

#define RELOCATION_CALL R_ARM_JUMP_SLOT
#define RELOCATION_ADDRESS R_ARM_GLOB_DAT
#define RELOCATION_DATA R_ARM_ABS32

/** In the CONTEXT that DoStackSnapshot gives. */
#define CONTEXT_STACK_POINTER_AT 0x38

#define LARGEST_PAGE 4096

/** The lowest bit only tells that the code is Thumb. */
static inline uintptr_t code_address(uintptr_t word)
{
	return word & ~(uintptr_t)1;
}

static inline struct registers registers_above(const void *address, const void *stack_pointer)
{
	struct registers caller = { .address = code_address((uintptr_t)address),
				    .stack_pointer = (uintptr_t)stack_pointer,
				    .return_slot = (uintptr_t)stack_pointer - sizeof(uintptr_t) };
	__asm__ volatile("mov %0, r11\n\tmov %1, r7" : "=r"(caller.frame_pointer), "=r"(caller.thumb_frame_pointer));
	return caller;
}

/** What a walk needs of the function in which this stands. It is valid until the end of the block. */
#define HOOK_FRAME ((const struct registers[]){ registers_above(__builtin_return_address(0), __builtin_dwarf_cfa()) })

/** Gives -errno, and leaves errno alone. */
static inline long system_call(long number, long a, long b, long c, long d, long e, long f)
{
	register long r0 __asm__("r0") = a;
	register long r1 __asm__("r1") = b;
	register long r2 __asm__("r2") = c;
	register long r3 __asm__("r3") = d;
	register long r4 __asm__("r4") = e;
	register long r5 __asm__("r5") = f;
	__asm__ volatile("mov ip, r7\n\tmov r7, %1\n\tsvc #0\n\tmov r7, ip"
			 : "+r"(r0)
			 : "r"(number), "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5)
			 : "ip", "memory");
	return r0;
}

/** Whether the instruction that ends at @end could be a bl or blx, of Thumb or of Arm. */
static inline bool follows_call(const uint8_t *end)
{
	uint32_t first = ((const uint16_t *)end)[-2], last = ((const uint16_t *)end)[-1], whole = last << 16 | first;
	if ((last & 0xff87) == 0x4780 || ((first & 0xf800) == 0xf000 && (last & 0xc000) == 0xc000))
		return true;
	return (uintptr_t)end % sizeof(whole) == 0 &&
	       ((whole & 0x0f000000) == 0x0b000000 || whole >> 25 == 0x7d || (whole & 0x0ffffff0) == 0x012fff30);
}
