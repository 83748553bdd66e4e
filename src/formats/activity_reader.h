// Reads the ticks of an activity in turn. Its memory grows with the sites, and not with the time.
//
// After a loss, ticks come without changes until one restates the totals. What was missed then comes as one tick.
#pragma once

#include "formats/recording_index.h"
#include "model/activity.h"

/** Fails only as @sink does. *@ret is NULL if no tick is whole. See recording_read_activity(). */
MUST_USE struct error *activity_read(int fd, const struct chunk_vec *chunks, bool with_changes, struct tick_sink *sink,
				     struct activity **ret);
