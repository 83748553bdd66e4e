#include "query/sql/result.h"

#include <math.h>

#include "base/big_array.h"

void sql_result_deinit(struct sql_result *result)
{
	big_array_destroy(result->kinds.bytes);
	big_array_destroy(result->values.bytes);
}

static struct error *spool_append(struct spool *spool, const void *bytes, size_t size)
{
	if (size >= spool->capacity - spool->size) {
		size_t capacity = 2 * (spool->size + size) + 1;
		char *larger = NULL;
		TRY(BIG_ARRAY_CREATE(&larger, capacity));
		if (spool->size)
			memcpy(larger, spool->bytes, spool->size);
		big_array_destroy(spool->bytes);
		*spool = (struct spool){ larger, spool->size, capacity };
	}
	memcpy(spool->bytes + spool->size, bytes, size);
	spool->size += size;
	return NULL;
}

static struct error *add_cell(struct sql_result *result, enum column_kind kind, const void *bytes, size_t size)
{
	TRY(spool_append(&result->kinds, &(uint8_t){ kind }, 1));
	return spool_append(&result->values, bytes, size);
}

static struct error *add_number(struct sql_result *result, enum column_kind kind, union cell cell)
{
	return add_cell(result, kind, &cell, sizeof(cell));
}

/** As SQL writes it: x'00ff'. */
static struct error *add_blob(struct sql_result *result, const uint8_t *bytes, size_t size)
{
	static const char digits[] = "0123456789abcdef";
	TRY(add_cell(result, COLUMN_TEXT, "x'", strlen("x'")));
	for (size_t i = 0; i < size; i++)
		TRY(spool_append(&result->values, (char[]){ digits[bytes[i] / 16], digits[bytes[i] % 16] }, 2));
	return spool_append(&result->values, "'", sizeof("'"));
}

static struct error *add_value(struct sql_result *result, sqlite3_stmt *statement, int column)
{
	int type = sqlite3_column_type(statement, column);
	if (type == SQLITE_NULL)
		return add_number(result, COLUMN_ID, (union cell){ CELL_UNKNOWN });
	// The numbers that an answer would take for unknown go as text.
	if (type == SQLITE_INTEGER && sqlite3_column_int64(statement, column) != CELL_UNKNOWN)
		return add_number(result, COLUMN_ID, (union cell){ sqlite3_column_int64(statement, column) });
	if (type == SQLITE_FLOAT && isfinite(sqlite3_column_double(statement, column)))
		return add_number(result, COLUMN_REAL,
				  (union cell){ .real = sqlite3_column_double(statement, column) });

	const uint8_t *bytes =
		type == SQLITE_BLOB ? sqlite3_column_blob(statement, column) : sqlite3_column_text(statement, column);
	if (!bytes && sqlite3_errcode(sqlite3_db_handle(statement)) == SQLITE_NOMEM)
		return error_hint(error_create(ERROR_NOMEM, "a value of the answer does not fit in memory"),
				  "Ask for less of it, with substr().");
	size_t size = bytes ? sqlite3_column_bytes(statement, column) : 0;
	if (!bytes || type == SQLITE_BLOB || memchr(bytes, 0, size))
		return add_blob(result, bytes, size);
	return add_cell(result, COLUMN_TEXT, bytes, size + 1);
}

struct error *sql_result_add_row(struct sql_result *result, sqlite3_stmt *statement)
{
	for (int column = 0; column < sqlite3_column_count(statement); column++)
		TRY(add_value(result, statement, column));
	result->row_count++;
	return NULL;
}

/** A name may come again, as in a join. */
static void name_columns(sqlite3_stmt *statement, struct column *columns, struct answer *answer)
{
	AUTO(map_deinit) struct map keys = { 0 };
	for (int i = 0; i < sqlite3_column_count(statement); i++) {
		const char *key = answer_unique_key(answer, &keys, sqlite3_column_name(statement, i) ?: "");
		AUTO(buffer_deinit) struct buffer heading = { 0 };
		text_append_safe(&heading, key);
		columns[i] = (struct column){ key, answer_keep(answer, buffer_text(&heading)), COLUMN_ID };
	}
}

struct error *sql_result_finish(struct sql_result *result, sqlite3_stmt *statement, size_t omitted,
				struct answer *answer)
{
	size_t width = sqlite3_column_count(statement);
	AUTO(drop_memory) struct column *columns = xcalloc(width, sizeof(*columns));
	name_columns(statement, columns, answer);
	json_t *names = json_array();
	for (size_t i = 0; i < width; i++)
		json_array_append_new(names, json_text(columns[i].key));
	answer_set(answer, "columns", names);
	for (size_t row = 0; row < result->row_count; row++)
		for (size_t i = 0; i < width; i++)
			if (result->kinds.bytes[row * width + i] == COLUMN_TEXT)
				columns[i].kind = COLUMN_TEXT;

	const struct table_layout layout = {
		.key = "rows", .columns = columns, .column_count = width, .keeps_order = true
	};
	struct table *table = NULL;
	TRY(answer_add_table(answer, &layout, result->row_count, 0, &table));
	table->omitted = omitted;
	table->kinds = (uint8_t *)TAKE(result->kinds.bytes);
	const char *value = table->texts = TAKE(result->values.bytes);
	for (size_t i = 0; i < result->kinds.size; i++) {
		if (table->kinds[i] == COLUMN_TEXT)
			table->cells[i].text = value;
		else
			memcpy(&table->cells[i], value, sizeof(union cell));
		value += table->kinds[i] == COLUMN_TEXT ? strlen(value) + 1 : sizeof(union cell);
	}
	if (!result->row_count)
		answer_line(answer, STYLE_PLAIN, "No rows.");
	return NULL;
}
