// The tables `objects` and `types`.
#include "analysis/type_name.h"
#include "base/bitset.h"
#include "query/sql/table.h"

size_t sql_count_objects(const struct sql_data *data)
{
	return data->snapshot->graph.node_count;
}

struct error *sql_find_object(struct sql_data *data, sqlite3_value *value, struct sql_items *ret)
{
	*ret = sql_one_item(sql_key_of(value, sql_count_objects(data)));
	return NULL;
}

struct error *sql_find_address(struct sql_data *data, sqlite3_value *value, struct sql_items *ret)
{
	uint64_t address = 0;
	if (sql_address_parse(value, &address))
		*ret = sql_one_item(graph_node_at(&data->snapshot->graph, address));
	return NULL;
}

static size_t count_types(const struct sql_data *data)
{
	return data->snapshot->types.count;
}

static const char *name_at_rank(const struct sql_data *data, uint32_t rank)
{
	return data->snapshot->types.items[data->types_by_name[rank]].name;
}

static struct error *find_types_named(struct sql_data *data, sqlite3_value *value, struct sql_items *ret)
{
	const char *name = (const char *)sqlite3_value_text(value);
	if (!name)
		return NULL;
	uint32_t first = 0;
	for (uint32_t end = count_types(data); first < end;) {
		uint32_t middle = first + (end - first) / 2;
		if (strcmp(name_at_rank(data, middle), name) < 0)
			first = middle + 1;
		else
			end = middle;
	}
	*ret = (struct sql_items){ data->types_by_name, first, first };
	while (ret->end < count_types(data) && strcmp(name_at_rank(data, ret->end), name) == 0)
		ret->end++;
	return NULL;
}

static struct error *find_objects_of_ranks(struct sql_data *data, uint32_t first, uint32_t end, struct sql_items *ret)
{
	TRY(sql_data_index(data, OBJECTS_BY_TYPE_RANK));
	const struct sql_index *index = &data->indexes[OBJECTS_BY_TYPE_RANK];
	*ret = (struct sql_items){ index->items, index->start[first], index->start[end] };
	return NULL;
}

struct error *sql_find_objects_of_type(struct sql_data *data, sqlite3_value *value, struct sql_items *ret)
{
	struct sql_items ranks = { 0 };
	TRY(find_types_named(data, value, &ranks));
	return find_objects_of_ranks(data, ranks.at, ranks.end, ret);
}

static struct error *find_objects_of_type_id(struct sql_data *data, sqlite3_value *value, struct sql_items *ret)
{
	uint32_t type = sql_key_of(value, count_types(data));
	return type == KEY_NONE ? NULL
				: find_objects_of_ranks(data, data->type_rank[type], data->type_rank[type] + 1, ret);
}

static struct error *find_dominated(struct sql_data *data, sqlite3_value *value, struct sql_items *ret)
{
	return sql_find_in_index(data, OBJECTS_BY_DOMINATOR, value, ret);
}

static struct error *find_objects_of_stack(struct sql_data *data, sqlite3_value *value, struct sql_items *ret)
{
	return sql_find_in_index(data, OBJECTS_BY_STACK, value, ret);
}

enum object_column {
	OBJECT_ID,
	OBJECT_ADDRESS,
	OBJECT_TYPE,
	OBJECT_TYPE_ID,
	OBJECT_BYTES,
	OBJECT_LENGTH,
	OBJECT_GENERATION,
	OBJECT_LIVE,
	OBJECT_RETAINED,
	OBJECT_RETAINED_OBJECTS,
	OBJECT_DOMINATOR_ID,
	OBJECT_STACK_ID,
	OBJECT_ALLOCATED_BY,
};

static const struct sql_column object_columns[] = {
	[OBJECT_ID] = { "id", SQL_INTEGER, 0, sql_find_object, 1 },
	[OBJECT_ADDRESS] = { "address", SQL_ADDRESS, PART_ADDRESSES, sql_find_address, 1 },
	[OBJECT_TYPE] = { "type", SQL_TEXT, 0, sql_find_objects_of_type, 10000 },
	[OBJECT_TYPE_ID] = { "type_id", SQL_INTEGER, 0, find_objects_of_type_id, 5000 },
	[OBJECT_BYTES] = { .name = "bytes" },
	[OBJECT_LENGTH] = { .name = "length", .needs = NEED_LENGTHS },
	[OBJECT_GENERATION] = { .name = "generation", .type = SQL_TEXT, .needs = NEED_GENERATIONS },
	[OBJECT_LIVE] = { .name = "live", .needs = NEED_LIVE },
	[OBJECT_RETAINED] = { .name = "retained", .needs = NEED_DOMINATORS },
	[OBJECT_RETAINED_OBJECTS] = { .name = "retained_objects", .needs = NEED_DOMINATORS },
	[OBJECT_DOMINATOR_ID] = { "dominator_id", SQL_INTEGER, NEED_DOMINATORS, find_dominated, 4 },
	[OBJECT_STACK_ID] = { "stack_id", SQL_INTEGER, PART_ORIGINS, find_objects_of_stack, 1000 },
	[OBJECT_ALLOCATED_BY] = { .name = "allocated_by", .type = SQL_TEXT, .needs = PART_ORIGINS },
};

static void read_origin(const struct sql_data *data, uint32_t node, int column, sqlite3_context *cell)
{
	uint32_t origin = sql_data_origin_of(data, node);
	if (origin == KEY_NONE)
		return;
	if (column == OBJECT_STACK_ID)
		sql_give_key(cell, data->origin_stacks[origin]);
	else
		sql_give_name(cell, stack_own_frame(data->stacks, data->origin_stacks[origin])->function);
}

static void read_object(struct sql_data *data, const struct sql_row *row, int column, sqlite3_context *cell)
{
	const struct snapshot *snapshot = data->snapshot;
	const struct graph *graph = &snapshot->graph;
	uint32_t node = row->item, position = 0;
	switch ((enum object_column)column) {
	case OBJECT_ID:
		return sql_give_key(cell, node);
	case OBJECT_ADDRESS:
		return sql_give_address(cell, graph_address(graph, node));
	case OBJECT_TYPE:
		return sql_give_name(cell, snapshot_type_of(snapshot, node)->name);
	case OBJECT_TYPE_ID:
		return sql_give_key(cell, graph->type[node]);
	case OBJECT_BYTES:
		return sqlite3_result_int64(cell,
					    snapshot_size_of(snapshot, node) / snapshot_weight_of(snapshot, node));
	case OBJECT_LENGTH:
		if (snapshot_type_of(snapshot, node)->shape != SHAPE_OBJECT && !snapshot->bare)
			sqlite3_result_int64(cell, graph->length[node]);
		return;
	case OBJECT_GENERATION:
		return sql_give_name(cell, generation_name(graph_span_of(graph, node)->generation));
	case OBJECT_LIVE:
		return sqlite3_result_int(cell, bitset_has(data->live, node));
	case OBJECT_RETAINED:
		position = data->position[node];
		return sqlite3_result_int64(cell, position ? dominator_tree_retained(&data->tree, position) : 0);
	case OBJECT_RETAINED_OBJECTS:
		position = data->position[node];
		return sqlite3_result_int64(cell, position ? data->tree.end[position] - position : 0);
	case OBJECT_DOMINATOR_ID:
		return sql_give_key(cell, data->dominator[node]);
	case OBJECT_STACK_ID:
	case OBJECT_ALLOCATED_BY:
		return read_origin(data, node, column, cell);
	}
}

const struct sql_table sql_objects = {
	.name = "objects",
	TABLE_COLUMNS(object_columns),
	.needs = NEED_HEAP,
	.typical_rows = 10000000,
	.count_items = sql_count_objects,
	.read = read_object,
};

static struct error *find_type(struct sql_data *data, sqlite3_value *value, struct sql_items *ret)
{
	*ret = sql_one_item(sql_key_of(value, count_types(data)));
	return NULL;
}

enum type_column {
	AT_ID,
	AT_NAME,
	AT_NAMESPACE,
	AT_ASSEMBLY,
	AT_BASE_ID,
	AT_FRAMEWORK,
	AT_FINALIZABLE,
	AT_COUNT,
	AT_BYTES,
	AT_RETAINED,
	AT_DEAD_COUNT,
	AT_DEAD_BYTES,
};

static const struct sql_column type_columns[] = {
	[AT_ID] = { "id", SQL_INTEGER, 0, find_type, 1 },
	[AT_NAME] = { "name", SQL_TEXT, 0, find_types_named, 1 },
	[AT_NAMESPACE] = { .name = "namespace", .type = SQL_TEXT },
	[AT_ASSEMBLY] = { .name = "assembly", .type = SQL_TEXT },
	[AT_BASE_ID] = { .name = "base_id" },
	[AT_FRAMEWORK] = { .name = "framework" },
	[AT_FINALIZABLE] = { .name = "finalizable" },
	[AT_COUNT] = { .name = "count", .needs = NEED_TYPE_COUNTS },
	[AT_BYTES] = { .name = "bytes", .needs = NEED_TYPE_COUNTS },
	[AT_RETAINED] = { .name = "retained", .needs = NEED_TYPE_RETAINED },
	[AT_DEAD_COUNT] = { .name = "dead_count", .needs = NEED_TYPE_COUNTS | NEED_DEAD },
	[AT_DEAD_BYTES] = { .name = "dead_bytes", .needs = NEED_TYPE_COUNTS | NEED_DEAD },
};

static void read_type(struct sql_data *data, const struct sql_row *row, int column, sqlite3_context *cell)
{
	const struct type *type = &data->snapshot->types.items[row->item];
	const struct type_totals *totals = &data->type_totals[row->item];
	switch ((enum type_column)column) {
	case AT_ID:
		return sql_give_key(cell, row->item);
	case AT_NAME:
		return sql_give_name(cell, type->name);
	case AT_NAMESPACE:
		return sqlite3_result_text(cell, type->name, (int)type_name_namespace_length(type->name),
					   SQLITE_STATIC);
	case AT_ASSEMBLY:
		return sql_give_name(cell, type->assembly);
	case AT_BASE_ID:
		return sql_give_key(cell, type->parent);
	case AT_FRAMEWORK:
		return sqlite3_result_int(cell, !!(type->flags & TYPE_FRAMEWORK));
	case AT_FINALIZABLE:
		if (!(type->flags & TYPE_BARE))
			sqlite3_result_int(cell, !!(type->flags & TYPE_FINALIZABLE));
		return;
	case AT_COUNT:
		return sqlite3_result_int64(cell, totals->count);
	case AT_BYTES:
		return sqlite3_result_int64(cell, totals->bytes);
	case AT_RETAINED:
		return sqlite3_result_int64(cell, totals->retained.bytes);
	case AT_DEAD_COUNT:
		return sqlite3_result_int64(cell, totals->dead_count);
	case AT_DEAD_BYTES:
		return sqlite3_result_int64(cell, totals->dead_bytes);
	}
}

const struct sql_table sql_types = {
	.name = "types",
	TABLE_COLUMNS(type_columns),
	.needs = NEED_HEAP,
	.typical_rows = 1000,
	.count_items = count_types,
	.read = read_type,
};
