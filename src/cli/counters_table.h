// The latest readings of each counter, laid out as lines of a given width: name, value, change and a sparkline.
#pragma once

#include "base/string_pool.h"
#include "model/counter.h"
#include "query/answer.h"

#define SERIES_HISTORY 60

/** A counter with one set of tags. */
struct series {
	const char *provider, *label, *tags;
	bool is_total, has_change;
	double value, change;
	int64_t expires_at;            // in the readings' time; later it counts as no longer reported
	float history[SERIES_HISTORY]; // oldest first
	size_t history_count;
};
DEFINE_VEC(series_vec, struct series);

/** Set the first part, and zero the rest. */
struct counters_table {
	bool all_changes; // not only those of totals
	bool abbreviate;  // from 1,000,000,000 on
	bool ascii;

	struct string_pool strings;
	struct series_vec series;
	struct map series_by_key;
	int64_t latest;
};

void counters_table_add(struct counters_table *table, const struct counter_reading *reading);
void counters_table_deinit(struct counters_table *table);

/** Harmless text, of at most the width that was asked for. */
struct table_line {
	char *text;
	enum text_style style;
};
DEFINE_VEC(table_line_vec, struct table_line);
void table_lines_deinit(struct table_line_vec *lines);

/** Appends the headings of the columns, and then the rows. */
void counters_table_lay_out(const struct counters_table *table, size_t width, struct table_line_vec *lines);

/** Appends a line of any @text, cut to @width. */
void table_lines_add(struct table_line_vec *lines, enum text_style style, const char *text, size_t width);
