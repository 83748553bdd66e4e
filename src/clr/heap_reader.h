// Turns a process at one moment into a snapshot. Live processes and cores take the same way from here.
#pragma once

#include "clr/runtime.h"
#include "clr/state.h"
#include "model/block.h"
#include "process/image.h"

/**
 * Sends the graph to @sink, and fills in the types, roots and counts of @snapshot, whose other facts are the caller's.
 * @state must be of the same moment as @image.
 * A heap that was not consistent is no error: `dangling_references` tells.
 */
MUST_USE struct error *heap_read(const struct runtime *runtime, const struct runtime_state *state, struct dac *dac,
				 struct image *image, struct block_sink *sink, struct snapshot *snapshot);

/** Fails for a runtime that is too old. */
MUST_USE struct error *heap_check_runtime(const struct runtime *runtime);
