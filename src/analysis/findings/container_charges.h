// What the findings about a container's other charges have in common: see tmpfs_files.c and other_processes.c.
#pragma once

#include "analysis/findings/significance.h"

/** Reports @bytes of @memory, which are not the process's own. It is a leak if @trend keeps growing. */
NEVER_NULL struct finding *report_charge(struct inspection *inspection, const char *kind, const char *memory,
					 uint64_t bytes, const struct trend *trend);

/** Whether @process is heapwhy or one of its children, which take memory only while they look. */
bool process_is_heapwhys(const struct container_process *process);

/** Of all other processes but those. */
uint64_t charge_of_other_processes(const struct container_memory *container);
