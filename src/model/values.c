#include "model/values.h"

#include "base/reader.h"
#include "model/known_types.h"

static bool holds_primitives(const struct type *array)
{
	return !array->fields.count || !*array->fields.items[0].name;
}

struct values_layout values_layout_of(const struct type *type)
{
	if (type->flags & TYPE_BARE)
		return (struct values_layout){ 0 };
	uint32_t reference_bytes = (uint32_t)type->references.count * WORD_SIZE;
	if (type->shape == SHAPE_OBJECT)
		return (struct values_layout){ type->base_size - 2 * WORD_SIZE - reference_bytes, 0 };
	if (type->shape == SHAPE_STRING)
		return (struct values_layout){ VALUES_HASH_SIZE, type->component_size };
	if (reference_bytes)
		return (struct values_layout){ 0, type->component_size - reference_bytes };
	return (struct values_layout){ VALUES_HASH_SIZE, holds_primitives(type) ? 0 : type->component_size };
}

bool values_locate_field(const struct type *type, const struct field *field, uint32_t *ret)
{
	uint32_t size = value_kind_size(field->kind);
	if (!size || field->kind == VALUE_REFERENCE || type->shape == SHAPE_STRING)
		return false;
	*ret = field->offset - (type->shape == SHAPE_OBJECT ? WORD_SIZE : 0);
	VEC_FOR_EACH (reference, &type->references) {
		if (*reference >= field->offset + size)
			break;
		if (*reference + WORD_SIZE > field->offset)
			return false;
		*ret -= WORD_SIZE;
	}
	return true;
}

static struct reader values_of(const struct snapshot *snapshot, uint32_t node)
{
	const struct graph *graph = &snapshot->graph;
	uint64_t start = graph_span_of(graph, node)->values_start + graph->value_offset[node];
	struct values_layout layout = values_layout_of(snapshot_type_of(snapshot, node));
	return reader_over(graph->values + start, values_size(layout, graph->length[node]));
}

bool values_read_field(const struct snapshot *snapshot, uint32_t node, const struct field *field, uint32_t element,
		       uint64_t *ret)
{
	if (snapshot->redacted && !known_field_is_safe(&snapshot->types, snapshot_type_of(snapshot, node), field))
		return false;
	return values_read_safe_field(snapshot, node, field, element, ret);
}

bool values_read_safe_field(const struct snapshot *snapshot, uint32_t node, const struct field *field, uint32_t element,
			    uint64_t *ret)
{
	const struct type *type = snapshot_type_of(snapshot, node);
	uint32_t position = 0;
	if (!values_locate_field(type, field, &position))
		return false;

	struct reader values = values_of(snapshot, node);
	struct values_layout layout = values_layout_of(type);
	uint64_t start = 0;
	if (type->shape == SHAPE_ARRAY)
		start = layout.fixed + (uint64_t)element * layout.per_element;
	reader_seek(&values, start + position);
	unsigned size = value_kind_size(field->kind);
	*ret = 0;
	reader_copy(&values, ret, size);
	bool is_signed = field->kind == VALUE_I8 || field->kind == VALUE_I16 || field->kind == VALUE_I32;
	if (is_signed && *ret >> (8 * size - 1))
		*ret |= UINT64_MAX << (8 * size);
	return !values.failed;
}

bool values_read_string(const struct snapshot *snapshot, uint32_t node, struct buffer *text)
{
	const struct type *type = snapshot_type_of(snapshot, node);
	if (snapshot->redacted || type->shape != SHAPE_STRING || type->flags & TYPE_BARE)
		return false;
	struct reader values = values_of(snapshot, node);
	reader_seek(&values, VALUES_HASH_SIZE);
	size_t units = reader_left(&values) / 2;
	buffer_append_utf16(text, reader_bytes(&values, units * 2), units);
	return true;
}

bool values_read_hash(const struct snapshot *snapshot, uint32_t node, uint64_t *ret)
{
	const struct type *type = snapshot_type_of(snapshot, node);
	if (snapshot->redacted || type->shape == SHAPE_OBJECT || type->references.count || type->flags & TYPE_BARE)
		return false;
	*ret = values_hash_at(values_of(snapshot, node).data, values_layout_of(type), snapshot->graph.length[node]);
	return true;
}

uint32_t values_follow_field(const struct snapshot *snapshot, uint32_t node, const struct field *field)
{
	const struct graph *graph = &snapshot->graph;
	for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++)
		if ((uint64_t)graph->edge_slot[edge] * WORD_SIZE == field->offset)
			return graph->edge_target[edge];
	return NODE_NONE;
}

uint32_t values_follow_named(const struct snapshot *snapshot, uint32_t node, const char *name)
{
	const struct field *field = node == NODE_NONE ? NULL : type_find_field(snapshot_type_of(snapshot, node), name);
	return field ? values_follow_field(snapshot, node, field) : NODE_NONE;
}
