// The live screen of `counters monitor`, on the terminal's alternate screen.
#pragma once

#include "cli/counters_table.h"

/** Set `table`'s first part, and zero the rest. */
struct counters_screen {
	struct counters_table table;
	char *title;
	bool paused, entered, outdated;
	size_t first_row, width, height;
	int64_t last_reading_at, interval; // by clock_now()
	struct table_line_vec lines;
	struct buffer shown;
};

void counters_screen_begin(struct counters_screen *screen, const char *name, pid_t pid, int64_t interval);
void counters_screen_add(struct counters_screen *screen, const struct counter_reading *reading);

/** Acts on keys, and draws if anything has changed, the terminal's size included. */
MUST_USE struct error *counters_screen_update(struct counters_screen *screen, const struct text_vec *warnings);

/** Goes back to the usual screen, and leaves the last readings there. */
void counters_screen_end(struct counters_screen *screen);
void counters_screen_deinit(struct counters_screen *screen);
