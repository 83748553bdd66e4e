// Corrects the line of a stack's innermost frame, once it is known what happened there.
#pragma once

#include "model/profile.h"

// @other_lines are those of that frame's address (symbols/other_lines.h), or NULL. @stack may be STACK_NONE.

/** @stack, at the line that allocates @type. */
uint32_t stack_at_allocation(struct profile *profile, uint32_t stack, const char *other_lines, const char *type);

/** @stack, at the line that calls @frame, and with @frame added. */
uint32_t stack_with_callee(struct profile *profile, uint32_t stack, const char *other_lines, uint32_t frame);
