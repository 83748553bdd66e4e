// What is summed from ticks equals a replay of every single allocation.
#include <math.h>

#include "activity_sample.h"

#include "analysis/allocations.h"
#include "analysis/timeline.h"

#define TICKS 24

static struct allocations sum_up(struct activity_sample *sample, int64_t from, int64_t to)
{
	struct allocations allocations = allocations_make(from, to);
	activity_sample_play(sample, TICKS, true, &allocations.sink, NULL);
	allocations.activity = TAKE(sample->activity);
	allocations_finish(&allocations);
	return allocations;
}

static void save_peak(struct site_change_vec *sites)
{
	VEC_FOR_EACH (site, sites) {
		site->values[MEASURE_PEAK_BYTES] = site->values[MEASURE_LIVE_BYTES];
		site->values[MEASURE_PEAK_COUNT] = site->values[MEASURE_LIVE_COUNT];
	}
}

/** The ticks from @first until @end. Returns the account's peak. */
static int64_t replay(const struct sample_event_vec *events, const struct activity *activity, enum account account,
		      uint32_t first, uint32_t end, struct site_change_vec *sites)
{
	int64_t level = 0, peak = 0;
	VEC_FOR_EACH (event, events) {
		if (event->tick >= end || activity->sites.items[event->site].account != account)
			continue;
		int64_t *values = site_totals_at(sites, event->site)->values;
		level += event->bytes;
		values[MEASURE_LIVE_BYTES] += event->bytes;
		values[MEASURE_LIVE_COUNT] += event->bytes > 0 ? COUNT_ONE : -COUNT_ONE;
		for (unsigned part = 0; part < 3 && account == ACCOUNT_MMAP; part++)
			values[MEASURE_PRIVATE_DIRTY + part] += event->bytes / (2 << part);
		if (event->tick >= first && event->bytes > 0) {
			values[MEASURE_ALLOCATED_BYTES] += event->bytes;
			values[MEASURE_ALLOCATED_COUNT] += COUNT_ONE;
		}
		values[MEASURE_TEMPORARY_COUNT] += event->tick >= first && event->is_temporary ? COUNT_ONE : 0;
		if (event->tick < first || level > peak) {
			peak = level;
			save_peak(sites);
		}
	}
	return peak;
}

static void every_measure_of_any_range_is_that_of_a_replay(void **state)
{
	(void)state;
	uint64_t random = 5;
	for (uint64_t seed = 1; seed <= 150; seed++) {
		uint32_t first = seed % 4 ? random_below(&random, TICKS) : 0;
		uint32_t end = seed % 5 ? first + 1 + random_below(&random, TICKS - first) : TICKS;
		// A time goes to the nearest end of a tick.
		int64_t from = first ? first * SECOND + (random_below(&random, 900) - 450L) * MILLISECOND : 0;
		int64_t to = seed % 5 ? end * SECOND + (random_below(&random, 900) - 450L) * MILLISECOND : 0;
		AUTO(activity_sample_deinit)
		struct activity_sample sample = activity_sample_make(seed, 1 + seed % 30, 40);
		AUTO(allocations_deinit) struct allocations allocations = sum_up(&sample, from, to);
		assert_int_equal(allocations.range.start, first * SECOND);
		assert_int_equal(allocations.range.end, end * SECOND);
		const struct activity *activity = allocations.activity;
		for (enum account account = 0; account < ACCOUNT_COUNT; account++) {
			AUTO(site_change_vec_deinit) struct site_change_vec expected = { 0 };
			assert_int_equal(allocations.peaks[account].bytes,
					 replay(&sample.events, activity, account, first, end, &expected));
			for (uint32_t site = 0; site < activity->sites.count; site++)
				if (activity->sites.items[site].account == account)
					assert_memory_equal(allocations_of(&allocations, site),
							    site_totals_at(&expected, site)->values,
							    sizeof(int64_t[MEASURE_COUNT]));
		}
	}
}

static int64_t live_of(struct allocations *allocations, const char *function, const char *type, enum measure measure)
{
	const struct activity *activity = allocations->activity;
	int64_t sum = 0;
	VEC_FOR_EACH (site, &activity->sites)
		if (strcmp(site->type, type) == 0 &&
		    (!function || strcmp(stack_own_frame(activity->stacks, site->stack)->function, function) == 0))
			sum += allocations_of(allocations, (uint32_t)(site - activity->sites.items))[measure];
	return sum;
}

static void a_type_leaves_only_its_sites(void **state)
{
	(void)state;
	AUTO(activity_sample_deinit) struct activity_sample sample = activity_sample_make(1, 50, 40);
	AUTO(allocations_deinit) struct allocations allocations = sum_up(&sample, 0, 0);
	int64_t arrays = live_of(&allocations, NULL, "System.Byte[]", MEASURE_ALLOCATED_BYTES);
	assert_true(arrays && live_of(&allocations, NULL, "Shop.Order", MEASURE_ALLOCATED_BYTES));
	assert_ok(allocations_keep_type(&allocations, "byte[]"));
	assert_int_equal(live_of(&allocations, NULL, "System.Byte[]", MEASURE_ALLOCATED_BYTES), arrays);
	assert_int_equal(live_of(&allocations, NULL, "Shop.Order", MEASURE_ALLOCATED_BYTES), 0);
	AUTO(drop_error) struct error *error = allocations_keep_type(&allocations, "Ordre");
	assert_true(error && strstr(error->hint, "Shop.Order"));
}

/** 1,000 arrays of 1,000 bytes, of which the last is dead. Every @step-th from @first on has an origin. */
static struct snapshot *heap_with_origins(uint32_t first, uint32_t step, bool from_start)
{
	struct synthetic *heap = synthetic_create();
	for (uint32_t i = 0; i < 1000; i++) {
		uint32_t node = synthetic_new_bytes(heap, 1000);
		if (i < 999)
			synthetic_root(heap, ROOT_STATIC, "static Shop.All", node);
	}
	struct snapshot *snapshot = synthetic_finish(heap);
	struct origins *origins = &snapshot->origins;
	*origins = (struct origins){ profile_create((enum cost[]){ COST_LIVE_BYTES }, 0),
				     .sample_interval = step > 1 ? step * 1000 : 0, .from_start = from_start };
	const struct frame place = { "Shop.Fill", "Shop", NULL, 0, false };
	uint32_t stack = profile_add_stack(origins->stacks, STACK_NONE, profile_add_frame(origins->stacks, &place, ""));
	for (uint32_t node = first; node < 1000; node += step)
		origin_vec_push(&origins->list, (struct origin){ node, stack, step * 1000UL });
	return snapshot;
}

static void origins_give_what_roots_reach_and_the_rest_is_untracked(void **state)
{
	(void)state;
	const struct {
		uint32_t first, step;
		bool from_start;
		int64_t tracked, untracked; // objects
	} cases[] = {
		{ 0, 1, true, 999, 0 },       { 100, 1, false, 899, 100 }, { 20, 10, false, 980, 0 },
		{ 500, 10, false, 500, 499 }, { 500, 10, true, 500, 0 },
	};
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		AUTO(drop_snapshot)
		struct snapshot *snapshot = heap_with_origins(cases[i].first, cases[i].step, cases[i].from_start);
		AUTO(activity_sample_deinit) struct activity_sample sample = activity_sample_make(1, 50, 40);
		AUTO(allocations_deinit)
		struct allocations allocations = i % 2 ? sum_up(&sample, 0, 0) : allocations_make(0, 0);
		assert_ok(allocations_use_origins(&allocations, snapshot, true));
		assert_int_equal(live_of(&allocations, "Shop.Fill", "System.Byte[]", MEASURE_LIVE_BYTES),
				 cases[i].tracked * 1000);
		assert_int_equal(live_of(&allocations, "Shop.Fill", "System.Byte[]", MEASURE_LIVE_COUNT),
				 cases[i].tracked * COUNT_ONE);
		assert_int_equal(live_of(&allocations, FRAME_UNTRACKED, "System.Byte[]", MEASURE_LIVE_COUNT),
				 cases[i].untracked * COUNT_ONE);
		assert_int_equal(live_of(&allocations, NULL, "System.Byte[]", MEASURE_LIVE_BYTES),
				 (cases[i].tracked + cases[i].untracked) * 1000);
	}
}

static void the_error_bound_holds_19_times_in_20(void **state)
{
	(void)state;
	const unsigned rounds = 1000, expected[] = { 4, 30, 300 };
	uint64_t random = 7;
	for (size_t i = 0; i < ARRAY_LENGTH(expected); i++) {
		unsigned beyond = 0, beyond_half = 0;
		for (unsigned round = 0; round < rounds; round++) {
			// Sample points lie at exponential distances, and one distance is the unit.
			double samples = -1;
			for (double at = 0; at < expected[i];
			     samples++) // NOLINT(cert-flp30-c,clang-analyzer-security.FloatLoopCounter)
				at -= log((random_below(&random, 1 << 30) + 1.0) / (1 << 30));
			double miss = fabs(samples - expected[i]) / samples;
			beyond += samples > 0 && miss > sampling_error(samples);
			beyond_half += samples > 0 && miss > sampling_error(samples) / 2;
		}
		assert_in_range(beyond, 0, rounds * 6 / 100);
		assert_true(beyond_half > rounds / 20);
	}
}

static void the_variance_is_a_bound_for_any_mix_of_sizes(void **state)
{
	(void)state;
	const uint64_t interval = 100000;
	uint64_t random = 11;
	for (unsigned round = 0; round < 2000; round++) {
		double bytes = 0, variance = 0;
		unsigned count = 1 + round % 5;
		for (unsigned i = 0; i < count; i++) {
			double size = 8 + random_below(&random, 100u << random_below(&random, 18));
			bytes += size;
			variance += size * size / expm1(size / (double)interval);
		}
		assert_true(variance <= sampling_variance(bytes, count, interval));
	}
	// A huge block is sampled for certain.
	assert_true(estimate_error(1e8, sampling_variance(1e8, 1, interval)) < 0.002);
}

static void a_timeline_has_each_reading_and_the_longest_gcs(void **state)
{
	(void)state;
	AUTO(activity_sample_deinit) struct activity_sample sample = activity_sample_make(1, 1, 5);
	AUTO(timeline_deinit) struct timeline timeline = timeline_make(SECOND, 0, 3);
	const uint32_t ticks = 3002;
	activity_sample_play(&sample, ticks, true, &timeline.sink, NULL);
	timeline_finish(&timeline);
	assert_int_equal(timeline.times.count, ticks - 1);
	const double *load = timeline_find(&timeline, "Shop/load")->values.items;
	assert_true(isnan(load[0]) && load[1] == -0.5 && load[ticks - 2] == (ticks - 1) * 0.25 - 1);
	assert_true(timeline.gc.count == 3000 && timeline.gc.background == 1000 &&
		    timeline.gc.by_generation[1] == 1000);
	assert_int_equal(timeline.gcs.count, 3);
	for (int64_t i = 0; i < 3; i++) {
		assert_int_equal(timeline.gcs.items[i].duration, 11 * MILLISECOND);
		assert_int_equal(timeline.gcs.items[i].time, (3 + 11 * i) * SECOND + SECOND / 2);
	}
	assert_true(timeline.libraries.count == 1 && timeline.has_exit && timeline.exit_code == 3);
}

/** What @function held after @ticks, or all if it is NULL. */
static int64_t replay_function(const struct activity_sample *sample, const char *function, uint32_t ticks)
{
	int64_t held = 0;
	VEC_FOR_EACH (event, &sample->events) {
		const struct site *site = &sample->activity->sites.items[event->site];
		if (event->tick < ticks && site->account == ACCOUNT_MALLOC &&
		    (!function ||
		     strcmp(stack_own_frame(sample->activity->stacks, site->stack)->function, function) == 0))
			held += event->bytes;
	}
	return held;
}

static int64_t most_held(const struct activity_sample *sample, const char *function, uint32_t first, uint32_t end)
{
	int64_t most = 0;
	for (uint32_t ticks = first + 1; ticks <= end; ticks++)
		most = MAX(most, replay_function(sample, function, ticks));
	return most;
}

static void memory_by_function_is_that_of_a_replay(void **state)
{
	(void)state;
	const uint32_t first = 5, end = 20, top = 3;
	for (uint64_t seed = 1; seed <= 10; seed++) {
		AUTO(timeline_deinit) struct timeline timeline = timeline_make(first * SECOND, end * SECOND, 0);
		AUTO(site_timeline_deinit)
		struct site_timeline sites = site_timeline_make(&timeline, ACCOUNT_MALLOC, SITES_BY_FUNCTION);
		AUTO(activity_sample_deinit)
		struct activity_sample sample = activity_sample_make(seed, 40, 60),
				       again = activity_sample_make(seed, 40, 60);
		activity_sample_play(&sample, TICKS, true, &sites.sink, NULL);
		site_timeline_choose(&sites, top);
		activity_sample_play(&again, TICKS, true, &sites.sink, NULL);
		timeline_finish(&timeline);
		assert_int_equal(timeline.lines.count, top + 1);
		for (uint32_t tick = 0; tick < end - first; tick++) {
			double sum = 0;
			VEC_FOR_EACH (line, &timeline.lines) {
				sum += line->values.items[tick];
				if (strcmp(line->name, LINE_OTHERS) != 0)
					assert_int_equal(line->values.items[tick],
							 replay_function(&sample, line->name, first + tick + 1));
			}
			assert_int_equal(sum, replay_function(&sample, NULL, first + tick + 1));
		}
		int64_t least = most_held(&sample, timeline.lines.items[top - 1].name, first, end);
		VEC_FOR_EACH (frame, &sample.activity->stacks->frames)
			assert_true(timeline_find(&timeline, frame->place.function) ||
				    most_held(&sample, frame->place.function, first, end) <= least);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_measure_of_any_range_is_that_of_a_replay),
		cmocka_unit_test(a_type_leaves_only_its_sites),
		cmocka_unit_test(origins_give_what_roots_reach_and_the_rest_is_untracked),
		cmocka_unit_test(the_error_bound_holds_19_times_in_20),
		cmocka_unit_test(the_variance_is_a_bound_for_any_mix_of_sizes),
		cmocka_unit_test(a_timeline_has_each_reading_and_the_longest_gcs),
		cmocka_unit_test(memory_by_function_is_that_of_a_replay),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
