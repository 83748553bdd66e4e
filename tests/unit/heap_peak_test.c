#include "analysis/heap_peak.h"

#include <setjmp.h>

#include <cmocka.h>

static void add_snapshot(struct heap_peak *peak, uint64_t heap, uint64_t live, bool is_at_exit)
{
	heap_peak_add_snapshot(peak, &(struct snapshot){ .process.pid = 1, .object_bytes = heap }, live, is_at_exit);
}

static void add_tick(struct heap_peak *peak, int64_t allocated, int64_t live, int64_t highest)
{
	AUTO(drop_activity) struct activity *activity = activity_create(&(struct process_identity){ 1, 0, "app", "" });
	activity->accounts[ACCOUNT_MANAGED] =
		(struct account_facts){ .recorded = true, .has_lifetimes = true, .sample_interval = 1 };
	uint32_t stack = activity_add_named_frame(activity, STACK_NONE, "Main");
	struct site_change change = { activity_add_site(activity, ACCOUNT_MANAGED, stack, "Order"),
				      { [MEASURE_ALLOCATED_BYTES] = allocated,
					[MEASURE_LIVE_BYTES] = live,
					[MEASURE_PEAK_BYTES] = highest - live } };
	assert_null(peak->sink.put(&peak->sink, activity, &(struct tick){ SECOND, .changes = { &change, 1, 1 } }));
}

static void garbage_that_gathers_in_steps_is_ordinary(void **state)
{
	(void)state;
	AUTO(heap_peak_deinit) struct heap_peak peak = heap_peak_make();
	for (uint64_t heap = 10; heap <= 100; heap += 10)
		add_snapshot(&peak, heap, 5, heap == 100);
	assert_int_equal(heap_peak_bytes(&peak), 100);
	assert_int_equal(heap_peak_unexplained(&peak), 15);
}

static void garbage_that_appears_at_once_may_have_been_live(void **state)
{
	(void)state;
	AUTO(heap_peak_deinit) struct heap_peak peak = heap_peak_make();
	add_snapshot(&peak, 10, 5, false);
	add_snapshot(&peak, 100, 5, false);
	add_snapshot(&peak, 100, 5, true);
	assert_int_equal(heap_peak_unexplained(&peak), 95);
}

static void garbage_that_gcs_keep_freeing_is_ordinary(void **state)
{
	(void)state;
	AUTO(heap_peak_deinit) struct heap_peak peak = heap_peak_make();
	add_snapshot(&peak, 100 * MIB, 5 * MIB, false);
	add_tick(&peak, 900 * MIB, 50 * MIB, 100 * MIB);
	assert_int_equal(heap_peak_unexplained(&peak), 5 * MIB);
}

static void a_peak_that_a_gc_has_freed_is_known_from_the_samples(void **state)
{
	(void)state;
	AUTO(heap_peak_deinit) struct heap_peak peak = heap_peak_make();
	add_snapshot(&peak, 6 * MIB, 5 * MIB, false);
	add_tick(&peak, 300 * MIB, 5 * MIB, 300 * MIB);
	add_snapshot(&peak, 5 * MIB, 5 * MIB, true);
	assert_in_range(heap_peak_unexplained(&peak), 298 * MIB, 299 * MIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(garbage_that_gathers_in_steps_is_ordinary),
		cmocka_unit_test(garbage_that_appears_at_once_may_have_been_live),
		cmocka_unit_test(garbage_that_gcs_keep_freeing_is_ordinary),
		cmocka_unit_test(a_peak_that_a_gc_has_freed_is_known_from_the_samples),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
