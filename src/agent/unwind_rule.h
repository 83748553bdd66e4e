// How to get from a frame to its caller's.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum rule_flag {
	RULE_FROM_STACK_POINTER = 1 << 0, // else from the frame pointer
	RULE_OUTERMOST = 1 << 1,
	RULE_NATIVE = 1 << 2,   // the code is in an ELF file
	RULE_RUNTIME = 1 << 3,  // and that file is the runtime's own
	RULE_GUESSED = 1 << 4,  // managed code that the runtime has not been asked about
	RULE_UNLISTED = 1 << 5, // see AGENT_FRAME_UNLISTED
};

/** The caller's stack pointer is a register plus `offset`, and the return address lies just below it. */
struct unwind_rule {
	_Alignas(8) int32_t offset;
	int16_t saved_at; // where the caller's frame pointer is, from its stack pointer; 0 if it is still in its
			  // register
	uint8_t flags;
	uint8_t failed_lessons;
};

#define FRAME_POINTER_RULE(rule_flags) ((struct unwind_rule){ 16, -16, (rule_flags), 0 })

/** Finds out what the C library offers. Not from a hook. */
void native_rules_prepare(void);

/** The rule from the .eh_frame of the file in which @return_address lies. False if it lies in none. */
bool native_rule_at(uintptr_t return_address, struct unwind_rule *ret);
