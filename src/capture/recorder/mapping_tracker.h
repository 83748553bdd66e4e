// The mmap account: which site made each part of a process's address space, and how much of it is resident.
//
// Calls come from the agent, in order. What no call explains belongs to a site that names its file, such as a library,
// or to <untracked>. So the account's resident bytes add up to the process's. For one thread.
#pragma once

#include "model/activity.h"
#include "process/process.h"

enum mapping_call_kind {
	MAPPING_MAP,     // mmap(), the new place of mremap(), or an sbrk() that grows
	MAPPING_UNMAP,   // munmap(), the old place of mremap(), or an sbrk() that shrinks; it has no site
	MAPPING_PROTECT, // mprotect(). Making a reservation accessible is what allocates it
};

struct mapping_call {
	enum mapping_call_kind kind;
	uint64_t address, size; // as the caller gave them: not always whole pages
	bool accessible;        // any protection but PROT_NONE
	uint32_t site;          // in the activity
};

struct mapping_tracker;

/** @process and @activity must outlive it. */
NEVER_NULL struct mapping_tracker *mapping_tracker_create(const struct process *process, struct activity *activity);
/** Accepts NULL. */
void mapping_tracker_destroy(struct mapping_tracker *tracker);

void mapping_tracker_add(struct mapping_tracker *tracker, const struct mapping_call *call);

/**
 * Reads which pages are resident. Unless it is @the_last reading, it does nothing if that would take more than its
 * small share of a processor. A process that is gone keeps the reading before.
 */
void mapping_tracker_read(struct mapping_tracker *tracker, bool the_last);

/** Adds the changes since the last call to @tick, whose time is set, and marks for libraries that came and went. */
void mapping_tracker_report(struct mapping_tracker *tracker, struct tick *tick);
