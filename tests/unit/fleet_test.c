// The pure parts of a fleet's watch: what counts as growth, the ids of pods, and the text of metrics.
#include <setjmp.h>

#include "capture/fleet/meter.h"
#include "export/prometheus.h"

#include <cmocka.h>

#define INTERVAL_SECONDS 10
#define HOUR (3600 / INTERVAL_SECONDS)
#define BASE (200 * MIB)

/** The rate after @count readings, and in *@ever whether there was one at any time after @from. */
static double rate_after(unsigned count, uint64_t (*size_at)(unsigned reading), unsigned from, bool *ever)
{
	struct climb climb = { 0 };
	*ever = false;
	for (unsigned i = 0; i < count; i++) {
		climb_add(&climb, (int64_t)i * INTERVAL_SECONDS * SECOND, size_at(i));
		*ever |= i >= from && climb_rate(&climb) > 0;
	}
	return climb_rate(&climb);
}

static void assert_rate(unsigned count, uint64_t (*size_at)(unsigned reading), double bytes_a_reading)
{
	double rate = rate_after(count, size_at, 0, &(bool){ 0 }) * INTERVAL_SECONDS;
	assert_in_range((uint64_t)rate, (uint64_t)(0.9 * bytes_a_reading), (uint64_t)(1.1 * bytes_a_reading));
}

static void assert_no_growth(uint64_t (*size_at)(unsigned reading), unsigned from)
{
	bool ever = false;
	rate_after(48 * HOUR, size_at, from, &ever);
	assert_false(ever);
}

static uint64_t fast_leak(unsigned i)
{
	return BASE + i * 5 * MIB;
}

static uint64_t garbage(unsigned i)
{
	return BASE + i % 4 * 30 * MIB;
}

static uint64_t slow_leak_under_garbage(unsigned i)
{
	return garbage(i) + i * 4 * KIB;
}

static uint64_t start_and_creep(unsigned i)
{
	return i ? BASE + MIN(i, 100) * 64 * KIB : 20 * MIB;
}

static uint64_t noise(unsigned i)
{
	return BASE + (i * 2654435761u >> 8) % (6 * MIB);
}

static uint64_t cache_that_fills(unsigned i)
{
	return BASE + MIN(i, 20) * 10 * MIB;
}

static uint64_t leak_that_is_freed(unsigned i)
{
	return i < 6 * HOUR ? BASE + i * 100 * KIB : BASE;
}

static void test_leaks_show_at_their_rate(void **state)
{
	(void)state;
	assert_rate(TREND_MOST_SAMPLES, fast_leak, 5 * MIB);
	assert_rate(26 * HOUR, slow_leak_under_garbage, 4 * KIB);
	assert_rate(6 * HOUR, leak_that_is_freed, 100 * KIB);
	assert_true(rate_after(TREND_MOST_SAMPLES - 1, fast_leak, 0, &(bool){ 0 }) == 0);
}

static void test_healthy_programs_do_not_grow(void **state)
{
	(void)state;
	assert_no_growth(garbage, 0);
	assert_no_growth(noise, 0);
	assert_no_growth(start_and_creep, 0);
	assert_no_growth(cache_that_fills, HOUR / 6);
	assert_no_growth(leak_that_is_freed, 6 * HOUR);
}

static void assert_pod(const char *groups, const char *expected)
{
	char id[POD_ID_LENGTH + 1];
	pod_id_in(groups, id);
	assert_string_equal(id, expected);
}

static void test_pod_ids(void **state)
{
	(void)state;
	const char *id = "0f6b1c2d-3e4f-4a5b-8c6d-7e8f9a0b1c2d";
	assert_pod("0::/kubepods.slice/kubepods-burstable.slice/"
		   "kubepods-burstable-pod0f6b1c2d_3e4f_4a5b_8c6d_7e8f9a0b1c2d.slice/cri-containerd-ab.scope\n",
		   id);
	assert_pod("4:memory:/kubepods/besteffort/pod0f6b1c2d-3e4f-4a5b-8c6d-7e8f9a0b1c2d/ab\n", id);
	assert_pod("0::/../../pod0123456789abcdef0123456789abcdef/ab\n", "0123456789abcdef0123456789abcdef");
	assert_pod("0::/machine.slice/libpod-0123456789abcdef0123456789abcdef0123456789abcdef.scope\n", "");
	assert_pod("0::/system.slice/pod", "");
}

static void test_labels_stay_text(void **state)
{
	(void)state;
	static const struct metric size = { "a_bytes", "A size." }, count = { "b_total", "A count." };
	const struct text_vec labels = { (const char *[]){ "empty", "", "name", "x\"} 1\n\\\xff" }, 4, 0 };
	struct prometheus_page page = { 0 };
	prometheus_add(&page, &size, &labels, "kind", "é", (double)(512 * GIB));
	prometheus_add(&page, &size, NULL, "kind", "", 0.5);
	prometheus_add(&page, &count, NULL, NULL, NULL, 3);
	assert_string_equal(buffer_text(&page.text),
			    "# HELP a_bytes A size.\n# TYPE a_bytes gauge\n"
			    "a_bytes{name=\"x\\\"} 1\\\\x0a\\\\\\\\xff\",kind=\"é\"} 549755813888\n"
			    "a_bytes 0.5\n"
			    "# HELP b_total A count.\n# TYPE b_total counter\n"
			    "b_total 3\n");
	buffer_deinit(&page.text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_leaks_show_at_their_rate),
		cmocka_unit_test(test_healthy_programs_do_not_grow),
		cmocka_unit_test(test_pod_ids),
		cmocka_unit_test(test_labels_stay_text),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
