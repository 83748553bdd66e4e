// Turns a process at one moment into a snapshot. Live processes and cores take the same way from here.
#pragma once

#include "clr/runtime.h"
#include "clr/state.h"
#include "model/block.h"
#include "process/file_root.h"
#include "process/image.h"

struct heap_input {
	const struct runtime *runtime;
	const struct runtime_state *state; // of the same moment as the image
	struct dac *dac;
	struct image *image;
	struct target_files files;
	const char *symbols;      // a folder with more PDBs, or NULL
	struct object_tags *tags; // of the same moment, or NULL. They become origins whose stacks are still the tags'
};

/**
 * Sends the graph to @sink, and fills in the types, roots, threads and counts of @snapshot, whose other facts are the
 * caller's. A heap that was not consistent is no error: `dangling_references` tells.
 */
MUST_USE struct error *heap_read(const struct heap_input *input, struct block_sink *sink, struct snapshot *snapshot);

/** Fails for a runtime that is too old. */
MUST_USE struct error *heap_check_runtime(const struct runtime *runtime);
/** ERROR_OPAQUE_HEAP in a 32-bit build, which reads threads and names with the DAC, and no objects. */
MUST_USE struct error *heap_check_pointer_size(void);
