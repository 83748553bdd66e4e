#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>

#define DWARF_FRAME_POINTER 6
#define DWARF_STACK_POINTER 7
#define DWARF_RETURN_ADDRESS 16

#define RELOCATION_CALL R_X86_64_JUMP_SLOT
#define RELOCATION_ADDRESS R_X86_64_GLOB_DAT
#define RELOCATION_DATA R_X86_64_64

/** In the CONTEXT that DoStackSnapshot gives. */
#define CONTEXT_STACK_POINTER_AT 0x98

#define LARGEST_PAGE 4096

/** What a walk needs of the function in which this stands. It is valid until that returns. */
#define HOOK_FRAME __builtin_frame_address(0)

static inline uintptr_t code_address(uintptr_t word)
{
	return word;
}

/** Gives -errno, and leaves errno alone. */
static inline long system_call(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d;
	register long r8 __asm__("r8") = e;
	register long r9 __asm__("r9") = f;
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}

/** Differs for each running thread. For all but the first thread, it lies just above the stack. */
static inline uintptr_t thread_pointer(void)
{
	uintptr_t pointer;
	__asm__("mov %%fs:0, %0" : "=r"(pointer));
	return pointer;
}

static inline void spin_once(void)
{
	__builtin_ia32_pause();
}

/** Whether the instruction that ends at @end could be a call. Seven bytes before it must be readable. */
static inline bool follows_call(const uint8_t *end)
{
	static const uint8_t indirect_lengths[] = { 2, 3, 4, 6, 7 };
	for (unsigned i = 0; i < sizeof(indirect_lengths); i++) {
		const uint8_t *start = end - indirect_lengths[i];
		if (start[0] == 0xff && (start[1] & 0x38) == 0x10)
			return true;
	}
	return end[-5] == 0xe8;
}
