// Loads a source for the commands that ask about threads.
#pragma once

#include "cli/input.h"

/** As input_load(), but says that threads are what a trace or heap events lack. */
MUST_USE struct error *thread_input_load(struct input *input, const struct arguments *arguments, const char *argument,
					 unsigned parts);
