// Managed code has a frame pointer in r11 or none, as on x86-64. Native code may have one in r7 or r11, and unless it
// is C++ it often has no unwind table. Such code shows as an unknown frame, after which the walk tries r11.
#pragma once

#define RULE_OFFSET_BITS 20
#define RULE_PLACE_BITS 10
// No call returns there.
#define UNKNOWN_ADDRESS 2
#define MOST_ARGUMENT_WORDS 256
#define LARGEST_THREAD_RECORD 1400
#define MOST_SPILLED_WORDS 4
#define RUNTIME_CODE_SPAN ((uintptr_t)8 << 20)

/** All in words. The caller's stack pointer is a register plus `offset`, and the places lie so far below it. */
struct unwind_rule {
	int64_t offset : RULE_OFFSET_BITS;
	uint64_t return_place : RULE_PLACE_BITS;                          // 0 if the code has no table
	uint64_t r7_place : RULE_PLACE_BITS, r11_place : RULE_PLACE_BITS; // 0 if it is still in its register
	uint64_t is_from_r7 : 1;
	uint64_t failed_lessons : 5;
	uint64_t flags : 8;
};

#define FRAME_POINTER_RULE(rule_flags) ((struct unwind_rule){ 2, 1, 0, 2, false, 0, (rule_flags) })

/**
 * Where managed code keeps the r7 of its caller is not known. The runtime calls it through a few lines of assembly,
 * which put only the arguments below their record of r7 and the return address.
 */
static inline uintptr_t find_record_of_runtime(const struct registers *at, uintptr_t top)
{
	uintptr_t record = at->stack_pointer;
	for (unsigned i = 0; i < MOST_ARGUMENT_WORDS && record + 2 * WORD <= top; i++, record += WORD) {
		uintptr_t outer = word_at(record), address = word_at(record + WORD);
		if (outer > record && outer < top && address & 1 &&
		    address - at->address + RUNTIME_CODE_SPAN < 2 * RUNTIME_CODE_SPAN)
			return record;
	}
	return 0;
}

/** The code that starts a thread has no table, and only the C library's record of the thread lies above its frame. */
ALWAYS_INLINE bool is_outermost(const struct registers *at, struct unwind_rule rule)
{
	return rule.flags & RULE_OUTERMOST ||
	       (!rule.return_place && thread_pointer() - at->stack_pointer < LARGEST_THREAD_RECORD);
}

ALWAYS_INLINE bool step_out(struct registers *at, struct unwind_rule rule, uintptr_t top)
{
	uintptr_t base = rule.flags & RULE_FROM_STACK_POINTER ? at->stack_pointer : at->frame_pointer;
	if (rule.is_from_r7)
		base = at->thumb_frame_pointer ?: rule.flags & RULE_RUNTIME ? find_record_of_runtime(at, top) : 0;
	if (!rule.return_place || !base) {
		if (at->address == UNKNOWN_ADDRESS)
			return false;
		at->address = UNKNOWN_ADDRESS;
		return true;
	}
	uintptr_t caller = base + (uintptr_t)rule.offset * WORD, room = (caller - at->stack_pointer) / WORD;
	if (caller <= at->stack_pointer || caller > top || caller % WORD || rule.return_place > room ||
	    rule.r7_place > room || rule.r11_place > room)
		return false;
	if (rule.r11_place)
		at->frame_pointer = word_at(caller - rule.r11_place * WORD);
	if (rule.r7_place)
		at->thumb_frame_pointer = word_at(caller - rule.r7_place * WORD);
	else if (!(rule.flags & RULE_NATIVE))
		at->thumb_frame_pointer = 0;
	at->return_slot = caller - rule.return_place * WORD;
	at->address = return_address_in(at->return_slot);
	at->stack_pointer = caller;
	return true;
}

static inline uintptr_t lesson_floor(const struct registers *at)
{
	return at->stack_pointer;
}

/**
 * A method may spill its arguments above the return address. The runtime hides stubs and dynamic methods, so @next may
 * be beyond the caller: the smallest size is the true one.
 */
static inline bool rule_learn(struct unwind_rule *rule, const struct registers *at, const struct listed_frame *next)
{
	unsigned place = 1;
	uintptr_t size = (next->stack_pointer - at->stack_pointer) / WORD;
	while (place <= size && return_address_in(next->stack_pointer - place * WORD) != next->address)
		if (place++ > MOST_SPILLED_WORDS)
			return false;
	if (place > size || size >> (RULE_OFFSET_BITS - 1))
		return false;
	bool has_frame_pointer = at->frame_pointer >= at->stack_pointer && at->frame_pointer < next->stack_pointer;
	if (at->frame_pointer == next->stack_pointer - (place + 1) * WORD && !(rule->flags & RULE_FROM_STACK_POINTER))
		*rule = (struct unwind_rule){ place + 1, place, 0, place + 1, false, 0, 0 };
	else if (!has_frame_pointer && (!(rule->flags & RULE_FROM_STACK_POINTER) || (int32_t)size < rule->offset))
		*rule = (struct unwind_rule){ size, place, 0, 0, false, 0, RULE_FROM_STACK_POINTER };
	return true;
}
