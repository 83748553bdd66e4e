// A snapshot without ptrace: the runtime writes a core, which is read and removed.
#pragma once

#include "capture/capture.h"

MUST_USE struct error *capture_dump(struct process *process, const struct capture_options *options,
				    struct block_sink *sink, struct snapshot **ret);

/**
 * For --mode auto, after a capture that ended in @error, which it takes over and which may be NULL. If ptrace was
 * denied it takes a dump instead: once for a process, since the pause is long.
 */
MUST_USE struct error *capture_dump_instead(struct error *error, struct process *process,
					    const struct capture_options *options, struct block_sink *sink,
					    struct snapshot **ret);
