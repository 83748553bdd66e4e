// What the user would call a holder, and whether it is theirs.
#pragma once

#include "analysis/holders.h"

/** Appends what the user would call @holder: "Shop.Cache._orders" or "static Shop.Customers". */
void holder_append_name(const struct holder_tree *tree, uint32_t holder, struct buffer *text);

/** Appends what the user would call @field of the objects of @owner, which is no root. */
void holder_append_field(const struct holder_tree *tree, uint32_t owner, const char *field, struct buffer *text);

/** The nearest holder at or above @holder that the user's field or root leads to, or HOLDER_NONE. */
uint32_t holder_find_users_field(const struct holder_tree *tree, uint32_t holder);

/** Whether the name of @holder starts with a field, variable or root in the user's code. */
bool holder_is_users(const struct holder_tree *tree, uint32_t holder);
