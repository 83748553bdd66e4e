#include "capture/fleet/gc_tap.h"

#include <sys/socket.h>

#include "base/thread.h"
#include "capture/diagnostics.h"
#include "capture/recorder/vital_events.h"
#include "eventpipe/ipc_channel.h"

#define FIRST_RETRY SECOND
#define LONGEST_RETRY (300 * SECOND)
#define FAILURES_BEFORE_TELLING 2
#define TIME_TO_STOP (2 * SECOND)
#define MOST_READS 16 // at a time, so that one busy runtime holds up no other
#define INTERVALS_OF_SILENCE 3
#define LEAST_SILENCE (10 * SECOND)
#define LARGEST_VALUE 0x1p57

struct gc_tap {
	const struct process *process;
	const struct tap_guard *guard;
	struct gc_totals totals;
	int64_t heard_at, retry_at, retry_delay;
	unsigned failures;
	bool has_renewed_in_vain; // as for a program that was trimmed of its counters
	uint64_t lost_before;     // in earlier sessions

	pthread_t thread; // starts or stops the session. Meanwhile all that follows is that thread's
	bool has_thread;
	_Atomic bool thread_is_done;
	volatile sig_atomic_t gives_up;
	struct error *failure;
	struct ipc *ipc;
	struct nettrace *trace;
	struct session *session;
	struct vital_events events;
	bool is_stopping; // so that its last events count for nothing
};

uint64_t gc_totals_survivors(const struct gc_totals *totals)
{
	uint64_t sum = 0;
	for (size_t i = 0; i < GC_TAP_GENERATIONS; i++)
		sum += totals->sizes[i];
	return sum;
}

static void note_size(void *context, const char *name, const char *unit, double value)
{
	(void)unit;
	static const char *const names[GC_TAP_GENERATIONS] = { SERIES_GEN0, SERIES_GEN1, SERIES_GEN2, SERIES_LARGE,
							       SERIES_PINNED };
	struct gc_totals *totals = context;
	for (size_t i = 0; i < GC_TAP_GENERATIONS; i++)
		if (strcmp(name, names[i]) == 0 && value < LARGEST_VALUE)
			totals->sizes[i] = (uint64_t)value;
	totals->has_sizes = true;
}

static void note_counter(void *context, const char *name, const char *unit, double value)
{
	(void)unit;
	struct gc_totals *totals = context;
	if (value < 0 || value >= LARGEST_VALUE)
		return;
	if (strcmp(name, SERIES_HEAP) == 0)
		totals->heap = (uint64_t)value;
	else if (strcmp(name, SERIES_HEAP_COMMITTED) == 0)
		totals->committed = (uint64_t)value;
	else if (strcmp(name, SERIES_ASSEMBLIES) == 0)
		totals->assemblies = (uint64_t)value;
}

static struct error *take_counter(void *context, const struct counter_reading *reading)
{
	struct gc_tap *tap = context;
	tap->heard_at = clock_now();
	tap->retry_delay = FIRST_RETRY;
	tap->has_renewed_in_vain = false;
	tap->totals.has_counters = true;
	if (strcmp(reading->name, "alloc-rate") == 0 && reading->change > 0 && reading->change < LARGEST_VALUE)
		tap->totals.allocated += reading->change;
	else if (reading->has_value)
		runtime_read_counter(&(struct value_sink){ &tap->totals, note_counter }, &tap->events.counters,
				     reading);
	return NULL;
}

static void count_finished(struct gc_tap *tap)
{
	VEC_FOR_EACH (gc, &tap->events.gcs.finished) {
		tap->totals.collections[MIN((uint64_t)gc->value, GENERATION_2)]++;
		if (gc->duration > 0 && gc->duration < INT64_MAX - tap->totals.pause)
			tap->totals.pause += gc->duration;
		if (gc->kind == MARK_GC && starts_with(gc->text, GC_REASON_OUT_OF))
			tap->totals.exhausted_at = clock_now();
	}
	tap->events.gcs.finished.count = 0;
}

static struct error *take_event(void *events, const struct nettrace_event *event)
{
	struct gc_tap *tap = CONTAINER_OF(events, struct gc_tap, events);
	if (tap->is_stopping)
		return NULL;
	TRY(vital_events_take(events, event));
	count_finished(tap);
	return NULL;
}

struct gc_tap *gc_tap_create(const struct process *process, unsigned runtime_major, int64_t interval,
			     const struct tap_guard *guard)
{
	struct gc_tap *tap = xcalloc(1, sizeof(*tap));
	tap->process = process;
	tap->guard = guard;
	tap->retry_delay = FIRST_RETRY;
	if (runtime_major < FIRST_WITH_SAFE_COUNTERS)
		tap->retry_at = clock_now() + LEAST_AGE_FOR_COUNTERS - process_age(process);
	tap->events = (struct vital_events){
		.sizes = { &tap->totals, note_size },
		.counters = { .settings.interval = MAX(interval / SECOND, 1), .context = tap, .take = take_counter },
	};
	vital_events_init(&tap->events, "EventCounters\\" RUNTIME_COUNTERS);
	return tap;
}

static struct error *open_session(struct gc_tap *tap)
{
	const struct session_options options = vital_events_request(&tap->events, tap->process, true, true);
	const struct nettrace_sink sink = { &tap->events, vital_events_tag, take_event, .in_time_order = true };
	tap->trace = nettrace_create("the runtime's events", &sink);
	TRY(diagnostics_open(tap->process, &tap->ipc));
	ipc_set_interrupt(tap->ipc, &tap->gives_up);
	return session_start(tap->ipc, &options, tap->trace, &tap->session);
}

static void *start(void *context)
{
	struct gc_tap *tap = context;
	tap->failure = open_session(tap);
	tap->thread_is_done = true;
	return NULL;
}

static void *stop(void *context)
{
	struct gc_tap *tap = context;
	ipc_set_interrupt(tap->ipc, NULL);
	ipc_set_timeout(tap->ipc, TIME_TO_STOP);
	error_discard(session_stop(tap->session));
	tap->thread_is_done = true;
	return NULL;
}

static void hand_over(struct gc_tap *tap, void *(*work)(void *context))
{
	tap->thread_is_done = false;
	tap->has_thread = !error_discard(thread_start(&tap->thread, work, tap));
}

static void take_back(struct gc_tap *tap)
{
	if (tap->has_thread)
		pthread_join(tap->thread, NULL);
	tap->has_thread = false;
}

static void forget_session(struct gc_tap *tap)
{
	if (tap->session)
		shutdown(session_fd(tap->session), SHUT_RDWR); // the guard has a copy
	session_destroy(TAKE(tap->session));
	nettrace_destroy(TAKE(tap->trace));
	ipc_destroy(TAKE(tap->ipc));
	gc_log_deinit(&tap->events.gcs);
	tap->is_stopping = tap->totals.is_connected = tap->totals.has_counters = false;
	tap->lost_before = tap->totals.lost_events;
	tap->retry_at = clock_now() + tap->retry_delay;
	tap->retry_delay = MIN(2 * tap->retry_delay, LONGEST_RETRY);
}

static void begin_stop(struct gc_tap *tap)
{
	tap->is_stopping = true;
	if (!process_is_stopped(tap->process) && !process_has_exited(tap->process))
		hand_over(tap, stop);
	if (!tap->has_thread)
		forget_session(tap);
}

void gc_tap_close(struct gc_tap *tap)
{
	tap->gives_up = true;
	if (tap->is_stopping)
		return;
	take_back(tap);
	if (tap->session)
		begin_stop(tap);
}

void gc_tap_destroy(struct gc_tap *tap)
{
	if (!tap)
		return;
	gc_tap_close(tap);
	take_back(tap);
	forget_session(tap);
	error_destroy(tap->failure);
	vital_events_deinit(&tap->events);
	free(tap);
}

static struct error *meet_thread(struct gc_tap *tap)
{
	take_back(tap);
	AUTO(drop_error) struct error *failure = TAKE(tap->failure);
	if (!failure && !tap->is_stopping && !tap_guard_add(tap->guard, session_fd(tap->session)))
		failure = error_hint(error_create(ERROR_OS, "hw-guard has ended"), "Start the watch again.");
	if (failure || tap->is_stopping) {
		forget_session(tap);
		return failure && ++tap->failures == FAILURES_BEFORE_TELLING ? TAKE(failure) : NULL;
	}
	tap->totals.is_connected = tap->totals.has_connected = true;
	tap->heard_at = clock_now();
	return NULL;
}

static void drain(struct gc_tap *tap)
{
	bool is_over = false;
	for (unsigned i = 0; i < MOST_READS && !is_over && socket_is_readable(session_fd(tap->session), 0); i++)
		is_over = error_discard(session_read(tap->session, 0)) || session_has_ended(tap->session);
	tap->totals.lost_events = tap->lost_before + nettrace_summary(tap->trace)->lost;
	int64_t interval = (int64_t)tap->events.counters.settings.interval * SECOND;
	int64_t patience = MAX(INTERVALS_OF_SILENCE * interval, LEAST_SILENCE);
	if (is_over) {
		forget_session(tap);
	} else if (!tap->has_renewed_in_vain && clock_now() - tap->heard_at > patience) {
		// The end of another client's session can turn the counters off for all.
		tap->has_renewed_in_vain = true;
		tap->totals.has_counters = false;
		begin_stop(tap);
	}
}

struct error *gc_tap_poll(struct gc_tap *tap)
{
	if (tap->has_thread && !tap->thread_is_done)
		return NULL;
	if (tap->has_thread)
		TRY(meet_thread(tap));
	// Requests to a stopped process would pile up, and all be carried out when it goes on.
	if (tap->session)
		drain(tap);
	else if (clock_now() >= tap->retry_at && !process_is_stopped(tap->process))
		hand_over(tap, start);
	return NULL;
}

const struct gc_totals *gc_tap_totals(const struct gc_tap *tap)
{
	return &tap->totals;
}
