#pragma once

/** The caller's stack pointer is a register plus `offset`, and the return address lies just below it. */
struct unwind_rule {
	_Alignas(8) int32_t offset;
	int16_t saved_at; // where the caller's frame pointer is, from its stack pointer; 0 if it is still in its
			  // register
	uint8_t flags;
	uint8_t failed_lessons;
};

#define FRAME_POINTER_RULE(rule_flags) ((struct unwind_rule){ 16, -16, (rule_flags), 0 })

ALWAYS_INLINE bool is_outermost(const struct registers *at, struct unwind_rule rule)
{
	(void)at;
	return rule.flags & RULE_OUTERMOST;
}

ALWAYS_INLINE bool step_out(struct registers *at, struct unwind_rule rule, uintptr_t top)
{
	uintptr_t base = rule.flags & RULE_FROM_STACK_POINTER ? at->stack_pointer : at->frame_pointer;
	uintptr_t caller = base + (uintptr_t)rule.offset, saved = caller + (uintptr_t)rule.saved_at;
	if (caller <= at->stack_pointer || caller > top || caller % WORD)
		return false;
	if (rule.saved_at) {
		if (saved < at->stack_pointer || saved > top - WORD)
			return false;
		at->frame_pointer = word_at(saved);
	}
	at->address = word_at(caller - WORD);
	at->stack_pointer = caller;
	return true;
}

static inline uintptr_t lesson_floor(const struct registers *at)
{
	return at->stack_pointer;
}

/** The runtime hides stubs and dynamic methods, so @next may be beyond the caller: the smallest size is true. */
static inline bool rule_learn(struct unwind_rule *rule, const struct registers *at, const struct listed_frame *next)
{
	if (word_at(next->stack_pointer - WORD) != next->address)
		return false;
	int32_t size = (int32_t)(next->stack_pointer - at->stack_pointer);
	bool has_frame_pointer = at->frame_pointer >= at->stack_pointer && at->frame_pointer < next->stack_pointer;
	if (!has_frame_pointer && (!(rule->flags & RULE_FROM_STACK_POINTER) || size < rule->offset))
		*rule = (struct unwind_rule){ size, 0, RULE_FROM_STACK_POINTER, 0 };
	return true;
}

static inline bool rule_describe(struct unwind_rule *rule, int64_t offset, int64_t saved_at, int64_t return_at)
{
	(void)return_at;
	if (offset != (int32_t)offset || saved_at != (int16_t)saved_at)
		return false;
	rule->offset = (int32_t)offset;
	rule->saved_at = (int16_t)saved_at;
	return true;
}
