// What a question returns, before anyone has chosen how to show it.
//
//	as text    the passages and tables, in the order that they were added
//	as JSON    the keys of `json`, then each table that has a key as an array of objects, then `warnings`
//	as CSV     the first table that was not left out of it
//
// Text from a target goes in as it is. The renderers make it harmless.
#pragma once

#include <jansson.h>

#include "base/map.h"
#include "model/snapshot.h"
#include "query/text.h"

enum column_kind {
	COLUMN_TEXT,
	COLUMN_COUNT,
	COLUMN_BYTES,
	COLUMN_COUNT_CHANGE,
	COLUMN_BYTES_CHANGE,
	COLUMN_ID, // a number without separators, such as a pid
	COLUMN_ADDRESS,
	COLUMN_SECONDS, // given in nanoseconds
	COLUMN_SHARE,   // given in parts of WHOLE_SHARE; for text only
	COLUMN_REAL,    // given as `real`; NAN is unknown
	COLUMN_FLAG,    // true or false in JSON, and else 1 or 0
	COLUMN_DEPTH,   // of a row in a tree. Text shows it by indenting the last column
};

#define WHOLE_SHARE 1000000

/** For a COLUMN_SHARE. */
static inline int64_t column_share(uint64_t part, uint64_t whole)
{
	return whole ? (int64_t)((double)part / (double)whole * WHOLE_SHARE) : 0;
}

/** JSON and CSV keep the order of the columns. Text has the numbers first, since names are long. */
struct column {
	const char *key;     // in JSON and CSV, or NULL to leave it out of them
	const char *heading; // in text, or NULL to leave it out
	enum column_kind kind;
};

/** An unknown number: null in JSON, and empty otherwise. So is NULL text. */
#define CELL_UNKNOWN INT64_MIN

union cell {
	int64_t number;
	double real;
	const char *text; // must outlive the answer: see answer_keep()
};

enum answer_format {
	ANSWER_TEXT,
	ANSWER_JSON,
	ANSWER_CSV,
};

struct table_layout {
	const char *key;              // in JSON, or NULL to leave it out
	const struct column *columns; // a table has its own copy
	size_t column_count;
	bool not_in_text, not_in_csv;
	bool keeps_order; // of the columns, in text too
};
/** For a layout's initialiser: { .key = "rows", TABLE_COLUMNS(columns) }. */
#define TABLE_COLUMNS(array) .columns = (array), .column_count = ARRAY_LENGTH(array)

struct table {
	struct table_layout layout;
	size_t row_count;
	size_t omitted; // rows that --top cut off
	union cell *cells;

	// Big arrays that the answer owns, or NULL.
	uint8_t *kinds; // a column_kind for each cell. That of its column then only aligns it
	char *texts;    // for cells to point into
};

static inline union cell *table_row(const struct table *table, size_t row)
{
	return &table->cells[row * table->layout.column_count];
}

/** Fills a row, with one initialiser for each column: TABLE_SET_ROW(table, 0, { .text = name }, { count }). */
#define TABLE_SET_ROW(table, row, ...)                                 \
	do {                                                           \
		const union cell cells_[] = { __VA_ARGS__ };           \
		memcpy(table_row(table, row), cells_, sizeof(cells_)); \
	} while (0)

enum text_style {
	STYLE_PLAIN,
	STYLE_STRONG,
	STYLE_FAINT,
	STYLE_GOOD,
	STYLE_BAD,
	STYLE_COMMAND,
};

/** A run of text, or a table. */
struct passage {
	const char *text;
	enum text_style style;
	bool ends_line;
	struct table *table;
};
DEFINE_VEC(passage_vec, struct passage);

/** A zeroed answer is empty and ready. */
struct answer {
	struct string_pool strings;
	json_t *json; // an object, or NULL
	struct passage_vec passages;
	struct text_vec warnings;
};

void answer_deinit(struct answer *answer);

/** A copy of @text that lasts as long as the answer. */
static inline const char *answer_keep(struct answer *answer, const char *text)
{
	return string_pool_add(&answer->strings, text);
}

/** Adds to the current line of the text. A newline is shown as \x0a, like any other control character. */
PRINTF_LIKE(3) void answer_say(struct answer *answer, enum text_style style, const char *format, ...);
/** The same, and ends the line. */
PRINTF_LIKE(3) void answer_line(struct answer *answer, enum text_style style, const char *format, ...);
void answer_blank_line(struct answer *answer);

/** Ends the text with "Next: @command", after a blank line, and sets the JSON key `next`. See text_command(). */
void answer_suggest(struct answer *answer, const char *command);

/** Adds a table of the first @top of @row_count rows, or of all if @top is 0. The caller fills (*@ret)->row_count. */
MUST_USE struct error *answer_add_table(struct answer *answer, const struct table_layout *layout, size_t row_count,
					size_t top, struct table **ret);

/** @name as a column's key. While @taken has it, it gets an underscore, since a JSON object has each key once. */
const char *answer_unique_key(struct answer *answer, struct map *taken, const char *name);

/** Sets a key of the JSON, and takes over the reference to @value. */
void answer_set(struct answer *answer, const char *key, json_t *value);

/** A JSON string of any bytes, or null for NULL. json_string() and json_pack("s") fail on broken UTF-8. */
json_t *json_text(const char *text);
/** Appends that string in its quotes, for JSON that is written by hand. */
void json_append_text(struct buffer *out, const char *text);
/** As seconds. */
json_t *json_nanoseconds(int64_t time);

/** The same warning is listed once. */
PRINTF_LIKE(2) void answer_warn(struct answer *answer, const char *format, ...);
/** Copies the warnings of @snapshot, and sets `estimated` for a sample. With @label, which may be NULL, each starts
 * "@label: ". */
void answer_warn_of(struct answer *answer, const struct snapshot *snapshot, const char *label);

/** What a .gcdump or heap events may lack. */
enum missing {
	MISSING_FIELDS = 1 << 0,
	MISSING_VALUES = 1 << 1,
	MISSING_GENERATIONS = 1 << 2,
	MISSING_DEAD = 1 << 3,
};

/** Warns of whatever in @needed, a set of those, @snapshot lacks. */
void answer_warn_of_missing(struct answer *answer, const struct snapshot *snapshot, unsigned needed);
/** For growth by path, between a snapshot that has field names and one that has none. */
void answer_warn_of_unlike_paths(struct answer *answer);
