// Starts the far end. The --via command is asked to run only `sh`, which gets a script and then the executable on its
// standard input. The user's arguments follow as frames, so no shell ever sees them.
#pragma once

#include <signal.h>

#include "cli/command.h"
#include "cli/via/transport.h"

/** On success the link carries frames. It gives up as soon as *@is_interrupted. */
MUST_USE struct error *via_connect(struct transport *transport, const struct arguments *arguments,
				   const volatile sig_atomic_t *is_interrupted);
