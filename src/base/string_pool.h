// Owns strings, each once, so that equal strings of one pool have equal pointers and ids. A zeroed pool is ready.
#pragma once

#include "base/map.h"
#include "base/vec.h"

struct string_pool {
	struct text_vec strings; // by id, in order of arrival
	struct map ids;
};

/** The id of the first @length bytes of @text, up to any NUL among them. */
uint32_t string_pool_id(struct string_pool *pool, const char *text, size_t length);

/** The pool's copy of @text, which lasts as long as the pool. */
const char *string_pool_add(struct string_pool *pool, const char *text);
PRINTF_LIKE(2) const char *string_pool_format(struct string_pool *pool, const char *format, ...);

void string_pool_deinit(struct string_pool *pool);
