// Typed growable arrays. A zeroed vector is empty and ready.
//
//	DEFINE_VEC(root_vec, struct root);
//	AUTO(root_vec_deinit) struct root_vec roots = { 0 };
//	root_vec_push(&roots, root);
//	VEC_FOR_EACH(root, &roots) use(root->name);
#pragma once

#include "base/common.h"

#define VEC_FUNCTION static inline __attribute__((unused))

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types
#define DEFINE_VEC(name, item_type)                                                                 \
	struct name {                                                                               \
		item_type *items;                                                                   \
		size_t count, capacity;                                                             \
	};                                                                                          \
	VEC_FUNCTION void name##_reserve(struct name *vec, size_t extra)                            \
	{                                                                                           \
		if (LIKELY(vec->items && extra <= vec->capacity - vec->count))                      \
			return;                                                                     \
		vec->capacity = MAX(MAX(vec->count + extra, vec->capacity * 2), 8);                 \
		vec->items = xreallocarray(vec->items, vec->capacity, sizeof(item_type[1]));        \
	}                                                                                           \
	/* The returned pointer lasts until the vector next grows. */                               \
	VEC_FUNCTION item_type *name##_push(struct name *vec, item_type item)                       \
	{                                                                                           \
		name##_reserve(vec, 1);                                                             \
		vec->items[vec->count] = item;                                                      \
		return &vec->items[vec->count++];                                                   \
	}                                                                                           \
	VEC_FUNCTION void name##_sort(struct name *vec, int (*compare)(const void *, const void *)) \
	{                                                                                           \
		if (vec->count > 1)                                                                 \
			qsort(vec->items, vec->count, sizeof(item_type[1]), compare);               \
	}                                                                                           \
	VEC_FUNCTION void name##_deinit(struct name *vec)                                           \
	{                                                                                           \
		free(vec->items);                                                                   \
		*vec = (struct name){ 0 };                                                          \
	}                                                                                           \
	struct name

/** Declares @item as a pointer to each element in turn. The vector must not grow meanwhile. */
#define VEC_FOR_EACH(item, vec) \
	for (__auto_type item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_VEC(u32_vec, uint32_t);
DEFINE_VEC(u64_vec, uint64_t);
/** Strings that something else owns, usually a string_pool. */
DEFINE_VEC(text_vec, const char *);

static inline int compare_u32(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

/** Orders uint64_t values, or structs that begin with one. */
static inline int compare_leading_u64(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/** How many of @items, sorted by their leading uint64_t, have it at or below @key. */
static inline size_t count_at_or_below(const void *items, size_t count, size_t item_size, uint64_t key)
{
	size_t low = 0;
	while (low < count) {
		size_t middle = low + (count - low) / 2;
		if (*(const uint64_t *)((const char *)items + middle * item_size) <= key)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

/** In a vector sorted by its items' leading uint64_t: the last item at or below @key, or NULL. */
#define VEC_FLOOR(vec, key)                                                                                  \
	({                                                                                                   \
		size_t below_ = count_at_or_below((vec)->items, (vec)->count, sizeof(*(vec)->items), (key)); \
		below_ ? &(vec)->items[below_ - 1] : NULL;                                                   \
	})
