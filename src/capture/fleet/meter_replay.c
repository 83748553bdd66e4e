// A meter's last readings as an activity, which is all that is known of a process that died without a recorder.
#include "capture/fleet/meter.h"
#include "capture/recorder/recorded.h"

static void add_readings(const struct meter *meter, const struct meter_reading *reading, struct activity *activity,
			 struct tick *tick)
{
	const struct {
		const char *name;
		uint64_t value;
	} sizes[] = {
		{ SERIES_RESIDENT, meter_resident(reading) },
		{ SERIES_ANONYMOUS, reading->anonymous + reading->swapped },
		{ SERIES_HEAP, reading->heap },
		{ SERIES_HEAP_COMMITTED, reading->heap_committed },
		{ SERIES_HEAP_LIMIT, meter->heap_limit },
		{ SERIES_CONTAINER, reading->used - reading->idle_cache },
		{ SERIES_LIMIT, reading->limit },
		{ SERIES_CONTAINER_OTHERS, reading->charges[CHARGE_OTHER_PROCESSES] },
		{ SERIES_CONTAINER_CACHE, reading->charges[CHARGE_PAGE_CACHE] },
		{ SERIES_CONTAINER_TMPFS, reading->charges[CHARGE_TMPFS] },
		{ SERIES_CONTAINER_KERNEL, reading->charges[CHARGE_KERNEL] },
		{ SERIES_CONTAINER_SOCKETS, reading->charges[CHARGE_SOCKETS] },
	};
	for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++) {
		bool is_of_container = starts_with(sizes[i].name, SERIES_CONTAINER);
		if (is_of_container ? reading->used : sizes[i].value)
			tick_add_reading(tick, activity, sizes[i].name, "bytes", (double)sizes[i].value);
	}
	tick_add_reading(tick, activity, SERIES_THREADS, "", (double)reading->threads);
}

struct error *meter_replay(const struct meter *meter, struct tick_sink *sink)
{
	const struct process *process = meter->process;
	AUTO(drop_activity)
	struct activity *activity = activity_create(&(struct process_identity){
		(uint32_t)process->pid, process->started_at, process->name, meter->runtime.version });
	size_t first = meter->reading_count - MIN(meter->reading_count, METER_HISTORY);
	int64_t began = meter->reading_count ? meter->history[first % METER_HISTORY].time : meter->end.time;
	activity->started_at = clock_wall() - (clock_now() - began);
	activity_warn(activity, "the process had no recorder, so its GCs and allocations are missing");
	for (size_t i = first; i < meter->reading_count; i++) {
		const struct meter_reading *reading = &meter->history[i % METER_HISTORY];
		AUTO(tick_deinit) struct tick tick = { .time = reading->time - began };
		add_readings(meter, reading, activity, &tick);
		TRY(sink->put(sink, activity, &tick));
	}
	AUTO(tick_deinit) struct tick tick = { .time = MAX(meter->end.time - began, 0) };
	if (meter->gc->exhausted_at > began)
		mark_vec_push(&tick.marks, (struct mark){ MARK_GC, MIN(meter->gc->exhausted_at - began, tick.time), 0,
							  GENERATION_2, GC_REASON_OUT_OF "space" });
	recorded_mark_end(&meter->end, began, &tick.marks);
	mark_vec_push(&tick.marks, (struct mark){ MARK_END, tick.time, 0, 0, "" });
	return sink->put(sink, activity, &tick);
}
