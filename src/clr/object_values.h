// Extracts from an object what model/values.h says a snapshot keeps of it.
#pragma once

#include "base/hash.h"
#include "model/values.h"

#define STRING_CHARACTERS_AT 12

/** How to extract the values of one type. */
struct values_plan {
	struct values_layout layout;
	uint32_t data_offset, component_size;
	enum values_method {
		VALUES_OF_OBJECT,
		VALUES_OF_ELEMENTS, // structs with references
		VALUES_HASHED,
	} method;
	struct u32_vec words; // the offsets of those that are no references, in the object or an element
};

void values_plan_init(struct values_plan *plan, const struct type *type);
void values_plan_deinit(struct values_plan *plan);

static inline uint8_t *values_copy_words(const struct values_plan *plan, const uint8_t *from, uint8_t *to)
{
	for (size_t i = 0; i < plan->words.count; i++, to += WORD_SIZE)
		memcpy(to, from + plan->words.items[i], WORD_SIZE);
	return to;
}

static inline void values_extract(const struct values_plan *plan, const uint8_t *object, uint32_t length,
				  struct buffer *values)
{
	uint64_t size = values_size(plan->layout, length);
	uint8_t *to = buffer_reserve(values, size);
	values->size += size;
	const uint8_t *elements = object + plan->data_offset;
	if (plan->method == VALUES_OF_OBJECT) {
		values_copy_words(plan, object, to);
	} else if (plan->method == VALUES_HASHED) {
		uint64_t hash = values_are_whole(plan->layout, length)
					? 0
					: hash_bytes(elements, (uint64_t)length * plan->component_size);
		memcpy(to, &hash, VALUES_HASH_SIZE);
		memcpy(to + VALUES_HASH_SIZE, elements, size - VALUES_HASH_SIZE);
	} else {
		for (const uint8_t *end = to + size; to < end; elements += plan->component_size)
			to = values_copy_words(plan, elements, to);
	}
}
