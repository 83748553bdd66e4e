// A table for SQLite, read in place. Its rows come from *items*, such as objects or stacks. An item has any number of
// *parts*, such as its references or frames, and each part is a row.
#pragma once

#include "query/sql/address.h"
#include "query/sql/data.h"

enum sql_type {
	SQL_INTEGER,
	SQL_REAL,
	SQL_TEXT,
	SQL_ADDRESS,
	SQL_ANY,
};

/** The items from list[at] up to list[end], or without a list from `at` up to `end`. Zeroed, there are none. */
struct sql_items {
	const uint32_t *list;
	uint32_t at, end;
};

/** Sets *@ret, which starts empty, to the items that have rows in which a column equals @value. */
typedef struct error *sql_lookup(struct sql_data *data, sqlite3_value *value, struct sql_items *ret);

struct sql_column {
	const char *name;
	enum sql_type type;
	unsigned needs;
	sql_lookup *lookup; // or NULL
	uint32_t matches;   // the rows that a look-up typically gives, for the planner
};

#define SQL_SCAN (-1)

struct sql_row {
	uint32_t item, part;
	int found_by; // the column that was looked up, or SQL_SCAN
};

struct sql_table {
	const char *name;
	const struct sql_column *columns; // at most 63
	size_t column_count;
	unsigned needs;
	uint32_t typical_rows; // a query is planned before the source is read

	size_t (*count_items)(const struct sql_data *data);
	/** Leaves @cell as it is for NULL. */
	void (*read)(struct sql_data *data, const struct sql_row *row, int column, sqlite3_context *cell);

	// Optional.
	uint32_t (*count_parts)(const struct sql_data *data, const struct sql_row *row); // else one
	bool (*has_row)(struct sql_data *data, const struct sql_row *row);               // else all
	int64_t (*identify)(const struct sql_data *data, const struct sql_row *row);     // else by item and part
};

extern const struct sql_table sql_objects, sql_types, sql_refs, sql_roots, sql_strings, sql_fields, sql_stacks,
	sql_frames, sql_timeline, sql_gcs;

/** Returns SQLite's status. @data must outlive the database. */
int sql_table_create(sqlite3 *database, const struct sql_table *table, struct sql_data *data);

/** @value as a number below @count, or KEY_NONE. */
uint32_t sql_key_of(sqlite3_value *value, size_t count);

/** The item @key alone, or none for KEY_NONE. */
static inline struct sql_items sql_one_item(uint32_t key)
{
	return key == KEY_NONE ? (struct sql_items){ 0 } : (struct sql_items){ NULL, key, key + 1 };
}

MUST_USE struct error *sql_find_in_index(struct sql_data *data, enum sql_index_name name, sqlite3_value *value,
					 struct sql_items *ret);

// For the tables whose items are objects.
size_t sql_count_objects(const struct sql_data *data);
sql_lookup sql_find_object, sql_find_address, sql_find_objects_of_type;

/** @text, which may be NULL, must outlast the query. */
static inline void sql_give_name(sqlite3_context *cell, const char *text)
{
	sqlite3_result_text(cell, text, -1, SQLITE_STATIC);
}

/** Gives a copy of data->text, and empties that. */
static inline void sql_give_text(sqlite3_context *cell, struct sql_data *data)
{
	sqlite3_result_text(cell, buffer_text(&data->text), -1, SQLITE_TRANSIENT);
	data->text.size = 0;
}

/** NULL for KEY_NONE, which is also NODE_NONE and TYPE_NONE. */
static inline void sql_give_key(sqlite3_context *cell, uint32_t key)
{
	if (key != KEY_NONE)
		sqlite3_result_int64(cell, key);
}
