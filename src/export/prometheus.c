#include "export/prometheus.h"

#include "query/text.h"

#define COUNTER_ENDING "_total"

static void add_heading(struct buffer *out, const struct metric *metric)
{
	const char *last_word = strrchr(metric->name, '_');
	bool is_counter = last_word && strcmp(last_word, COUNTER_ENDING) == 0;
	buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
		      is_counter ? "counter" : "gauge");
}

/** The page is also read on terminals, so control characters are spelled out before the format's own escapes. */
static void add_label(struct buffer *out, bool *is_first, const char *key, const char *text)
{
	if (!*text)
		return;
	AUTO(buffer_deinit) struct buffer safe = { 0 };
	text_append_safe(&safe, text);
	buffer_append_u8(out, *is_first ? '{' : ',');
	buffer_append_text(out, key);
	buffer_append_text(out, "=\"");
	for (size_t i = 0; i < safe.size; i++) {
		if (safe.data[i] == '"' || safe.data[i] == '\\')
			buffer_append_u8(out, '\\');
		buffer_append_u8(out, safe.data[i]);
	}
	buffer_append_u8(out, '"');
	*is_first = false;
}

void prometheus_add(struct prometheus_page *page, const struct metric *metric, const struct text_vec *labels,
		    const char *key, const char *text, double value)
{
	struct buffer *out = &page->text;
	if (page->last != metric)
		add_heading(out, metric);
	page->last = metric;
	buffer_append_text(out, metric->name);
	bool is_first = true;
	for (size_t i = 0; labels && i + 1 < labels->count; i += 2)
		add_label(out, &is_first, labels->items[i], labels->items[i + 1]);
	if (key)
		add_label(out, &is_first, key, text);
	buffer_printf(out, "%s %.15g\n", is_first ? "" : "}", value);
}
