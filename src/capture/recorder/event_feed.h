// An EventPipe session that runs on a thread of its own, so that nobody waits for a runtime that is slow to answer.
// It keeps trying to start: the runtime may still be starting, or be stopped.
#pragma once

#include <pthread.h>

#include "eventpipe/session.h"
#include "process/process.h"

struct event_feed_options {
	const struct process *process; // it, the providers and the lock must outlive the feed
	struct session_options session;
	struct nettrace_sink sink; // called on the feed's thread
	pthread_mutex_t *lock;     // held during each call of the sink's `event`
	bool is_brief;             // the session is ended as soon as it has begun, as for a rundown
	bool resumes;              // another session follows one that was cut short
	bool is_frugal;            // it wakes less often, and so is slower to stop
};

enum event_feed_phase {
	FEED_STARTING,
	FEED_RUNNING,
	FEED_ENDED,
};

struct event_feed_state {
	enum event_feed_phase phase;
	bool has_run;
	int64_t cut_at;      // when a session first ended early, though the process lived; or 0
	bool is_complete;    // the runtime ended the stream in good order
	uint64_t lost;       // events
	int64_t choked_at;   // when it last fell far behind, so that events may be lost uncounted; or 0
	int64_t clock_shift; // add it to event_feed_time() for clock_now(); 0, unless the target has a clock of its own
};

struct event_feed;

NEVER_NULL struct event_feed *event_feed_start(const struct event_feed_options *options);
/** Stops it first. Accepts NULL. */
void event_feed_destroy(struct event_feed *feed);

static inline void drop_event_feed(struct event_feed **feed)
{
	event_feed_destroy(*feed);
}

/** Ends the session and takes in its last events, but waits only a few seconds. Do not hold the lock. Accepts NULL. */
void event_feed_stop(struct event_feed *feed);

struct event_feed_state event_feed_state(struct event_feed *feed);

/** Whether events are missing after a cut. A runtime that exits cuts its sessions too, just before they are stopped. */
bool event_feed_was_cut(struct event_feed *feed);

/** Waits up to @timeout for it to reach @phase. Do not hold the lock. */
struct event_feed_state event_feed_await(struct event_feed *feed, enum event_feed_phase phase, int64_t timeout);

/** Waits up to @timeout for the session to begin, or for a reason why it cannot for now. */
MUST_USE struct error *event_feed_await_start(struct event_feed *feed, int64_t timeout);

/** A copy of what made the last try to start fail, or what cut the session short; or NULL. */
MUST_USE struct error *event_feed_failure(struct event_feed *feed);

/** Nanoseconds, by the target's monotonic clock. */
int64_t event_feed_time(const struct nettrace_event *event);

/** How large a session's buffer may be: @most megabytes, or less if @process is short of memory. */
uint32_t event_feed_buffer_mb(const struct process *process, uint32_t most);
