// Yama lets a user trace their own process only if it agrees. The agent can agree for it.
#pragma once

#include "process/process.h"

/**
 * If only that is missing, has the agent name us as the ptracer of @process, and first loads it if need be. That holds
 * for us and our children until we exit, or another is named. A failure shows in what is then denied.
 */
void consent_obtain(const struct process *process);
