#include "base/string_pool.h"

#include "base/hash.h"

uint32_t string_pool_id(struct string_pool *pool, const char *text, size_t length)
{
	length = strnlen(text, length);
	// Strings whose hashes collide take the following keys.
	for (uint64_t key = hash_bytes(text, length);; key++) {
		uint32_t *id = map_entry(&pool->ids, key);
		if (*id == MAP_ABSENT) {
			*id = (uint32_t)pool->strings.count;
			text_vec_push(&pool->strings, xstrndup(text, length));
			return *id;
		}
		const char *known = pool->strings.items[*id];
		if (strncmp(known, text, length) == 0 && !known[length])
			return *id;
	}
}

const char *string_pool_add(struct string_pool *pool, const char *text)
{
	uint32_t id = string_pool_id(pool, text, strlen(text));
	return pool->strings.items[id];
}

const char *string_pool_format(struct string_pool *pool, const char *format, ...)
{
	AUTO(drop_memory) char *text = FORMATTED(format);
	return string_pool_add(pool, text);
}

void string_pool_deinit(struct string_pool *pool)
{
	VEC_FOR_EACH (text, &pool->strings)
		free((char *)*text);
	text_vec_deinit(&pool->strings);
	map_deinit(&pool->ids);
}
