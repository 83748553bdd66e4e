// The most that the GC will commit before it throws OutOfMemoryException.
// The DAC does not tell, so this works it out from the settings as the runtime does at its start.
#pragma once

#include "model/memory_map.h"
#include "process/process.h"

/** @container_limit is 0 if there is none. */
struct gc_limit gc_limit_of(const struct process *process, uint64_t container_limit);
