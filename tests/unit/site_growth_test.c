// The verdict on the ticks of an activity, without snapshots.
#include "analysis/conclusion.h"
#include "synthetic.h"

#define INTERVAL (128 * (int64_t)KIB)
#define MEGABYTE ((int64_t)MIB)
#define RUNS 200

struct recording {
	struct activity *activity;
	struct site_history sites;
	struct tick tick;
	int64_t resident;
	struct diagnosis diagnosis;
};

static struct recording recording_make(void)
{
	struct recording recording = { activity_create(&(struct process_identity){ 1, 0, "app", "10.0.0" }),
				       site_history_make(), .resident = 50 * MEGABYTE };
	for (enum account account = 0; account < ACCOUNT_COUNT; account++)
		recording.activity->accounts[account] =
			(struct account_facts){ .recorded = true,
						.has_lifetimes = true,
						.sample_interval = account == ACCOUNT_MMAP ? 0 : INTERVAL };
	return recording;
}

static void recording_deinit(struct recording *recording)
{
	diagnosis_deinit(&recording->diagnosis);
	tick_deinit(&recording->tick);
	site_history_deinit(&recording->sites);
	activity_destroy(recording->activity);
}

/** @function of @library, which App.Main calls. */
static uint32_t site_in(struct recording *recording, enum account account, const char *library, const char *function)
{
	struct profile *stacks = recording->activity->stacks;
	const struct frame frames[] = {
		{ "App.Main", "App", "/src/App.cs", 7, false },
		{ function, library, NULL, 0, starts_with(library, "libcoreclr") || starts_with(library, "libclr") },
	};
	uint32_t stack = STACK_NONE;
	for (size_t i = 0; i < ARRAY_LENGTH(frames); i++)
		stack = profile_add_stack(stacks, stack, profile_add_frame(stacks, &frames[i], ""));
	return activity_add_site(recording->activity, account, stack, account == ACCOUNT_MANAGED ? "App.Order" : "");
}

static void change(struct recording *recording, uint32_t site, int64_t bytes)
{
	int64_t *values = site_change_vec_push(&recording->tick.changes, (struct site_change){ site, { 0 } })->values;
	values[MEASURE_LIVE_BYTES] = bytes;
	values[MEASURE_LIVE_COUNT] = bytes / (int64_t)KIB * COUNT_ONE;
	values[MEASURE_ALLOCATED_BYTES] = MAX(bytes, 0);
	values[MEASURE_PRIVATE_DIRTY] = recording->activity->sites.items[site].account == ACCOUNT_MMAP ? bytes : 0;
}

static void read_series(struct recording *recording, const char *name, int64_t value)
{
	tick_add_reading(&recording->tick, recording->activity, name, "", (double)value);
}

static void end_second(struct recording *recording, int64_t resident_change)
{
	struct tick *tick = &recording->tick;
	read_series(recording, SERIES_RESIDENT, recording->resident += resident_change);
	read_series(recording, SERIES_ANONYMOUS, recording->resident);
	assert_ok(recording->sites.sink.put(&recording->sites.sink, recording->activity, tick));
	tick->time += SECOND;
	tick->changes.count = tick->readings.count = tick->marks.count = 0;
}

static void mark(struct recording *recording, enum mark_kind kind, int64_t value)
{
	mark_vec_push(&recording->tick.marks, (struct mark){ kind, recording->tick.time - 1, 0, value, "" });
}

static const struct diagnosis *diagnose(struct recording *recording)
{
	static struct history none;
	end_second(recording, 0);
	diagnosis_conclude(&recording->diagnosis, &none, &recording->sites, recording->activity,
			   &(struct diagnosis_options){ 0 });
	return &recording->diagnosis;
}

/** @expected is the verdict, then the kind of each finding, and "doubt" for each growth that has one. */
static void assert_finds(struct recording *recording, const char *expected)
{
	const struct diagnosis *diagnosis = diagnose(recording);
	AUTO(buffer_deinit) struct buffer text = { 0 };
	buffer_append_text(&text, verdict_name(diagnosis->verdict));
	VEC_FOR_EACH (finding, &diagnosis->findings)
		buffer_printf(&text, "; %s", finding->kind);
	VEC_FOR_EACH (other, &diagnosis->other_growth)
		buffer_printf(&text, "; %s", other->doubt ? "doubt" : "other");
	assert_string_equal(buffer_text(&text), expected);
}

static void assert_steady_site(enum account account, const char *library, int64_t resident_rate, int seconds,
			       const char *expected)
{
	AUTO(recording_deinit) struct recording recording = recording_make();
	uint32_t site = site_in(&recording, account, library, "grow");
	for (int second = 0; second < seconds; second++) {
		change(&recording, site, MEGABYTE);
		end_second(&recording, resident_rate);
	}
	assert_finds(&recording, expected);
}

static void a_native_leak_needs_resident_memory_to_grow(void **state)
{
	(void)state;
	assert_steady_site(ACCOUNT_MALLOC, "libcodec.so", MEGABYTE, 12, "leak; native-leak");
	assert_steady_site(ACCOUNT_MALLOC, "libcodec.so", MEGABYTE, 5000, "leak; native-leak");
	assert_steady_site(ACCOUNT_MMAP, "libcodec.so", MEGABYTE, 12, "leak; native-leak");
	assert_steady_site(ACCOUNT_MALLOC, "libcodec.so", MEGABYTE / 4, 12, "no-leak; doubt");
	assert_steady_site(ACCOUNT_MALLOC, "libcodec.so", MEGABYTE, 2, "unknown");
}

/** A call of @function by the first @depth of App.Main, App.Loop, App.Step and App..cctor. */
static uint32_t site_below(struct recording *recording, const char *function, size_t depth)
{
	struct profile *stacks = recording->activity->stacks;
	static const char *const callers[] = { "App.Main", "App.Loop", "App.Step", "App..cctor" };
	uint32_t stack = STACK_NONE;
	for (size_t i = 0; i <= depth; i++) {
		struct frame frame = i < depth ? (struct frame){ callers[i], "App", "/src/App.cs", 7, false }
					       : (struct frame){ function, "libc.so.6", NULL, 0, true };
		stack = profile_add_stack(stacks, stack, profile_add_frame(stacks, &frame, ""));
	}
	return activity_add_site(recording->activity, ACCOUNT_MALLOC, stack, "");
}

static void a_leak_stays_one_when_the_jit_inlines_it(void **state)
{
	(void)state;
	for (int is_same_call = 0; is_same_call < 2; is_same_call++) {
		AUTO(recording_deinit) struct recording recording = recording_make();
		uint32_t sites[] = { site_below(&recording, "strdup", 3), site_below(&recording, "strdup", 2),
				     site_below(&recording, is_same_call ? "strdup" : "getline", 1) };
		for (int second = 0; second < 30; second++) {
			change(&recording, sites[(second >= 8) + (second >= 22)], MEGABYTE);
			end_second(&recording, MEGABYTE);
		}
		const struct diagnosis *diagnosis = diagnose(&recording);
		assert_int_equal(diagnosis->verdict, is_same_call ? VERDICT_LEAK : VERDICT_NO_LEAK);
		if (!is_same_call)
			continue;
		assert_int_equal(diagnosis->findings.count, 1);
		assert_string_equal(diagnosis->findings.items[0].name, "App.Step (App.cs:7)");
		assert_in_range(finding_growth(diagnosis->findings.items), 29 * MEGABYTE, 30 * MEGABYTE);
	}
}

static void a_static_constructor_is_not_blamed_for_the_line_that_set_it_off(void **state)
{
	(void)state;
	AUTO(recording_deinit) struct recording recording = recording_make();
	uint32_t constructor = site_below(&recording, "strdup", 4), line = site_below(&recording, "strdup", 3);
	for (int second = 0; second < 30; second++) {
		change(&recording, second < 2 ? constructor : line, MEGABYTE);
		end_second(&recording, MEGABYTE);
	}
	const struct diagnosis *diagnosis = diagnose(&recording);
	assert_int_equal(diagnosis->findings.count, 1);
	assert_string_equal(diagnosis->findings.items[0].name, "App.Step (App.cs:7)");
}

static void a_short_window_or_lost_events_give_no_verdict(void **state)
{
	(void)state;
	assert_steady_site(ACCOUNT_MALLOC, "libcodec.so", MEGABYTE, 8, "unknown; native-leak");
	for (int64_t rate = 0; rate <= MEGABYTE; rate += MEGABYTE) {
		AUTO(recording_deinit) struct recording recording = recording_make();
		uint32_t site = site_in(&recording, ACCOUNT_MALLOC, "libcodec.so", "grow");
		for (int second = 0; second < 30; second++) {
			change(&recording, site, rate);
			end_second(&recording, rate);
		}
		activity_warn(recording.activity, "the agent turned itself off, and later allocations are missing");
		assert_finds(&recording, rate ? "unknown; native-leak" : "unknown");
	}
}

static void growth_is_told_when_it_reaches_the_containers_limit(void **state)
{
	(void)state;
	AUTO(recording_deinit) struct recording recording = recording_make();
	uint32_t site = site_in(&recording, ACCOUNT_MALLOC, "libcodec.so", "grow");
	for (int second = 0; second < 50; second++) {
		change(&recording, site, MEGABYTE);
		read_series(&recording, SERIES_LIMIT, 400 * MEGABYTE);
		end_second(&recording, MEGABYTE);
	}
	const struct limit *limit = &diagnose(&recording)->limit;
	assert_int_equal(limit->kind, LIMIT_CONTAINER);
	assert_int_equal(limit->size, 400 * MEGABYTE);
	assert_int_equal((int)limit->seconds, 300);
}

static void descriptors_are_counted_without_snapshots(void **state)
{
	(void)state;
	for (int per_second = 0; per_second <= 1; per_second++) {
		AUTO(recording_deinit) struct recording recording = recording_make();
		for (int second = 0; second < 30; second++) {
			// Each assembly that is loaded opens two.
			read_series(&recording, SERIES_ASSEMBLIES, 40 + second / 5);
			read_series(&recording, SERIES_DESCRIPTORS, 90 + 2 * (second / 5) + per_second * second);
			end_second(&recording, 0);
		}
		assert_finds(&recording, per_second ? "leak; descriptors" : "no-leak");
	}
}

static void the_gc_heap_the_jit_and_an_allocators_mappings_are_no_leak(void **state)
{
	(void)state;
	assert_steady_site(ACCOUNT_MMAP, "libcoreclr.so", MEGABYTE, 60, "no-leak");
	assert_steady_site(ACCOUNT_MMAP, "libclrgc.so", MEGABYTE, 60, "no-leak");
	assert_steady_site(ACCOUNT_MALLOC, "libclrjit.so", MEGABYTE, 60, "no-leak");
	assert_steady_site(ACCOUNT_MMAP, "libjemalloc.so.2", MEGABYTE, 60, "no-leak");
	assert_steady_site(ACCOUNT_MALLOC, "libcoreclr.so", MEGABYTE, 12, "no-leak");
	assert_steady_site(ACCOUNT_MALLOC, "libcoreclr.so", MEGABYTE, 60, "leak; native-leak");
}

static void a_growing_gc_heap_does_not_bear_out_a_native_leak(void **state)
{
	(void)state;
	AUTO(recording_deinit) struct recording recording = recording_make();
	for (int second = 0; second < 12; second++) {
		change(&recording, site_in(&recording, ACCOUNT_MALLOC, "libcodec.so", "grow"), MEGABYTE);
		change(&recording, site_in(&recording, ACCOUNT_MMAP, "libcoreclr.so", "commit"), 2 * MEGABYTE);
		end_second(&recording, 2 * MEGABYTE);
	}
	assert_finds(&recording, "no-leak; doubt");
}

static void assert_with_pages_read_at_the_ends(int64_t native_rate, const char *expected)
{
	AUTO(recording_deinit) struct recording recording = recording_make();
	for (int second = 0; second < 12; second++) {
		change(&recording, site_in(&recording, ACCOUNT_MALLOC, "libcodec.so", "grow"), MEGABYTE);
		change(&recording, site_in(&recording, ACCOUNT_MMAP, "libcoreclr.so", "commit"), 2 * MEGABYTE);
		int64_t seconds_read = second == 0 ? 1 : second == 11 ? 11 : 0;
		recording.tick.changes.items[1].values[MEASURE_PRIVATE_DIRTY] = seconds_read * 2 * MEGABYTE;
		end_second(&recording, 2 * MEGABYTE + native_rate);
	}
	assert_finds(&recording, expected);
}

static void what_the_gc_took_since_the_pages_were_read_is_not_native(void **state)
{
	(void)state;
	assert_with_pages_read_at_the_ends(0, "no-leak; doubt");
	assert_with_pages_read_at_the_ends(MEGABYTE, "leak; native-leak");
}

static void the_memory_that_a_recorder_gives_back_hides_no_leak(void **state)
{
	(void)state;
	AUTO(recording_deinit) struct recording recording = recording_make();
	uint32_t site = site_in(&recording, ACCOUNT_MALLOC, "libcodec.so", "grow");
	for (int second = 0; second <= 12; second++) {
		change(&recording, site, MEGABYTE / 2);
		end_second(&recording, second < 12 ? MEGABYTE / 2 : -4 * MEGABYTE);
	}
	assert_finds(&recording, "leak; native-leak");
}

static void freeing_everything_at_exit_hides_no_leak(void **state)
{
	(void)state;
	AUTO(recording_deinit) struct recording recording = recording_make();
	uint32_t site = site_in(&recording, ACCOUNT_MALLOC, "libcodec.so", "grow");
	for (int second = 0; second <= 12; second++) {
		change(&recording, site, second < 12 ? MEGABYTE : -12 * MEGABYTE);
		end_second(&recording, MEGABYTE);
	}
	mark(&recording, MARK_EXIT, 0);
	assert_finds(&recording, "leak; native-leak");
}

static void assert_objects(int gc_at, int generation, int64_t freed, const char *expected)
{
	AUTO(recording_deinit) struct recording recording = recording_make();
	uint32_t site = site_in(&recording, ACCOUNT_MANAGED, "App", "App.Grow");
	for (int second = 0; second < 20; second++) {
		change(&recording, site, MEGABYTE);
		recording.tick.changes.items->values[MEASURE_ALLOCATED_BYTES] += freed;
		if (second == gc_at)
			mark(&recording, MARK_GC, generation);
		end_second(&recording, MEGABYTE);
	}
	assert_finds(&recording, expected);
}

static void objects_leak_only_if_they_have_survived_a_gc(void **state)
{
	(void)state;
	assert_objects(-1, 0, 0, "no-leak; doubt");
	assert_objects(2, 2, 0, "no-leak; doubt");
	assert_objects(16, 0, 0, "leak; growing-stack");
	// A cache that turns over leaves its dead in the oldest generation.
	assert_objects(16, 1, MEGABYTE, "no-leak; doubt");
	assert_objects(16, 2, MEGABYTE, "leak; growing-stack");
}

static void assert_series(const char *name, int64_t (*value_at)(int second), const char *expected)
{
	AUTO(recording_deinit) struct recording recording = recording_make();
	for (int second = 0; second < 30; second++) {
		read_series(&recording, name, value_at(second));
		end_second(&recording, 0);
	}
	assert_finds(&recording, expected);
}

static int64_t slowly(int second)
{
	return 20 + second / 2;
}

static int64_t quickly(int second)
{
	return 20 + 10 * second;
}

static int64_t to_a_limit(int second)
{
	return quickly(MIN(second, 12));
}

static void counts_leak_if_they_keep_rising(void **state)
{
	(void)state;
	assert_series(SERIES_SOCKETS, slowly, "leak; sockets");
	assert_series(SERIES_SOCKETS, to_a_limit, "no-leak");
	assert_series(SERIES_ASSEMBLIES, quickly, "leak; dynamic-assemblies");
	assert_series(SERIES_ASSEMBLIES, to_a_limit, "no-leak");
	assert_series(SERIES_ASSEMBLIES, slowly, "no-leak"); // with no stack that makes them, it is a slow start
}

/** The samples that @bytes in small blocks get. */
static int64_t sample(uint64_t *random, int64_t bytes)
{
	int64_t samples = 0;
	for (int64_t part = 0; part < bytes; part += INTERVAL / 64)
		samples += !random_below(random, 64);
	return samples * INTERVAL;
}

/** In how many runs of 30 s a site is blamed that allocates @rate and frees each block after @lifetime seconds. */
static unsigned count_blamed(int64_t rate, int lifetime)
{
	uint64_t random = 1;
	unsigned blamed = 0;
	for (unsigned run = 0; run < RUNS; run++) {
		AUTO(recording_deinit) struct recording recording = recording_make();
		uint32_t site = site_in(&recording, ACCOUNT_MALLOC, "libcodec.so", "grow");
		int64_t samples[30];
		for (int second = 0; second < 30; second++) {
			samples[second] = sample(&random, rate);
			change(&recording, site,
			       samples[second] - (second >= lifetime ? samples[second - lifetime] : 0));
			recording.tick.changes.items->values[MEASURE_ALLOCATED_BYTES] = samples[second];
			end_second(&recording, rate);
		}
		blamed += diagnose(&recording)->verdict == VERDICT_LEAK;
	}
	print_message("%5lld KiB/s for %2d s: blamed in %u of %u\n", (long long)(rate / (int64_t)KIB), lifetime, blamed,
		      RUNS);
	return blamed;
}

static void sampling_neither_hides_a_leak_nor_makes_one(void **state)
{
	(void)state;
	assert_in_range(count_blamed(50 * (int64_t)KIB, 30), RUNS * 90 / 100, RUNS);
	assert_in_range(count_blamed(200 * (int64_t)KIB, 30), RUNS * 98 / 100, RUNS);
	assert_in_range(count_blamed(200 * (int64_t)KIB, 2), 0, RUNS / 100);
	assert_in_range(count_blamed(2 * MEGABYTE, 2), 0, RUNS / 100);
	assert_in_range(count_blamed(2 * MEGABYTE, 10), 0, RUNS / 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_native_leak_needs_resident_memory_to_grow),
		cmocka_unit_test(a_leak_stays_one_when_the_jit_inlines_it),
		cmocka_unit_test(a_static_constructor_is_not_blamed_for_the_line_that_set_it_off),
		cmocka_unit_test(a_short_window_or_lost_events_give_no_verdict),
		cmocka_unit_test(growth_is_told_when_it_reaches_the_containers_limit),
		cmocka_unit_test(descriptors_are_counted_without_snapshots),
		cmocka_unit_test(the_gc_heap_the_jit_and_an_allocators_mappings_are_no_leak),
		cmocka_unit_test(a_growing_gc_heap_does_not_bear_out_a_native_leak),
		cmocka_unit_test(what_the_gc_took_since_the_pages_were_read_is_not_native),
		cmocka_unit_test(the_memory_that_a_recorder_gives_back_hides_no_leak),
		cmocka_unit_test(freeing_everything_at_exit_hides_no_leak),
		cmocka_unit_test(objects_leak_only_if_they_have_survived_a_gc),
		cmocka_unit_test(counts_leak_if_they_keep_rising),
		cmocka_unit_test(sampling_neither_hides_a_leak_nor_makes_one),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
