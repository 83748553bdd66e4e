// Turns the GC's events, in order of time, into one mark for each GC, with its share of the pauses.
//
// A pause lasts from the request to suspend the threads until they are let go. A background GC has several, and its
// first may also hold a young GC, which is charged the time that it ran.
#pragma once

#include "formats/gc_events.h"
#include "model/activity.h"

struct logged_gc {
	struct mark mark;
	uint32_t number;
	bool exists, has_ended, has_resumed;
};

/** A zeroed log is empty and ready. */
struct gc_log {
	struct mark_vec finished; // for the caller to take; their times are the events', and their text is static
	uint32_t first_number;    // of the first GC that it saw, from 1; or 0

	// Private:
	struct map requests; // by thread: an index into `request_times`
	struct u64_vec request_times;
	bool is_paused;
	int64_t counted_until; // pauses before this have been charged
	struct logged_gc blocking, background;
};

/** @event is one of the runtime's provider. */
void gc_log_add(struct gc_log *log, const struct nettrace_event *event, int64_t time);
void gc_log_deinit(struct gc_log *log);
