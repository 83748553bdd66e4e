// A sink in front of another, which blanks all values but the counters and states that known_types.h lists as safe.
#pragma once

#include "base/parallel.h"
#include "model/block.h"

struct redaction {
	struct block_sink sink;
	// Private:
	struct redacted_type *types;
	size_t type_count;
	struct buffer values[PARALLEL_MAX_WORKERS];
};

/** It marks the snapshot that passes through as redacted. */
struct redaction redaction_make(struct block_sink *next);
void redaction_deinit(struct redaction *redaction);
