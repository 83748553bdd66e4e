// The tables `timeline` and `gcs`.
#include <math.h>

#include "query/sql/table.h"

static void give_seconds(sqlite3_context *cell, int64_t nanoseconds)
{
	sqlite3_result_double(cell, (double)nanoseconds / SECOND);
}

static size_t count_lines(const struct sql_data *data)
{
	return data->timeline.lines.count;
}

static struct error *find_line(struct sql_data *data, sqlite3_value *value, struct sql_items *ret)
{
	const char *name = (const char *)sqlite3_value_text(value);
	const struct timeline_line *line = name ? timeline_find(&data->timeline, name) : NULL;
	if (line)
		*ret = sql_one_item((uint32_t)(line - data->timeline.lines.items));
	return NULL;
}

enum reading_column {
	READING_SECONDS,
	READING_NAME,
	READING_UNIT,
	READING_VALUE,
};

static const struct sql_column reading_columns[] = {
	[READING_SECONDS] = { .name = "seconds", .type = SQL_REAL },
	[READING_NAME] = { "name", SQL_TEXT, 0, find_line, 1000 },
	[READING_UNIT] = { .name = "unit", .type = SQL_TEXT },
	[READING_VALUE] = { .name = "value", .type = SQL_REAL },
};

static uint32_t count_ticks(const struct sql_data *data, const struct sql_row *row)
{
	return data->timeline.lines.items[row->item].values.count;
}

static bool has_reading(struct sql_data *data, const struct sql_row *row)
{
	return !isnan(data->timeline.lines.items[row->item].values.items[row->part]);
}

static void read_reading(struct sql_data *data, const struct sql_row *row, int column, sqlite3_context *cell)
{
	const struct timeline_line *line = &data->timeline.lines.items[row->item];
	switch ((enum reading_column)column) {
	case READING_SECONDS:
		return give_seconds(cell, (int64_t)data->timeline.times.items[row->part]);
	case READING_NAME:
		return sql_give_name(cell, line->name);
	case READING_UNIT:
		return sql_give_name(cell, line->unit);
	case READING_VALUE:
		for (enum account account = 0; account < ACCOUNT_COUNT; account++)
			if (strcmp(line->name, timeline_account_line(account)) == 0)
				data->accounts_read |= 1u << account;
		return sqlite3_result_double(cell, line->values.items[row->part]);
	}
}

const struct sql_table sql_timeline = {
	.name = "timeline",
	TABLE_COLUMNS(reading_columns),
	.needs = NEED_TIMELINE,
	.typical_rows = 50000,
	.count_items = count_lines,
	.read = read_reading,
	.count_parts = count_ticks,
	.has_row = has_reading,
};

static size_t count_gcs(const struct sql_data *data)
{
	return data->timeline.gcs.count;
}

enum gc_column {
	AT_SECONDS,
	AT_GENERATION,
	AT_KIND,
	AT_REASON,
	AT_PAUSE_SECONDS,
};

static const struct sql_column gc_columns[] = {
	[AT_SECONDS] = { .name = "seconds", .type = SQL_REAL },
	[AT_GENERATION] = { .name = "generation" },
	[AT_KIND] = { .name = "kind", .type = SQL_TEXT },
	[AT_REASON] = { .name = "reason", .type = SQL_TEXT },
	[AT_PAUSE_SECONDS] = { .name = "pause_seconds", .type = SQL_REAL },
};

static void read_gc(struct sql_data *data, const struct sql_row *row, int column, sqlite3_context *cell)
{
	const struct mark *gc = &data->timeline.gcs.items[row->item];
	switch ((enum gc_column)column) {
	case AT_SECONDS:
		return give_seconds(cell, gc->time);
	case AT_GENERATION:
		return sqlite3_result_int64(cell, gc->value);
	case AT_KIND:
		return sql_give_name(cell, gc->kind == MARK_GC ? "blocking" : "background");
	case AT_REASON:
		return sql_give_name(cell, gc->text);
	case AT_PAUSE_SECONDS:
		return give_seconds(cell, gc->duration);
	}
}

const struct sql_table sql_gcs = {
	.name = "gcs",
	TABLE_COLUMNS(gc_columns),
	.needs = NEED_TIMELINE,
	.typical_rows = 1000,
	.count_items = count_gcs,
	.read = read_gc,
};
