// The rows that a query gives, on their way into an answer. SQLite types each cell, not each column.
#pragma once

#include <sqlite3.h>

#include "query/answer.h"

/** A big array of bytes that grows. */
struct spool {
	char *bytes;
	size_t size, capacity;
};

/** Zeroed, it has no rows. */
struct sql_result {
	size_t row_count;
	struct spool kinds;  // a column_kind for each cell
	struct spool values; // each cell in turn: a union cell, or text up to its NUL
};

void sql_result_deinit(struct sql_result *result);

/** Adds the row at which @statement stands. */
MUST_USE struct error *sql_result_add_row(struct sql_result *result, sqlite3_stmt *statement);

/** Moves the rows into the answer's table `rows`, after which @omitted more were left out. */
MUST_USE struct error *sql_result_finish(struct sql_result *result, sqlite3_stmt *statement, size_t omitted,
					 struct answer *answer);
