#include "capture/recorder/event_feed.h"

#include <sys/ioctl.h>

#include "base/thread.h"
#include "capture/diagnostics.h"
#include "capture/recorder/feed_guard.h"
#include "process/cgroup.h"

#define READ_SLICE (100 * MILLISECOND)
#define FRUGAL_READ_SLICE (350 * MILLISECOND)
#define FIRST_RETRY (20 * MILLISECOND)
#define LONGEST_RETRY (2 * SECOND)
#define TIME_TO_MAKE_SOCKET (2 * SECOND)
#define TIME_TO_EXIT SECOND
#define TIME_TO_STOP (2 * SECOND)
#define TIME_FOR_RUNDOWN (6 * SECOND)
#define LEAST_BUFFER_MB 2
#define LONG_ABSENCE (500 * MILLISECOND)
#define LARGE_BACKLOG (16 * 1024)

enum urge {
	URGE_NONE,
	URGE_STOP,
	URGE_GIVE_UP,
};

struct event_feed {
	struct event_feed_options options;
	pthread_t thread;
	bool has_thread;
	int64_t stopped_at; // or 0
	volatile sig_atomic_t urge;

	pthread_mutex_t lock; // of what follows
	pthread_cond_t changed;
	struct event_feed_state state;
	struct error *failure;
};

static int64_t ticks_as_time(const struct nettrace_summary *trace, int64_t ticks)
{
	if (trace->ticks_per_second == SECOND)
		return ticks;
	struct nettrace_summary from_zero = *trace;
	from_zero.start_ticks = 0;
	return nettrace_time(&from_zero, ticks);
}

int64_t event_feed_time(const struct nettrace_event *event)
{
	return ticks_as_time(event->trace, event->ticks);
}

uint32_t event_feed_buffer_mb(const struct process *process, uint32_t most)
{
	uint64_t affordable = cgroup_room_of(process).bytes / 4 / MIB;
	return (uint32_t)MIN(most, MAX(affordable, LEAST_BUFFER_MB));
}

/** With the feed's lock held. False once @deadline has passed. */
static bool await_change(struct event_feed *feed, int64_t deadline)
{
	struct timespec until = clock_timespec(deadline);
	return pthread_cond_clockwait(&feed->changed, &feed->lock, CLOCK_MONOTONIC, &until) == 0;
}

static void publish(struct event_feed *feed, const struct event_feed_state *state, struct error *failure)
{
	pthread_mutex_lock(&feed->lock);
	feed->state = *state;
	error_destroy(feed->failure);
	feed->failure = failure;
	pthread_cond_broadcast(&feed->changed);
	pthread_mutex_unlock(&feed->lock);
}

/** One try, as the feed's thread sees it. */
struct attempt {
	struct event_feed *feed;
	struct event_feed_state state;
	int64_t began;
	uint64_t lost_before; // in earlier sessions
	int64_t absent_since; // when heapwhy was last stopped, or 0
	bool has_begun;
};

static uint64_t lost_so_far(const struct attempt *attempt, const struct nettrace *trace)
{
	return attempt->lost_before + nettrace_summary(trace)->lost;
}

static void tag_kind(void *context, struct nettrace_kind *kind)
{
	const struct nettrace_sink *sink = &((struct attempt *)context)->feed->options.sink;
	if (sink->kind)
		sink->kind(sink->context, kind);
}

static struct error *pass_event(void *context, const struct nettrace_event *event)
{
	const struct event_feed_options *options = &((struct attempt *)context)->feed->options;
	if (!options->sink.event)
		return NULL;
	pthread_mutex_lock(options->lock);
	struct error *error = options->sink.event(options->sink.context, event);
	pthread_mutex_unlock(options->lock);
	return error;
}

/** The header tells when the session began by the target's clock, which in a time namespace is not ours. */
static struct error *note_header(void *context, const struct nettrace_block *block)
{
	struct attempt *attempt = context;
	if (block->kind != NETTRACE_HEADER)
		return NULL;
	int64_t its_start = ticks_as_time(block->trace, block->trace->start_ticks), now = clock_now();
	if (its_start < attempt->began || its_start > now)
		attempt->state.clock_shift = (int64_t)((uint64_t)now - (uint64_t)its_start);
	publish(attempt->feed, &attempt->state, NULL);
	return NULL;
}

static int unread_bytes(const struct session *session)
{
	int count = 0;
	return ioctl(session_fd(session), FIONREAD, &count) < 0 ? 0 : count;
}

static struct error *run_session(struct attempt *attempt, struct nettrace *trace)
{
	struct event_feed *feed = attempt->feed;
	const struct process *process = feed->options.process;
	// Requests would pile up, and all be carried out when it goes on.
	if (process_is_stopped(process))
		return error_hint(error_create(ERROR_TIMEOUT, "process %d is stopped", process->pid),
				  "Let it go on with `kill -CONT %d`.", process->pid);
	AUTO(drop_ipc) struct ipc *ipc = NULL;
	AUTO(drop_session) struct session *session = NULL;
	TRY(diagnostics_open(process, &ipc));
	ipc_set_interrupt(ipc, &feed->urge);
	TRY(session_start(ipc, &feed->options.session, trace, &session));
	attempt->state.phase = FEED_RUNNING;
	attempt->state.has_run = attempt->has_begun = true;
	publish(feed, &attempt->state, NULL);
	bool may_fill_socket = !feed->options.is_brief || feed->options.session.rundown;
	AUTO(drop_feed_guard) pid_t guard = may_fill_socket ? feed_guard_start(session_fd(session)) : 0;

	while (!feed->options.is_brief && !feed->urge && !session_has_ended(session)) {
		int64_t began = clock_now();
		TRY(session_read(session, feed->options.is_frugal ? FRUGAL_READ_SLICE : READ_SLICE));
		bool was_absent = clock_now() - began > LONG_ABSENCE;
		if (was_absent)
			attempt->absent_since = began;
		bool has_choked = was_absent && unread_bytes(session) >= LARGE_BACKLOG;
		if (!has_choked && lost_so_far(attempt, trace) == attempt->state.lost)
			continue;
		attempt->state.lost = lost_so_far(attempt, trace);
		if (has_choked)
			attempt->state.choked_at = clock_now();
		publish(feed, &attempt->state, NULL);
	}
	return process_is_stopped(process) ? NULL : session_stop(session);
}

/** False if the feed is to end instead. */
static bool rest(struct event_feed *feed, int64_t duration)
{
	pthread_mutex_lock(&feed->lock);
	for (int64_t deadline = clock_now() + duration; !feed->urge && await_change(feed, deadline);)
		;
	pthread_mutex_unlock(&feed->lock);
	return !feed->urge;
}

/** Tells whether a session began. */
static bool try_session(struct event_feed *feed, struct event_feed_state *state)
{
	struct attempt attempt = { feed, *state, clock_now(), .lost_before = state->lost };
	const struct nettrace_sink sink = { &attempt, tag_kind, pass_event, note_header,
					    feed->options.sink.in_time_order };
	AUTO(drop_nettrace) struct nettrace *trace = nettrace_create("the runtime's events", &sink);
	struct error *failure = run_session(&attempt, trace);
	*state = attempt.state;
	state->lost = lost_so_far(&attempt, trace);
	state->is_complete = nettrace_summary(trace)->complete;
	if (attempt.has_begun && !state->is_complete && !state->cut_at && !process_has_exited(feed->options.process))
		state->cut_at = attempt.absent_since ?: clock_now();
	publish(feed, state, failure);
	return attempt.has_begun;
}

static void *run(void *context)
{
	struct event_feed *feed = context;
	struct event_feed_state state = { 0 };
	for (int64_t delay = FIRST_RETRY;; delay = MIN(2 * delay, LONGEST_RETRY)) {
		bool is_over = try_session(feed, &state) && (state.is_complete || !feed->options.resumes);
		if (is_over || process_has_exited(feed->options.process) || !rest(feed, delay))
			break;
	}
	pthread_mutex_lock(&feed->lock);
	feed->state.phase = FEED_ENDED;
	pthread_cond_broadcast(&feed->changed);
	pthread_mutex_unlock(&feed->lock);
	return NULL;
}

struct event_feed *event_feed_start(const struct event_feed_options *options)
{
	struct event_feed *feed = xcalloc(1, sizeof(*feed));
	*feed = (struct event_feed){ *options, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };
	struct error *error = thread_start(&feed->thread, run, feed);
	feed->has_thread = !error;
	if (error)
		publish(feed, &(struct event_feed_state){ .phase = FEED_ENDED }, error);
	return feed;
}

struct event_feed_state event_feed_await(struct event_feed *feed, enum event_feed_phase phase, int64_t timeout)
{
	pthread_mutex_lock(&feed->lock);
	for (int64_t deadline = clock_now() + timeout; feed->state.phase < phase && await_change(feed, deadline);)
		;
	struct event_feed_state state = feed->state;
	pthread_mutex_unlock(&feed->lock);
	return state;
}

struct event_feed_state event_feed_state(struct event_feed *feed)
{
	return event_feed_await(feed, FEED_STARTING, 0);
}

bool event_feed_was_cut(struct event_feed *feed)
{
	int64_t cut_at = event_feed_state(feed).cut_at;
	return cut_at && (feed->stopped_at ?: clock_now()) - cut_at > TIME_TO_EXIT;
}

struct error *event_feed_failure(struct event_feed *feed)
{
	pthread_mutex_lock(&feed->lock);
	const struct error *failure = feed->failure;
	struct error *copy = failure ? error_create(failure->kind, "%s", failure->message) : NULL;
	if (failure && failure->hint)
		copy = error_hint(copy, "%s", failure->hint);
	pthread_mutex_unlock(&feed->lock);
	return copy;
}

struct error *event_feed_await_start(struct event_feed *feed, int64_t timeout)
{
	for (int64_t began = clock_now();;) {
		struct event_feed_state state = event_feed_await(feed, FEED_RUNNING, READ_SLICE);
		if (state.has_run)
			return NULL;
		struct error *failure = event_feed_failure(feed);
		int64_t waited = clock_now() - began;
		if (state.phase == FEED_ENDED || waited >= (failure ? MIN(timeout, TIME_TO_MAKE_SOCKET) : timeout))
			return failure ?: error_create(ERROR_TIMEOUT, "the runtime did not answer");
		error_destroy(failure);
	}
}

static void urge(struct event_feed *feed, enum urge how)
{
	pthread_mutex_lock(&feed->lock);
	feed->urge = how;
	pthread_cond_broadcast(&feed->changed);
	pthread_mutex_unlock(&feed->lock);
}

void event_feed_stop(struct event_feed *feed)
{
	if (!feed || !feed->has_thread)
		return;
	feed->stopped_at = clock_now();
	urge(feed, URGE_STOP);
	int64_t patience = feed->options.session.rundown ? TIME_FOR_RUNDOWN : TIME_TO_STOP;
	if (event_feed_await(feed, FEED_ENDED, patience).phase != FEED_ENDED)
		urge(feed, URGE_GIVE_UP);
	pthread_join(feed->thread, NULL);
	feed->has_thread = false;
}

void event_feed_destroy(struct event_feed *feed)
{
	if (!feed)
		return;
	event_feed_stop(feed);
	error_destroy(feed->failure);
	free(feed);
}
