// The verdict on a series of heaps, which holder gets the blame, and what is said of it.
#include "analysis/diagnosis.h"
#include "analysis/forecast.h"
#include "answers.h"
#include "query/why.h"
#include "synthetic.h"

#define INTERVAL (5 * SECOND)
#define PAYLOAD 1000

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

static struct examination examine_top(heap_builder *build, unsigned count, int64_t interval, size_t top)
{
	struct examination result = { 0 };
	for (unsigned step = 0; step < count; step++) {
		struct synthetic *heap = synthetic_create();
		build(heap, step);
		AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(heap);
		snapshot->taken_at = SECOND + step * interval;
		assert_ok(history_add(&result.history, snapshot, PLACE_LAST, &(struct diagnosis_options){ .top = top },
				      &result.diagnosis));
	}
	return result;
}

static struct examination examine(heap_builder *build, unsigned count, int64_t interval)
{
	return examine_top(build, count, interval, 0);
}

/** @expected is the verdict, then for each finding its holders joined by " & ", all separated by "; ", then other
 * growth after "; also ". */
static void assert_diagnosis(heap_builder *build, unsigned count, int64_t interval, const char *expected)
{
	AUTO(examination_deinit) struct examination result = examine(build, count, interval);
	AUTO(buffer_deinit) struct buffer text = { 0 };
	buffer_append_text(&text, verdict_name(result.diagnosis.verdict));
	VEC_FOR_EACH (finding, &result.diagnosis.findings)
		VEC_FOR_EACH (holder, &finding->holders)
			buffer_printf(&text, "%s%s", holder == finding->holders.items ? "; " : " & ", holder->holder);
	VEC_FOR_EACH (other, &result.diagnosis.other_growth)
		buffer_printf(&text, "; also %s", other->holders.items[0].holder);
	assert_string_equal(buffer_text(&text), expected);
}

/** Asserts that the text of the answer has @wanted, and does not have @unwanted. */
static void assert_says(heap_builder *build, unsigned count, const char *wanted, const char *unwanted)
{
	AUTO(examination_deinit) struct examination result = examine(build, count, INTERVAL);
	AUTO(answer_deinit) struct answer answer = { 0 };
	query_why(&(struct why_question){ .history = &result.history, .diagnosis = &result.diagnosis }, &answer);
	AUTO(drop_memory) char *text = rendered(&answer, ANSWER_TEXT);
	if (!strstr(text, wanted) || strstr(text, unwanted))
		fail_msg("wanted \"%s\" and no \"%s\" in:\n%s", wanted, unwanted, text);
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
	assert_diagnosis(warm_up_and_garbage, 6, 2 * SECOND, "no-leak; also static App.Cache");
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
	for (unsigned i = 0; i < 2 + 2 * step; i++) {
		synthetic_root(heap, ROOT_STATIC, "static System.Pool.Buffer", synthetic_new_bytes(heap, 16 * KIB))
			->in_framework = true;
		synthetic_root(heap, ROOT_STATIC, "static App.Buffer", synthetic_new_bytes(heap, 16 * KIB));
	}
}

static void slight_growth_is_a_leak_only_in_the_users_code(void **state)
{
	(void)state;
	assert_diagnosis(a_few_more_buffers, 4, INTERVAL, "leak; static App.Buffer; also static System.Pool.Buffer");
}

static void filling_pool(struct synthetic *heap, unsigned step)
{
	uint32_t count = 100 + 100 * step, first = synthetic_new_bytes(heap, 4 * KIB);
	for (uint32_t i = 1; i < count; i++)
		synthetic_new_bytes(heap, 4 * KIB);
	uint32_t pool = new_owner(heap, "Microsoft.AspNetCore.PinnedBlockMemoryPool", "_blocks",
				  new_list_of(heap, first, count));
	synthetic_root(heap, ROOT_STATIC, "static System.Server", pool)->in_framework = true;
}

static void a_pool_of_the_framework_may_fill(void **state)
{
	(void)state;
	assert_diagnosis(filling_pool, 4, INTERVAL, "no-leak; also Microsoft.AspNetCore.PinnedBlockMemoryPool._blocks");
}

static void requests_in_flight(struct synthetic *heap, unsigned step)
{
	static const uint32_t counts[] = { 1, 90, 120, 400, 450, 700 };
	uint32_t node = new_list(heap, counts[step]);
	for (char name[] = "System.A"; name[7] < 'K'; name[7]++)
		node = new_owner(heap, name, "_next", node);
	synthetic_root(heap, ROOT_STATIC, "static System.Server", node)->in_framework = true;
}

static void buffers_in_flight(struct synthetic *heap, unsigned step)
{
	uint32_t count = 10 + 30 * step, first = synthetic_new_bytes(heap, PAYLOAD);
	for (uint32_t i = 1; i < count; i++)
		synthetic_new_bytes(heap, PAYLOAD);
	uint32_t node = new_list_of(heap, first, count);
	for (char name[] = "System.A"; name[7] < 'G'; name[7]++)
		node = new_owner(heap, name, "_next", node);
	synthetic_root(heap, ROOT_STATIC, "static System.Server", node)->in_framework = true;
}

static void uneven_growth_deep_in_the_framework_needs_six_snapshots(void **state)
{
	(void)state;
	assert_diagnosis(requests_in_flight, 4, INTERVAL, "no-leak; also System.A._next");
	assert_diagnosis(requests_in_flight, 6, INTERVAL, "leak; System.A._next");
	assert_diagnosis(buffers_in_flight, 4, INTERVAL, "no-leak; also System.A._next");
	assert_diagnosis(buffers_in_flight, 6, INTERVAL, "leak; System.A._next");
}

static void fewer_and_fewer_borrowed(struct synthetic *heap, unsigned step)
{
	uint32_t count = 200, first = new_orders(heap, count);
	synthetic_root(heap, ROOT_STATIC, "static App.Catalogue", new_list_of(heap, first, count));
	for (uint32_t i = 0; i < 100 - 20 * step; i++)
		synthetic_root(heap, ROOT_STATIC, "static App.Borrowed", first + count + i);
}

static void objects_that_are_given_back_are_no_leak(void **state)
{
	(void)state;
	AUTO(examination_deinit) struct examination result = examine(fewer_and_fewer_borrowed, 4, INTERVAL);
	assert_int_equal(result.diagnosis.verdict, VERDICT_NO_LEAK);
}

static void bursts(struct synthetic *heap, unsigned step)
{
	synthetic_root(heap, ROOT_STATIC, "static App.Batches", new_list(heap, 100 + 100 * ((step + 1) / 2)));
}

static void doubling_buffer(struct synthetic *heap, unsigned step)
{
	static const uint32_t kib[] = { 20, 80, 160, 160, 320, 320, 320 };
	synthetic_root(heap, ROOT_STATIC, "static App.Buffer", synthetic_new_bytes(heap, kib[step] * KIB));
}

static void growth_in_steps_is_a_leak_or_else_undecided(void **state)
{
	(void)state;
	assert_diagnosis(doubling_buffer, 7, INTERVAL, "leak; static App.Buffer");
	assert_diagnosis(bursts, 7, INTERVAL, "leak; static App.Batches");
	assert_diagnosis(bursts, 5, INTERVAL, "no-leak; also static App.Batches");
	assert_says(bursts, 5, "But static App.Batches grew by 201.6 KiB and has not levelled off. Watch longer",
		    "slower");
}

static void small_leak_beside_a_warm_up(struct synthetic *heap, unsigned step)
{
	warm_up_and_garbage(heap, step);
	synthetic_root(heap, ROOT_STATIC, "static App.Leak", new_list(heap, 10 + 10 * step));
}

static void growth_that_outweighs_the_leak_is_listed(void **state)
{
	(void)state;
	assert_diagnosis(small_leak_beside_a_warm_up, 7, INTERVAL, "leak; static App.Leak; also static App.Cache");
	assert_says(small_leak_beside_a_warm_up, 7, "+201.6 KiB  static App.Cache", "Leak: static App.Cache");
}

static void flushed_batch(struct synthetic *heap, unsigned step)
{
	synthetic_root(heap, ROOT_STATIC, "static App.Batch", new_list(heap, 100 + 1100 * (step % 2)));
}

static void constant_list(struct synthetic *heap, unsigned step)
{
	(void)step;
	flushed_batch(heap, 0);
}

static void the_floor_is_given_only_where_it_holds(void **state)
{
	(void)state;
	assert_says(constant_list, 7, "A leak slower than 819 B/s", "could hide");
	assert_says(warm_up_and_garbage, 7, "+201.6 KiB  static App.Cache", "slower than");
	assert_says(flushed_batch, 7, "One could hide in static App.Batch, which fell by as much as 1.", "slower than");
}

/** Makes a doubly linked list of @count consecutive nodes, and returns the first. */
static uint32_t new_chain(struct synthetic *heap, uint32_t count)
{
	uint32_t type = synthetic_class(heap, "App.Node", "Next Previous Peer Data"), first = synthetic_new(heap, type);
	for (uint32_t i = 1; i < count; i++) {
		synthetic_new(heap, type);
		synthetic_link(heap, first + i - 1, "Next", first + i);
		synthetic_link(heap, first + i, "Previous", first + i - 1);
	}
	for (uint32_t i = 0; i < count; i++)
		synthetic_link(heap, first + i, "Data", synthetic_new_bytes(heap, PAYLOAD));
	return first;
}

static void chain_with_two_ends(struct synthetic *heap, unsigned step)
{
	uint32_t count = 100 + 100 * step, first = new_chain(heap, count);
	synthetic_root(heap, ROOT_STATIC, "static App.Head", first);
	synthetic_root(heap, ROOT_STATIC, "static App.Tail", first + count - 1);
}

static void two_chains_that_touch(struct synthetic *heap, unsigned step)
{
	uint32_t left = new_chain(heap, 200 + 200 * step), right = new_chain(heap, 100 + 100 * step);
	synthetic_link(heap, left, "Peer", right);
	synthetic_root(heap, ROOT_STATIC, "static App.Left", left);
	synthetic_root(heap, ROOT_STATIC, "static App.Right", right);
}

static void two_chains_with_one_sentinel(struct synthetic *heap, unsigned step)
{
	uint32_t sentinel = 0;
	for (uint32_t side = 0; side < 2; side++) {
		uint32_t count = (200 >> side) * (step + 1), first = new_chain(heap, count);
		sentinel =
			sentinel ?: synthetic_new(heap, synthetic_class(heap, "App.Node", "Next Previous Peer Data"));
		synthetic_link(heap, first + count - 1, "Next", sentinel);
		synthetic_root(heap, ROOT_STATIC, side ? "static App.Right" : "static App.Left", first);
	}
}

static void the_ends_of_one_chain_are_one_finding(void **state)
{
	(void)state;
	assert_diagnosis(chain_with_two_ends, 4, INTERVAL, "leak; static App.Head & static App.Tail");
	assert_says(chain_with_two_ends, 4, "It grew by 307.0 KiB", "(200 objects)");
	assert_diagnosis(two_chains_with_one_sentinel, 4, INTERVAL, "leak; static App.Left; static App.Right");
	assert_diagnosis(two_chains_that_touch, 4, INTERVAL, "leak; static App.Left; static App.Right");
}

static void chain_under_a_library(struct synthetic *heap, unsigned step)
{
	uint32_t map = new_owner(heap, "System.Map", "_value", new_chain(heap, 100 + 100 * step));
	synthetic_root(heap, ROOT_THREAD_STATIC, "thread static System.Current", map)->in_framework = true;
}

static void the_users_link_is_blamed_and_not_the_library_that_holds_its_head(void **state)
{
	(void)state;
	assert_says(chain_under_a_library, 4, "App.Node.Next links an ever longer chain of App.Node objects",
		    "library");
}

static void buffer_and_its_stale_copy(struct synthetic *heap, unsigned step)
{
	synthetic_root(heap, ROOT_STATIC, "static App.Text", synthetic_new_bytes(heap, (step + 1) * 20 * KIB + 200));
	synthetic_root(heap, ROOT_LOCAL, "local in App.Main", synthetic_new_bytes(heap, (step + 1) * 20 * KIB));
	synthetic_root(heap, ROOT_LOCAL, "local in App.Read", synthetic_new_bytes(heap, (step + 1) * 90 * KIB));
}

static void stale_copy_at_the_end(struct synthetic *heap, unsigned step)
{
	synthetic_root(heap, ROOT_STATIC, "static App.Text", synthetic_new_bytes(heap, (step + 1) * 20 * KIB + 200));
	if (step == 3)
		synthetic_root(heap, ROOT_LOCAL, "local in App.Main", synthetic_new_bytes(heap, 80 * KIB));
}

static void a_stale_copy_in_a_local_is_no_second_leak(void **state)
{
	(void)state;
	assert_diagnosis(buffer_and_its_stale_copy, 4, INTERVAL, "leak; local in App.Read; static App.Text");
	assert_diagnosis(stale_copy_at_the_end, 4, INTERVAL, "leak; static App.Text");
}

static void threads_that_never_end(struct synthetic *heap, unsigned step)
{
	uint32_t count = 10 + 10 * step, first = new_orders(heap, count);
	for (uint32_t i = 0; i < count; i++)
		synthetic_root(heap, ROOT_LOCAL, "local in App.Wait", first + i)->thread_id = 100 + i;
	synthetic_snapshot(heap)->pause = MILLISECOND;
	synthetic_snapshot(heap)->total_pause = 3 * MILLISECOND;
}

static void few_locals_beside_many_threads(struct synthetic *heap, unsigned step)
{
	uint32_t shared = new_orders(heap, 1);
	for (uint32_t i = 0; i < 10 + 10 * step; i++)
		synthetic_root(heap, ROOT_LOCAL, "local in App.Wait", shared)->thread_id = 100 + i;
	for (uint32_t i = 0; i <= step; i++)
		synthetic_root(heap, ROOT_LOCAL, "local in App.Main", synthetic_new_bytes(heap, MIB))->thread_id = 1;
}

static void leaked_threads_are_counted(void **state)
{
	(void)state;
	assert_says(threads_that_never_end, 4, "The number of threads grew from 10 to 40", "adds to it");
	assert_says(few_locals_beside_many_threads, 4, "local in App.Main", "number of threads");
}

static void every_stop_counts_in_a_snapshots_pause(void **state)
{
	(void)state;
	AUTO(examination_deinit) struct examination result = examine(threads_that_never_end, 1, INTERVAL);
	assert_int_equal(result.history.moments[0].pause, 3 * MILLISECOND);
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

/** A list of @count byte arrays, which are no type of the user's. */
static uint32_t new_table(struct synthetic *heap, uint32_t count)
{
	uint32_t first = synthetic_new_bytes(heap, 4 * PAYLOAD);
	for (uint32_t i = 1; i < count; i++)
		synthetic_new_bytes(heap, 4 * PAYLOAD);
	return new_list_of(heap, first, count);
}

static void tables_of_a_library(struct synthetic *heap, unsigned step)
{
	uint32_t library = synthetic_new(heap, synthetic_class(heap, "System.Registry", "_orders _names _errors"));
	synthetic_link(heap, library, "_orders", new_list(heap, 100 * step + 1));
	synthetic_link(heap, library, "_names", new_table(heap, 100 * step + 1));
	synthetic_link(heap, library, "_errors", new_table(heap, 70 * step + 1));
	uint32_t service = synthetic_new(heap, synthetic_class(heap, "App.Service", "_registry _own"));
	synthetic_link(heap, service, "_registry", library);
	synthetic_link(heap, service, "_own", new_table(heap, 100 * step + 1));
	synthetic_root(heap, ROOT_STATIC, "static App.Service", service);
}

/** The second table grows by its nodes. Of its items, only the newest has no other holder yet. */
static void a_table_of_bare_nodes(struct synthetic *heap, unsigned step)
{
	uint32_t count = 1000 * step + 1;
	uint32_t type = synthetic_class(heap, "System.Collections.Generic.LinkedListNode<System.Object>", "next item");
	uint32_t first = synthetic_new(heap, type);
	for (uint32_t i = 1; i < count; i++)
		synthetic_link(heap, first + i - 1, "next", synthetic_new(heap, type));
	if (step)
		synthetic_link(heap, first, "item", synthetic_new_bytes(heap, 24));
	uint32_t table = new_owner(heap, "System.Collections.Generic.LinkedList<System.Object>", "head", first);
	uint32_t library = synthetic_new(heap, synthetic_class(heap, "System.Registry", "_orders _names"));
	synthetic_link(heap, library, "_orders", new_list(heap, count));
	synthetic_link(heap, library, "_names", table);
	synthetic_root(heap, ROOT_STATIC, "static App.Service", new_owner(heap, "App.Service", "_registry", library));
}

static void a_librarys_tables_that_fill_in_step_are_one_finding(void **state)
{
	(void)state;
	assert_diagnosis(tables_of_a_library, 7, INTERVAL,
			 "leak; App.Service._registry._orders; App.Service._own; App.Service._registry._errors");
	assert_says(tables_of_a_library, 7, "This holder belongs to a library", "_names");
	assert_diagnosis(a_table_of_bare_nodes, 7, INTERVAL, "leak; App.Service._registry._orders");
}

static void busy_with_a_field(struct synthetic *heap, unsigned step)
{
	uint32_t task = new_owner(heap, "System.Task", "_waiters", new_list(heap, 100 + 100 * step));
	synthetic_root(heap, ROOT_LOCAL, "local in App.Busy", task);
	synthetic_root(heap, ROOT_LOCAL, "local in App.Main", new_owner(heap, "App.Service", "_stopping", task));
}

static void a_field_explains_more_than_a_local_with_its_value(void **state)
{
	(void)state;
	assert_diagnosis(busy_with_a_field, 7, INTERVAL, "leak; App.Service._stopping._waiters");
}

static void engine_that_warms_up(struct synthetic *heap, unsigned step)
{
	uint32_t node = new_table(heap, 1 + 5 * step);
	for (char name[] = "System.PartA"; name[11] < 'M'; name[11]++)
		node = new_owner(heap, name, "_next", node);
	synthetic_root(heap, ROOT_STATIC, "static App.Engine", node);
}

static void slight_growth_far_below_a_field_of_the_users_is_the_frameworks(void **state)
{
	(void)state;
	assert_diagnosis(engine_that_warms_up, 7, INTERVAL,
			 "no-leak; also System.PartA._next (under static App.Engine)");
}

static void caches_that_fill_in_turn(struct synthetic *heap, unsigned step)
{
	uint32_t store = synthetic_new(heap, synthetic_class(heap, "App.Store", "_first _second _third"));
	synthetic_link(heap, store, "_first", new_list(heap, 200 * MIN(step, 1) + 1));
	synthetic_link(heap, store, "_second", new_list(heap, 80 * (step >= 2) + 1));
	synthetic_link(heap, store, "_third", new_list(heap, 60 * (step >= 3) + 1));
	synthetic_root(heap, ROOT_STATIC, "static App.Store", store);
}

static void the_sum_of_caches_that_fill_is_no_leak(void **state)
{
	(void)state;
	assert_diagnosis(caches_that_fill_in_turn, 4, INTERVAL,
			 "no-leak; also App.Store._first; also App.Store._second; also App.Store._third");
}

static void pool_that_adds_threads(struct synthetic *heap, unsigned step)
{
	for (unsigned thread = 0; thread < 8 + step; thread++) {
		synthetic_root(heap, ROOT_THREAD_STATIC, "thread static App.Scratch", new_list(heap, 20));
		synthetic_root(heap, ROOT_THREAD_STATIC, "thread static App.Seen", new_list(heap, 20 + 2 * step));
	}
}

static void thread_statics_leak_only_if_each_threads_grow(void **state)
{
	(void)state;
	assert_diagnosis(pool_that_adds_threads, 7, INTERVAL,
			 "leak; thread static App.Seen; also thread static App.Scratch");
}

static void closures(struct synthetic *heap, unsigned step)
{
	uint32_t type = synthetic_class(heap, "App.Shop+<>c__DisplayClass1_0", "order"), count = 1000 + 1000 * step;
	uint32_t first = synthetic_new(heap, type);
	for (uint32_t i = 1; i < count; i++)
		synthetic_new(heap, type);
	synthetic_root(heap, ROOT_STATIC, "static App.Pending", new_list_of(heap, first, count));
}

static void closures_are_called_so(void **state)
{
	(void)state;
	assert_says(closures, 7, "keeps filling with closures of App.Shop.", "1_0 objects");
}

static void captured_list(struct synthetic *heap, unsigned step)
{
	uint32_t closure = new_owner(heap, "App.Shop+<>c__DisplayClass1_0", "seen", new_list(heap, 100 + 100 * step));
	synthetic_root(heap, ROOT_LOCAL, "local in App.Shop.Main", closure);
}

static void a_captured_variable_has_its_own_name(void **state)
{
	(void)state;
	assert_diagnosis(captured_list, 7, INTERVAL, "leak; captured variable seen in App.Shop");
}

/** Puts @node where a web service has its singletons: far below a static of the framework. */
static void root_deep_in_framework(struct synthetic *heap, uint32_t node)
{
	for (char name[] = "System.A"; name[7] < 'K'; name[7]++)
		node = new_owner(heap, name, "_next", node);
	synthetic_root(heap, ROOT_STATIC, "static System.Server", node)->in_framework = true;
}

static void transients_from_the_root(struct synthetic *heap, unsigned step)
{
	static const uint32_t counts[] = { 1, 90, 120, 400 };
	uint32_t scope =
		new_owner(heap, "Microsoft.Extensions.DependencyInjection.ServiceLookup.ServiceProviderEngineScope",
			  "_disposables", new_list(heap, counts[step]));
	root_deep_in_framework(heap, scope);
	synthetic_root(heap, ROOT_LOCAL, "local in App.Main", new_owner(heap, "App.Reports", "_services", scope));
}

static void a_keeper_is_named_by_the_users_field_wherever_its_path_runs(void **state)
{
	(void)state;
	assert_says(transients_from_the_root, 4,
		    "Leak: The IServiceProvider in App.Reports._services keeps filling with App.Order objects.",
		    "belongs to a library");
}

#define CACHING "Microsoft.Extensions.Caching.Memory."
#define TICKS_PER_MINUTE 600000000LL

/** It gains 40 KiB/s, beside a slower leak. */
static void fill_cache(struct synthetic *heap, unsigned step, int64_t minutes, int64_t size_limit)
{
	uint32_t options = synthetic_new(heap, synthetic_class(heap, CACHING "MemoryCacheOptions", "#_sizeLimit"));
	synthetic_set(heap, options, "_sizeLimit", size_limit);
	uint32_t cache = synthetic_new(heap, synthetic_class(heap, CACHING "MemoryCache", "_entries _options"));
	uint32_t type = synthetic_class(heap, CACHING "CacheEntry", "_cache _value #_size #_slidingExpiration._ticks");
	uint32_t count = 200 + 200 * step, first = synthetic_new(heap, type);
	for (uint32_t i = 1; i < count; i++)
		synthetic_new(heap, type);
	for (uint32_t entry = first; entry < first + count; entry++) {
		synthetic_link(heap, entry, "_cache", cache);
		synthetic_link(heap, entry, "_value", synthetic_new_bytes(heap, 968));
		synthetic_set(heap, entry, "_size", 1);
		synthetic_set(heap, entry, "_slidingExpiration._ticks", minutes * TICKS_PER_MINUTE);
	}
	synthetic_link(heap, cache, "_options", options);
	synthetic_link(heap, cache, "_entries", new_list_of(heap, first, count));
	synthetic_root(heap, ROOT_STATIC, "static App.Cache", cache);
}

static void cache_for_good(struct synthetic *heap, unsigned step)
{
	fill_cache(heap, step, 0, -1);
}

static void cache_for_minutes(struct synthetic *heap, unsigned step)
{
	fill_cache(heap, step, 9, -1);
}

static void cache_for_a_day(struct synthetic *heap, unsigned step)
{
	fill_cache(heap, step, 24 * 60 - 1, -1);
}

static void cache_with_size_limit(struct synthetic *heap, unsigned step)
{
	fill_cache(heap, step, 0, 10240);
}

static void leak_beside_a_filling_cache(struct synthetic *heap, unsigned step)
{
	cache_for_minutes(heap, step);
	synthetic_root(heap, ROOT_STATIC, "static App.Leak", new_list(heap, 20 + 20 * step));
}

static void a_cache_that_will_stop_at_a_harmless_size_is_no_leak(void **state)
{
	(void)state;
	assert_says(cache_for_good, 7, "Leak: The MemoryCache in static App.Cache keeps filling", "stop");
	assert_says(cache_for_minutes, 7, "expire within 9 min, so it should stop at about 23.4 MiB", "Leak:");
	assert_says(cache_with_size_limit, 7, "has a SizeLimit, so it should stop at about 10.0 MiB", "Leak:");
	assert_says(cache_for_a_day, 7, "it will not stop before about 3.3 GiB", "No leak");
	assert_diagnosis(cache_for_minutes, 7, INTERVAL, "no-leak; also static App.Cache._entries");

	AUTO(examination_deinit) struct examination result = examine_top(leak_beside_a_filling_cache, 7, INTERVAL, 1);
	assert_int_equal(result.diagnosis.verdict, VERDICT_LEAK);
	assert_string_equal(result.diagnosis.findings.items[0].name, "static App.Leak");
}

static void weak_table_of_leaked_keys(struct synthetic *heap, unsigned step)
{
	synthetic_root(heap, ROOT_STATIC, "static App.Keys", new_list(heap, 100 + 100 * step));
	synthetic_root(heap, ROOT_STATIC, "static App.Table",
		       new_owner(heap, "System.Runtime.CompilerServices.ConditionalWeakTable<App.Order, App.Tag>",
				 "_container", synthetic_new_bytes(heap, 16 * KIB * (1 + step))));
}

static void a_weak_table_is_no_second_leak(void **state)
{
	(void)state;
	assert_diagnosis(weak_table_of_leaked_keys, 7, INTERVAL, "leak; static App.Keys; also static App.Table");
}

static void the_gaps_that_a_leak_makes_bring_its_limit_nearer(void **state)
{
	(void)state;
	AUTO(examination_deinit) struct examination result = examine(captured_list, 7, INTERVAL);
	for (unsigned i = 0; i < result.history.count; i++) {
		result.history.moments[i].limit_bytes = 1000 * MIB;
		result.history.moments[i].rows[LEDGER_GC_FREE] = 50 * MIB * i;
	}
	struct finding *leak = result.diagnosis.findings.items;
	diagnosis_forecast(&result.diagnosis, &result.history);
	assert_in_range(leak->limit.seconds, 50000, 52000);
	leak->makes_gaps = true;
	diagnosis_forecast(&result.diagnosis, &result.history);
	assert_in_range(leak->limit.seconds, 99, 100);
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
		cmocka_unit_test(the_verdict_needs_four_snapshots),
		cmocka_unit_test(a_finding_has_the_bytes_of_its_holder_alone),
		cmocka_unit_test(no_leak_needs_ten_seconds),
		cmocka_unit_test(a_change_of_path_breaks_no_trend),
		cmocka_unit_test(the_innermost_collection_that_fills_is_blamed),
		cmocka_unit_test(new_elements_may_be_unlike_the_old),
		cmocka_unit_test(the_users_holder_leads_and_the_other_is_listed),
		cmocka_unit_test(a_list_leaks_between_its_doublings),
		cmocka_unit_test(slight_growth_is_a_leak_only_in_the_users_code),
		cmocka_unit_test(a_pool_of_the_framework_may_fill),
		cmocka_unit_test(uneven_growth_deep_in_the_framework_needs_six_snapshots),
		cmocka_unit_test(objects_that_are_given_back_are_no_leak),
		cmocka_unit_test(growth_in_steps_is_a_leak_or_else_undecided),
		cmocka_unit_test(growth_that_outweighs_the_leak_is_listed),
		cmocka_unit_test(the_floor_is_given_only_where_it_holds),
		cmocka_unit_test(the_ends_of_one_chain_are_one_finding),
		cmocka_unit_test(the_users_link_is_blamed_and_not_the_library_that_holds_its_head),
		cmocka_unit_test(a_stale_copy_in_a_local_is_no_second_leak),
		cmocka_unit_test(leaked_threads_are_counted),
		cmocka_unit_test(every_stop_counts_in_a_snapshots_pause),
		cmocka_unit_test(only_a_series_of_one_process_has_a_verdict),
		cmocka_unit_test(a_librarys_tables_that_fill_in_step_are_one_finding),
		cmocka_unit_test(a_field_explains_more_than_a_local_with_its_value),
		cmocka_unit_test(closures_are_called_so),
		cmocka_unit_test(slight_growth_far_below_a_field_of_the_users_is_the_frameworks),
		cmocka_unit_test(the_sum_of_caches_that_fill_is_no_leak),
		cmocka_unit_test(thread_statics_leak_only_if_each_threads_grow),
		cmocka_unit_test(a_captured_variable_has_its_own_name),
		cmocka_unit_test(a_keeper_is_named_by_the_users_field_wherever_its_path_runs),
		cmocka_unit_test(a_cache_that_will_stop_at_a_harmless_size_is_no_leak),
		cmocka_unit_test(a_weak_table_is_no_second_leak),
		cmocka_unit_test(the_gaps_that_a_leak_makes_bring_its_limit_nearer),
		cmocka_unit_test(an_empty_heap_has_no_leak),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
