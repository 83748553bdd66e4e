#include "model/counter.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

void counter_append_label(struct buffer *text, const struct counter_reading *reading, bool as_rate)
{
	const char *unit = reading->unit;
	if ((as_rate && !*unit) || (!reading->from_meter && strcmp(unit, "count") == 0))
		unit = "Count";
	buffer_append_text(text, reading->title);
	if (as_rate)
		buffer_printf(text, " (%s / %g sec)", unit, reading->interval);
	else if (*unit)
		buffer_printf(text, " (%s)", unit);
}

void counter_append_tags(struct buffer *text, const struct counter_reading *reading)
{
	const char *const lists[] = { reading->meter_tags, reading->instrument_tags, reading->tags };
	size_t start = text->size;
	for (size_t i = 0; i < ARRAY_LENGTH(lists); i++)
		if (*lists[i])
			buffer_printf(text, "%s%s", text->size > start ? "," : "", lists[i]);
}

void counter_append_number(struct buffer *text, double number)
{
	if (!isfinite(number)) {
		buffer_append_text(text, isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity");
		return;
	}
	char scientific[32];
	int decimals = -1;
	do
		snprintf(scientific, sizeof(scientific), "%.*E", ++decimals, number);
	while (decimals < DBL_DECIMAL_DIG - 1 && strtod(scientific, NULL) != number);
	int exponent = (int)strtol(strchr(scientific, 'E') + 1, NULL, 10);
	if (exponent < -4 || exponent >= MAX(DBL_DIG, decimals + 1))
		buffer_append_text(text, scientific);
	else
		buffer_printf(text, "%.*f", MAX(decimals - exponent, 0), number);
}
