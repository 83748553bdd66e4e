// Measures where a process's memory is, just after a snapshot's pause and while the process runs again.
#pragma once

#include "capture/freeze.h"

/**
 * Fills the memory map of @snapshot, but for the container. Whatever goes wrong becomes a warning of the map.
 * It leaves the DAC looking at the running process.
 */
void capture_memory(const struct freeze *freeze, struct snapshot *snapshot);
