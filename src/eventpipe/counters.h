// Asks a runtime for EventCounters and Meters, and turns the events that it sends into readings.
// Where a provider's name is both, as System.Runtime is from .NET 9 on, the Meter hides the EventCounters.
#pragma once

#include "eventpipe/counter_selection.h"
#include "eventpipe/nettrace_fields.h"
#include "eventpipe/session.h"
#include "model/counter.h"

/** All who read a process's Meters at the same time must agree on these. */
struct meter_settings {
	uint64_t interval; // seconds
	uint64_t most_histograms, most_series;
};

struct instrument {
	const char *meter_tags, *tags;
	bool declares_unit;
};
DEFINE_VEC(instrument_vec, struct instrument);

/** Fill in the first part, and zero the rest. */
struct counter_reader {
	struct counter_selection *selection;
	struct meter_settings settings;
	unsigned runtime_major;
	bool is_quiet; // asks for the lowest level: at the usual one ASP.NET also writes two events for each request
	void *context;
	/** The reading and its text last for the call only. */
	struct error *(*take)(void *context, const struct counter_reading *reading);

	struct text_vec warnings; // each once; it only grows
	bool must_agree;          // another client reads the Meters with `running_settings`, so we get none
	struct meter_settings running_settings;

	struct string_pool strings;
	const char *session_id, *client_id;
	struct session_provider_vec providers;
	struct instrument_vec instruments;
	struct map instrument_by_id, instrument_by_name, meters;
	struct nettrace_values values;
};

/** What to start the session with. It lasts until the next call, which prepares another session. */
struct session_options counter_reader_request(struct counter_reader *reader);
struct nettrace_sink counter_reader_sink(struct counter_reader *reader);
PRINTF_LIKE(2) void counter_reader_warn(struct counter_reader *reader, const char *format, ...);
void counter_reader_deinit(struct counter_reader *reader);
