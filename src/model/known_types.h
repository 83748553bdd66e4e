// All that heapwhy knows of the private fields of library types.
#pragma once

#include "model/type.h"

/** Whether @field of @type, one of @types, is a counter or state that holds no user data, and so survives --redact. */
bool known_field_is_safe(const struct type_vec *types, const struct type *type, const struct field *field);

/** Whether @field of a delegate type holds a code pointer, which a capture should look up the method of. */
bool known_field_is_code_pointer(const struct type *type, const struct field *field);
