// Gives the snapshots of a recording their identity, by following the GC's reports of what it moved and kept.
// Its session begins with the first snapshot. For the one thread that takes snapshots.
#pragma once

#include "capture/options.h"
#include "model/block.h"
#include "process/process.h"

struct object_tracker;

/** @process must outlive it. */
NEVER_NULL struct object_tracker *object_tracker_create(const struct process *process);
/** Accepts NULL. */
void object_tracker_destroy(struct object_tracker *tracker);

/** As capture_live(), and gives the snapshot its identity, or else a warning. @tracker may be NULL. */
MUST_USE struct error *object_tracker_capture(struct object_tracker *tracker, struct process *process,
					      const struct capture_options *options, struct block_sink *sink,
					      struct snapshot **ret);
