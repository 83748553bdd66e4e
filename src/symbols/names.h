// From the names that the runtime and the compiler use to those in the user's source. Each function appends to @text.
#pragma once

#include "base/buffer.h"

/** "List`1[[Shop.Order, Shop]][]" becomes "List<Shop.Order>[]". A name that cannot be parsed is kept as it is. */
void names_append_type(struct buffer *text, const char *runtime_name);

/**
 * "Shop.Cart+<Pay>d__3.MoveNext()" becomes "Shop.Cart.Pay": no parameters, and async methods, iterators and lambdas
 * under the method that they are written in. @full_name starts with @type_name, unless that is unknown.
 */
void names_append_method(struct buffer *text, const char *type_name, const char *full_name);

/** A property's backing field, a captured parameter and a hoisted local read as what was written. */
void names_append_field(struct buffer *text, const char *name);

/** Whether @assembly is part of .NET or ASP.NET Core. */
bool names_is_framework(const char *assembly);
