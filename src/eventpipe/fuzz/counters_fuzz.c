// Reads a stream of counters, and makes the text of every reading. The same bytes also serve as a --counters list.
#include "base/fuzz.h"
#include "eventpipe/counters.h"

static struct error *take_reading(void *context, const struct counter_reading *reading)
{
	struct buffer *text = context;
	text->size = 0;
	counter_append_label(text, reading, reading->has_change);
	counter_append_tags(text, reading);
	text->size = 0;
	counter_append_number(text, reading->value);
	double read_back = strtod(buffer_text(text), NULL);
	if (read_back < reading->value || read_back > reading->value)
		abort();
	return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(counter_selection_deinit) struct counter_selection selection = { 0 };
	AUTO(drop_memory) char *list = xstrndup((const char *)data, size);
	if (error_discard(counter_selection_parse(&selection, "Shop*,Shop-Legacy,Faulty")))
		abort();
	error_discard(counter_selection_parse(&selection, list));

	AUTO(buffer_deinit) struct buffer text = { 0 };
	AUTO(counter_reader_deinit)
	struct counter_reader reader = {
		&selection, { 1, 1, 1 }, .runtime_major = 10, .context = &text, .take = take_reading
	};
	counter_reader_request(&reader);
	const struct nettrace_sink sink = counter_reader_sink(&reader);
	AUTO(drop_nettrace) struct nettrace *trace = nettrace_create("input", &sink);
	if (!error_discard(nettrace_feed(trace, data, size)))
		error_discard(nettrace_finish(trace));
	return 0;
}
