// The tables `refs` and `roots`.
#include "query/sql/table.h"

enum reference_column {
	REFERENCE_FROM_ID,
	REFERENCE_FROM_TYPE,
	REFERENCE_FIELD,
	REFERENCE_ELEMENT,
	REFERENCE_TO_ID,
	REFERENCE_TO_TYPE,
};

static struct error *find_target(struct sql_data *data, sqlite3_value *value, struct sql_items *ret)
{
	TRY(sql_data_index(data, EDGES_BY_TARGET));
	return sql_find_object(data, value, ret);
}

static struct error *find_targets_of_type(struct sql_data *data, sqlite3_value *value, struct sql_items *ret)
{
	TRY(sql_data_index(data, EDGES_BY_TARGET));
	return sql_find_objects_of_type(data, value, ret);
}

static const struct sql_column reference_columns[] = {
	[REFERENCE_FROM_ID] = { "from_id", SQL_INTEGER, 0, sql_find_object, 3 },
	[REFERENCE_FROM_TYPE] = { "from_type", SQL_TEXT, 0, sql_find_objects_of_type, 30000 },
	[REFERENCE_FIELD] = { .name = "field", .type = SQL_TEXT, .needs = PART_SLOTS },
	[REFERENCE_ELEMENT] = { .name = "element", .needs = PART_SLOTS },
	[REFERENCE_TO_ID] = { "to_id", SQL_INTEGER, 0, find_target, 4 },
	[REFERENCE_TO_TYPE] = { "to_type", SQL_TEXT, 0, find_targets_of_type, 40000 },
};

/** Whether the row's item is the object that is referred to, and not the one that refers. */
static bool is_incoming(const struct sql_row *row)
{
	return row->found_by == REFERENCE_TO_ID || row->found_by == REFERENCE_TO_TYPE;
}

static uint32_t count_references(const struct sql_data *data, const struct sql_row *row)
{
	const uint32_t *start =
		is_incoming(row) ? data->indexes[EDGES_BY_TARGET].start : data->snapshot->graph.edge_start;
	return start[row->item + 1] - start[row->item];
}

static int64_t edge_of(const struct sql_data *data, const struct sql_row *row)
{
	const struct sql_index *incoming = &data->indexes[EDGES_BY_TARGET];
	return is_incoming(row) ? incoming->items[incoming->start[row->item] + row->part]
				: data->snapshot->graph.edge_start[row->item] + row->part;
}

static uint32_t referrer_of(const struct sql_data *data, const struct sql_row *row)
{
	return is_incoming(row) ? sql_data_referrer(data, edge_of(data, row)) : row->item;
}

static void read_place(struct sql_data *data, const struct sql_row *row, int column, sqlite3_context *cell)
{
	const struct snapshot *snapshot = data->snapshot;
	const struct type *type = snapshot_type_of(snapshot, referrer_of(data, row));
	uint32_t slot = snapshot->graph.edge_slot[edge_of(data, row)];
	if (column == REFERENCE_FIELD) {
		snapshot_describe_slot(snapshot, type, slot, false, &data->text);
		sql_give_text(cell, data);
	} else if (type->shape == SHAPE_ARRAY && !(type->flags & TYPE_BARE) && !snapshot_slot_label(snapshot, slot)) {
		sqlite3_result_int64(cell, type_place_reference(type, slot).element);
	}
}

static void read_reference(struct sql_data *data, const struct sql_row *row, int column, sqlite3_context *cell)
{
	const struct snapshot *snapshot = data->snapshot;
	switch ((enum reference_column)column) {
	case REFERENCE_FROM_ID:
		return sql_give_key(cell, referrer_of(data, row));
	case REFERENCE_FROM_TYPE:
		return sql_give_name(cell, snapshot_type_of(snapshot, referrer_of(data, row))->name);
	case REFERENCE_FIELD:
	case REFERENCE_ELEMENT:
		return read_place(data, row, column, cell);
	case REFERENCE_TO_ID:
		return sql_give_key(cell, snapshot->graph.edge_target[edge_of(data, row)]);
	case REFERENCE_TO_TYPE:
		return sql_give_name(cell,
				     snapshot_type_of(snapshot, snapshot->graph.edge_target[edge_of(data, row)])->name);
	}
}

const struct sql_table sql_refs = {
	.name = "refs",
	TABLE_COLUMNS(reference_columns),
	.needs = NEED_HEAP,
	.typical_rows = 30000000,
	.count_items = sql_count_objects,
	.read = read_reference,
	.count_parts = count_references,
	.identify = edge_of,
};

static size_t count_roots(const struct sql_data *data)
{
	return data->snapshot->roots.count;
}

static struct error *find_roots_of_object(struct sql_data *data, sqlite3_value *value, struct sql_items *ret)
{
	return sql_find_in_index(data, ROOTS_BY_OBJECT, value, ret);
}

enum root_column {
	AT_OBJECT_ID,
	AT_KIND,
	AT_NAME,
	AT_THREAD,
	AT_FRAMEWORK,
};

static const struct sql_column root_columns[] = {
	[AT_OBJECT_ID] = { "object_id", SQL_INTEGER, 0, find_roots_of_object, 1 },
	[AT_KIND] = { .name = "kind", .type = SQL_TEXT },
	[AT_NAME] = { .name = "name", .type = SQL_TEXT },
	[AT_THREAD] = { .name = "thread" },
	[AT_FRAMEWORK] = { .name = "framework" },
};

static void read_root(struct sql_data *data, const struct sql_row *row, int column, sqlite3_context *cell)
{
	static const char *const kinds[ROOT_KIND_COUNT] = {
		[ROOT_STATIC] = "static",
		[ROOT_THREAD_STATIC] = "thread-static",
		[ROOT_HANDLE] = "handle",
		[ROOT_FINALIZATION_QUEUE] = "finalization-queue",
		[ROOT_LOCAL] = "local",
		[ROOT_RUNTIME] = "runtime",
		[ROOT_CONSERVATIVE] = "conservative",
	};
	const struct root *root = &data->snapshot->roots.items[row->item];
	switch ((enum root_column)column) {
	case AT_OBJECT_ID:
		return sql_give_key(cell, root->node);
	case AT_KIND:
		return sql_give_name(cell, kinds[root->kind]);
	case AT_NAME:
		return sql_give_name(cell, root->name);
	case AT_THREAD:
		return sql_give_key(cell, root->thread_id ?: KEY_NONE);
	case AT_FRAMEWORK:
		return sqlite3_result_int(cell, root->in_framework);
	}
}

const struct sql_table sql_roots = {
	.name = "roots",
	TABLE_COLUMNS(root_columns),
	.needs = NEED_HEAP,
	.typical_rows = 5000,
	.count_items = count_roots,
	.read = read_root,
};
