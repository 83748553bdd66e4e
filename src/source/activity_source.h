// The activity that a SOURCE holds.
#pragma once

#include "model/activity.h"
#include "source/source.h"

/** Whether it is a recording with ticks, as `run` and `attach` make. */
bool source_has_activity(const struct source *source);

/** As recording_read_activity(), any number of times, also of a trace. Any other source fails, saying what to do. */
MUST_USE struct error *source_read_activity(struct source *source, bool with_changes, struct tick_sink *sink,
					    struct activity **ret);
