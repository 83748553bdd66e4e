#include "cli/view/report.h"

#include <zlib.h>

#include "base/file.h"
#include "server/page.h"

#define MOST_ANSWER_BYTES 4500000 // with the page itself, under 5 MB
#define SLOT "<script type=\"application/json\" id=\"answers\">"

struct report report_make(const struct view *view)
{
	return (struct report){ .view = view, .answers = json_object() };
}

void report_deinit(struct report *report)
{
	json_decref(TAKE(report->answers));
}

static void append_base64(struct buffer *text, const uint8_t *bytes, size_t size)
{
	static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	for (size_t at = 0; at < size; at += 3) {
		size_t count = MIN(size - at, 3);
		uint32_t group = 0;
		for (size_t i = 0; i < count; i++)
			group |= (uint32_t)bytes[at + i] << (16 - 8 * i);
		for (size_t i = 0; i < 4; i++)
			buffer_append_u8(text, i <= count ? digits[group >> (18 - 6 * i) & 63] : '=');
	}
}

/** Keys are percent-encoded and answers are in base64, so no text of a target can end the element that holds them. */
static void store(struct report *report, const char *key, const struct buffer *json)
{
	uLongf size = compressBound(json->size);
	AUTO(drop_memory) uint8_t *packed = xcalloc(size, 1);
	AUTO(buffer_deinit) struct buffer text = { 0 };
	bool is_packed = compress(packed, &size, json->data, json->size) == Z_OK;
	append_base64(&text, packed, size);
	size_t added = strlen(key) + text.size + strlen("\"\":\"\",");
	if (!is_packed || report->size + added > MOST_ANSWER_BYTES) {
		report->left_out++;
		return;
	}
	report->size += added;
	json_object_set_new(report->answers, key, json_text(buffer_text(&text)));
}

static void append_error(struct buffer *json, const struct error *error)
{
	json_t *refusal = json_pack("{so so}", "error", json_text(error->message), "hint", json_text(error->hint));
	AUTO(drop_memory) char *text = json_dumps(refusal, JSON_COMPACT);
	json_decref(refusal);
	buffer_append_text(json, text);
}

/** One that is stored already is worked out again only if it @is_wanted in @json. */
static void add(struct report *report, struct buffer *json, bool is_wanted, const char *format, va_list values)
{
	AUTO(drop_memory) char *rest = xvasprintf(format, values);
	char *query = rest;
	const char *route = strsep(&query, "?");
	AUTO(request_deinit) struct request request = { 0 };
	AUTO(drop_error) struct error *error = request_init(&request, route, query);
	AUTO(drop_memory) char *key = request_key(&request);
	bool is_stored = json_object_get(report->answers, key);
	if (is_stored && !is_wanted)
		return;
	error = error ?: view_answer(report->view, &request, json);
	if (error)
		append_error(json, error);
	if (!is_stored)
		store(report, key, json);
}

void report_add(struct report *report, const char *format, ...)
{
	AUTO(buffer_deinit) struct buffer json = { 0 };
	va_list values;
	va_start(values, format);
	add(report, &json, false, format, values);
	va_end(values);
}

json_t *report_add_and_read(struct report *report, const char *format, ...)
{
	AUTO(buffer_deinit) struct buffer json = { 0 };
	va_list values;
	va_start(values, format);
	add(report, &json, true, format, values);
	va_end(values);
	return json_loads(buffer_text(&json), JSON_ALLOW_NUL, NULL);
}

struct error *report_write(const struct report *report, int fd, const char *name)
{
	struct reader page = page_html();
	const uint8_t *slot = memmem(page.data, page.size, SLOT, strlen(SLOT));
	if (!slot)
		return error_hint(error_corrupt("the embedded page has no place for answers"), "Build heapwhy again.");
	size_t head = (size_t)(slot - page.data) + strlen(SLOT);
	AUTO(drop_memory) char *answers = json_dumps(report->answers, JSON_COMPACT);
	TRY(file_write_all(fd, page.data, head, name));
	TRY(file_write_all(fd, answers, strlen(answers), name));
	return file_write_all(fd, page.data + head, page.size - head, name);
}
