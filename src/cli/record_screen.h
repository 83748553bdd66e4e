// The live summary of a recording, on standard error if that is a terminal and heapwhy is in its foreground.
#pragma once

#include "cli/record_tally.h"

enum screen_layout {
	SCREEN_NONE,
	SCREEN_IN_PLACE, // below the last line, redrawn
	SCREEN_FOOTER,   // in the bottom rows, while a child's output scrolls above them
};

struct screen_contents {
	const struct tally_view *view;
	uint64_t file_size;
	size_t snapshot_count;
	const char *hint; // what the keys do, or what is going on
};

void record_screen_begin(enum screen_layout wanted);

/** Writes only if something has changed. A footer goes for good once a program takes the terminal out of line mode. */
void record_screen_draw(const struct screen_contents *contents);

/** Call it before printing a line. */
void record_screen_make_way(void);

/** Takes the summary off the screen until it is next drawn. Safe in a signal handler. */
void record_screen_remove(void);

/** heapwhy was suspended, so the cursor is no longer below the summary. */
void record_screen_forget(void);

void record_screen_end(void);
