// An array that is set aside gives up its memory and nothing else.
#include "base/big_array.h"
#include "synthetic.h"

#define BUDGET (8 * MIB)
#define ITEMS ((uint32_t)MIB)

static uint64_t fixed_room(void)
{
	return BUDGET;
}

static void an_array_is_set_aside_only_when_room_is_short(void **state)
{
	(void)state;
	big_array_set_budget(fixed_room);
	uint32_t *array = NULL;
	assert_ok(BIG_ARRAY_CREATE(&array, ITEMS));
	for (uint32_t i = 0; i < ITEMS; i++)
		array[i] = ~i;
	big_array_set_aside(array, MIB);
	assert_true(big_array_room() < BUDGET / 2);

	for (unsigned time = 0; time < 2; time++) {
		big_array_set_aside(array, 2 * BUDGET);
		assert_int_equal(big_array_room(), BUDGET);
	}
	assert_int_equal(big_array_size(array), ITEMS * sizeof(*array));
	for (uint32_t i = 0; i < ITEMS; i++)
		assert_int_equal(array[i]++, (uint32_t)~i);
	big_array_destroy(array);
	assert_int_equal(big_array_room(), BUDGET);
	big_array_set_budget(NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_array_is_set_aside_only_when_room_is_short),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
