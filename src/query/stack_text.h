// One stack of a profile, for people and in JSON.
#pragma once

#include "model/profile.h"
#include "query/answer.h"

/** "Shop.Cart.Pay  Cart.cs:42". It lasts as long as @answer. */
const char *frame_as_text(struct answer *answer, const struct frame *place);

/** A type's name for people, or NULL for "". */
const char *type_as_text(struct answer *answer, const char *type);

/** Adds indented lines, innermost first. Unless @most is 0, it folds runs of the framework's frames and stops there. */
void answer_add_stack(struct answer *answer, const struct profile *profile, uint32_t stack, size_t most);

/** An array of `function`, `assembly`, `file` and `line`, innermost first. */
json_t *stack_as_json(const struct profile *profile, uint32_t stack);
