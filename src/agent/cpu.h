// What the agent needs to know of the processor.
#pragma once

#include <stdbool.h>
#include <stdint.h>

/** A frame, at the moment that its callee returns. */
struct registers {
	uintptr_t address, stack_pointer, frame_pointer;
#if defined(__aarch64__)
	uintptr_t return_slot; // where the callee keeps the address
	bool is_estimate;      // the stack pointer may be higher
#elif defined(__arm__)
	uintptr_t return_slot;
	uintptr_t thumb_frame_pointer; // r7, or 0 if it is not known
#endif
};

#if defined(__x86_64__)
#include "agent/cpu_x86_64.h"
#elif defined(__aarch64__)
#include "agent/cpu_aarch64.h"
#elif defined(__arm__)
#include "agent/cpu_armv7.h"
#else
#error "the agent does not know this processor"
#endif

#ifndef __x86_64__
/** Differs for each running thread. For all but the first thread, it lies just above the stack. */
static inline uintptr_t thread_pointer(void)
{
	return (uintptr_t)__builtin_thread_pointer();
}

static inline void spin_once(void)
{
	__asm__ volatile("yield");
}
#endif

static inline uintptr_t return_address_in(uintptr_t slot)
{
	return code_address(*(const uintptr_t *)slot);
}

static inline struct registers caller_of(const void *hook_frame)
{
#ifdef __x86_64__
	const uintptr_t *frame = hook_frame;
	return (struct registers){ frame[1], (uintptr_t)(frame + 2), frame[0] };
#else
	return *(const struct registers *)hook_frame;
#endif
}

static inline uintptr_t return_slot_of(const struct registers *frame)
{
#ifdef __x86_64__
	return frame->stack_pointer - sizeof(uintptr_t);
#else
	return frame->return_slot;
#endif
}

/** Whether @stack_pointer can be that of the frame whose address is in @return_slot. */
static inline bool can_begin_at(uintptr_t stack_pointer, uintptr_t return_slot)
{
#ifdef __x86_64__
	return stack_pointer == return_slot + sizeof(uintptr_t);
#else
	return stack_pointer > return_slot;
#endif
}
