#include "capture/recorder/triggers.h"

#include <setjmp.h>

#include <cmocka.h>

#include "base/clock.h"

/** Checks, and takes the snapshot in no time if one is due. */
static enum trigger step(struct triggers *triggers, uint64_t resident, int64_t now)
{
	const struct memory_reading memory = { .resident = resident, .used = resident + 100, .limit = 1000 };
	enum trigger trigger = triggers_check(triggers, &memory, now);
	if (trigger)
		triggers_note_snapshot(triggers, &memory, now, now);
	return trigger;
}

static void interval_keeps_its_beat(void **state)
{
	(void)state;
	struct triggers triggers;
	triggers_init(&triggers, &(struct trigger_rules){ .every = 10 }, 100);
	assert_int_equal(step(&triggers, 1, 109), TRIGGER_NONE);
	assert_int_equal(step(&triggers, 1, 113), TRIGGER_INTERVAL);
	triggers_note_snapshot(&triggers, &(struct memory_reading){ 0 }, 115, 115);
	assert_int_equal(step(&triggers, 1, 119), TRIGGER_NONE);
	assert_int_equal(step(&triggers, 1, 120), TRIGGER_INTERVAL);
}

static void slow_snapshots_leave_half_of_the_time(void **state)
{
	(void)state;
	struct triggers triggers;
	triggers_init(&triggers, &(struct trigger_rules){ .every = 10 }, 0);
	triggers_note_snapshot(&triggers, &(struct memory_reading){ 0 }, 10, 60);
	assert_int_equal(step(&triggers, 1, 109), TRIGGER_NONE);
	assert_int_equal(step(&triggers, 1, 110), TRIGGER_INTERVAL);
}

static void missed_intervals_are_not_made_up(void **state)
{
	(void)state;
	struct triggers triggers;
	triggers_init(&triggers, &(struct trigger_rules){ .every = 10 }, 0);
	assert_int_equal(step(&triggers, 1, 95), TRIGGER_INTERVAL);
	assert_int_equal(step(&triggers, 1, 96), TRIGGER_NONE);
	triggers_init(&triggers, &(struct trigger_rules){ .every = INT64_MAX }, SECOND);
	assert_int_equal(step(&triggers, 1, 2 * SECOND), TRIGGER_NONE);
}

static void level_fires_once_for_each_rise(void **state)
{
	(void)state;
	const struct trigger_rules rules[] = { { .at_bytes = 400 }, { .at_share = 0.5 } };
	for (size_t i = 0; i < ARRAY_LENGTH(rules); i++) {
		struct triggers triggers;
		triggers_init(&triggers, &rules[i], 0);
		assert_int_equal(step(&triggers, 399, 1), TRIGGER_NONE);
		assert_int_equal(step(&triggers, 400, 2), TRIGGER_LEVEL);
		assert_int_equal(step(&triggers, 390, 3), TRIGGER_NONE);
		assert_int_equal(step(&triggers, 800, 4), TRIGGER_NONE);
		assert_int_equal(step(&triggers, 300, 5), TRIGGER_NONE);
		assert_int_equal(step(&triggers, 400, 6), TRIGGER_LEVEL);
	}
}

static void the_gcs_hard_limit_has_a_level_of_its_own(void **state)
{
	(void)state;
	struct triggers triggers;
	triggers_init(&triggers, &(struct trigger_rules){ .at_share = 0.8 }, 0);
	struct memory_reading memory = { 650, 650, 1000, .heap = 599, .heap_limit = 750 };
	assert_int_equal(triggers_check(&triggers, &memory, 1), TRIGGER_NONE);
	memory.heap = 601;
	assert_int_equal(triggers_check(&triggers, &memory, 2), TRIGGER_HEAP_LEVEL);
	triggers_note_snapshot(&triggers, &memory, 2, 2);
	assert_int_equal(triggers_check(&triggers, &memory, 3), TRIGGER_NONE);
	memory.used = 800;
	assert_int_equal(triggers_check(&triggers, &memory, 4), TRIGGER_LEVEL);
}

static void page_cache_does_not_use_up_the_level(void **state)
{
	(void)state;
	for (uint64_t cache = 50; cache <= 750; cache += 700) {
		struct triggers triggers;
		triggers_init(&triggers, &(struct trigger_rules){ .at_share = 0.8 }, 0);
		unsigned count = 0;
		for (uint64_t pinned = 10; pinned < 1000; pinned += 10) {
			struct memory_reading memory = { pinned, MIN(pinned + cache, 1000), 1000, .pinned = pinned };
			if (!triggers_check(&triggers, &memory, 1))
				continue;
			assert_int_equal(pinned, count++ ? 800 : 800 - cache);
			triggers_note_snapshot(&triggers, &memory, 1, 1);
		}
		assert_int_equal(count, cache == 50 ? 1 : 2);
	}
}

static void growth_counts_from_the_last_snapshot(void **state)
{
	(void)state;
	struct triggers triggers;
	triggers_init(&triggers, &(struct trigger_rules){ .growth = 0.5 }, 0);
	assert_int_equal(step(&triggers, 0, 1), TRIGGER_NONE);
	assert_int_equal(step(&triggers, 100, 2), TRIGGER_NONE);
	assert_int_equal(step(&triggers, 149, 3), TRIGGER_NONE);
	assert_int_equal(step(&triggers, 200, 4), TRIGGER_GROWTH);
	assert_int_equal(step(&triggers, 299, 5), TRIGGER_NONE);
	assert_int_equal(step(&triggers, 300, 6), TRIGGER_GROWTH);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(interval_keeps_its_beat),
		cmocka_unit_test(slow_snapshots_leave_half_of_the_time),
		cmocka_unit_test(missed_intervals_are_not_made_up),
		cmocka_unit_test(level_fires_once_for_each_rise),
		cmocka_unit_test(the_gcs_hard_limit_has_a_level_of_its_own),
		cmocka_unit_test(page_cache_does_not_use_up_the_level),
		cmocka_unit_test(growth_counts_from_the_last_snapshot),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
