// A function that calls another saves its return address anywhere in its frame. All managed code, and most other, puts
// it above the caller's frame pointer and points its own at the two. Those records form a chain, but do not tell where
// a frame ends, which a caller without a record needs.
#pragma once

#define RULE_OFFSET_BITS 20
#define RULE_GAP_BITS 11

/** All in words. The caller's stack pointer is a register plus `offset`. */
struct unwind_rule {
	int64_t offset : RULE_OFFSET_BITS;
	int64_t return_at : RULE_OFFSET_BITS; // from the caller's stack pointer
	int64_t saved_gap : RULE_GAP_BITS; // from there to the caller's frame pointer; 0 if it is still in its register
	uint64_t failed_lessons : 5;
	uint64_t flags : 8;
};

#define FRAME_POINTER_RULE(rule_flags) ((struct unwind_rule){ 2, -1, -1, 0, (rule_flags) | RULE_SIZE_UNKNOWN })

ALWAYS_INLINE bool is_outermost(const struct registers *at, struct unwind_rule rule)
{
	(void)at;
	return rule.flags & RULE_OUTERMOST;
}

ALWAYS_INLINE bool step_out(struct registers *at, struct unwind_rule rule, uintptr_t top)
{
	uintptr_t base = rule.flags & RULE_FROM_STACK_POINTER ? at->stack_pointer : at->frame_pointer;
	uintptr_t caller = base + (uintptr_t)rule.offset * WORD, slot = caller + (uintptr_t)rule.return_at * WORD;
	if (rule.flags & RULE_FROM_STACK_POINTER && at->is_estimate) {
		if (rule.saved_gap != -1)
			return false;
		// The estimate is too low if anything, and the record is where the frame pointer says.
		if (at->frame_pointer + WORD < slot)
			return false;
		caller += at->frame_pointer + WORD - slot;
		slot = at->frame_pointer + WORD;
	}
	uintptr_t saved = slot + (uintptr_t)rule.saved_gap * WORD;
	if (caller > top || caller % WORD || slot < at->stack_pointer || slot >= caller || saved < at->stack_pointer ||
	    saved >= caller)
		return false;
	*at = (struct registers){ return_address_in(slot), caller, rule.saved_gap ? word_at(saved) : at->frame_pointer,
				  slot, rule.flags & RULE_SIZE_UNKNOWN };
	return true;
}

/** A handler's frame pointer is that of its method, further up. */
static inline uintptr_t lesson_floor(const struct registers *at)
{
	return at->frame_pointer < at->stack_pointer ? UINTPTR_MAX : at->frame_pointer + WORD;
}

static inline bool fits_in_bits(int64_t value, unsigned bits)
{
	return value >= -((int64_t)1 << (bits - 1)) && value < (int64_t)1 << (bits - 1);
}

static inline bool rule_describe(struct unwind_rule *rule, int64_t offset, int64_t saved_at, int64_t return_at)
{
	const int64_t word = WORD, gap = saved_at ? saved_at - return_at : 0;
	if (!return_at || (offset | return_at | gap) % word || !fits_in_bits(offset / word, RULE_OFFSET_BITS) ||
	    !fits_in_bits(return_at / word, RULE_OFFSET_BITS) || !fits_in_bits(gap / word, RULE_GAP_BITS))
		return false;
	rule->offset = offset / word;
	rule->return_at = return_at / word;
	rule->saved_gap = gap / word;
	rule->flags &= ~RULE_SIZE_UNKNOWN;
	return true;
}

/** The runtime hides stubs and dynamic methods. If one is the caller, the size stays unknown: it has a record too. */
static inline bool rule_learn(struct unwind_rule *rule, const struct registers *at, const struct listed_frame *next)
{
	if (at->frame_pointer % WORD)
		return false;
	int64_t size = (int64_t)(next->stack_pointer - at->frame_pointer);
	if (return_address_in(at->frame_pointer + WORD) == next->address)
		rule_describe(rule, size, -size, (int64_t)WORD - size);
	return true;
}
