// Parallel loops.
#pragma once

#include "base/error.h"

#define PARALLEL_MAX_WORKERS 16

/** How many threads a loop uses: 1 to PARALLEL_MAX_WORKERS. It starts as the CPUs that we may run on. */
unsigned parallel_workers(void);

/** Lowers that count, for a CPU quota. Call it before any loop. */
void parallel_limit_workers(unsigned most);

/** @worker is below parallel_workers(), and no two calls with the same one overlap. */
typedef struct error *parallel_task(void *context, unsigned worker, size_t index);

/** Runs @task for each index below @count, started in rising order. The first error ends the loop and is returned. */
MUST_USE struct error *parallel_for(size_t count, parallel_task *task, void *context);
