#include "query/sql/table.h"

#include <math.h>
#include <strings.h>

struct instance {
	sqlite3_vtab base;
	const struct sql_table *table;
	struct sql_data *data;
};

struct cursor {
	sqlite3_vtab_cursor base;
	const struct sql_table *table;
	struct sql_data *data;
	struct sql_items items; // those after the row's
	struct sql_row row;
	uint32_t part_count;
	bool has_ended;
};

static struct instance *instance_of(sqlite3_vtab *base)
{
	return CONTAINER_OF(base, struct instance, base);
}

static struct cursor *cursor_of(sqlite3_vtab_cursor *base)
{
	return CONTAINER_OF(base, struct cursor, base);
}

static int status_of(struct sql_data *data, struct error *error)
{
	if (!error)
		return SQLITE_OK;
	error_destroy(data->failure);
	data->failure = error;
	return SQLITE_ERROR;
}

static int connect_table(sqlite3 *database, void *prototype, int count, const char *const *words, sqlite3_vtab **ret,
			 char **message)
{
	static const char *const types[] = {
		[SQL_INTEGER] = "INTEGER",
		[SQL_REAL] = "REAL",
		[SQL_TEXT] = "TEXT",
		[SQL_ADDRESS] = ("TEXT COLLATE " ADDRESS_COLLATION),
		[SQL_ANY] = "",
	};
	(void)count, (void)words, (void)message;
	const struct sql_table *table = ((struct instance *)prototype)->table;
	AUTO(buffer_deinit) struct buffer schema = { 0 };
	for (size_t i = 0; i < table->column_count; i++)
		buffer_printf(&schema, "%s%s %s", i ? ", " : "CREATE TABLE x(", table->columns[i].name,
			      types[table->columns[i].type]);
	buffer_append_u8(&schema, ')');
	int status = sqlite3_declare_vtab(database, buffer_text(&schema));
	if (status == SQLITE_OK)
		*ret = memcpy(xcalloc(1, sizeof(struct instance)), prototype, sizeof(struct instance));
	return status;
}

static int disconnect_table(sqlite3_vtab *base)
{
	free(instance_of(base));
	return SQLITE_OK;
}

static bool can_look_up(const struct sql_table *table, sqlite3_index_info *plan, int index)
{
	const struct sqlite3_index_constraint *constraint = &plan->aConstraint[index];
	if (!constraint->usable || constraint->op != SQLITE_INDEX_CONSTRAINT_EQ || constraint->iColumn < 0)
		return false;
	const struct sql_column *column = &table->columns[constraint->iColumn];
	const char *collation = sqlite3_vtab_collation(plan, index);
	return column->lookup && (strcasecmp(collation, "BINARY") == 0 ||
				  (column->type == SQL_ADDRESS && strcasecmp(collation, ADDRESS_COLLATION) == 0));
}

/** Takes the most selective equality. SQLite checks every condition again, so a look-up may give too many rows. */
static int plan_access(sqlite3_vtab *base, sqlite3_index_info *plan)
{
	const struct sql_table *table = instance_of(base)->table;
	struct sql_data *data = instance_of(base)->data;
	data->planned |= table->needs;
	for (size_t i = 0; i < table->column_count; i++)
		data->planned |= plan->colUsed >> i & 1 ? table->columns[i].needs : 0;

	int best = -1;
	plan->idxNum = SQL_SCAN;
	plan->estimatedRows = table->typical_rows;
	for (int i = 0; i < plan->nConstraint; i++) {
		int column = plan->aConstraint[i].iColumn;
		if (!can_look_up(table, plan, i) || table->columns[column].matches >= plan->estimatedRows)
			continue;
		best = i;
		plan->idxNum = column;
		plan->estimatedRows = table->columns[column].matches;
	}
	plan->estimatedCost = (double)plan->estimatedRows;
	plan->idxStr = (char *)(best < 0 ? "all" : table->columns[plan->idxNum].name); // for EXPLAIN QUERY PLAN
	if (best >= 0)
		plan->aConstraintUsage[best].argvIndex = 1;
	return SQLITE_OK;
}

static int open_cursor(sqlite3_vtab *base, sqlite3_vtab_cursor **ret)
{
	struct cursor *cursor = xcalloc(1, sizeof(*cursor));
	cursor->table = instance_of(base)->table;
	cursor->data = instance_of(base)->data;
	*ret = &cursor->base;
	return SQLITE_OK;
}

static int close_cursor(sqlite3_vtab_cursor *base)
{
	free(cursor_of(base));
	return SQLITE_OK;
}

static bool next_part(struct cursor *cursor)
{
	struct sql_items *items = &cursor->items;
	struct sql_row *row = &cursor->row;
	for (row->part++; row->part >= cursor->part_count; items->at++) {
		if (items->at == items->end)
			return false;
		row->item = items->list ? items->list[items->at] : items->at;
		row->part = 0;
		cursor->part_count = cursor->table->count_parts ? cursor->table->count_parts(cursor->data, row) : 1;
	}
	return true;
}

static int next_row(sqlite3_vtab_cursor *base)
{
	struct cursor *cursor = cursor_of(base);
	do
		cursor->has_ended = !next_part(cursor);
	while (!cursor->has_ended && cursor->table->has_row && !cursor->table->has_row(cursor->data, &cursor->row));
	return SQLITE_OK;
}

static struct error *prepare(struct sql_data *data, unsigned needs)
{
	return UNLIKELY(needs & ~data->ready) ? sql_data_prepare(data, needs) : NULL;
}

static struct error *find_items(struct cursor *cursor, int column, sqlite3_value **values)
{
	const struct sql_table *table = cursor->table;
	TRY(prepare(cursor->data, table->needs));
	cursor->items = (struct sql_items){ .end = column == SQL_SCAN ? table->count_items(cursor->data) : 0 };
	if (column == SQL_SCAN)
		return NULL;
	TRY(prepare(cursor->data, table->columns[column].needs));
	return table->columns[column].lookup(cursor->data, values[0], &cursor->items);
}

static int start_rows(sqlite3_vtab_cursor *base, int column, const char *name, int count, sqlite3_value **values)
{
	(void)name, (void)count;
	struct cursor *cursor = cursor_of(base);
	cursor->row = (struct sql_row){ .found_by = column };
	cursor->part_count = 0;
	return status_of(cursor->data, find_items(cursor, column, values)) ?: next_row(base);
}

static int has_ended(sqlite3_vtab_cursor *base)
{
	return cursor_of(base)->has_ended;
}

static int read_cell(sqlite3_vtab_cursor *base, sqlite3_context *cell, int column)
{
	struct cursor *cursor = cursor_of(base);
	int status = status_of(cursor->data, prepare(cursor->data, cursor->table->columns[column].needs));
	if (status == SQLITE_OK)
		cursor->table->read(cursor->data, &cursor->row, column, cell);
	return status;
}

/** To answer an OR, SQLite joins the rows of several look-ups by this number. */
static int identify_row(sqlite3_vtab_cursor *base, sqlite3_int64 *ret)
{
	const struct cursor *cursor = cursor_of(base);
	*ret = cursor->table->identify ? cursor->table->identify(cursor->data, &cursor->row)
				       : (int64_t)((uint64_t)cursor->row.part << 32 | cursor->row.item);
	return SQLITE_OK;
}

int sql_table_create(sqlite3 *database, const struct sql_table *table, struct sql_data *data)
{
	static const sqlite3_module module = {
		.xCreate = connect_table,
		.xConnect = connect_table,
		.xBestIndex = plan_access,
		.xDisconnect = disconnect_table,
		.xDestroy = disconnect_table,
		.xOpen = open_cursor,
		.xClose = close_cursor,
		.xFilter = start_rows,
		.xNext = next_row,
		.xEof = has_ended,
		.xColumn = read_cell,
		.xRowid = identify_row,
	};
	struct instance *prototype = xcalloc(1, sizeof(*prototype));
	*prototype = (struct instance){ .table = table, .data = data };
	AUTO(drop_memory) char *statement = xasprintf("CREATE VIRTUAL TABLE %s USING %s", table->name, table->name);
	return sqlite3_create_module_v2(database, table->name, &module, prototype, free)
		       ?: sqlite3_exec(database, statement, NULL, NULL, NULL);
}

uint32_t sql_key_of(sqlite3_value *value, size_t count)
{
	int type = sqlite3_value_type(value);
	sqlite3_int64 key = sqlite3_value_int64(value);
	if (type == SQLITE_TEXT) // "1e3" equals 1000
		key = (sqlite3_int64)fmin(fmax(sqlite3_value_double(value), -1), KEY_NONE);
	return type != SQLITE_NULL && (uint64_t)key < count ? (uint32_t)key : KEY_NONE;
}

struct error *sql_find_in_index(struct sql_data *data, enum sql_index_name name, sqlite3_value *value,
				struct sql_items *ret)
{
	TRY(sql_data_index(data, name));
	const struct sql_index *index = &data->indexes[name];
	uint32_t key = sql_key_of(value, index->key_count);
	if (key != KEY_NONE)
		*ret = (struct sql_items){ index->items, index->start[key], index->start[key + 1] };
	return NULL;
}
