// Names the code addresses of a running process, from its events.
//
// The runtime reports each method that it compiles. Those from before, and precompiled ones whenever they are first
// called, show only in a listing of all methods, which costs the process a fraction of a second. So an unknown address
// waits for a listing, and listings are spaced out.
#pragma once

#include "capture/recorder/event_feed.h"
#include "model/activity.h"

struct live_methods;

/** All must outlive it. @lock is held for the calls that say so, and not for the others. @symbols may be NULL. */
NEVER_NULL struct live_methods *live_methods_create(const struct process *process, struct activity *activity,
						    const char *symbols, pthread_mutex_t *lock);
/** Accepts NULL. */
void live_methods_destroy(struct live_methods *methods);

/** With the lock. Takes an event of the caller's session, tagged by trace_tag_kind(). */
void live_methods_add(struct live_methods *methods, const struct nettrace_event *event);

/** Starts a listing if one is wanted and due. Does not wait. */
void live_methods_poll(struct live_methods *methods);

/** No address waits after this. The caller's session has ended, with a rundown, which is the last listing. */
void live_methods_stop(struct live_methods *methods);

struct live_frame {
	uint32_t frame;          // in the activity
	const char *other_lines; // as in symbols/other_lines.h, or NULL
};

/** With the lock. The frame is MAP_ABSENT if it @may_wait for a listing, and has to. */
struct live_frame live_methods_frame(struct live_methods *methods, uint64_t address, int64_t ticks, bool may_wait);
