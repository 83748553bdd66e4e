#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>

#define DWARF_FRAME_POINTER 29
#define DWARF_STACK_POINTER 31
#define DWARF_RETURN_ADDRESS 30

#define RELOCATION_CALL R_AARCH64_JUMP_SLOT
#define RELOCATION_ADDRESS R_AARCH64_GLOB_DAT
#define RELOCATION_DATA R_AARCH64_ABS64

/** In the CONTEXT that DoStackSnapshot gives. */
#define CONTEXT_STACK_POINTER_AT 0x100

#define LARGEST_PAGE 65536

/** A return address may be signed, in bits that no address uses. */
static inline uintptr_t code_address(uintptr_t word)
{
	register uintptr_t address __asm__("x30") = word;
	__asm__("hint 7" : "+r"(address)); // xpaclri, which older processors skip
	return address;
}

static inline struct registers registers_above(const uintptr_t *record, const void *stack_pointer)
{
	uintptr_t slot = (uintptr_t)(record + 1);
	return (struct registers){ code_address(record[1]), (uintptr_t)stack_pointer, record[0], slot, false };
}

/** What a walk needs of the function in which this stands. It is valid until the end of the block. */
#define HOOK_FRAME ((const struct registers[]){ registers_above(__builtin_frame_address(0), __builtin_dwarf_cfa()) })

/** Gives -errno, and leaves errno alone. */
static inline long system_call(long number, long a, long b, long c, long d, long e, long f)
{
	register long x8 __asm__("x8") = number;
	register long x0 __asm__("x0") = a;
	register long x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c;
	register long x3 __asm__("x3") = d;
	register long x4 __asm__("x4") = e;
	register long x5 __asm__("x5") = f;
	__asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
	return x0;
}

/** Whether the instruction that ends at @end is a call: bl, blr, or a blr that authenticates. */
static inline bool follows_call(const uint8_t *end)
{
	if ((uintptr_t)end % sizeof(uint32_t))
		return false;
	uint32_t instruction = ((const uint32_t *)end)[-1];
	return instruction >> 26 == 0x25 || (instruction & 0xfefff000) == 0xd63f0000;
}
