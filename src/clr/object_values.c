#include "clr/object_values.h"

static void list_words(struct values_plan *plan, const struct type *type, uint32_t start, uint32_t end)
{
	size_t reference = 0;
	for (uint32_t offset = start; offset < end; offset += WORD_SIZE) {
		if (reference < type->references.count && type->references.items[reference] == offset)
			reference++;
		else
			u32_vec_push(&plan->words, offset);
	}
}

void values_plan_init(struct values_plan *plan, const struct type *type)
{
	*plan = (struct values_plan){
		.layout = values_layout_of(type),
		.data_offset = type->shape == SHAPE_STRING ? STRING_CHARACTERS_AT : type_data_offset(type),
		.component_size = type->component_size,
		.method = VALUES_HASHED,
	};
	if (type->shape == SHAPE_OBJECT) {
		plan->method = VALUES_OF_OBJECT;
		list_words(plan, type, WORD_SIZE, type->base_size - WORD_SIZE);
	} else if (type->references.count) {
		plan->method = VALUES_OF_ELEMENTS;
		list_words(plan, type, 0, type->component_size);
	}
}

void values_plan_deinit(struct values_plan *plan)
{
	u32_vec_deinit(&plan->words);
}
