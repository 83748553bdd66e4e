// The name that dotnet-gcdump has for a type: without the types around a nested one, but with their arguments.
#pragma once

#include "base/buffer.h"

/** "Shop.Map<K, V>+Entry[]" becomes "Entry<K, V>[]", and so do the types among its arguments. */
void nested_name_append_short(struct buffer *text, const char *name);
