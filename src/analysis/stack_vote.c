#include "analysis/stack_vote.h"

#define RANKS 4

bool frame_is_generated(const struct frame *frame)
{
	return starts_with(frame->function, "DynamicClass.");
}

static bool is_own(const struct frame *frame)
{
	bool stands_for_no_code = !*frame->assembly && strchr("<[", *frame->function);
	return !frame->in_framework && !stands_for_no_code && !frame_is_generated(frame);
}

uint32_t stack_from_own(const struct profile *profile, uint32_t stack)
{
	while (stack != STACK_NONE && !is_own(&profile_innermost(profile, stack)->place))
		stack = profile->stacks.items[stack].caller;
	return stack;
}

uint32_t stack_own_line(const struct profile *profile, uint32_t stack)
{
	stack = stack_from_own(profile, stack);
	return stack == STACK_NONE ? FRAME_NONE : profile->stacks.items[stack].frame;
}

bool stack_may_inline_into(const struct profile *profile, uint32_t stack, uint32_t line)
{
	for (; stack != STACK_NONE; stack = profile->stacks.items[stack].caller) {
		// It runs once, below whichever line first needs its type, and is never inlined.
		if (strstr(profile_innermost(profile, stack)->place.function, "..cctor"))
			return false;
		uint32_t caller = profile->stacks.items[stack].caller;
		if (caller != STACK_NONE && profile->stacks.items[caller].frame == line)
			return true;
	}
	return false;
}

bool stack_has_function(const struct profile *profile, uint32_t stack, const char *const *prefixes)
{
	for (; stack != STACK_NONE; stack = profile->stacks.items[stack].caller)
		for (const char *const *prefix = prefixes; *prefix; prefix++)
			if (starts_with(profile_innermost(profile, stack)->place.function, *prefix))
				return true;
	return false;
}

void stack_vote_add_typed(struct stack_vote *vote, uint32_t stack, uint32_t type, uint8_t rank, int64_t bytes)
{
	if (bytes <= 0)
		return;
	uint32_t *index = map_entry(&vote->ballot_of, ((uint64_t)type * RANKS + rank) << 32 | stack);
	if (*index == MAP_ABSENT) {
		*index = (uint32_t)vote->ballots.count;
		uint32_t line = stack_own_line(vote->profile, stack);
		bool has_own = line != FRAME_NONE;
		ballot_vec_push(&vote->ballots,
				(struct ballot){ stack, has_own ? line : vote->profile->stacks.items[stack].frame, type,
						 rank + has_own * RANKS, 0 });
	}
	vote->ballots.items[*index].bytes += bytes;
}

void stack_vote_add(struct stack_vote *vote, uint32_t stack, uint8_t rank, int64_t bytes)
{
	stack_vote_add_typed(vote, stack, 0, rank, bytes);
}

static const struct ballot *count_votes(const struct stack_vote *vote)
{
	uint8_t rank = 0;
	VEC_FOR_EACH (ballot, &vote->ballots)
		rank = MAX(rank, ballot->rank);
	AUTO(drop_memory) int64_t *by_line = xcalloc(vote->profile->frames.count + 1, sizeof(*by_line));
	VEC_FOR_EACH (ballot, &vote->ballots)
		by_line[ballot->line] += ballot->rank == rank ? ballot->bytes : 0;
	const struct ballot *best = NULL;
	VEC_FOR_EACH (ballot, &vote->ballots)
		if (ballot->rank == rank && (!best || by_line[ballot->line] > by_line[best->line] ||
					     (ballot->line == best->line && ballot->bytes > best->bytes)))
			best = ballot;
	return best;
}

uint32_t stack_vote_winner(const struct stack_vote *vote)
{
	const struct ballot *winner = count_votes(vote);
	return winner ? winner->stack : STACK_NONE;
}

uint32_t stack_vote_deepest(const struct stack_vote *vote)
{
	const struct ballot *winner = count_votes(vote);
	if (!winner)
		return STACK_NONE;
	uint32_t line = stack_own_line(vote->profile, winner->stack);
	AUTO(stack_vote_deinit) struct stack_vote deeper = { .profile = vote->profile };
	VEC_FOR_EACH (ballot, &vote->ballots)
		if (ballot->type == winner->type && ballot->line != line &&
		    stack_may_inline_into(vote->profile, ballot->stack, line))
			stack_vote_add(&deeper, ballot->stack, 0, ballot->bytes);
	return deeper.ballots.count ? stack_vote_winner(&deeper) : winner->stack;
}

void stack_vote_deinit(struct stack_vote *vote)
{
	ballot_vec_deinit(&vote->ballots);
	map_deinit(&vote->ballot_of);
}
