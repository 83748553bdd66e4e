// Chooses the one stack to show for some memory that many stacks allocated.
#pragma once

#include "model/profile.h"

#define FRAME_NONE UINT32_MAX

/** Whether it is a dynamic method, such as a compiled expression. */
bool frame_is_generated(const struct frame *frame);

/** The part of @stack from its innermost frame in the user's code outwards, or STACK_NONE. Accepts STACK_NONE. */
uint32_t stack_from_own(const struct profile *profile, uint32_t stack);

/** The index of that frame, or FRAME_NONE. */
uint32_t stack_own_line(const struct profile *profile, uint32_t stack);

/** Whether @line, which may be FRAME_NONE, is a caller on @stack into which the JIT could inline all that it calls. */
bool stack_may_inline_into(const struct profile *profile, uint32_t stack, uint32_t line);

/** Whether the name of a function on @stack starts with one of @prefixes, which end with NULL. */
bool stack_has_function(const struct profile *profile, uint32_t stack, const char *const *prefixes);

struct ballot {
	uint32_t stack, line;
	uint32_t type;
	uint8_t rank;
	int64_t bytes;
};
DEFINE_VEC(ballot_vec, struct ballot);

/** The caller sets the profile. */
struct stack_vote {
	const struct profile *profile;
	struct ballot_vec ballots;
	struct map ballot_of;
};

/** Only the highest @rank, from 0 to 3, counts, and a stack with a frame of the user's outranks all without. */
void stack_vote_add(struct stack_vote *vote, uint32_t stack, uint8_t rank, int64_t bytes);
void stack_vote_add_typed(struct stack_vote *vote, uint32_t stack, uint32_t type, uint8_t rank, int64_t bytes);

/** The heaviest stack of the user's line that has most bytes, or STACK_NONE. */
uint32_t stack_vote_winner(const struct stack_vote *vote);

/**
 * Once the JIT has inlined a method, its callers' lines get its allocations. So this takes a stack that goes on from
 * the winner's line into more of the user's code, and allocates the same type, if there is one.
 */
uint32_t stack_vote_deepest(const struct stack_vote *vote);

void stack_vote_deinit(struct stack_vote *vote);
