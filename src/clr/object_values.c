#include "clr/object_values.h"

#include "model/known_types.h"

static void list_safe_fields(struct values_plan *plan, const struct snapshot *snapshot, const struct type *type)
{
	VEC_FOR_EACH (field, &type->fields) {
		struct safe_field safe = { .offset = field->offset, .size = value_kind_size(field->kind) };
		if (known_field_is_safe(&snapshot->types, type, field) &&
		    values_locate_field(type, field, &safe.position))
			safe_field_vec_push(&plan->safe, safe);
	}
}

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

void values_plan_init(struct values_plan *plan, const struct snapshot *snapshot, const struct type *type)
{
	*plan = (struct values_plan){
		.layout = values_layout_of(type),
		.data_offset = type->shape == SHAPE_STRING ? STRING_CHARACTERS_AT : type_data_offset(type),
		.component_size = type->component_size,
		.method = VALUES_HASHED,
	};
	if (snapshot->redacted) {
		plan->method = VALUES_REDACTED;
		if (type->shape == SHAPE_OBJECT)
			list_safe_fields(plan, snapshot, type);
	} else if (type->shape == SHAPE_OBJECT) {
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
	safe_field_vec_deinit(&plan->safe);
}
