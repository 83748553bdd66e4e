// How to get from a frame to its caller's.
#pragma once

#include "agent/system.h"

enum rule_flag {
	RULE_FROM_STACK_POINTER = 1 << 0, // else from the frame pointer
	RULE_OUTERMOST = 1 << 1,
	RULE_NATIVE = 1 << 2,       // the code is in an ELF file
	RULE_RUNTIME = 1 << 3,      // and that file is the runtime's own
	RULE_GUESSED = 1 << 4,      // managed code that the runtime has not been asked about
	RULE_UNLISTED = 1 << 5,     // see AGENT_FRAME_UNLISTED
	RULE_SIZE_UNKNOWN = 1 << 6, // it finds the caller's frame, but not the caller's stack pointer
};

/** A frame as the runtime sees it. */
struct listed_frame {
	uint64_t address : 63, is_managed : 1;
	uintptr_t stack_pointer;
};

/*
 * Each processor has its struct unwind_rule, of eight bytes with `flags`, `failed_lessons` and `offset`, and:
 *
 * FRAME_POINTER_RULE(flags)  the rule for code of which nothing is known
 * is_outermost(at, rule)     whether the frame has no caller
 * step_out(at, rule, top)    moves *at to its caller, reading only between its stack pointer and top
 * lesson_floor(at)           the caller's stack pointer is the first above this
 * rule_learn(rule, at, next) improves a managed frame's rule, where `next` is the first frame above the floor that the
 *                            runtime lists. False if that frame does not fit
 * rule_describe(rule, ...)   where there is .eh_frame: fills in a native frame's rule, if the numbers fit
 */
#if defined(__x86_64__)
#include "agent/unwind_x86_64.h"
#elif defined(__aarch64__)
#include "agent/unwind_aarch64.h"
#else
#include "agent/unwind_armv7.h"
#endif

struct loaded_file {
	uintptr_t address; // what is looked for
	const char *name;
	const uint8_t *table; // .eh_frame_hdr or .ARM.exidx, or NULL
	size_t entry_count;   // of the latter
};

/** Corrects a FRAME_POINTER_RULE by what the table says of the address. */
void unwind_table_describe(const struct loaded_file *file, struct unwind_rule *rule);

/** Finds out what the C library offers. Not from a hook. */
void native_rules_prepare(void);

/** The rule from the unwind table of the file in which @return_address lies. False if it lies in none. */
bool native_rule_at(uintptr_t return_address, struct unwind_rule *ret);
