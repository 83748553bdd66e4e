// The keys s and q on a terminal whose input belongs to a child.
//
// The terminal keeps its modes, since a child copies them as it starts, and would restore ours. Line mode hides what
// has been typed so far, so it is left for an instant, a few times a second, to count the bytes. A lone one that nobody
// reads for a moment is taken. At the first sign that a program reads the terminal or changes its modes, or that
// someone types anything else, the terminal is left alone for good.
#pragma once

#include "base/common.h"

/**
 * A byte must be read to be known, and any other than s and q has to be put back, which a kernel may forbid
 * (dev.tty.legacy_tiocsti). There, keys are listened for only if the user accepts that it @may_lose_one.
 */
void record_keys_begin(bool may_lose_one);

#define RECORD_KEY_INTERRUPT '\003'

/** Keys come down this pipe instead, from a terminal on another machine. Ctrl+C signals our group, as it would there.
 */
void record_keys_take_from(int pipe);

/** 's', 'q' or 0, without waiting. Ask at least ten times a second. */
char record_keys_take(void);

/** heapwhy is about to be suspended, and the shell will use the terminal meanwhile. Safe in a signal handler. */
void record_keys_forget(void);

bool record_keys_are_on(void);

void record_keys_end(void);
