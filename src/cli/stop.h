// When a command that runs until it is told to stop should do so: on Enter, q, SIGINT, SIGTERM, SIGHUP or a deadline.
// A second signal gives up waiting for the target, and a third ends heapwhy. The terminal is put back in every case.
#pragma once

#include <signal.h>

#include "base/common.h"

/** Not 0 while waits for the target should fail: after one signal before stop_begin(), and after two since. */
extern volatile sig_atomic_t stop_interrupt;

/** From now on, signals ask for a stop instead of ending heapwhy. */
void stop_catch_signals(void);

/** The work has begun, and lasts for @duration, or if that is 0 until a stop. With @keys, a terminal is listened to. */
void stop_begin(int64_t duration, bool keys);

/** Of the keys, only q stops: for work that a stray Enter should not end. */
void stop_ignore_enter(void);

/** Does not wait. Ask at least ten times a second. */
bool stop_wanted(void);

/** Whether keys are being read, so that a prompt may mention them. */
bool stop_has_keys(void);

/** The next of the other keys that stop_wanted() saw, in lower case, or 0. Arrows are k and j, pages b and space. */
char stop_take_key(void);

/** Has @sequence, a constant, written to standard output whenever the terminal is put back. NULL ends that. */
void stop_set_farewell(const char *sequence);

/** Whether heapwhy was suspended and continued since the last call, so that the screen has to be drawn anew. */
bool stop_take_continued(void);

/** Puts the terminal back. It also happens at exit, and on any signal that ends or suspends heapwhy. */
void stop_end(void);
