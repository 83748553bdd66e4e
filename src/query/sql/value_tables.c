// The tables `strings` and `fields`.
#include <math.h>

#include "base/bitset.h"
#include "model/known_types.h"
#include "model/values.h"
#include "query/sql/table.h"
#include "query/value_text.h"

enum string_column {
	STRING_ID,
	STRING_ADDRESS,
	STRING_BYTES,
	STRING_LENGTH,
	STRING_LIVE,
	STRING_HASH,
	STRING_VALUE,
};

static const struct sql_column string_columns[] = {
	[STRING_ID] = { "id", SQL_INTEGER, 0, sql_find_object, 1 },
	[STRING_ADDRESS] = { "address", SQL_ADDRESS, PART_ADDRESSES, sql_find_address, 1 },
	[STRING_BYTES] = { .name = "bytes" },
	[STRING_LENGTH] = { .name = "length" },
	[STRING_LIVE] = { .name = "live", .needs = NEED_LIVE },
	[STRING_HASH] = { .name = "hash", .needs = PART_VALUES },
	[STRING_VALUE] = { .name = "value", .type = SQL_TEXT, .needs = PART_VALUES },
};

static uint32_t count_if_string(const struct sql_data *data, const struct sql_row *row)
{
	return snapshot_type_of(data->snapshot, row->item)->shape == SHAPE_STRING;
}

static void read_string(struct sql_data *data, const struct sql_row *row, int column, sqlite3_context *cell)
{
	const struct snapshot *snapshot = data->snapshot;
	uint32_t node = row->item;
	uint64_t hash = 0;
	switch ((enum string_column)column) {
	case STRING_ID:
		return sql_give_key(cell, node);
	case STRING_ADDRESS:
		return sql_give_address(cell, graph_address(&snapshot->graph, node));
	case STRING_BYTES:
		return sqlite3_result_int64(cell, snapshot_size_of(snapshot, node));
	case STRING_LENGTH:
		return sqlite3_result_int64(cell, snapshot->graph.length[node]);
	case STRING_LIVE:
		return sqlite3_result_int(cell, bitset_has(data->live, node));
	case STRING_HASH:
		if (values_read_hash(snapshot, node, &hash))
			return sqlite3_result_int64(cell, (sqlite3_int64)hash);
		break;
	case STRING_VALUE:
		if (!data->show_values || !values_read_string(snapshot, node, &data->text))
			break;
		data->cut_a_string |= snapshot->graph.length[node] > VALUES_KEPT_ELEMENTS;
		return sql_give_text(cell, data);
	}
	data->hid_a_value = true;
}

const struct sql_table sql_strings = {
	.name = "strings",
	TABLE_COLUMNS(string_columns),
	.needs = NEED_HEAP | NEED_LAYOUTS,
	.typical_rows = 3000000,
	.count_items = sql_count_objects,
	.read = read_string,
	.count_parts = count_if_string,
};

enum field_column {
	FIELD_OBJECT_ID,
	FIELD_OBJECT_TYPE,
	FIELD_NAME,
	FIELD_TYPE,
	FIELD_ELEMENT,
	FIELD_VALUE,
};

static const struct sql_column field_columns[] = {
	[FIELD_OBJECT_ID] = { "object_id", SQL_INTEGER, 0, sql_find_object, 4 },
	[FIELD_OBJECT_TYPE] = { "object_type", SQL_TEXT, 0, sql_find_objects_of_type, 40000 },
	[FIELD_NAME] = { .name = "name", .type = SQL_TEXT },
	[FIELD_TYPE] = { .name = "type", .type = SQL_TEXT },
	[FIELD_ELEMENT] = { .name = "element" },
	[FIELD_VALUE] = { .name = "value", .type = SQL_ANY, .needs = PART_VALUES },
};

/** An array of structs has each field once for each element that the snapshot kept. */
static uint32_t count_fields(const struct sql_data *data, const struct sql_row *row)
{
	const struct type *type = snapshot_type_of(data->snapshot, row->item);
	if (type->shape == SHAPE_OBJECT)
		return type->fields.count;
	if (type->shape == SHAPE_STRING || !values_layout_of(type).per_element)
		return 0;
	return type->fields.count * MIN(data->snapshot->graph.length[row->item], VALUES_KEPT_ELEMENTS);
}

static bool is_value(struct sql_data *data, const struct sql_row *row)
{
	const struct field_vec *fields = &snapshot_type_of(data->snapshot, row->item)->fields;
	return fields->items[row->part % fields->count].kind != VALUE_REFERENCE;
}

/** What SQLite has no number for is text, as `object` shows it. */
static void read_value(struct sql_data *data, uint32_t node, const struct field *field, uint32_t element,
		       sqlite3_context *cell)
{
	const struct snapshot *snapshot = data->snapshot;
	const struct type *type = snapshot_type_of(snapshot, node);
	if ((!data->show_values || snapshot->redacted) && !known_field_is_safe(&snapshot->types, type, field)) {
		data->hid_a_value = true;
		return;
	}
	data->cut_an_array |= type->shape == SHAPE_ARRAY && snapshot->graph.length[node] > VALUES_KEPT_ELEMENTS;
	uint64_t bits = 0;
	if (!values_read_safe_field(snapshot, node, field, element, &bits))
		return;
	bool is_real = field->kind == VALUE_F32 || field->kind == VALUE_F64;
	bool is_text = field->kind == VALUE_CHAR || field->kind == VALUE_POINTER ||
		       (field->kind == VALUE_U64 && bits > INT64_MAX);
	if (!is_real && !is_text)
		return sqlite3_result_int64(cell, field->kind == VALUE_BOOL ? bits != 0 : (sqlite3_int64)bits);

	// A float goes by way of its shortest digits, so that 0.1f equals 0.1.
	value_append_field(&data->text, snapshot, node, field, element, true);
	double real = is_real ? strtod(buffer_text(&data->text), NULL) : NAN;
	if (!isfinite(real))
		return sql_give_text(cell, data);
	data->text.size = 0;
	sqlite3_result_double(cell, real);
}

static void read_field(struct sql_data *data, const struct sql_row *row, int column, sqlite3_context *cell)
{
	const struct type *type = snapshot_type_of(data->snapshot, row->item);
	const struct field *field = &type->fields.items[row->part % type->fields.count];
	uint32_t element = row->part / type->fields.count;
	switch ((enum field_column)column) {
	case FIELD_OBJECT_ID:
		return sql_give_key(cell, row->item);
	case FIELD_OBJECT_TYPE:
		return sql_give_name(cell, type->name);
	case FIELD_NAME:
		return sql_give_name(cell, field->name);
	case FIELD_ELEMENT:
		return sql_give_key(cell, type->shape == SHAPE_ARRAY ? element : KEY_NONE);
	case FIELD_TYPE:
		return sql_give_name(cell, value_kind_type_name(field->kind) ?: "(struct)");
	case FIELD_VALUE:
		return read_value(data, row->item, field, element, cell);
	}
}

const struct sql_table sql_fields = {
	.name = "fields",
	TABLE_COLUMNS(field_columns),
	.needs = NEED_HEAP | NEED_LAYOUTS,
	.typical_rows = 40000000,
	.count_items = sql_count_objects,
	.read = read_field,
	.count_parts = count_fields,
	.has_row = is_value,
};
