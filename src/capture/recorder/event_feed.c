#include "capture/recorder/event_feed.h"

#include "capture/diagnostics.h"
#include "process/cgroup.h"

#define READ_SLICE (100 * MILLISECOND)
#define FIRST_RETRY (20 * MILLISECOND)
#define LONGEST_RETRY (2 * SECOND)
#define TIME_TO_MAKE_SOCKET (2 * SECOND)
#define TIME_TO_STOP (2 * SECOND)
#define LEAST_BUFFER_MB 2

enum urge {
	URGE_NONE,
	URGE_STOP,
	URGE_GIVE_UP,
};

struct event_feed {
	struct event_feed_options options;
	pthread_t thread;
	bool has_thread;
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
};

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

static bool is_stopped(const struct process *process)
{
	return process_state(process->folder, "stat") == 'T';
}

static struct error *run_session(struct attempt *attempt, struct nettrace *trace)
{
	struct event_feed *feed = attempt->feed;
	const struct process *process = feed->options.process;
	// Requests would pile up, and all be carried out when it goes on.
	if (is_stopped(process))
		return error_hint(error_create(ERROR_TIMEOUT, "process %d is stopped", process->pid),
				  "Let it go on with `kill -CONT %d`.", process->pid);
	AUTO(drop_ipc) struct ipc *ipc = NULL;
	AUTO(drop_session) struct session *session = NULL;
	TRY(diagnostics_open(process, &ipc));
	ipc_set_interrupt(ipc, &feed->urge);
	TRY(session_start(ipc, &feed->options.session, trace, &session));
	attempt->state = (struct event_feed_state){ FEED_RUNNING, .has_run = true };
	publish(feed, &attempt->state, NULL);

	while (!feed->options.is_brief && !feed->urge && !session_has_ended(session)) {
		TRY(session_read(session, READ_SLICE));
		if (nettrace_summary(trace)->lost != attempt->state.lost) {
			attempt->state.lost = nettrace_summary(trace)->lost;
			publish(feed, &attempt->state, NULL);
		}
	}
	return is_stopped(process) ? NULL : session_stop(session);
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

static void *run(void *context)
{
	struct event_feed *feed = context;
	for (int64_t delay = FIRST_RETRY;; delay = MIN(2 * delay, LONGEST_RETRY)) {
		struct attempt attempt = { feed, .began = clock_now() };
		const struct nettrace_sink sink = { &attempt, tag_kind, pass_event, note_header,
						    feed->options.sink.in_time_order };
		AUTO(drop_nettrace) struct nettrace *trace = nettrace_create("the runtime's events", &sink);
		struct error *failure = run_session(&attempt, trace);
		attempt.state.lost = nettrace_summary(trace)->lost;
		attempt.state.is_complete = nettrace_summary(trace)->complete;
		publish(feed, &attempt.state, failure);
		if (attempt.state.has_run || process_has_exited(feed->options.process) || !rest(feed, delay))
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
	// Signals are for the thread that waits for them.
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int code = pthread_create(&feed->thread, NULL, run, feed);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	feed->has_thread = !code;
	if (code)
		publish(feed, &(struct event_feed_state){ .phase = FEED_ENDED }, error_os(code, "starting a thread"));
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
	urge(feed, URGE_STOP);
	if (event_feed_await(feed, FEED_ENDED, TIME_TO_STOP).phase != FEED_ENDED)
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
