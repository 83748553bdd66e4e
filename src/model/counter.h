// One reading of a counter: an EventCounter, or an instrument of a Meter. All text is the target's, and never NULL.
#pragma once

#include "base/buffer.h"

enum counter_kind {
	COUNTER_LEVEL,      // a gauge or a mean
	COUNTER_INCREMENT,  // only the change over the interval is known
	COUNTER_TOTAL,      // a sum that only grows
	COUNTER_UP_DOWN,    // a sum that can also fall
	COUNTER_PERCENTILE, // of a histogram, over the interval; the last tag is "Percentile=95"
};

struct counter_reading {
	int64_t time; // nanoseconds since 1970
	const char *provider;
	const char *name;  // "cpu-usage", "dotnet.gc.collections"
	const char *title; // "CPU Usage"; of an instrument, its name
	const char *unit;
	const char *meter_tags, *instrument_tags, *tags; // each "key=value,key=value"
	enum counter_kind kind;
	bool from_meter;
	bool unit_is_declared; // .NET 6 and 7 give an instrument's unit only with its values
	bool has_value, has_change;
	double value, change;
	double interval; // seconds that `change` is over
};

/** Appends "Title (unit)", or with @as_rate "Title (unit / 1 sec)". */
void counter_append_label(struct buffer *text, const struct counter_reading *reading, bool as_rate);

/** Appends the meter's, the instrument's and the reading's own tags, between commas. */
void counter_append_tags(struct buffer *text, const struct counter_reading *reading);

/** Appends the shortest text that reads back as @number, as .NET writes it: 0.25, 1.5E-05, NaN. */
void counter_append_number(struct buffer *text, double number);
