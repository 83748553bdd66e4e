// The agent's library, which is embedded in heapwhy, and the places from which a target can load it.
#pragma once

#include "process/process.h"

/** A copy for a launch, at *@path, to free(). It is in the cache folder, or else in memory while *@fd is open. */
MUST_USE struct error *agent_file_offer(int *fd, char **path);

/** Makes sure that @folder has a copy under a name of its own, and gives its absolute path, to free(). */
MUST_USE struct error *agent_file_store(const char *folder, char **path);

/** Has the runtime of @process load it, and leaves no file behind. */
MUST_USE struct error *agent_file_load(const struct process *process);

/** Whether that has anywhere to put it. Nothing is written or loaded. */
bool agent_file_has_place(const struct process *process);
