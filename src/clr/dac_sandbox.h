// Starts dac_host where it can do no harm. The DAC, the loader and the libraries all come from the target, and so
// deserve no more trust than the target: they run as nobody if we are root, without capabilities, and under a seccomp
// filter that lets them read files but not write one, open a socket, start a process or signal one.
// dac_reading.h limits which files they can read.
#pragma once

#include <sys/types.h>

#include "clr/dac_files.h"

/** The host talks over @socket, and its own complaints go to @log. It dies when the calling thread does. */
MUST_USE struct error *dac_sandbox_start(const struct dac_files *files, int socket, int log, pid_t *ret);
