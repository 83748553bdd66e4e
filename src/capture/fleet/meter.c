#include "capture/fleet/meter.h"

#include <math.h>

#include "base/file.h"
#include "capture/targets.h"
#include "clr/gc_limit.h"
#include "process/container.h"

#define READINGS_IN_LIMIT 64 // a glance becomes a reading if the process has moved by this part of its limit
#define LEAP_FRACTION 8      // of the limit
#define LEAP_INTERVALS 6

static uint64_t machine_available(void)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	error_discard(file_read_all("/proc/meminfo", &text));
	return keyed_number(buffer_text(&text), "MemAvailable:") * KIB;
}

void pod_id_in(const char *groups, char id[POD_ID_LENGTH + 1])
{
	*id = '\0';
	// systemd's names have underscores for the hyphens. A static pod's id is 32 digits.
	for (const char *at = groups; (at = strstr(at, "pod"));) {
		at += strlen("pod");
		size_t length = strspn(at, "0123456789abcdef_-");
		if (length != POD_ID_LENGTH && length != POD_ID_LENGTH - 4)
			continue;
		memcpy(id, at, length);
		id[length] = '\0';
		for (char *underscore = id; (underscore = strchr(underscore, '_'));)
			*underscore = '-';
	}
}

static uint64_t read_container(struct meter *meter, struct meter_reading *reading, const char *status)
{
	uint64_t limit = 0;
	struct stat place;
	AUTO(cgroup_deinit) struct cgroup group = cgroup_meter_charged(meter->cgroup, &limit);
	struct container_memory container = container_memory_at(&group, status);
	if (!container.used || stat(group.path, &place) < 0)
		return 0;
	reading->used = container.used;
	reading->idle_cache = MIN(container.idle_cache, container.used);
	reading->limit = limit;
	memcpy(reading->charges, container.charges, sizeof(reading->charges));
	return place.st_ino;
}

/** The counters come rarely, so the last GC may know better. */
static void read_heap(const struct gc_totals *gc, struct meter_reading *reading)
{
	reading->heap = MAX(gc->has_counters ? gc->heap : 0, gc_totals_survivors(gc));
	reading->heap_committed = gc->has_counters ? gc->committed : 0;
}

/** False if the process has ended. */
static bool take_reading(struct meter *meter)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	error_discard(process_read_file(meter->process, "status", &text));
	const char *status = buffer_text(&text);
	struct meter_reading reading = {
		.time = clock_now(),
		.anonymous = keyed_number(status, "RssAnon:") * KIB,
		.files = keyed_number(status, "RssFile:") * KIB,
		.shared = keyed_number(status, "RssShmem:") * KIB,
		.swapped = keyed_number(status, "VmSwap:") * KIB,
		.threads = keyed_number(status, "Threads:"),
	};
	uint64_t group = read_container(meter, &reading, status);
	read_heap(meter->gc, &reading);
	meter->glanced = statm_resident_bytes(meter->process->folder, "statm");
	// Last, since a process that is dying still shows its size while the container has the memory back.
	if (oom_witness_poll(meter->witness)) {
		meter->end = oom_witness_conclude(meter->witness, -1);
		meter->has_ended = true;
		return false;
	}
	meter->group = group;
	meter->last = meter->history[meter->reading_count++ % METER_HISTORY] = reading;
	return true;
}

struct meter *meter_create(struct process *process, int64_t interval, const struct tap_guard *guard)
{
	struct meter *meter = xcalloc(1, sizeof(*meter));
	meter->process = process;
	meter->interval = interval;
	target_identify_runtime(process, &meter->runtime);
	struct cgroup_facts facts = cgroup_facts_of(process);
	memcpy(meter->container, facts.container, sizeof(meter->container));
	AUTO(buffer_deinit) struct buffer groups = { 0 };
	error_discard(process_read_file(process, "cgroup", &groups));
	pod_id_in(buffer_text(&groups), meter->pod);
	meter->heap_limit = gc_limit_of(process, facts.memory_limit).bytes;
	meter->cgroup = cgroup_meter_create(process);
	meter->witness = oom_witness_create(process);
	meter->tap = gc_tap_create(process, meter->runtime.major, interval, guard);
	meter->gc = gc_tap_totals(meter->tap);
	for (enum extent extent = 0; extent < EXTENT_COUNT; extent++)
		meter->outlooks[extent].seconds = INFINITY;
	take_reading(meter);
	return meter;
}

void meter_close(struct meter *meter)
{
	gc_tap_close(meter->tap);
}

void meter_destroy(struct meter *meter)
{
	if (!meter)
		return;
	gc_tap_destroy(meter->tap);
	oom_witness_destroy(meter->witness);
	cgroup_meter_destroy(meter->cgroup);
	process_destroy(meter->process);
	free(meter);
}

struct error *meter_glance(struct meter *meter)
{
	if (meter->has_ended)
		return NULL;
	AUTO(drop_error) struct error *error = gc_tap_poll(meter->tap);
	uint64_t resident = statm_resident_bytes(meter->process->folder, "statm");
	uint64_t limit = meter->last.limit ?: machine_memory();
	uint64_t step = MIN(limit, meter->heap_limit ?: limit) / READINGS_IN_LIMIT;
	if (!resident || resident > meter->glanced + step || resident + step < meter->glanced)
		take_reading(meter);
	return meter->has_ended ? NULL : TAKE(error);
}

/** @room is UINT64_MAX without a limit. */
static struct outlook foresee(double rate, uint64_t room)
{
	return (struct outlook){ rate, rate > 0 && room != UINT64_MAX ? (double)room / rate : INFINITY };
}

static double follow(const struct meter *meter, struct climb *climb, uint64_t bytes)
{
	climb_add(climb, meter->last.time, bytes);
	return climb_rate(climb);
}

/**
 * What GCs leave is the truth, but a heap that grows is collected ever more rarely. Its present size rises with garbage
 * too, so that counts only as far as the process grows with it.
 */
static double follow_heap(struct meter *meter, double rate_of_process)
{
	const struct gc_totals *gc = meter->gc;
	double kept = gc->has_sizes && gc->is_connected ? follow(meter, &meter->survivors, gc_totals_survivors(gc)) : 0;
	double all = gc->has_counters ? follow(meter, &meter->climbs[EXTENT_HEAP], gc->heap) : 0;
	return kept > 0 ? kept : fmin(all, rate_of_process);
}

static uint64_t room_below(uint64_t limit, uint64_t used)
{
	return limit ? limit - MIN(used, limit) : UINT64_MAX;
}

void meter_read(struct meter *meter)
{
	if (meter->has_ended || !take_reading(meter))
		return;
	const struct meter_reading *last = &meter->last;
	double rate = follow(meter, &meter->climbs[EXTENT_PROCESS], last->anonymous + last->shared + last->swapped);
	meter->outlooks[EXTENT_PROCESS] = foresee(rate, rate > 0 ? machine_available() : 0);
	meter->outlooks[EXTENT_HEAP] = foresee(follow_heap(meter, rate), room_below(meter->heap_limit, last->heap));
	rate = last->used ? follow(meter, &meter->climbs[EXTENT_CONTAINER], meter_pinned(last)) : 0;
	meter->outlooks[EXTENT_CONTAINER] = foresee(rate, room_below(last->limit, meter_pinned(last)));
}

int meter_alarm(const struct meter *meter)
{
	return oom_witness_alarm(meter->witness);
}

/** The GC's limit is held against all of the process's own memory here, since the heap's size comes late. */
double meter_seconds_after_leap(const struct meter *meter)
{
	const struct meter_reading *last = &meter->last;
	uint64_t limit = last->limit ?: machine_memory();
	limit = MIN(limit, meter->heap_limit ?: limit);
	if (MAX(last->anonymous, last->limit ? meter_pinned(last) : 0) < limit / 2)
		return INFINITY;
	for (size_t back = 2; back <= MIN(meter->reading_count, METER_HISTORY); back++) {
		const struct meter_reading *earlier = &meter->history[(meter->reading_count - back) % METER_HISTORY];
		if (last->time - earlier->time > LEAP_INTERVALS * MAX(meter->interval, SECOND))
			break;
		if (last->anonymous >= earlier->anonymous + limit / LEAP_FRACTION)
			return (double)room_below(limit, last->anonymous) * (double)(last->time - earlier->time) /
			       SECOND / (double)MAX(last->anonymous - earlier->anonymous, 1);
	}
	return INFINITY;
}

struct memory_reading meter_for_triggers(const struct meter *meter)
{
	struct meter_reading now = meter->last;
	read_heap(meter->gc, &now);
	uint64_t resident = meter_resident(&now);
	struct memory_reading memory = { resident,          resident,
					 machine_memory(),  MAX(now.heap, now.heap_committed),
					 meter->heap_limit, 0 };
	if (now.limit) {
		memory.used = MAX(now.used - now.idle_cache, resident);
		memory.limit = now.limit;
		memory.pinned = MIN(meter_pinned(&now), memory.used);
	}
	return memory;
}
