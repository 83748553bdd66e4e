// The values in a snapshot, as text. They are the target's secrets: unless the user asks to see them, only the
// counters that survive --redact are given. The snapshot needs PART_VALUES.
#pragma once

#include "model/snapshot.h"

/** "System.Int32". NULL for a reference, and for a struct of unknown layout. */
const char *value_kind_type_name(enum value_kind kind);

/** Appends a field that is no reference, and tells whether its value was kept and may be shown. */
bool value_append_field(struct buffer *text, const struct snapshot *snapshot, uint32_t node, const struct field *field,
			uint32_t element, bool show_secrets);

/** Appends what an object says by itself, if anything: the kept start of a string, or the value of a boxed number. */
bool value_append_object(struct buffer *text, const struct snapshot *snapshot, uint32_t node);

/** @value, from value_append_object(), as people read it: a string is quoted, and marked if it goes on. */
void value_append_quoted(struct buffer *text, const struct snapshot *snapshot, uint32_t node, const char *value);
