// Reads a trace whole and in small pieces, which must come to the same, and decodes all that it holds.
#include "base/fuzz.h"
#include "base/hash.h"
#include "eventpipe/nettrace_fields.h"

#define PIECE_SIZE 61

struct outcome {
	bool failed;
	uint64_t events, lost, checksum;
};

struct reading {
	struct outcome outcome;
	struct nettrace_values values;
	struct buffer text;
};

static struct error *take_event(void *context, const struct nettrace_event *event)
{
	struct reading *reading = context;
	reading->text.size = 0;
	buffer_append_text(&reading->text, event->kind->provider);
	buffer_append(&reading->text, event->stack, event->depth * sizeof(*event->stack));
	buffer_append(&reading->text, event->payload, event->payload_size);
	buffer_append_u64(&reading->text, (uint64_t)nettrace_time(event->trace, event->ticks));
	nettrace_decode(event, &reading->values);
	VEC_FOR_EACH (value, &reading->values.list)
		nettrace_value_print(value, &reading->text);
	reading->outcome.checksum += hash_bytes(reading->text.data, reading->text.size);
	return NULL;
}

static struct outcome read_in_pieces(const uint8_t *data, size_t size, size_t piece, bool in_time_order)
{
	struct reading reading = { 0 };
	const struct nettrace_sink sink = { &reading, .event = take_event, .in_time_order = in_time_order };
	AUTO(drop_nettrace) struct nettrace *trace = nettrace_create("input", &sink);
	bool failed = false;
	for (size_t done = 0; done < size && !failed; done += piece)
		failed = error_discard(nettrace_feed(trace, data + done, MIN(piece, size - done)));
	reading.outcome.failed = failed || error_discard(nettrace_finish(trace));
	reading.outcome.events = nettrace_summary(trace)->events;
	reading.outcome.lost = nettrace_summary(trace)->lost;
	nettrace_values_deinit(&reading.values);
	buffer_deinit(&reading.text);
	return reading.outcome;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct outcome whole = read_in_pieces(data, size, size, false);
	struct outcome pieces = read_in_pieces(data, size, PIECE_SIZE, true);
	if (whole.failed != pieces.failed || whole.events != pieces.events || whole.lost != pieces.lost ||
	    (!whole.failed && whole.checksum != pieces.checksum))
		abort();
	return 0;
}
