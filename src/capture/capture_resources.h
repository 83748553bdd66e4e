// Lists a process's descriptors and native threads, and its limits, just after a snapshot's pause.
#pragma once

#include "capture/freeze.h"

/** Fills the `resources` of the snapshot's memory map. @mappings are the process's present ones. */
void capture_resources(const struct freeze *freeze, const struct mappings *mappings, struct snapshot *snapshot);
