// What a process's cgroup is charged for.
#pragma once

#include "model/memory_map.h"
#include "process/cgroup_meter.h"

/** Of the group with the tightest limit, or else of the container; zeroed if there is neither. Names go to @strings. */
struct container_memory container_memory_of(const struct process *process, struct string_pool *strings);

/** Just the figures of @group, for a process in it whose /proc/PID/status is @status. Zeroed if it has no path. */
struct container_memory container_memory_at(struct cgroup *group, const char *status);
