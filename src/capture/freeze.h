// The first phase of a live snapshot: stops the process at a moment when its heap can be walked, copies all that
// changes, and lets it run again.
//
// The DAC reads the threads, handles and locks once before the pause, as a rehearsal. What was quick, it reads again
// inside the pause. Of the rest only the pages are copied, and it reads that afterwards from the copy. Should it then
// want any other page, the answer is not of one moment, and the next try does that reading inside the pause.
#pragma once

#include "capture/heap_copy.h"

struct freeze {
	// Set by the caller:
	struct process *process;
	struct live_memory *memory;
	struct dac *dac;
	const struct capture_options *options;

	struct runtime_state state;
	struct image image;
	struct heap_copy copy;
	int64_t taken_at;
	int64_t longest_stop, total_stop;
	uint32_t stop_count;
	size_t threads_off_stack; // stopped in a signal handler, so their stacks were not copied
};

/** May be called again, for a later moment. */
MUST_USE struct error *freeze_take(struct freeze *freeze);
void freeze_deinit(struct freeze *freeze);
