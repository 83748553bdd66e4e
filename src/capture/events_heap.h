// A snapshot from the runtime's heap events. It needs neither ptrace nor a DAC, but forces a GC, lacks field names and
// values, and is buffered whole in the target's memory.
#pragma once

#include "capture/options.h"
#include "eventpipe/ipc.h"
#include "model/block.h"
#include "process/process.h"

/** @process may be NULL for a runtime that is not visible from here. With a @timeout of 0 it waits ten minutes. */
MUST_USE struct error *capture_events_through(struct ipc *ipc, struct process *process,
					      const struct capture_options *options, int64_t timeout,
					      struct block_sink *sink, struct snapshot **ret);

/** For --mode events. */
MUST_USE struct error *capture_events(struct process *process, const struct capture_options *options,
				      struct block_sink *sink, struct snapshot **ret);

/** Passes @error on, unless it is ERROR_OPAQUE_HEAP and the options let events stand in. */
MUST_USE struct error *capture_events_instead(struct error *error, struct process *process,
					      const struct capture_options *options, struct block_sink *sink,
					      struct snapshot **ret);

/** Fails for a Native AOT program that is too old to list its heap. @version is as its diagnostics socket gives it. */
MUST_USE struct error *capture_events_check_aot(const char *version);
