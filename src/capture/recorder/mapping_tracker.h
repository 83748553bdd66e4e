// The mmap account: which site made each part of a process's address space, and how much of it is resident.
//
// Calls come from the agent, in order. What no call explains belongs to a site that names its file, such as a library,
// or to <untracked>. So the account's resident bytes add up to the process's. For one thread.
//
// Calls may be missing, so each reading first brings the account into line with /proc/PID/maps. Memory found that way
// is resident at once, but counts as allocated and live only from the next reading: its call may still be on its way.
// Its stack is the file's name called by <files>, or "[heap]", "[stack]" and the like, or <untracked>.
//
// What cannot be seen:
// - Anonymous memory that was unmapped and mapped again, both unseen and between two readings, keeps its old site.
// - A library that comes and goes between two readings has no marks.
// - PROT_NONE space is read only where it was known to be accessible before, and only until it is found empty.
// - process/pagemap.h says where the three resident measures differ from those of smaps.
#pragma once

#include "model/activity.h"
#include "process/process.h"

#define FRAME_FILES "<files>"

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

/** @process and @activity must outlive it. One that @is_frugal takes a quarter of the usual share of a processor. */
NEVER_NULL struct mapping_tracker *mapping_tracker_create(const struct process *process, struct activity *activity,
							  bool is_frugal);
/** Accepts NULL. */
void mapping_tracker_destroy(struct mapping_tracker *tracker);

void mapping_tracker_add(struct mapping_tracker *tracker, const struct mapping_call *call);

/**
 * Reads which pages are resident. Unless it is @the_last reading, it does nothing if that would take more than its
 * small share of a processor. Add the calls that have come first. A process that is gone keeps the reading before.
 */
void mapping_tracker_read(struct mapping_tracker *tracker, bool the_last);

/** Makes the next call of that read, whatever it costs. */
void mapping_tracker_hurry(struct mapping_tracker *tracker);

/**
 * The time from a reading that took @cost, at the recording's @age, to the next. The longer a recording, the fewer
 * readings its trends need; but a leap of the resident size is looked at as soon as can be afforded.
 */
int64_t mapping_rest(int64_t cost, int64_t age, uint64_t resident_then, uint64_t resident_now);

/** Adds the changes since the last call to @tick, whose time is set, and marks for libraries that came and went. */
void mapping_tracker_report(struct mapping_tracker *tracker, struct tick *tick);
