// The verdict rule, and which holder gets the blame.
#include "analysis/diagnosis.h"
#include "synthetic.h"

#define INTERVAL (5 * SECOND)
#define PAYLOAD 1000

static bool keeps_growing(const uint64_t *kib, unsigned count)
{
	struct trend trend = { .count = count };
	for (unsigned i = 0; i < count; i++) {
		trend.times[i] = i * INTERVAL;
		trend.held[i] = (struct tally){ .used = kib[i] * KIB, .items = kib[i] };
	}
	return trend_keeps_growing(&trend);
}
#define KEEPS_GROWING(...) keeps_growing((uint64_t[]){ __VA_ARGS__ }, ARRAY_LENGTH(((uint64_t[]){ __VA_ARGS__ })))

static void a_leak_grows_in_most_intervals_and_in_the_last(void **state)
{
	(void)state;
	assert_true(KEEPS_GROWING(0, 10, 20, 30));
	assert_true(KEEPS_GROWING(9000000, 9000010, 9000020, 9000030)); // old, so its growth is a tiny part of it
	assert_true(KEEPS_GROWING(0, 100, 100, 200, 200, 300, 400));    // with lulls
	assert_true(KEEPS_GROWING(0, 100, 90, 200, 300, 400, 500));     // with some noise
	assert_true(KEEPS_GROWING(0, 90000, 90100, 90200, 90290, 90370, 90440)); // after a warm-up

	assert_false(KEEPS_GROWING(0, 100, 200));                           // too few
	assert_false(KEEPS_GROWING(0, 3, 6, 9, 12, 15, 18));                // below the floor
	assert_false(KEEPS_GROWING(0, 100, 200, 300, 400, 500, 500));       // full
	assert_false(KEEPS_GROWING(0, 0, 0, 0, 100, 200, 300));             // only in half
	assert_false(KEEPS_GROWING(0, 100, 200, 300, 0, 100, 200));         // a batch that is flushed
	assert_false(KEEPS_GROWING(0, 6300, 8600, 9500, 9800, 9930, 9970)); // a cache with random keys
}

static void a_full_cache_whose_entries_happen_to_get_larger_is_no_leak(void **state)
{
	(void)state;
	struct trend trend = { .count = 4 };
	for (unsigned i = 0; i < trend.count; i++)
		trend.held[i] = (struct tally){ .used = 10 * MIB + 50 * KIB * i, .items = 1000 };
	assert_false(trend_keeps_growing(&trend));
}

static uint32_t new_owner(struct synthetic *heap, const char *name, const char *field, uint32_t target)
{
	uint32_t node = synthetic_new(heap, synthetic_class(heap, name, field));
	synthetic_link(heap, node, field, target);
	return node;
}

/** Makes @count orders, which are consecutive nodes, and returns the first. */
static uint32_t new_orders(struct synthetic *heap, uint32_t count)
{
	uint32_t type = synthetic_class(heap, "App.Order", "Lines"), first = synthetic_new(heap, type);
	for (uint32_t i = 1; i < count; i++)
		synthetic_new(heap, type);
	for (uint32_t i = 0; i < count; i++)
		synthetic_link(heap, first + i, "Lines", synthetic_new_bytes(heap, PAYLOAD));
	return first;
}

static uint32_t new_list_of(struct synthetic *heap, uint32_t first, uint32_t count)
{
	uint32_t array = synthetic_new_array(heap, synthetic_array_type(heap, "System.Object[]", NULL), count);
	for (uint32_t i = 0; i < count; i++)
		synthetic_link_element(heap, array, i, "", first + i);
	return new_owner(heap, "System.Collections.Generic.List<System.Object>", "_items", array);
}

static uint32_t new_list(struct synthetic *heap, uint32_t count)
{
	return new_list_of(heap, new_orders(heap, count), count);
}

struct examination {
	struct history history;
	struct diagnosis diagnosis;
};

static void examination_deinit(struct examination *examination)
{
	diagnosis_deinit(&examination->diagnosis);
	history_deinit(&examination->history);
}

typedef void heap_builder(struct synthetic *heap, unsigned step);

static struct examination examine(heap_builder *build, unsigned count, int64_t interval)
{
	struct examination result = { 0 };
	for (unsigned step = 0; step < count; step++) {
		struct synthetic *heap = synthetic_create();
		build(heap, step);
		AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(heap);
		snapshot->taken_at = SECOND + step * interval;
		assert_ok(history_add_and_diagnose(&result.history, snapshot, 0, &result.diagnosis));
	}
	return result;
}

/** @expected is the verdict, then for each finding its holders joined by " & ", all separated by "; ". */
static void assert_diagnosis(heap_builder *build, unsigned count, int64_t interval, const char *expected)
{
	AUTO(examination_deinit) struct examination result = examine(build, count, interval);
	AUTO(buffer_deinit) struct buffer text = { 0 };
	buffer_append_text(&text, verdict_name(result.diagnosis.verdict));
	VEC_FOR_EACH (finding, &result.diagnosis.findings)
		VEC_FOR_EACH (holder, &finding->holders)
			buffer_printf(&text, "%s%s", holder == finding->holders.items ? "; " : " & ", holder->holder);
	assert_string_equal(buffer_text(&text), expected);
}

static void leak_beside_a_noisy_cache(struct synthetic *heap, unsigned step)
{
	uint32_t service = synthetic_new(heap, synthetic_class(heap, "App.Service", "_cache _leak"));
	synthetic_link(heap, service, "_cache", new_list(heap, 2000 - 300 * (step % 2)));
	synthetic_link(heap, service, "_leak", new_list(heap, 30 + 20 * step));
	synthetic_root(heap, ROOT_STATIC, "static App.Service", service);
}

static void the_verdict_needs_four_snapshots(void **state)
{
	(void)state;
	assert_diagnosis(leak_beside_a_noisy_cache, 1, INTERVAL, "unknown; App.Service._cache; App.Service._leak");
	assert_diagnosis(leak_beside_a_noisy_cache, 2, INTERVAL, "unknown; App.Service._leak");
	assert_diagnosis(leak_beside_a_noisy_cache, 3, INTERVAL, "unknown; App.Service._leak");
	assert_diagnosis(leak_beside_a_noisy_cache, 4, INTERVAL, "leak; App.Service._leak");
	assert_diagnosis(leak_beside_a_noisy_cache, 7, INTERVAL, "leak; App.Service._leak");
}

static void a_finding_has_the_bytes_of_its_holder_alone(void **state)
{
	(void)state;
	AUTO(examination_deinit) struct examination result = examine(leak_beside_a_noisy_cache, 4, INTERVAL);
	const struct finding *finding = &result.diagnosis.findings.items[0];
	const int per_order = PAYLOAD + 24 + WORD_SIZE;
	assert_string_equal(finding->type, "App.Order");
	assert_int_equal(finding->holders.items[0].path.count, 90);
	assert_int_equal(trend_growth(&finding->trend), 60 * per_order);
	assert_int_equal(finding->trend.held[3].bytes, 90 * per_order + 2 * 24);
}

static void warm_up_and_garbage(struct synthetic *heap, unsigned step)
{
	synthetic_root(heap, ROOT_STATIC, "static App.Cache", new_list(heap, 100 + 100 * MIN(step, 2)));
	new_list(heap, 100 + 100 * step);
}

static void no_leak_needs_ten_seconds(void **state)
{
	(void)state;
	assert_diagnosis(warm_up_and_garbage, 6, 2 * SECOND, "no-leak; static App.Cache");
	assert_diagnosis(warm_up_and_garbage, 6, SECOND, "unknown; static App.Cache");
}

static void service_on_changing_paths(struct synthetic *heap, unsigned step)
{
	leak_beside_a_noisy_cache(heap, step);
	struct root *root = &synthetic_snapshot(heap)->roots.items[0];
	if (step % 3 != 1)
		root->node = new_owner(heap, step % 3 ? "System.Request" : "System.Host", "_service", root->node);
}

static void a_change_of_path_breaks_no_trend(void **state)
{
	(void)state;
	for (unsigned count = 4; count <= TREND_MOST_SAMPLES; count++)
		assert_diagnosis(service_on_changing_paths, count, INTERVAL, "leak; App.Service._leak");
}

static void growing_tenants(struct synthetic *heap, unsigned step)
{
	uint32_t type = synthetic_class(heap, "App.Tenant", "Orders"), first = synthetic_new(heap, type);
	// A new tenant comes once, which does not make the list of tenants the leak.
	uint32_t count = step < 2 ? 5 : 6;
	for (uint32_t i = 1; i < count; i++)
		synthetic_new(heap, type);
	for (uint32_t i = 0; i < count; i++)
		synthetic_link(heap, first + i, "Orders", new_list(heap, 100 + 5 * step));
	synthetic_root(heap, ROOT_STATIC, "static App.Tenants", new_list_of(heap, first, count));
}

static void the_innermost_collection_that_fills_is_blamed(void **state)
{
	(void)state;
	assert_diagnosis(growing_tenants, 5, INTERVAL, "leak; App.Tenant.Orders");
}

static void large_newcomers(struct synthetic *heap, unsigned step)
{
	uint32_t type = synthetic_class(heap, "App.Entry", "Order"), first = synthetic_new(heap, type);
	uint32_t added = 20 + 20 * step, count = 5000 + added;
	for (uint32_t i = 1; i < count; i++)
		synthetic_new(heap, type);
	uint32_t orders = new_orders(heap, added);
	for (uint32_t i = 0; i < added; i++)
		synthetic_link(heap, first + i, "Order", orders + i);
	synthetic_root(heap, ROOT_STATIC, "static App.Entries", new_list_of(heap, first, count));
}

static void new_elements_may_be_unlike_the_old(void **state)
{
	(void)state;
	assert_diagnosis(large_newcomers, 4, INTERVAL, "leak; static App.Entries");
}

static void shared_orders(struct synthetic *heap, unsigned step)
{
	uint32_t count = 100 + 50 * step, first = new_orders(heap, count);
	synthetic_root(heap, ROOT_STATIC, "static System.Registry", new_list_of(heap, first, count))->in_framework =
		true;
	synthetic_root(heap, ROOT_LOCAL, "local in App.Main",
		       new_owner(heap, "App.Index", "_all", new_list_of(heap, first, count)));
	synthetic_root(heap, ROOT_LOCAL, "local in App.Show", new_list_of(heap, first + count - 5, 5));
}

static void the_users_holder_leads_and_the_other_is_listed(void **state)
{
	(void)state;
	assert_diagnosis(shared_orders, 4, INTERVAL, "leak; App.Index._all & static System.Registry");
}

static void list_with_spare_room(struct synthetic *heap, unsigned step)
{
	uint32_t list =
		synthetic_new(heap, synthetic_class(heap, "System.Collections.Generic.List<T>", "_items #_size"));
	synthetic_link(heap, list, "_items", synthetic_new_bytes(heap, MIB));
	synthetic_set(heap, list, "_size", 10000 * step);
	synthetic_root(heap, ROOT_STATIC, "static App.Log", list);
}

static void a_list_leaks_between_its_doublings(void **state)
{
	(void)state;
	assert_diagnosis(list_with_spare_room, 4, INTERVAL, "leak; static App.Log");
}

static void a_few_more_buffers(struct synthetic *heap, unsigned step)
{
	for (unsigned thread = 0; thread < 2 + 2 * step; thread++) {
		synthetic_root(heap, ROOT_THREAD_STATIC, "thread static System.Pool.Buffer",
			       synthetic_new_bytes(heap, 16 * KIB))
			->in_framework = true;
		synthetic_root(heap, ROOT_THREAD_STATIC, "thread static App.Buffer",
			       synthetic_new_bytes(heap, 16 * KIB));
	}
}

static void slight_growth_is_a_leak_only_in_the_users_code(void **state)
{
	(void)state;
	assert_diagnosis(a_few_more_buffers, 4, INTERVAL, "leak; thread static App.Buffer");
}

static void another_process_each_time(struct synthetic *heap, unsigned step)
{
	leak_beside_a_noisy_cache(heap, step);
	synthetic_snapshot(heap)->process.pid = 100 + step;
}

static void only_a_series_of_one_process_has_a_verdict(void **state)
{
	(void)state;
	assert_diagnosis(another_process_each_time, 5, INTERVAL, "unknown; App.Service._leak");
	assert_diagnosis(leak_beside_a_noisy_cache, 5, -MILLISECOND, "unknown; App.Service._leak");
}

static void no_objects(struct synthetic *heap, unsigned step)
{
	(void)heap, (void)step;
}

static void an_empty_heap_has_no_leak(void **state)
{
	(void)state;
	assert_diagnosis(no_objects, 4, INTERVAL, "no-leak");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_leak_grows_in_most_intervals_and_in_the_last),
		cmocka_unit_test(a_full_cache_whose_entries_happen_to_get_larger_is_no_leak),
		cmocka_unit_test(the_verdict_needs_four_snapshots),
		cmocka_unit_test(a_finding_has_the_bytes_of_its_holder_alone),
		cmocka_unit_test(no_leak_needs_ten_seconds),
		cmocka_unit_test(a_change_of_path_breaks_no_trend),
		cmocka_unit_test(the_innermost_collection_that_fills_is_blamed),
		cmocka_unit_test(new_elements_may_be_unlike_the_old),
		cmocka_unit_test(the_users_holder_leads_and_the_other_is_listed),
		cmocka_unit_test(a_list_leaks_between_its_doublings),
		cmocka_unit_test(slight_growth_is_a_leak_only_in_the_users_code),
		cmocka_unit_test(only_a_series_of_one_process_has_a_verdict),
		cmocka_unit_test(an_empty_heap_has_no_leak),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
