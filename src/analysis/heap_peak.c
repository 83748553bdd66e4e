#include "analysis/heap_peak.h"

#include <math.h>

static struct error *put(struct tick_sink *sink, const struct activity *activity, const struct tick *tick)
{
	struct heap_peak *peak = CONTAINER_OF(sink, struct heap_peak, sink);
	if (peak->started_at != activity->started_at) {
		allocations_deinit(&peak->allocations);
		peak->allocations = allocations_make(0, 0);
		peak->started_at = activity->started_at;
	}
	TRY(peak->allocations.sink.put(&peak->allocations.sink, activity, tick));
	const struct account_facts *facts = &activity->accounts[ACCOUNT_MANAGED];
	double bytes = (double)peak->allocations.peaks[ACCOUNT_MANAGED].bytes;
	if (!facts->has_lifetimes || !facts->sample_interval || bytes <= 0)
		return NULL;
	double least = bytes * fmax(1 - sampling_error(bytes / (double)facts->sample_interval), 0);
	peak->sampled = MAX(peak->sampled, (uint64_t)least);
	VEC_FOR_EACH (change, &tick->changes)
		if (activity->sites.items[change->site].account == ACCOUNT_MANAGED)
			peak->freed += (uint64_t)MAX(
				change->values[MEASURE_ALLOCATED_BYTES] - change->values[MEASURE_LIVE_BYTES], 0);
	return NULL;
}

struct heap_peak heap_peak_make(void)
{
	return (struct heap_peak){ .sink.put = put, .allocations = allocations_make(0, 0) };
}

void heap_peak_deinit(struct heap_peak *peak)
{
	allocations_deinit(&peak->allocations);
}

void heap_peak_add_snapshot(struct heap_peak *peak, const struct snapshot *snapshot, uint64_t live, bool is_at_exit)
{
	uint64_t heap = MAX(snapshot->object_bytes, live);
	if (peak->pid != snapshot->process.pid)
		peak->last_heap = peak->last_live = 0;
	peak->pid = snapshot->process.pid;
	peak->largest_step = MAX(peak->largest_step, peak->last_live + heap - MIN(peak->last_heap, heap));
	peak->largest_heap = MAX(peak->largest_heap, heap);
	if (!is_at_exit)
		peak->most_garbage = MAX(peak->most_garbage, heap - live);
	peak->last_heap = heap;
	peak->last_live = live;
}

uint64_t heap_peak_bytes(const struct heap_peak *peak)
{
	return MAX(peak->sampled, peak->largest_heap);
}

uint64_t heap_peak_unexplained(const struct heap_peak *peak)
{
	uint64_t bytes = heap_peak_bytes(peak);
	uint64_t after_gcs = bytes - MIN(peak->most_garbage, peak->freed);
	uint64_t after_steps = bytes - peak->largest_heap + peak->largest_step;
	return MIN(after_gcs, after_steps);
}
