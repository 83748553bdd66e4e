// The keys s and q on a terminal whose input belongs to a child.
//
// The terminal stays in line mode. Only s and q are made to end a line, so that a lone one shows as one byte waiting.
// It is taken if nobody reads it for a moment. At the first sign that a program reads the terminal or changes its
// modes, or that someone types more than that, the terminal is given back for good.
#pragma once

#include "base/common.h"

/**
 * Enter on an empty line looks the same until it has been read, and has to be put back, which a kernel may forbid
 * (dev.tty.legacy_tiocsti). There, keys are listened for only if the user accepts that it @may_lose_enter.
 */
void record_keys_begin(bool may_lose_enter);

/** 's', 'q' or 0, without waiting. Ask at least ten times a second. */
char record_keys_take(void);

bool record_keys_are_on(void);

/** Puts the terminal's modes back until the next record_keys_take(). Safe in a signal handler. */
void record_keys_pause(void);

/** Gives the terminal back for good. Call it again after the child has ended: it may have restored our modes. */
void record_keys_end(void);
