#include "model/type.h"

#define MAX_COMPONENT_SIZE UINT16_MAX
#define MAX_WEIGHT ((uint32_t)1 << 20)

unsigned value_kind_size(enum value_kind kind)
{
	static const uint8_t sizes[VALUE_KIND_COUNT] = {
		[VALUE_REFERENCE] = WORD_SIZE,
		[VALUE_BOOL] = 1,
		[VALUE_CHAR] = 2,
		[VALUE_I8] = 1,
		[VALUE_U8] = 1,
		[VALUE_I16] = 2,
		[VALUE_U16] = 2,
		[VALUE_I32] = 4,
		[VALUE_U32] = 4,
		[VALUE_I64] = 8,
		[VALUE_U64] = 8,
		[VALUE_F32] = 4,
		[VALUE_F64] = 8,
		[VALUE_POINTER] = WORD_SIZE,
	};
	return sizes[kind];
}

void type_deinit(struct type *type)
{
	field_vec_deinit(&type->fields);
	u32_vec_deinit(&type->references);
}

const struct field *type_find_field(const struct type *type, const char *name)
{
	VEC_FOR_EACH (field, &type->fields)
		if (strcmp(field->name, name) == 0)
			return field;
	return NULL;
}

struct reference_place type_place_reference(const struct type *type, uint32_t word)
{
	struct reference_place place = { 0 };
	uint64_t offset = (uint64_t)word * WORD_SIZE;
	if (type->shape == SHAPE_ARRAY && offset >= type_data_offset(type)) {
		offset -= type_data_offset(type);
		place.element = (uint32_t)(offset / type->component_size);
		offset %= type->component_size;
	}
	VEC_FOR_EACH (field, &type->fields) {
		if (field->offset > offset)
			break;
		if (field->kind == VALUE_REFERENCE || field->kind == VALUE_OPAQUE)
			place.field = field;
	}
	place.past_field = (uint32_t)(offset - (place.field ? place.field->offset : 0));
	return place;
}

void type_describe_reference(const struct type *type, uint32_t word, bool with_index, struct buffer *text)
{
	if (type->flags & TYPE_BARE) {
		buffer_append_text(text, type->shape == SHAPE_ARRAY ? "[]" : "");
		return;
	}
	struct reference_place place = type_place_reference(type, word);
	const char *name = place.field ? place.field->name : "";
	bool in_array = type->shape == SHAPE_ARRAY;
	if (in_array && with_index)
		buffer_printf(text, "[%u]", place.element);
	else if (in_array)
		buffer_append_text(text, "[]");
	if (in_array && *name)
		buffer_append_text(text, ".");
	buffer_append_text(text, name);
	if (place.past_field)
		buffer_printf(text, "+%u", place.past_field);
}

static bool sizes_are_sound(const struct type *type)
{
	switch (type->shape) {
	case SHAPE_OBJECT:
		return type->base_size >= 2 * WORD_SIZE && type->base_size % WORD_SIZE == 0 && !type->component_size;
	case SHAPE_STRING:
		return type->base_size >= 2 * WORD_SIZE && type->component_size == 2 && !type->references.count;
	case SHAPE_ARRAY:
		return type->base_size >= 3 * WORD_SIZE && type->component_size &&
		       type->component_size <= MAX_COMPONENT_SIZE;
	default:
		return false;
	}
}

bool type_is_sound(const struct type *type)
{
	if (type->flags & TYPE_BARE)
		return type->shape < SHAPE_COUNT && type->weight && type->weight <= MAX_WEIGHT &&
		       type->component_size && type->component_size <= WORD_SIZE && !type->fields.count &&
		       !type->references.count;
	if (!sizes_are_sound(type))
		return false;
	uint64_t start = type->shape == SHAPE_ARRAY ? 0 : WORD_SIZE;
	uint64_t end = type->shape == SHAPE_ARRAY ? type->component_size : type->base_size - WORD_SIZE;
	uint64_t least = start;
	VEC_FOR_EACH (offset, &type->references) {
		if (*offset < least || *offset % WORD_SIZE || end % WORD_SIZE || *offset >= end)
			return false;
		least = (uint64_t)*offset + WORD_SIZE;
	}
	least = start;
	VEC_FOR_EACH (field, &type->fields) {
		if (field->kind >= VALUE_KIND_COUNT || field->offset < least ||
		    (uint64_t)field->offset + value_kind_size(field->kind) > end)
			return false;
		least = field->offset;
	}
	return true;
}
