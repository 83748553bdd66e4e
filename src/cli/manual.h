// The man page, made from the command and option tables.
#pragma once

#include "base/buffer.h"

/** Appends heapwhy(1), in the macros of man(7). */
void manual_append(struct buffer *page);
