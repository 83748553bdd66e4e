// The live summary of a recording.
#include "base/clock.h"
#include "cli/record_tally.h"
#include "synthetic.h"

static struct error *ignore_tick(struct tick_sink *sink, const struct activity *activity, const struct tick *tick)
{
	(void)sink, (void)activity, (void)tick;
	return NULL;
}

static void a_grower_from_a_windows_build_is_named_without_its_folders(void **state)
{
	(void)state;
	AUTO(drop_activity)
	struct activity *activity =
		activity_create(&(struct process_identity){ .pid = 1, .name = "shop", .runtime = "" });
	const struct frame frame = { "Shop.Cart.Add", "Shop", "C:\\src\\Shop\\Cart.cs", 12, false };
	uint32_t stack =
		profile_add_stack(activity->stacks, STACK_NONE, profile_add_frame(activity->stacks, &frame, ""));
	struct site_change change = { .site = activity_add_site(activity, ACCOUNT_MANAGED, stack, "Shop.Order"),
				      .values[MEASURE_ALLOCATED_BYTES] = MIB };

	struct tick_sink next = { ignore_tick };
	struct tally *tally = tally_create(&next);
	struct tick_sink *sink = tally_sink(tally);
	for (int64_t second = 1; second <= 3; second++)
		assert_null(sink->put(sink, activity,
				      &(struct tick){ .time = second * SECOND, .changes = { &change, 1, 1 } }));
	struct tally_view view;
	tally_read(tally, &view);
	tally_destroy(tally);
	assert_int_equal(view.grower_count, 1);
	assert_string_equal(view.growers[0].place, "Shop.Cart.Add (Cart.cs:12): Shop.Order");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_grower_from_a_windows_build_is_named_without_its_folders),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
