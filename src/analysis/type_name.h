// The parts of a type's name, and what --type matches.
#pragma once

#include "model/snapshot.h"

/** How many bytes of @name are its namespace, without the last dot. An array has that of its elements. */
size_t type_name_namespace_length(const char *name);

/** Appends @name without any namespace: "Dictionary<Int32, Order>+Entry[]". */
void type_name_append_short(struct buffer *text, const char *name);

/** For people: a generic type's name is short, since it would fill the line. Then ".@field", unless that is NULL. */
void type_name_append_readable(struct buffer *text, const char *name, const char *field);

/** How many characters must be added, removed, changed or swapped to turn one into the other, ignoring case. */
size_t name_distance(const char *a, const char *b);

/**
 * Which types @pattern means, by type index, for the caller to free. The first of these rules that matches any decides:
 *
 *	the full name                           System.Collections.Generic.List<Shop.Order>
 *	the name with namespaces left out       List<Order>, List<Shop.Order>, Generic.List<Order>
 *	the same without type arguments         List
 *	a nested type's own name                Entry[]
 *	a name with C#'s keywords               byte[], List<string>
 *
 * Spaces are ignored. Unless it is a full name, a pattern with * or ? is a glob over the full and the short name.
 * Brackets mean arrays, never a set of characters. A NULL pattern matches all.
 */
NEVER_NULL bool *type_pattern_match(const struct snapshot *snapshot, const char *pattern);

/** The same, but matching nothing is an error that suggests the nearest names. */
MUST_USE struct error *type_pattern_select(const struct snapshot *snapshot, const char *pattern, bool **ret);
