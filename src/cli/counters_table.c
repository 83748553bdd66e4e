#include "cli/counters_table.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"

#define INTERVALS_UNTIL_EXPIRY 2.5
#define LONGEST_INTERVAL 1e6
#define LEAST_NUMBER_WIDTH 10
#define LEAST_NAME_WIDTH 24
#define LEAST_SPARKLINE_WIDTH 8
#define LONGEST_TAGS_BESIDE_VALUE 32
#define GAP 2

/** The runtime declares these two levels as counters that only grow. */
static bool is_really_a_level(const struct counter_reading *reading)
{
	return strcmp(reading->name, "dotnet.thread_pool.thread.count") == 0 ||
	       strcmp(reading->name, "dotnet.thread_pool.queue.length") == 0;
}

static struct series *find_series(struct counters_table *table, const struct counter_reading *reading)
{
	AUTO(buffer_deinit) struct buffer label = { 0 };
	AUTO(buffer_deinit) struct buffer tags = { 0 };
	counter_append_label(&label, reading, reading->kind == COUNTER_INCREMENT);
	counter_append_tags(&tags, reading);
	const char *const key[] = {
		string_pool_add(&table->strings, reading->provider),
		string_pool_add(&table->strings, buffer_text(&label)),
		string_pool_add(&table->strings, buffer_text(&tags)),
		string_pool_add(&table->strings, reading->name),
	};
	uint32_t *index = map_entry(&table->series_by_key, hash_bytes((const void *)key, sizeof(key)));
	if (*index == MAP_ABSENT) {
		*index = (uint32_t)table->series.count;
		series_vec_push(&table->series, (struct series){ .provider = key[0], .label = key[1], .tags = key[2] });
	}
	return &table->series.items[*index];
}

static void remember(struct series *series, double value)
{
	if (series->history_count == SERIES_HISTORY)
		memmove(series->history, series->history + 1, --series->history_count * sizeof(*series->history));
	series->history[series->history_count++] = (float)value;
}

void counters_table_add(struct counters_table *table, const struct counter_reading *reading)
{
	struct series *series = find_series(table, reading);
	double value = reading->has_value ? reading->value : reading->change;
	bool brings_change = reading->has_value && reading->has_change;
	series->is_total = reading->kind == COUNTER_TOTAL && !is_really_a_level(reading);
	series->has_change = brings_change || series->history_count;
	series->change = brings_change ? reading->change : value - series->value;
	series->value = value;
	series->expires_at =
		reading->time + (int64_t)(INTERVALS_UNTIL_EXPIRY * fmin(reading->interval, LONGEST_INTERVAL) * SECOND);
	table->latest = MAX(table->latest, reading->time);
	// A total only ever climbs. Its pace is what tells.
	if (!series->is_total || series->has_change)
		remember(series, series->is_total ? series->change : value);
}

void counters_table_deinit(struct counters_table *table)
{
	string_pool_deinit(&table->strings);
	series_vec_deinit(&table->series);
	map_deinit(&table->series_by_key);
}

/** "1,234,567", "12.5", "1.23E-05", "2.147G". */
static struct short_text number_text(double number, bool abbreviate, bool with_sign)
{
	static const char prefixes[] = "GTPE";
	struct short_text result;
	const char *sign = number < 0 ? "-" : with_sign && number > 0 ? "+" : "";
	double size = fabs(number);
	if (isnan(size))
		return (struct short_text){ "NaN" };
	if (size >= 1e18 || (size > 0 && size < 1e-3)) {
		snprintf(result.text, sizeof(result.text), "%s%.3G", sign, size);
	} else if (abbreviate && size >= 1e9) {
		int step = (int)(log10(size) / 3) - 3;
		snprintf(result.text, sizeof(result.text), "%s%.3f%c", sign, size / pow(1e3, step + 3), prefixes[step]);
	} else if (size >= 1e3) {
		snprintf(result.text, sizeof(result.text), "%s%.28s", sign, text_count((uint64_t)llround(size)).text);
	} else {
		snprintf(result.text, sizeof(result.text), "%s%g", sign, round(size * 1e3) / 1e3);
	}
	return result;
}

static size_t character_size(const char *text)
{
	size_t size = 1;
	while ((text[size] & 0xc0) == 0x80)
		size++;
	return size;
}

/** East Asian scripts and emoji take two cells. wcwidth() would need locale files, which a container may lack. */
static size_t character_cells(const char *text)
{
	static const uint32_t wide[][2] = { { 0x1100, 0x115f }, { 0x2e80, 0xa4cf },  { 0xac00, 0xd7a3 },
					    { 0xf900, 0xfaff }, { 0xfe30, 0xfe6f },  { 0xff00, 0xff60 },
					    { 0xffe0, 0xffe6 }, { 0x1f300, 0x3ffff } };
	size_t size = character_size(text);
	uint32_t code = (uint8_t)*text & (0x7fU >> size);
	for (size_t i = 1; i < size; i++)
		code = code << 6 | (text[i] & 0x3f);
	for (size_t i = 0; i < ARRAY_LENGTH(wide); i++)
		if (code >= wide[i][0] && code <= wide[i][1])
			return 2;
	return 1;
}

static size_t cells_of(const char *text)
{
	size_t cells = 0;
	for (; *text; text += character_size(text))
		cells += character_cells(text);
	return cells;
}

/** Appends the start of harmless @text, and returns how many of the @width cells it left empty. */
static size_t append_start(struct buffer *out, const char *text, size_t width)
{
	for (; *text && character_cells(text) <= width; text += character_size(text)) {
		buffer_append(out, text, character_size(text));
		width -= character_cells(text);
	}
	return width;
}

/** Fills exactly @width cells. Long text loses its middle, since units and percentiles are at the end. */
static void append_fitted(struct buffer *out, const char *text, size_t width)
{
	size_t cells = cells_of(text);
	if (cells > width && width > strlen("..")) {
		size_t head = (width - strlen("..")) / 2;
		width -= head - append_start(out, text, head) + strlen("..");
		buffer_append_text(out, "..");
		for (; cells > width; text += character_size(text))
			cells -= character_cells(text);
	}
	buffer_printf(out, "%*s", (int)append_start(out, text, width), "");
}

static void push_line(struct table_line_vec *lines, enum text_style style, const char *harmless, size_t width)
{
	AUTO(buffer_deinit) struct buffer line = { 0 };
	append_start(&line, harmless, width);
	while (line.size && line.data[line.size - 1] == ' ')
		line.size--;
	table_line_vec_push(lines, (struct table_line){ buffer_take_text(&line), style });
}

void table_lines_add(struct table_line_vec *lines, enum text_style style, const char *text, size_t width)
{
	AUTO(buffer_deinit) struct buffer harmless = { 0 };
	text_append_safe(&harmless, text);
	push_line(lines, style, buffer_text(&harmless), width);
}

void table_lines_deinit(struct table_line_vec *lines)
{
	VEC_FOR_EACH (line, lines)
		free(line->text);
	table_line_vec_deinit(lines);
}

/** Scaled from the least to the greatest of the values shown. */
static void append_sparkline(struct buffer *out, const struct series *series, size_t width, bool ascii)
{
	static const char *const bars[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	static const char plain_bars[] = "_.-:=+*#";
	size_t count = MIN(width, series->history_count);
	const float *values = series->history + series->history_count - count;
	double least = INFINITY;
	double greatest = -INFINITY;
	for (size_t i = 0; i < count; i++) {
		least = fmin(least, values[i]);
		greatest = fmax(greatest, values[i]);
	}
	for (size_t i = 0; i < count; i++) {
		double share = (values[i] - least) / (greatest - least);
		size_t bar = share > 0 ? (size_t)lround(share * (double)(strlen(plain_bars) - 1)) : 0;
		buffer_append(out, ascii ? &plain_bars[bar] : bars[bar], ascii ? 1 : strlen(bars[bar]));
	}
}

/** A line before the widths are known. */
struct row {
	const char *name;            // indented and harmless
	const struct series *series; // or NULL for a heading
	enum text_style style;
	struct short_text value, change;
};
DEFINE_VEC(row_vec, struct row);

struct layout {
	const struct counters_table *table;
	struct string_pool names;
	struct row_vec rows;
};

static void add_row(struct layout *layout, int indent, const char *name, const struct series *series)
{
	const struct counters_table *table = layout->table;
	AUTO(buffer_deinit) struct buffer harmless = { 0 };
	text_append_safe(&harmless, name);
	struct row row = { .name = string_pool_format(&layout->names, "%*s%s", indent, "", buffer_text(&harmless)),
			   .series = series,
			   .style = indent ? STYLE_PLAIN : STYLE_STRONG };
	if (series && series->expires_at < table->latest) {
		row.style = STYLE_FAINT;
		row.value = (struct short_text){ "-" };
	} else if (series) {
		row.value = number_text(series->value, table->abbreviate, false);
		if (series->has_change && (series->is_total || table->all_changes))
			row.change = number_text(series->change, table->abbreviate, true);
	}
	row_vec_push(&layout->rows, row);
}

static bool has_tag(const char *tags, const char *tag, size_t length)
{
	for (; *tags; tags += strspn(tags, ",")) {
		size_t span = strcspn(tags, ",");
		if (span == length && strncmp(tags, tag, length) == 0)
			return true;
		tags += span;
	}
	return false;
}

/** Appends those of @tags that are among @others, or with @among false those that are not. */
static void select_tags(struct buffer *out, const char *tags, const char *others, bool among)
{
	for (; *tags; tags += strspn(tags, ",")) {
		int length = (int)strcspn(tags, ",");
		if (has_tag(others, tags, (size_t)length) == among)
			buffer_printf(out, "%s%.*s", out->size ? "," : "", length, tags);
		tags += length;
	}
}

/** The tags that all series of a counter share go beside its name, and each row has only what sets it apart. */
static void add_counter(struct layout *layout, const struct series *group, size_t count)
{
	AUTO(drop_memory) char *shared = xstrdup(group->tags);
	for (size_t i = 1; i < count; i++) {
		struct buffer fewer = { 0 };
		select_tags(&fewer, shared, group[i].tags, true);
		free(shared);
		shared = buffer_take_text(&fewer);
	}
	bool one_line = count == 1 && strlen(shared) <= LONGEST_TAGS_BESIDE_VALUE;
	if (count == 1 && !one_line)
		*shared = 0;
	AUTO(drop_memory) char *name = *shared ? xasprintf("%s [%s]", group->label, shared) : xstrdup(group->label);
	add_row(layout, 2, name, one_line ? group : NULL);
	for (size_t i = 0; !one_line && i < count; i++) {
		AUTO(buffer_deinit) struct buffer own = { 0 };
		select_tags(&own, group[i].tags, shared, false);
		add_row(layout, 4, own.size ? buffer_text(&own) : "(no other tags)", &group[i]);
	}
}

static int compare_series(const void *a, const void *b)
{
	const struct series *first = a;
	const struct series *second = b;
	int order = strcmp(first->provider, second->provider);
	order = order ? order : strcmp(first->label, second->label);
	return order ? order : strverscmp(first->tags, second->tags);
}

static void add_rows(struct layout *layout, const struct series_vec *sorted)
{
	const struct series *all = sorted->items;
	for (size_t first = 0, end = 0; first < sorted->count; first = end) {
		while (end < sorted->count && all[end].provider == all[first].provider &&
		       all[end].label == all[first].label)
			end++;
		if (!first || all[first].provider != all[first - 1].provider)
			add_row(layout, 0, string_pool_format(&layout->names, "[%s]", all[first].provider), NULL);
		add_counter(layout, &all[first], end - first);
	}
}

struct widths {
	size_t name, value, change, sparkline; // each but the first with the gap before it
};

static struct widths choose_widths(const struct row_vec *rows, size_t width)
{
	struct widths widths = { .value = GAP + LEAST_NUMBER_WIDTH };
	size_t longest_name = strlen("Name");
	VEC_FOR_EACH (row, rows) {
		if (row->series)
			longest_name = MAX(longest_name, cells_of(row->name));
		widths.value = MAX(widths.value, GAP + strlen(row->value.text));
		if (*row->change.text)
			widths.change = MAX(widths.change, GAP + MAX(strlen(row->change.text), LEAST_NUMBER_WIDTH));
	}
	if (LEAST_NAME_WIDTH + widths.value + widths.change > width)
		widths.change = 0;
	size_t left = width - MIN(width, widths.value + widths.change);
	size_t kept = left >= LEAST_NAME_WIDTH + GAP + LEAST_SPARKLINE_WIDTH ? GAP + LEAST_SPARKLINE_WIDTH : 0;
	widths.name = MIN(longest_name, left - kept);
	widths.sparkline = kept ? left - widths.name : 0;
	return widths;
}

static void append_cells(struct buffer *line, const struct widths *widths, const char *name, const char *value,
			 const char *change)
{
	append_fitted(line, name, widths->name);
	buffer_printf(line, "%*s%*s%*s", (int)widths->value, value, (int)widths->change, widths->change ? change : "",
		      GAP, "");
}

void counters_table_lay_out(const struct counters_table *table, size_t width, struct table_line_vec *lines)
{
	struct layout layout = { .table = table };
	AUTO(series_vec_deinit) struct series_vec sorted = { 0 };
	VEC_FOR_EACH (series, &table->series)
		series_vec_push(&sorted, *series);
	series_vec_sort(&sorted, compare_series);
	add_rows(&layout, &sorted);

	struct widths widths = choose_widths(&layout.rows, width);
	AUTO(buffer_deinit) struct buffer line = { 0 };
	append_cells(&line, &widths, "Name", "Value", "Change");
	buffer_append_text(&line, widths.sparkline ? "History" : "");
	push_line(lines, STYLE_FAINT, buffer_text(&line), width);
	VEC_FOR_EACH (row, &layout.rows) {
		line.size = 0;
		if (row->series)
			append_cells(&line, &widths, row->name, row->value.text, row->change.text);
		else
			append_fitted(&line, row->name, width);
		if (row->series && widths.sparkline)
			append_sparkline(&line, row->series, widths.sparkline - GAP, table->ascii);
		push_line(lines, row->style, buffer_text(&line), width);
	}
	row_vec_deinit(&layout.rows);
	string_pool_deinit(&layout.names);
}
