#include "query/value_text.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "model/known_types.h"
#include "model/values.h"

const char *value_kind_type_name(enum value_kind kind)
{
	static const char *const names[VALUE_KIND_COUNT] = {
		[VALUE_BOOL] = "System.Boolean",   [VALUE_CHAR] = "System.Char",  [VALUE_I8] = "System.SByte",
		[VALUE_U8] = "System.Byte",        [VALUE_I16] = "System.Int16",  [VALUE_U16] = "System.UInt16",
		[VALUE_I32] = "System.Int32",      [VALUE_U32] = "System.UInt32", [VALUE_I64] = "System.Int64",
		[VALUE_U64] = "System.UInt64",     [VALUE_F32] = "System.Single", [VALUE_F64] = "System.Double",
		[VALUE_POINTER] = "System.IntPtr",
	};
	return names[kind];
}

/** With the fewest digits that read back as the same number. */
static void append_real(struct buffer *text, uint64_t bits, bool is_single)
{
	float single = 0;
	double value = 0;
	memcpy(&single, &bits, sizeof(single));
	memcpy(&value, &bits, sizeof(value));
	if (is_single)
		value = single;
	if (!isfinite(value)) {
		buffer_append_text(text, isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
		return;
	}
	char digits[32];
	for (int precision = is_single ? FLT_DIG : DBL_DIG; precision <= DBL_DECIMAL_DIG; precision++) {
		snprintf(digits, sizeof(digits), "%.*g", precision, value);
		if (is_single ? strtof(digits, NULL) == single : strtod(digits, NULL) == value)
			break;
	}
	buffer_append_text(text, digits);
}

static void append_bits(struct buffer *text, enum value_kind kind, uint64_t bits)
{
	switch (kind) {
	case VALUE_BOOL:
		buffer_append_text(text, bits ? "true" : "false");
		break;
	case VALUE_CHAR:
		if (!bits || (bits & 0xf800) == 0xd800) // UTF-8 text can hold neither
			buffer_printf(text, "\\u%04" PRIx64, bits);
		else
			buffer_append_utf16(text, &bits, 1);
		break;
	case VALUE_F32:
	case VALUE_F64:
		append_real(text, bits, kind == VALUE_F32);
		break;
	case VALUE_POINTER:
		buffer_printf(text, "0x%" PRIx64, bits);
		break;
	case VALUE_U64:
		buffer_printf(text, "%" PRIu64, bits);
		break;
	default:
		buffer_printf(text, "%" PRId64, (int64_t)bits);
	}
}

bool value_append_field(struct buffer *text, const struct snapshot *snapshot, uint32_t node, const struct field *field,
			uint32_t element, bool show_secrets)
{
	const struct type *type = snapshot_type_of(snapshot, node);
	uint64_t bits = 0;
	if (!(show_secrets || known_field_is_safe(&snapshot->types, type, field)) ||
	    !values_read_field(snapshot, node, field, element, &bits))
		return false;
	const char *method = known_field_is_code_pointer(type, field) ? snapshot_code_name(snapshot, bits) : NULL;
	if (method)
		buffer_append_text(text, method);
	else
		append_bits(text, field->kind, bits);
	return true;
}

bool value_append_object(struct buffer *text, const struct snapshot *snapshot, uint32_t node)
{
	const struct type *type = snapshot_type_of(snapshot, node);
	if (type->shape != SHAPE_OBJECT || type->fields.count != 1)
		return values_read_string(snapshot, node, text);
	const struct field *field = type->fields.items;
	const char *primitive = value_kind_type_name(field->kind);
	return primitive && strcmp(primitive, type->name) == 0 &&
	       value_append_field(text, snapshot, node, field, 0, true);
}

void value_append_quoted(struct buffer *text, const struct snapshot *snapshot, uint32_t node, const char *value)
{
	if (snapshot_type_of(snapshot, node)->shape == SHAPE_STRING)
		buffer_printf(text, "\"%s\"%s", value,
			      snapshot->graph.length[node] > VALUES_KEPT_ELEMENTS ? "..." : "");
	else
		buffer_append_text(text, value);
}
