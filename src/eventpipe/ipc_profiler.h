// Has a runtime load a profiler.
#pragma once

#include "eventpipe/ipc.h"

/** @class_id is a GUID's 16 bytes. @path is in the runtime's own file system. */
MUST_USE struct error *ipc_attach_profiler(struct ipc *ipc, const void *class_id, const char *path);
