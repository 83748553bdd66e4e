// Ends a snapshot before the OOM killer would: the target may grow meanwhile, or the limit be lowered.
#pragma once

#include <pthread.h>

#include "base/budget_guard.h"
#include "process/process.h"

struct brink {
	struct budget_guard guard;
	const struct process *process;
	bool keeps_margin;

	pthread_mutex_t lock;
	_Atomic int64_t next_look;
	int64_t sized_at;
	uint64_t size, growth; // of the process; the second is for each second
};

/** Short of some memory to begin with, we would only make the target thrash and then be killed. */
MUST_USE struct error *brink_check_start(void);

/**
 * Guards the calling thread's work on @process until brink_deinit(). Work whose output stays in memory afterwards
 * @keeps_margin, as cgroup_room() has it; any other may go closer to the limit.
 */
void brink_init(struct brink *brink, const struct process *process, bool keeps_margin);
void brink_deinit(struct brink *brink);
