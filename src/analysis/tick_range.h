// Which ticks lie between two times. A tick cannot be divided, so each time moves to the nearest end of one.
#pragma once

#include "base/clock.h"
#include "model/activity.h"

/** The caller sets the first two. */
struct tick_range {
	int64_t from, to;   // `to` is 0 for the end
	int64_t start, end; // what they moved to
	int64_t duration;   // of the whole activity
	uint64_t count;     // of the ticks within
};

enum tick_place {
	TICK_BEFORE,
	TICK_WITHIN,
	TICK_AFTER,
};

/** Give it each tick in turn. */
static inline enum tick_place tick_range_place(struct tick_range *range, const struct tick *tick)
{
	int64_t middle = tick->time - (tick->is_catch_up ? 0 : MIN(tick->time - range->duration, SECOND) / 2);
	range->duration = tick->time;
	if (range->to && middle > range->to)
		return TICK_AFTER;
	range->end = tick->time;
	if (range->from && middle <= range->from) {
		range->start = tick->time;
		return TICK_BEFORE;
	}
	range->count++;
	return TICK_WITHIN;
}
