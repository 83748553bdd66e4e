// How the watch learns what each site of a recorder has allocated. The recording would take too long to read, so the
// recorder keeps the sums, and when it is asked writes them to a file in memory, as a recording of one tick.
#pragma once

#include "analysis/allocations.h"

/** In shared memory. The file is the recorder's while the two differ, and the watch's while they are equal. */
struct totals_turn {
	_Atomic unsigned asked, given;
};

/** The recorder's side: a sink that passes each tick on. */
struct totals_keeper {
	struct tick_sink sink, *next;
	struct totals_turn *turn;
	int file;
	struct site_change_vec sums;
};

struct totals_keeper totals_keeper_make(struct tick_sink *next, struct totals_turn *turn, int file);
void totals_keeper_deinit(struct totals_keeper *keeper);

/** The answer comes with the next tick. */
void totals_ask(struct totals_turn *turn);
bool totals_are_given(const struct totals_turn *turn);

/** @allocations may be deinitialised whether or not this succeeds. */
MUST_USE struct error *totals_read(const struct totals_turn *turn, int file, struct allocations *allocations);
