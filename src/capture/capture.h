// Takes heap snapshots. Each function sends the graph to @sink and gives the rest of the snapshot.
#pragma once

#include "capture/options.h"
#include "model/block.h"
#include "process/core_file.h"
#include "process/process.h"

MUST_USE struct error *capture_live(struct process *process, const struct capture_options *options,
				    struct block_sink *sink, struct snapshot **ret);

/** @name is the file's, for messages. */
MUST_USE struct error *capture_core(struct core_file *core, const char *name, const struct capture_options *options,
				    struct block_sink *sink, struct snapshot **ret);
