#include "export/counters_file.h"

#include <errno.h>
#include <math.h>

#include "base/clock.h"
#include "base/output_file.h"
#include "query/answer.h"

#define JSON_END "]}\n"

struct error *counters_file_init(struct counters_file *file, const char *path, enum counters_format format)
{
	file->format = format;
	return output_file_init(&file->output, path);
}

static void append_local_time(struct buffer *out, int64_t time, const char *format)
{
	char text[64];
	struct tm parts = { 0 };
	localtime_r(&(time_t){ time / SECOND }, &parts);
	buffer_append(out, text, strftime(text, sizeof(text), format, &parts));
}

/** .NET's round-trip format: 2026-12-25T09:30:00.1234567+01:00. */
static void append_json_time(struct buffer *out, int64_t time)
{
	AUTO(buffer_deinit) struct buffer zone = { 0 };
	append_local_time(&zone, time, "%z");
	append_local_time(out, time, "\"%Y-%m-%dT%H:%M:%S");
	buffer_printf(out, ".%07d%.3s:%s\"", (int)(time % SECOND / 100), buffer_text(&zone), buffer_text(&zone) + 3);
}

static void append_json_member(struct buffer *out, const char *key, const char *text)
{
	buffer_printf(out, "\"%s\": ", key);
	json_append_text(out, text);
	buffer_append_text(out, ", ");
}

void counters_file_begin(struct counters_file *file, const char *process_name)
{
	struct buffer *out = &file->pending;
	if (file->format == COUNTERS_CSV) {
		buffer_append_text(out, "Timestamp,Provider,Counter Name,Counter Type,Mean/Increment\n");
		return;
	}
	buffer_append_text(out, "{ ");
	append_json_member(out, "TargetProcess", process_name);
	buffer_append_text(out, "\"StartTime\": ");
	append_json_time(out, clock_wall());
	buffer_append_text(out, ", \"Events\": [");
}

/** Scripts split Microsoft's rows at commas, so the semicolons between tags alone bring no quotation marks. */
static void append_csv_cell(struct buffer *out, const char *text)
{
	AUTO(buffer_deinit) struct buffer cell = { 0 };
	text_append_csv_cell(&cell, text);
	size_t quote = !strpbrk(text, ",\"") && *buffer_text(&cell) == '"';
	buffer_append(out, cell.data + quote, cell.size - 2 * quote);
	buffer_append_u8(out, ',');
}

/** What a reading comes to in either format. */
struct row {
	const struct counter_reading *reading;
	struct buffer name;
	const char *type;
	double value;
};

static void append_csv_row(struct buffer *out, struct row *row)
{
	AUTO(buffer_deinit) struct buffer tags = { 0 };
	counter_append_tags(&tags, row->reading);
	for (size_t i = 0; i < tags.size; i++)
		tags.data[i] = tags.data[i] == ',' ? ';' : tags.data[i];
	if (tags.size)
		buffer_printf(&row->name, "[%s]", buffer_text(&tags));
	append_local_time(out, row->reading->time, "%m/%d/%Y %H:%M:%S,");
	append_csv_cell(out, row->reading->provider);
	append_csv_cell(out, buffer_text(&row->name));
	append_csv_cell(out, row->type);
	counter_append_number(out, row->value);
	buffer_append_u8(out, '\n');
}

static void append_json_row(struct buffer *out, struct row *row)
{
	buffer_append_text(out, "\n{ \"timestamp\": ");
	append_json_time(out, row->reading->time);
	buffer_append_text(out, ", ");
	append_json_member(out, "provider", row->reading->provider);
	append_json_member(out, "name", buffer_text(&row->name));
	append_json_member(out, "tags", row->reading->tags);
	append_json_member(out, "counterType", row->type);
	append_json_member(out, "meterTags", row->reading->meter_tags);
	append_json_member(out, "instrumentTags", row->reading->instrument_tags);
	buffer_append_text(out, "\"value\": ");
	if (isfinite(row->value))
		counter_append_number(out, row->value);
	else
		buffer_append_text(out, "null");
	buffer_append_text(out, " }");
}

void counters_file_add(struct counters_file *file, const struct counter_reading *reading)
{
	bool is_rate = reading->kind == COUNTER_INCREMENT || reading->kind == COUNTER_TOTAL;
	if (is_rate && !reading->has_change)
		return;
	struct row row = { reading, .type = is_rate ? "Rate" : "Metric",
			   .value = is_rate ? reading->change : reading->value };
	struct counter_reading named = *reading;
	if (!named.unit_is_declared)
		named.unit = "";
	counter_append_label(&row.name, &named, is_rate);
	if (file->format == COUNTERS_JSON && file->rows)
		buffer_append_u8(&file->pending, ',');
	(file->format == COUNTERS_CSV ? append_csv_row : append_json_row)(&file->pending, &row);
	file->rows++;
	buffer_deinit(&row.name);
}

/** After a failed write, such as on a full disk, the file goes back to what it last was. */
static void roll_back(struct counters_file *file, const char *ending)
{
	if (ftruncate(file->output.fd, (off_t)file->size) == 0 && lseek(file->output.fd, 0, SEEK_END) >= 0)
		error_discard(file_write_all(file->output.fd, ending, strlen(ending), file->output.path));
}

static struct error *write_pending(struct counters_file *file, bool is_last)
{
	struct output_file *output = &file->output;
	const char *ending = file->format == COUNTERS_JSON && (is_last || !output->is_stream) ? JSON_END : "";
	if (!output->is_stream && lseek(output->fd, (off_t)file->size, SEEK_SET) < 0)
		return error_os(errno, "writing %s", output->path);
	size_t size = file->pending.size;
	buffer_append_text(&file->pending, ending);
	struct error *error = file_write_all(output->fd, file->pending.data, file->pending.size, output->path);
	file->pending.size = 0;
	if (error && !output->is_stream)
		roll_back(file, ending);
	TRY(error);
	file->size += size;
	if (!file->published)
		TRY(output_file_publish(output));
	file->published = true;
	return NULL;
}

struct error *counters_file_flush(struct counters_file *file)
{
	return file->rows && file->pending.size ? write_pending(file, false) : NULL;
}

struct error *counters_file_finish(struct counters_file *file)
{
	return write_pending(file, true);
}

void counters_file_deinit(struct counters_file *file)
{
	output_file_deinit(&file->output);
	buffer_deinit(&file->pending);
}
