#include "formats/stack_lines.h"

#include "symbols/other_lines.h"

static uint32_t at_line(struct profile *profile, uint32_t stack, uint32_t line)
{
	if (!line || stack == STACK_NONE || !profile_innermost(profile, stack)->place.file)
		return stack;
	struct profile_frame moved = *profile_innermost(profile, stack);
	moved.place.line = line;
	uint32_t frame = profile_add_frame(profile, &moved.place, moved.parameters);
	return profile_add_stack(profile, profile->stacks.items[stack].caller, frame);
}

uint32_t stack_at_allocation(struct profile *profile, uint32_t stack, const char *other_lines, const char *type)
{
	return other_lines ? at_line(profile, stack, other_lines_of_type(other_lines, type)) : stack;
}

uint32_t stack_with_callee(struct profile *profile, uint32_t stack, const char *other_lines, uint32_t frame)
{
	if (other_lines)
		stack = at_line(profile, stack,
				other_lines_of_call(other_lines, profile->frames.items[frame].place.function));
	return profile_add_stack(profile, stack, frame);
}
