#include "query/render.h"

#include <inttypes.h>
#include <math.h>

#include "base/file.h"

#define FLUSH_SIZE (64 * KIB)
#define COLUMN_GAP 2
#define INDENT 2
// One very long name may push its own row out of line, but not the whole table off the screen.
#define WIDEST_PADDED 64

struct writer {
	const struct render_target *target;
	struct buffer out, cell;
};

static void writer_deinit(struct writer *writer)
{
	buffer_deinit(&writer->out);
	buffer_deinit(&writer->cell);
}

static struct error *flush_from(struct writer *writer, size_t least)
{
	if (writer->out.size < least)
		return NULL;
	TRY(file_write_all(writer->target->fd, writer->out.data, writer->out.size, writer->target->name));
	writer->out.size = 0;
	return NULL;
}

static bool is_unknown(enum column_kind kind, union cell cell)
{
	return kind == COLUMN_TEXT   ? !cell.text
	       : kind == COLUMN_REAL ? !isfinite(cell.real)
				     : cell.number == CELL_UNKNOWN;
}

static enum column_kind kind_at(const struct table *table, const union cell *row, size_t index)
{
	return table->kinds ? table->kinds[row + index - table->cells] : table->layout.columns[index].kind;
}

static void set_style(struct writer *writer, enum text_style style, bool on)
{
	static const char *const codes[] = {
		[STYLE_STRONG] = "1", [STYLE_FAINT] = "2",    [STYLE_GOOD] = "1;32",
		[STYLE_BAD] = "1;31", [STYLE_COMMAND] = "36",
	};
	if (writer->target->colour && style != STYLE_PLAIN)
		buffer_printf(&writer->out, "\033[%sm", on ? codes[style] : "0");
}

static void write_styled(struct writer *writer, enum text_style style, const char *text)
{
	set_style(writer, style, true);
	text_append_safe(&writer->out, text);
	set_style(writer, style, false);
}

static void write_spaces(struct writer *writer, size_t count)
{
	memset(buffer_reserve(&writer->out, count), ' ', count);
	writer->out.size += count;
}

/** Valid until the next call. */
static const char *cell_for_people(struct writer *writer, enum column_kind kind, union cell cell)
{
	struct buffer *text = &writer->cell;
	text->size = 0;
	if (is_unknown(kind, cell))
		return "";
	switch (kind) {
	case COLUMN_TEXT:
		text_append_safe(text, cell.text);
		break;
	case COLUMN_COUNT:
		buffer_append_text(text, text_count(cell.number).text);
		break;
	case COLUMN_BYTES:
		buffer_append_text(text, text_bytes(cell.number).text);
		break;
	case COLUMN_COUNT_CHANGE:
		buffer_append_text(text, text_count_change(cell.number).text);
		break;
	case COLUMN_BYTES_CHANGE:
		buffer_append_text(text, text_bytes_change(cell.number).text);
		break;
	case COLUMN_ADDRESS:
		buffer_append_text(text, text_address(cell.number).text);
		break;
	case COLUMN_SECONDS:
		buffer_append_text(text, text_duration(cell.number).text);
		break;
	case COLUMN_SHARE:
		buffer_printf(text, "%.1f", 100.0 * (double)cell.number / WHOLE_SHARE);
		break;
	case COLUMN_REAL:
		buffer_printf(text, "%.15g", cell.real);
		break;
	case COLUMN_ID:
	case COLUMN_FLAG:
	case COLUMN_DEPTH:
		buffer_printf(text, "%" PRId64, cell.number);
		break;
	}
	return buffer_text(text);
}

struct shown_column {
	size_t index, width;
};
DEFINE_VEC(shown_column_vec, struct shown_column);

static size_t measure_column(struct writer *writer, const struct table *table, size_t index)
{
	const struct column *column = &table->layout.columns[index];
	size_t width = strlen(column->heading);
	for (size_t row = 0; row < table->row_count; row++) {
		const union cell *cells = table_row(table, row);
		size_t needed = text_width(cell_for_people(writer, kind_at(table, cells, index), cells[index]));
		width = MAX(width, MIN(needed, WIDEST_PADDED));
	}
	return width;
}

static struct shown_column_vec arrange_columns(struct writer *writer, const struct table *table)
{
	struct shown_column_vec shown = { 0 };
	for (int text = 0; text <= 1; text++) {
		for (size_t i = 0; i < table->layout.column_count; i++) {
			const struct column *column = &table->layout.columns[i];
			if (column->heading && (column->kind == COLUMN_TEXT || table->layout.keeps_order) == text)
				shown_column_vec_push(&shown,
						      (struct shown_column){ i, measure_column(writer, table, i) });
		}
	}
	return shown;
}

static size_t depth_of(const struct table *table, const union cell *row)
{
	for (size_t i = 0; row && i < table->layout.column_count; i++)
		if (table->layout.columns[i].kind == COLUMN_DEPTH)
			return row[i].number;
	return 0;
}

/** Writes the headings if @row is NULL. Padding waits for the next text, so that no line ends in spaces. */
static void write_text_row(struct writer *writer, const struct table *table, const struct shown_column_vec *shown,
			   const union cell *row)
{
	size_t owed = 0;
	VEC_FOR_EACH (place, shown) {
		const struct column *column = &table->layout.columns[place->index];
		const char *text = row ? cell_for_people(writer, kind_at(table, row, place->index), row[place->index])
				       : column->heading;
		size_t padding = place->width - MIN(text_width(text), place->width);
		if (place == &shown->items[shown->count - 1])
			owed += INDENT * depth_of(table, row);
		if (column->kind != COLUMN_TEXT)
			owed += padding;
		if (*text) {
			write_spaces(writer, owed);
			write_styled(writer, row ? STYLE_PLAIN : STYLE_STRONG, text);
			owed = 0;
		}
		owed += COLUMN_GAP + (column->kind == COLUMN_TEXT ? padding : 0);
	}
	buffer_append_u8(&writer->out, '\n');
}

static struct error *write_text_table(struct writer *writer, const struct table *table)
{
	if (table->layout.not_in_text || !table->row_count)
		return NULL;
	AUTO(shown_column_vec_deinit) struct shown_column_vec shown = arrange_columns(writer, table);
	write_text_row(writer, table, &shown, NULL);
	for (size_t row = 0; row < table->row_count; row++) {
		write_text_row(writer, table, &shown, table_row(table, row));
		TRY(flush_from(writer, FLUSH_SIZE));
	}
	if (table->omitted) {
		AUTO(drop_memory)
		char *note = xasprintf("... and %s more (--top 0 shows all)", text_count(table->omitted).text);
		write_styled(writer, STYLE_FAINT, note);
		buffer_append_u8(&writer->out, '\n');
	}
	return NULL;
}

static struct error *write_text(struct writer *writer, const struct answer *answer)
{
	VEC_FOR_EACH (passage, &answer->passages) {
		if (passage->table)
			TRY(write_text_table(writer, passage->table));
		else
			write_styled(writer, passage->style, passage->text);
		if (passage->ends_line)
			buffer_append_u8(&writer->out, '\n');
		TRY(flush_from(writer, FLUSH_SIZE));
	}
	return NULL;
}

/** Takes over the reference to @value. Lines after the first are indented as a member of the outermost object. */
static void write_json_value(struct writer *writer, json_t *value, size_t flags)
{
	AUTO(drop_memory) char *text = json_dumps(value, flags | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
	json_decref(value);
	char *rest = text;
	while (rest) {
		text_append_safe_json(&writer->out, strsep(&rest, "\n"));
		if (rest)
			buffer_append_text(&writer->out, "\n  ");
	}
}

static json_t *json_number(double value)
{
	return value == trunc(value) && fabs(value) < 0x1p53 ? json_integer((json_int_t)value) : json_real(value);
}

static json_t *row_as_json(const struct table *table, const union cell *row)
{
	json_t *object = json_object();
	for (size_t i = 0; i < table->layout.column_count; i++) {
		const struct column *column = &table->layout.columns[i];
		if (!column->key)
			continue;
		enum column_kind kind = kind_at(table, row, i);
		json_t *value = is_unknown(kind, row[i]) ? json_null()
				: kind == COLUMN_TEXT    ? json_text(row[i].text)
				: kind == COLUMN_FLAG    ? json_boolean(row[i].number)
				: kind == COLUMN_REAL    ? json_number(row[i].real)
				: kind == COLUMN_SECONDS ? json_real((double)row[i].number / 1e9)
				: kind == COLUMN_ADDRESS ? json_text(text_address(row[i].number).text)
							 : json_integer(row[i].number);
		json_object_set_new_nocheck(object, column->key, value);
	}
	return object;
}

static struct error *write_json_table(struct writer *writer, const struct table *table)
{
	buffer_printf(&writer->out, "  \"%s\": [", table->layout.key);
	for (size_t row = 0; row < table->row_count; row++) {
		buffer_append_text(&writer->out, row ? ",\n    " : "\n    ");
		write_json_value(writer, row_as_json(table, table_row(table, row)), 0);
		TRY(flush_from(writer, FLUSH_SIZE));
	}
	buffer_append_text(&writer->out, table->row_count ? "\n  ],\n" : "],\n");
	if (table->omitted)
		buffer_printf(&writer->out, "  \"%s_omitted\": %zu,\n", table->layout.key, table->omitted);
	return NULL;
}

static struct error *write_json(struct writer *writer, const struct answer *answer)
{
	buffer_append_text(&writer->out, "{\n");
	const char *key = NULL;
	json_t *value = NULL;
	json_object_foreach(answer->json, key, value)
	{
		buffer_printf(&writer->out, "  \"%s\": ", key);
		write_json_value(writer, json_incref(value), JSON_INDENT(INDENT));
		buffer_append_text(&writer->out, ",\n");
	}
	VEC_FOR_EACH (passage, &answer->passages)
		if (passage->table && passage->table->layout.key)
			TRY(write_json_table(writer, passage->table));

	json_t *warnings = json_array();
	VEC_FOR_EACH (warning, &answer->warnings)
		json_array_append_new(warnings, json_text(*warning));
	buffer_append_text(&writer->out, "  \"warnings\": ");
	write_json_value(writer, warnings, JSON_INDENT(INDENT));
	buffer_append_text(&writer->out, "\n}\n");
	return NULL;
}

static void write_csv_cell(struct writer *writer, enum column_kind kind, union cell cell)
{
	if (is_unknown(kind, cell))
		return;
	if (kind == COLUMN_TEXT)
		text_append_csv_cell(&writer->out, cell.text);
	else if (kind == COLUMN_SECONDS)
		buffer_printf(&writer->out, "%.6f", (double)cell.number / 1e9);
	else
		buffer_append_text(&writer->out,
				   cell_for_people(writer,
						   kind == COLUMN_ADDRESS || kind == COLUMN_REAL ? kind : COLUMN_ID,
						   cell));
}

/** Writes the keys if @row is NULL. */
static void write_csv_row(struct writer *writer, const struct table *table, const union cell *row)
{
	const char *separator = "";
	for (size_t i = 0; i < table->layout.column_count; i++) {
		const struct column *column = &table->layout.columns[i];
		if (!column->key)
			continue;
		buffer_append_text(&writer->out, separator);
		separator = ",";
		if (row)
			write_csv_cell(writer, kind_at(table, row, i), row[i]);
		else
			text_append_csv_cell(&writer->out, column->key);
	}
	buffer_append_u8(&writer->out, '\n');
}

static struct error *write_csv(struct writer *writer, const struct answer *answer)
{
	VEC_FOR_EACH (passage, &answer->passages) {
		const struct table *table = passage->table;
		if (!table || table->layout.not_in_csv)
			continue;
		write_csv_row(writer, table, NULL);
		for (size_t row = 0; row < table->row_count; row++) {
			write_csv_row(writer, table, table_row(table, row));
			TRY(flush_from(writer, FLUSH_SIZE));
		}
		return NULL;
	}
	return error_hint(error_usage("this answer is not a table"), "Use --json instead of --csv.");
}

struct error *render_answer(const struct answer *answer, const struct render_target *target)
{
	AUTO(writer_deinit) struct writer writer = { .target = target };
	if (target->format == ANSWER_JSON)
		TRY(write_json(&writer, answer));
	else if (target->format == ANSWER_CSV)
		TRY(write_csv(&writer, answer));
	else
		TRY(write_text(&writer, answer));
	return flush_from(&writer, 1);
}
