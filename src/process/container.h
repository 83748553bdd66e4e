// What a process's cgroup is charged for.
#pragma once

#include "model/memory_map.h"
#include "process/cgroup.h"

/** Of the group with the tightest limit, or else of the container. Names go to @strings. Zeroed, if there is neither.
 */
struct container_memory container_memory_of(const struct process *process, struct string_pool *strings);

/** Just the figures of the group in @folder, for a process in it whose /proc/PID/status is @status. */
struct container_memory container_memory_at(const char *folder, bool is_v1, const char *status);
