#include "query/memory_history.h"

#include <math.h>

#include "query/activity_subject.h"
#include "query/fate_text.h"

#define PAGES_IN_TEXT 5
#define MOST_BYTES 0x1p57

struct error *ledger_pages_add(struct ledger_page_vec *pages, const struct snapshot *snapshot, size_t number)
{
	AUTO(ledger_deinit) struct ledger ledger = { 0 };
	TRY(ledger_init(&ledger, snapshot));
	struct ledger_page page = { number, snapshot->taken_at, snapshot->memory.resident,
				    .container = snapshot->memory.container.used };
	memcpy(page.rows, ledger.rows, sizeof(page.rows));
	ledger_page_vec_push(pages, page);
	return NULL;
}

static json_t *page_as_json(const struct ledger_page *page, const struct ledger_page *first)
{
	const struct ledger_page *before = page == first ? page : page - 1;
	json_t *rows = json_array();
	for (size_t row = 0; row < LEDGER_ROW_COUNT; row++)
		json_array_append_new(rows, json_pack("{ss sI sI}", "name", ledger_row_names[row], "resident",
						      (json_int_t)page->rows[row], "change",
						      (json_int_t)(page->rows[row] - before->rows[row])));
	return json_pack("{sI so sI sI so so}", "number", (json_int_t)page->number, "seconds",
			 json_nanoseconds(page->taken_at - first->taken_at), "resident", (json_int_t)page->resident,
			 "change", (json_int_t)(page->resident - before->resident), "container",
			 page->container ? json_integer((json_int_t)page->container) : json_null(), "rows", rows);
}

/** After the ledger's rows come these two. */
enum {
	ROW_RESIDENT = LEDGER_ROW_COUNT,
	ROW_CONTAINER,
	ROW_END
};

static int64_t bytes_in(const struct ledger_page *page, size_t row)
{
	return (int64_t)(row == ROW_RESIDENT    ? page->resident
			 : row == ROW_CONTAINER ? page->container
						: page->rows[row]);
}

static int64_t change_in(const struct ledger_page_vec *pages, size_t row)
{
	return bytes_in(&pages->items[pages->count - 1], row) - bytes_in(pages->items, row);
}

/** It begins with the columns that one snapshot has. */
static struct error *add_csv(const struct ledger_page_vec *pages, struct answer *answer)
{
	enum {
		LEADING = 3
	};
	AUTO(drop_memory) struct column *columns = xcalloc(LEADING + pages->count, sizeof(*columns));
	columns[0] = (struct column){ "name", NULL, COLUMN_TEXT };
	columns[1] = (struct column){ "resident", NULL, COLUMN_BYTES };
	columns[2] = (struct column){ "change", NULL, COLUMN_BYTES_CHANGE };
	for (size_t i = 0; i < pages->count; i++)
		columns[LEADING + i] =
			(struct column){ string_pool_format(&answer->strings, "snapshot_%zu", pages->items[i].number),
					 NULL, COLUMN_BYTES };
	const struct table_layout layout = { .columns = columns,
					     .column_count = LEADING + pages->count,
					     .not_in_text = true };
	struct table *table = NULL;
	TRY(answer_add_table(answer, &layout, LEDGER_ROW_COUNT, 0, &table));
	for (size_t row = 0; row < LEDGER_ROW_COUNT; row++) {
		TABLE_SET_ROW(table, row, { .text = ledger_row_names[row] },
			      { bytes_in(&pages->items[pages->count - 1], row) }, { change_in(pages, row) });
		for (size_t i = 0; i < pages->count; i++)
			table_row(table, row)[LEADING + i].number = bytes_in(&pages->items[i], row);
	}
	return NULL;
}

static struct error *add_text(const struct ledger_page_vec *pages, struct answer *answer)
{
	size_t count = MIN(pages->count, PAGES_IN_TEXT);
	const struct ledger_page *shown[PAGES_IN_TEXT];
	struct column columns[PAGES_IN_TEXT + 2];
	for (size_t i = 0; i < count; i++) {
		shown[i] = &pages->items[i * (pages->count - 1) / MAX(count - 1, 1)];
		columns[i] =
			(struct column){ NULL, string_pool_format(&answer->strings, "Snapshot %zu", shown[i]->number),
					 COLUMN_BYTES };
	}
	columns[count] = (struct column){ NULL, "Change", COLUMN_BYTES_CHANGE };
	columns[count + 1] = (struct column){ NULL, "What", COLUMN_TEXT };
	const struct table_layout layout = { .columns = columns, .column_count = count + 2, .not_in_csv = true };
	struct table *table = NULL;
	TRY(answer_add_table(answer, &layout, ROW_END, 0, &table));
	table->row_count = 0;
	for (size_t row = 0; row < ROW_END; row++) {
		union cell *cells = table_row(table, table->row_count);
		bool is_empty = row != LEDGER_UNEXPLAINED;
		for (size_t i = 0; i < count; i++) {
			cells[i].number = bytes_in(shown[i], row);
			is_empty &= !cells[i].number;
		}
		cells[count].number = change_in(pages, row);
		cells[count + 1].text = row == ROW_RESIDENT    ? "= resident"
					: row == ROW_CONTAINER ? "the container, with its page cache"
							       : ledger_row_names[row];
		table->row_count += !is_empty;
	}
	return NULL;
}

struct error *query_ledger_pages(const struct ledger_page_vec *pages, struct answer *answer)
{
	json_t *list = json_array();
	VEC_FOR_EACH (page, pages)
		json_array_append_new(list, page_as_json(page, pages->items));
	answer_set(answer, "snapshots", list);
	// A row that fell does not explain a rise.
	int sign = change_in(pages, ROW_RESIDENT) < 0 ? -1 : 1;
	size_t largest = 0;
	for (size_t row = 0; row < LEDGER_ROW_COUNT; row++)
		largest = sign * change_in(pages, row) > sign * change_in(pages, largest) ? row : largest;
	int64_t span = pages->items[pages->count - 1].taken_at - pages->items->taken_at;
	answer_say(answer, STYLE_STRONG, "That is a change of %s in the %s since snapshot %zu",
		   text_bytes_change(change_in(pages, ROW_RESIDENT)).text, text_duration(MAX(span, 0)).text,
		   pages->items->number);
	answer_line(answer, STYLE_PLAIN, ". The largest %s is that of \"%s\": %s.", sign < 0 ? "fall" : "rise",
		    ledger_row_names[largest], text_bytes_change(change_in(pages, largest)).text);
	answer_blank_line(answer);
	TRY(add_csv(pages, answer));
	return add_text(pages, answer);
}

/** Gives false if the recording has no such reading. */
static bool fill_reading(const struct timeline *timeline, const char *series, union cell *cells)
{
	const struct timeline_line *line = timeline_find(timeline, series);
	int64_t first = -1, last = 0, most = 0;
	for (size_t tick = 0; line && tick < line->values.count; tick++) {
		double value = line->values.items[tick];
		if (isnan(value))
			continue;
		last = (int64_t)fmin(fmax(value, 0), MOST_BYTES);
		first = first < 0 ? last : first;
		most = MAX(most, last);
	}
	memcpy(cells, (union cell[]){ { first }, { last }, { last - first }, { most } }, 4 * sizeof(*cells));
	return first >= 0;
}

static struct error *add_readings(const struct timeline *timeline, struct answer *answer)
{
	static const struct column columns[] = {
		{ "name", "What", COLUMN_TEXT },
		{ "series", NULL, COLUMN_TEXT },
		{ "first", "First", COLUMN_BYTES },
		{ "last", "Last", COLUMN_BYTES },
		{ "change", "Change", COLUMN_BYTES_CHANGE },
		{ "max", "Highest", COLUMN_BYTES },
	};
	const char *const readings[][2] = {
		{ "resident", SERIES_RESIDENT },
		{ "private: resident or swapped out", SERIES_ANONYMOUS },
		{ "GC heap: committed, as of the last GC", SERIES_HEAP_COMMITTED },
		{ "GC heap: objects, live or dead", SERIES_HEAP },
		{ "malloc: allocated while recording, and not freed", timeline_account_line(ACCOUNT_MALLOC) },
		{ "container, less idle page cache", SERIES_CONTAINER },
		{ "container: other processes", SERIES_CONTAINER_OTHERS },
		{ "container: page cache", SERIES_CONTAINER_CACHE },
		{ "container: tmpfs", SERIES_CONTAINER_TMPFS },
		{ "container: kernel", SERIES_CONTAINER_KERNEL },
		{ "container: sockets", SERIES_CONTAINER_SOCKETS },
		{ "the container's limit", SERIES_LIMIT },
		{ "the GC's hard limit", SERIES_HEAP_LIMIT },
	};
	struct table *table = NULL;
	TRY(answer_add_table(answer, &(struct table_layout){ .key = "readings", TABLE_COLUMNS(columns) },
			     ARRAY_LENGTH(readings), 0, &table));
	table->row_count = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(readings); i++) {
		TABLE_SET_ROW(table, table->row_count, { .text = readings[i][0] }, { .text = readings[i][1] });
		table->row_count += fill_reading(timeline, readings[i][1], table_row(table, table->row_count) + 2);
	}
	return NULL;
}

struct error *query_memory_readings(const struct timeline *timeline, const char *source, struct answer *answer)
{
	activity_introduce(timeline->activity, &timeline->range, answer);
	struct fate fate = fate_of(&timeline->fate, timeline->activity);
	answer_warn(answer,
		    "the recording has no snapshots, and so no ledger: live and dead objects, loader heaps, JIT "
		    "code, thread stacks and malloc's free space are not told apart");
	answer_set(answer, "resident", fate.last.resident ? json_integer((json_int_t)fate.last.resident) : json_null());
	answer_set(answer, "rows", json_array());
	answer_set(answer, "container", json_null());
	answer_tell_out_of_memory(answer, &fate);
	answer_line(answer, STYLE_STRONG, "These were read while it ran. They overlap, and do not add up.");
	answer_line(answer, STYLE_PLAIN, "For the ledger, record with --snapshot-every or --snapshot-at.");
	answer_blank_line(answer);
	TRY(add_readings(timeline, answer));
	subject_suggest(&(struct subject){ .source = source }, answer, "timeline", NULL, NULL);
	return NULL;
}
