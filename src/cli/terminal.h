// Standard error: progress, warnings and the last words. All text is made harmless on its way out.
#pragma once

#include "base/error.h"

/** Whether @fd is a terminal that can move its cursor. */
bool terminal_can_draw(int fd);

/** Whether @fd is a terminal that can show colour, and NO_COLOR does not forbid it. */
bool terminal_has_colour(int fd);

/** Whether @fd is a terminal that belongs to another job just now. Safe in a signal handler. */
bool terminal_is_in_background(int fd);

/** Shows one passing line in place of the one before, if standard error is a terminal. */
PRINTF_LIKE(1) void terminal_progress(const char *format, ...);
void terminal_clear_progress(void);

/** From now on, the progress of the calling thread goes to @listener, and its warnings and notes nowhere. */
void terminal_divert_progress(void (*listener)(const char *text));

/** For a command without an answer to carry the warning: see answer_warn(). */
PRINTF_LIKE(1) void terminal_warn(const char *format, ...);

/** A remark beside output whose lines are fixed. */
PRINTF_LIKE(1) void terminal_note(const char *format, ...);

/** Just before heapwhy exits. The message and the hint are a line each: a newline in them is spelled out. */
void terminal_print_error(const struct error *error);
