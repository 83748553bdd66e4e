// The rule behind the verdict, on series that are written out and on simulated ones.
#include <math.h>

#include "analysis/trend.h"
#include "synthetic.h"

#define INTERVAL (5 * SECOND)
#define RUNS 1000

/** @items is how many there are throughout, or 0 for one in each KiB. */
static enum trend_shape shape_of(uint64_t items, const uint64_t *kib, unsigned count)
{
	struct trend trend = { .count = count };
	for (unsigned i = 0; i < count; i++) {
		trend.times[i] = i * INTERVAL;
		trend.held[i] = (struct tally){ .used = kib[i] * KIB, .items = items ?: kib[i] };
	}
	return trend_shape_of(&trend);
}
#define ASSERT_SHAPE_OF(items, shape, ...)                                                                          \
	assert_int_equal(shape_of(items, (uint64_t[]){ __VA_ARGS__ }, ARRAY_LENGTH(((uint64_t[]){ __VA_ARGS__ }))), \
			 shape)
#define ASSERT_SHAPE(...) ASSERT_SHAPE_OF(0, __VA_ARGS__)

static void a_steady_leak_grows_in_most_intervals_and_in_the_last(void **state)
{
	(void)state;
	ASSERT_SHAPE(TREND_STEADY, 0, 10, 20, 30);
	ASSERT_SHAPE(TREND_STEADY, 9000000, 9000010, 9000020, 9000030);          // old
	ASSERT_SHAPE(TREND_STEADY, 0, 100, 100, 200, 200, 300, 400);             // with lulls
	ASSERT_SHAPE(TREND_STEADY, 0, 100, 90, 200, 300, 400, 500);              // with some noise
	ASSERT_SHAPE(TREND_STEADY, 0, 90000, 90100, 90200, 90290, 90370, 90440); // after a warm-up
}

static void a_leak_may_come_in_steps(void **state)
{
	(void)state;
	ASSERT_SHAPE(TREND_STEPS, 0, 3000, 3000, 6000, 6000, 9000, 9000);
	ASSERT_SHAPE(TREND_STEPS, 0, 0, 30, 30, 60, 60, 90);
	ASSERT_SHAPE_OF(1, TREND_STEPS, 2048, 8192, 16384, 16384, 32768, 32768, 32768);
}

static void a_fixed_number_of_items_leaks_if_they_grow_evenly(void **state)
{
	(void)state;
	ASSERT_SHAPE_OF(100, TREND_STEADY, 40000, 42200, 44500, 46600, 48900, 51000, 53200);
	ASSERT_SHAPE_OF(100, TREND_STEADY, 940000, 942200, 944500, 946700);
	ASSERT_SHAPE_OF(100, TREND_UNDECIDED, 940000, 940500, 944500, 945000, 949000, 949300, 953200);
	ASSERT_SHAPE_OF(1000, TREND_FLAT, 10000, 10050, 10030, 10150); // a full cache with entries of varied size
}

static void growth_that_has_not_levelled_off_is_never_settled(void **state)
{
	(void)state;
	ASSERT_SHAPE(TREND_UNDECIDED, 0, 100, 200);
	ASSERT_SHAPE(TREND_UNDECIDED, 0, 3, 6, 9, 12, 15, 18);
	ASSERT_SHAPE(TREND_UNDECIDED, 0, 100, 200, 300, 400, 500, 500);
	ASSERT_SHAPE(TREND_UNDECIDED, 0, 0, 0, 0, 100, 200, 300);
	ASSERT_SHAPE(TREND_UNDECIDED, 0, 0, 0, 0, 5000, 5000, 5000);
	ASSERT_SHAPE(TREND_UNDECIDED, 0, 90000, 90000, 92000, 92000, 94000, 94000);
	ASSERT_SHAPE(TREND_UNDECIDED, 4500, 5300, 6100, 6900, 7700, 12500, 9300);
	ASSERT_SHAPE_OF(1, TREND_UNDECIDED, 32768, 65536, 65536, 65536, 65536, 65536, 65536);
}

static void what_has_filled_or_is_flushed_is_no_leak(void **state)
{
	(void)state;
	ASSERT_SHAPE(TREND_SETTLED, 0, 1000, 2000, 3000, 4000, 4000, 4000);
	ASSERT_SHAPE(TREND_SETTLED, 0, 1000, 2000, 3000, 4000, 4400, 4400);
	ASSERT_SHAPE(TREND_SETTLED, 0, 6300, 8600, 9500, 9800, 9930, 9970); // a cache with random keys
	ASSERT_SHAPE(TREND_SETTLED, 0, 0, 0, 0, 0, 0, 500);
	ASSERT_SHAPE_OF(1, TREND_SETTLED, 2048, 32768, 32768, 32768, 32768, 32768, 32768);
	ASSERT_SHAPE(TREND_FLAT, 0, 1000, 2000, 3000, 0, 1000, 2000);
}

static void one_long_interval_is_a_rest(void **state)
{
	(void)state;
	struct trend trend = { .count = 4, .times = { 0, INTERVAL, 2 * INTERVAL, 3 * INTERVAL } };
	for (unsigned i = 0; i < trend.count; i++)
		trend.held[i] = (struct tally){ .used = MIN(i, 2U) * MIB, .items = MIN(i, 2U) * KIB };
	assert_int_equal(trend_shape_of(&trend), TREND_UNDECIDED);
	trend.times[3] = 6 * INTERVAL;
	assert_int_equal(trend_shape_of(&trend), TREND_SETTLED);
}

/** One simulated holder. Time is in windows, and sizes are in MiB. */
struct run {
	uint64_t random;
	double a, b; // from 0 to 1, and the same throughout the run
	double sum;  // for a model to keep between samples
};
typedef struct tally model(struct run *run, double time);

static double uniform(struct run *run)
{
	return (random_below(&run->random, 1 << 20) + 0.5) / (1 << 20);
}

static double normal(struct run *run)
{
	double radius = sqrt(-2 * log(uniform(run)));
	return radius * cos(2 * M_PI * uniform(run));
}

static struct tally holding(double mib, double items)
{
	return (struct tally){ .used = (uint64_t)(mib * MIB), .items = (uint64_t)items };
}

static struct tally list_of(double mib)
{
	return holding(mib, mib * 1000);
}

static struct tally uneven_load(struct run *run, double time)
{
	(void)time;
	return list_of(1000 * run->a + (run->sum += 0.2 + 2 * uniform(run)));
}

static struct tally appended_strings(struct run *run, double time)
{
	return holding(40 + 1000 * run->a + 13 * time + 0.1 * normal(run), 100);
}

static struct tally doubling_array(struct run *run, double time)
{
	return holding(exp2(ceil(log2(1 + 8 * run->a + (20 + 40 * run->b) * time))), 1);
}

static struct tally bursts(struct run *run, double time)
{
	return list_of(100 + 3 * floor(run->a + (2 + 4 * run->b) * time));
}

/** Adds 5 and removes 4, five to eight times in the window. */
static struct tally rising_sawtooth(struct run *run, double time)
{
	double cycles = run->a + (5 + 3 * run->b) * time;
	return list_of(5 * cycles - 4 * floor(cycles));
}

static struct tally leak_under_noise(struct run *run, double time)
{
	return list_of(50 + 12 * time + normal(run));
}

static struct tally fast_turnover(struct run *run, double time)
{
	(void)time;
	double mib = 10 + 200 * run->a, items = 200 + 5000 * run->b;
	return holding(mib + 0.6 * mib / sqrt(items) * normal(run), items);
}

static struct tally slow_turnover(struct run *run, double time)
{
	(void)time;
	double mib = 10 + 200 * run->a, items = 200 + 5000 * run->b;
	return holding(mib + (run->sum += 0.2 * mib / sqrt(items) * normal(run)), items);
}

static struct tally fills_and_turns_over(struct run *run, double time)
{
	double part = MIN(time / (0.05 + 0.6 * run->a), 1), items = 400 + 5000 * run->b;
	return holding(20 * part * (1 + 0.6 / sqrt(items) * normal(run)), items * part);
}

static struct tally random_keys(struct run *run, double time)
{
	return list_of((1 + 50 * run->a) * (1 - exp(-(6 + 20 * run->b) * time)));
}

static struct tally requests_in_flight(struct run *run, double time)
{
	(void)time;
	return list_of((0.1 + run->a) * uniform(run));
}

static struct tally flushed_batch(struct run *run, double time)
{
	return list_of(10 * fmod(run->a + (1.5 + 3 * run->b) * time, 1));
}

struct outcome {
	unsigned leak, undecided, no_leak; // of RUNS
};

static struct outcome simulate(const char *name, model *held_at)
{
	struct outcome outcome = { 0 };
	struct run run = { .random = 1 };
	for (unsigned n = 0; n < RUNS; n++) {
		run.a = uniform(&run);
		run.b = uniform(&run);
		run.sum = 0;
		struct trend trend = { .count = TREND_MOST_SAMPLES };
		for (unsigned i = 0; i < trend.count; i++) {
			double time = (i + 0.05 * uniform(&run)) / (trend.count - 1);
			trend.times[i] = (int64_t)(time * 30 * SECOND);
			trend.held[i] = held_at(&run, time);
		}
		enum trend_shape shape = trend_shape_of(&trend);
		outcome.leak += shape > TREND_UNDECIDED;
		outcome.undecided += shape == TREND_UNDECIDED;
		outcome.no_leak += shape < TREND_UNDECIDED;
	}
	print_message("%-22s leak %4u, no-leak with a warning %4u, without %4u\n", name, outcome.leak,
		      outcome.undecided, outcome.no_leak);
	return outcome;
}

/** The limits are in runs of RUNS. */
#define ASSERT_LEAKS(name, least_named, most_cleared)              \
	do {                                                       \
		struct outcome outcome = simulate(#name, name);    \
		assert_in_range(outcome.leak, least_named, RUNS);  \
		assert_in_range(outcome.no_leak, 0, most_cleared); \
	} while (0)
#define ASSERT_HEALTHY(name, least_cleared, most_blamed)               \
	do {                                                           \
		struct outcome outcome = simulate(#name, name);        \
		assert_in_range(outcome.no_leak, least_cleared, RUNS); \
		assert_in_range(outcome.leak, 0, most_blamed);         \
	} while (0)

static void simulated_leaks_are_not_cleared(void **state)
{
	(void)state;
	ASSERT_LEAKS(uneven_load, RUNS, 0);
	ASSERT_LEAKS(appended_strings, RUNS, 0);
	ASSERT_LEAKS(doubling_array, 750, 0);
	ASSERT_LEAKS(bursts, 800, 0);
	ASSERT_LEAKS(rising_sawtooth, 700, 10);
	ASSERT_LEAKS(leak_under_noise, 850, 10);
}

static void simulated_healthy_holders_are_not_blamed(void **state)
{
	(void)state;
	ASSERT_HEALTHY(fast_turnover, 950, 10);
	ASSERT_HEALTHY(slow_turnover, 950, 10);
	ASSERT_HEALTHY(fills_and_turns_over, 950, 10);
	ASSERT_HEALTHY(random_keys, RUNS, 0);
	ASSERT_HEALTHY(requests_in_flight, 950, 10);
	ASSERT_HEALTHY(flushed_batch, 800, 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_steady_leak_grows_in_most_intervals_and_in_the_last),
		cmocka_unit_test(a_leak_may_come_in_steps),
		cmocka_unit_test(a_fixed_number_of_items_leaks_if_they_grow_evenly),
		cmocka_unit_test(growth_that_has_not_levelled_off_is_never_settled),
		cmocka_unit_test(what_has_filled_or_is_flushed_is_no_leak),
		cmocka_unit_test(one_long_interval_is_a_rest),
		cmocka_unit_test(simulated_leaks_are_not_cleared),
		cmocka_unit_test(simulated_healthy_holders_are_not_blamed),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
