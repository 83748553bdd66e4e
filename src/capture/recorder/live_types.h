// Names the types of a running process as a snapshot does, by asking its DAC. An event's own name for a type leaves
// out the types around a nested one.
#pragma once

#include "base/string_pool.h"
#include "process/process.h"

/**
 * Sets each of @names, which come from @strings, to that of the method table at the same place in @tables, or leaves
 * it as it is. It needs the right to read the process's memory, and does not stop it. @dac_path may be NULL.
 */
MUST_USE struct error *live_types_name(const struct process *process, const char *dac_path,
				       const struct u64_vec *tables, struct string_pool *strings, const char **names);
