// The process that parses the target's ELF files: this executable, started again under another name.
//
// libdw maps its files, so one that is cut short meanwhile raises SIGBUS. It exits when memory runs out, and it keeps
// whatever it has parsed. None of that may reach a recording. So it runs here, with limits on memory and time, and with
// no way to open a file. The worker ends when it has been idle for a while, which gives its memory back.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "symbols/native_channel.h"

/** A zeroed worker is not running. */
struct native_worker {
	pid_t pid;
	struct native_channel channel;
};

/** main() calls this first. In a worker it does not return; without it, none can be started. */
void native_worker_serve_if_asked(int argc, char **argv);

MUST_USE struct error *native_worker_start(struct native_worker *worker);
/** It may have ended already, or never have started. */
void native_worker_stop(struct native_worker *worker);
