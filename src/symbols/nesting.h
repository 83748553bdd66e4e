// The classes around a nested type, from its assembly's metadata.
#pragma once

#include "base/buffer.h"
#include "symbols/metadata.h"

/**
 * Appends "Shop.Cart`1+Line+" for the type with this TypeDef @token. Appends nothing unless it is nested, and @name is
 * its own name, with or without "[...]" after it.
 */
void nesting_append_outer_types(const struct metadata *metadata, uint32_t token, const char *name, struct buffer *text);

/** Appends "Shop.Cart`1+Line" for the type that declares the MethodDef @row, and gives the method's own name. */
const char *nesting_append_type_of_method(const struct metadata *metadata, uint32_t row, struct buffer *text);
