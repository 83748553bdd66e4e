#include "capture/recorder/vitals.h"

#include <fcntl.h>
#include <stdio.h>

#include "capture/recorder/event_feed.h"
#include "capture/recorder/vital_events.h"
#include "clr/gc_limit.h"
#include "process/container.h"

#define COUNTERS "EventCounters\\" RUNTIME_COUNTERS ",EventCounters\\Microsoft.AspNetCore.Hosting"
#define MOST_COUNTERS 256
#define COUNTER_LIFE (3 * SECOND)
#define TIME_TO_START SECOND
#define PATIENCE_WITH_START (5 * SECOND)
// Descriptors are counted less often if that would take more than this share of a processor.
#define DESCRIPTOR_TIME_DIVISOR 1000

struct latest_value {
	const char *unit;
	double value;
	int64_t arrived_at;
};
DEFINE_VEC(latest_value_vec, struct latest_value);

struct vitals {
	const struct process *process;
	struct activity *activity;
	int64_t began;
	struct cgroup_meter *container;
	uint64_t heap_limit;         // or 0
	size_t descriptors, sockets; // 0 and 0 if unknown
	int64_t count_descriptors_at;

	struct event_feed *feed;          // NULL until there is a runtime
	struct event_feed *late_counters; // NULL if they are in the first feed
	int64_t feed_began;
	bool has_counters, is_stopped;
	struct event_feed_options feed_options; // all but the session

	pthread_mutex_t lock; // of what follows, which the feed's thread fills
	struct vital_events events;
	struct string_pool names, units;
	struct latest_value_vec latest; // by the id of the name
};

static void note_value(void *context, const char *name, const char *unit, double value)
{
	struct vitals *vitals = context;
	if (vitals->latest.count >= MOST_COUNTERS || strcmp(name, SERIES_RESIDENT) == 0) // /proc says that better
		return;
	uint32_t id = string_pool_id(&vitals->names, name, strlen(name));
	if (id == vitals->latest.count)
		latest_value_vec_push(&vitals->latest,
				      (struct latest_value){ .unit = string_pool_add(&vitals->units, unit) });
	vitals->latest.items[id].value = value;
	vitals->latest.items[id].arrived_at = clock_now();
}

static struct error *take_counter(void *context, const struct counter_reading *reading)
{
	struct vitals *vitals = context;
	runtime_read_counter(&(struct value_sink){ vitals, note_value }, &vitals->events.counters, reading);
	return NULL;
}

struct vitals *vitals_create(const struct process *process, struct activity *activity, int64_t began, bool is_frugal)
{
	struct vitals *vitals = xcalloc(1, sizeof(*vitals));
	*vitals = (struct vitals){
		.process = process,
		.activity = activity,
		.began = began,
		.container = cgroup_meter_create(process),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.events.sizes = { vitals, note_value },
		.events.counters = { .settings.interval = 1, .context = vitals, .take = take_counter },
	};
	vitals->feed_options = (struct event_feed_options){
		.process = process,
		.sink = { &vitals->events, vital_events_tag, vital_events_take, .in_time_order = true },
		.lock = &vitals->lock,
		.resumes = true,
		.is_frugal = is_frugal,
	};
	vital_events_init(&vitals->events, COUNTERS);
	return vitals;
}

void vitals_destroy(struct vitals *vitals)
{
	if (!vitals)
		return;
	event_feed_destroy(vitals->late_counters);
	event_feed_destroy(vitals->feed);
	cgroup_meter_destroy(vitals->container);
	vital_events_deinit(&vitals->events);
	string_pool_deinit(&vitals->names);
	string_pool_deinit(&vitals->units);
	latest_value_vec_deinit(&vitals->latest);
	free(vitals);
}

static bool may_start_counters(const struct vitals *vitals)
{
	return strtoul(vitals->activity->process.runtime, NULL, 10) >= FIRST_WITH_SAFE_COUNTERS ||
	       clock_wall() - vitals->process->started_at >= LEAST_AGE_FOR_COUNTERS;
}

static struct event_feed *start_feed(struct vitals *vitals, bool with_gcs, bool with_counters)
{
	static const uint32_t gc_ids[] = { GC_EVENT_START,    GC_EVENT_END,       GC_EVENT_HEAP_SIZES,
					   GC_EVENT_RESUMING, GC_EVENT_SUSPENDED, GC_EVENT_SUSPENDING };
	static const struct session_filter filter = { PROVIDER_RUNTIME, gc_ids, ARRAY_LENGTH(gc_ids) };
	struct event_feed_options options = vitals->feed_options;
	options.session = vital_events_request(&vitals->events, vitals->process, with_gcs, with_counters);
	options.session.filter = &filter;
	vitals->has_counters = with_counters;
	return event_feed_start(&options);
}

void vitals_poll(struct vitals *vitals, bool has_runtime)
{
	if (!has_runtime || vitals->has_counters || vitals->is_stopped)
		return;
	if (!vitals->feed) {
		vitals->heap_limit = gc_limit_of(vitals->process, cgroup_meter_read(vitals->container).limit).bytes;
		vitals->feed_began = clock_now();
		vitals->feed = start_feed(vitals, true, may_start_counters(vitals));
	} else if (may_start_counters(vitals)) {
		vitals->late_counters = start_feed(vitals, false, true);
	}
}

void vitals_stop(struct vitals *vitals)
{
	vitals->is_stopped = true;
	event_feed_stop(vitals->late_counters);
	event_feed_stop(vitals->feed);
}

/** False if the process is gone. */
static bool read_status(struct vitals *vitals, struct tick *tick, struct buffer *text)
{
	if (error_discard(process_read_file(vitals->process, "status", text)))
		return false;
	const char *status = buffer_text(text);
	if (!keyed_text(status, "VmRSS:"))
		return false;
	uint64_t anonymous = keyed_number(status, "RssAnon:") + keyed_number(status, "VmSwap:");
	tick_add_reading(tick, vitals->activity, SERIES_RESIDENT, "bytes",
			 (double)(keyed_number(status, "VmRSS:") * KIB));
	tick_add_reading(tick, vitals->activity, SERIES_PEAK_RESIDENT, "bytes",
			 (double)(keyed_number(status, "VmHWM:") * KIB));
	tick_add_reading(tick, vitals->activity, SERIES_ANONYMOUS, "bytes", (double)(anonymous * KIB));
	tick_add_reading(tick, vitals->activity, SERIES_THREADS, "", (double)keyed_number(status, "Threads:"));
	return true;
}

static void count_descriptors(struct vitals *vitals)
{
	static const char socket_prefix[] = "socket:";
	AUTO(drop_fd) int folder = openat(vitals->process->folder, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO(u32_vec_deinit) struct u32_vec numbers = { 0 };
	proc_list_ids(folder, ".", &numbers);
	vitals->descriptors = vitals->sockets = 0;
	VEC_FOR_EACH (number, &numbers) {
		char name[16], link[sizeof(socket_prefix)] = "";
		snprintf(name, sizeof(name), "%u", *number);
		vitals->descriptors += readlinkat(folder, name, link, sizeof(link) - 1) > 0;
		vitals->sockets += strcmp(link, socket_prefix) == 0;
	}
}

static void read_descriptors(struct vitals *vitals, struct tick *tick)
{
	if (clock_now() >= vitals->count_descriptors_at || vitals->is_stopped) {
		int64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);
		count_descriptors(vitals);
		int64_t cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
		vitals->count_descriptors_at = clock_now() + cost * DESCRIPTOR_TIME_DIVISOR;
	}
	if (!vitals->descriptors)
		return;
	tick_add_reading(tick, vitals->activity, SERIES_DESCRIPTORS, "", (double)vitals->descriptors);
	tick_add_reading(tick, vitals->activity, SERIES_SOCKETS, "", (double)vitals->sockets);
}

static void read_container(struct vitals *vitals, struct tick *tick, const char *status)
{
	static const char *const charges[CHARGE_COUNT] = {
		[CHARGE_OTHER_PROCESSES] = SERIES_CONTAINER_OTHERS,
		[CHARGE_PAGE_CACHE] = SERIES_CONTAINER_CACHE,
		[CHARGE_TMPFS] = SERIES_CONTAINER_TMPFS,
		[CHARGE_KERNEL] = SERIES_CONTAINER_KERNEL,
		[CHARGE_SOCKETS] = SERIES_CONTAINER_SOCKETS,
	};
	uint64_t limit = 0;
	AUTO(cgroup_deinit) struct cgroup group = cgroup_meter_charged(vitals->container, &limit);
	struct container_memory container = container_memory_at(&group, status);
	// A process that is dying still shows its size, while the container already has the memory back.
	if (process_has_exited(vitals->process))
		return;
	if (container.used > container.idle_cache)
		tick_add_reading(tick, vitals->activity, SERIES_CONTAINER, "bytes",
				 (double)(container.used - container.idle_cache));
	if (limit)
		tick_add_reading(tick, vitals->activity, SERIES_LIMIT, "bytes", (double)limit);
	for (enum charge charge = 0; charge < CHARGE_COUNT && container.used; charge++)
		if (charges[charge])
			tick_add_reading(tick, vitals->activity, charges[charge], "bytes",
					 (double)container.charges[charge]);
}

static void warn_of_gaps(struct vitals *vitals, const struct event_feed_state *state)
{
	if (state->lost)
		activity_warn(vitals->activity, "some GCs or counters are missing: the runtime dropped their events");
	int64_t age = clock_now() - vitals->feed_began;
	if (!state->has_run && vitals->is_stopped && age < TIME_TO_START) {
		activity_warn(vitals->activity, "GCs and counters are missing: the recording was over too soon");
	} else if (!state->has_run && (vitals->is_stopped || age > PATIENCE_WITH_START)) {
		AUTO(drop_error) struct error *failure = event_feed_failure(vitals->feed);
		activity_warn(vitals->activity, "GCs and counters are missing, at least at first: %s",
			      failure ? failure->message : "the runtime did not answer");
	} else if (event_feed_was_cut(vitals->feed)) {
		activity_warn(vitals->activity, "some GCs and counters are missing: their session was cut, as when "
						"heapwhy or the process is stopped");
	}
}

static void read_runtime(struct vitals *vitals, struct tick *tick, int64_t clock_shift)
{
	pthread_mutex_lock(&vitals->lock);
	// Counters come each second too, so now and then a tick gets none, and repeats the last.
	for (size_t id = 0; id < vitals->latest.count; id++) {
		const struct latest_value *latest = &vitals->latest.items[id];
		if (clock_now() - latest->arrived_at < COUNTER_LIFE)
			tick_add_reading(tick, vitals->activity, vitals->names.strings.items[id], latest->unit,
					 latest->value);
	}
	VEC_FOR_EACH (gc, &vitals->events.gcs.finished) {
		struct mark *mark = mark_vec_push(&tick->marks, *gc);
		mark->time = MAX(gc->time + clock_shift - vitals->began, 0);
		mark->text = string_pool_add(&vitals->activity->stacks->strings, gc->text);
	}
	vitals->events.gcs.finished.count = 0;
	uint32_t missed = vitals->events.gcs.first_number ? vitals->events.gcs.first_number - 1 : 0;
	if (missed && vitals->activity->accounts[ACCOUNT_MANAGED].from_start)
		activity_warn(vitals->activity, "GCs are counted from number %u on: the runtime reported none before",
			      missed + 1);
	pthread_mutex_unlock(&vitals->lock);
}

void vitals_read(struct vitals *vitals, struct tick *tick)
{
	AUTO(buffer_deinit) struct buffer status = { 0 };
	if (read_status(vitals, tick, &status)) {
		read_container(vitals, tick, buffer_text(&status));
		read_descriptors(vitals, tick);
	}
	if (vitals->heap_limit)
		tick_add_reading(tick, vitals->activity, SERIES_HEAP_LIMIT, "bytes", (double)vitals->heap_limit);
	if (!vitals->feed)
		return;
	struct event_feed_state state = event_feed_state(vitals->feed);
	warn_of_gaps(vitals, &state);
	read_runtime(vitals, tick, state.clock_shift);
}
