// How paths are chosen, merged and folded.
#include "analysis/heap_profile.h"
#include "analysis/type_name.h"
#include "base/big_array.h"
#include "base/bitset.h"
#include "query/paths.h"
#include "synthetic.h"

#define LONG_LIST 300000
#define SEEDS 500

/** "COUNT ROOT > Type.field > ...", a line for each path. A step inside a collection is in (), a detour in {}. */
static char *describe(const struct path_search *search)
{
	static const char *const formats[] = { [STEP_PLAIN] = " > %s%s%s",
					       [STEP_INSIDE] = " (%s%s%s)",
					       [STEP_LOOP] = " {%s%s%s}",
					       [STEP_INSIDE_DETOUR] = " ({%s%s%s})" };
	struct buffer text = { 0 };
	for (uint32_t i = 0; i < search->end_count; i++) {
		AUTO(path_deinit) struct path path = path_search_get(search, i);
		buffer_printf(&text, "%d %s", (int)path.count, path.root);
		VEC_FOR_EACH (step, &path.steps) {
			AUTO(buffer_deinit) struct buffer type = { 0 };
			type_name_append_short(&type, step->type);
			buffer_printf(&text, formats[step->kind], buffer_text(&type), step->field ? "." : "",
				      step->field ?: "");
		}
		buffer_append_text(&text, "\n");
	}
	return buffer_take_text(&text);
}

static void search_in(struct path_search *search, const struct snapshot *snapshot, const char *type)
{
	AUTO(drop_memory) bool *is_wanted = type_pattern_match(snapshot, type);
	assert_ok(path_search_run(search, snapshot, is_wanted, NULL));
}

/** Destroys the heaps. @baseline may be NULL. */
static void assert_paths(struct synthetic *baseline, struct synthetic *heap, const char *type, const char *expected)
{
	AUTO(path_search_deinit) struct path_search search = { 0 };
	if (baseline) {
		AUTO(drop_snapshot) struct snapshot *earlier = synthetic_finish(baseline);
		assert_ok(path_search_set_baseline(&search, earlier, NULL));
	}
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(heap);
	search_in(&search, snapshot, type);
	AUTO(drop_memory) char *text = describe(&search);
	assert_string_equal(text, expected);
}

/** A new object of @type whose @field refers to @target. */
static uint32_t wrap(struct synthetic *heap, uint32_t type, const char *field, uint32_t target)
{
	uint32_t node = synthetic_new(heap, type);
	synthetic_link(heap, node, field, target);
	return node;
}

static uint32_t new_owner(struct synthetic *heap, const char *name, const char *field, uint32_t target)
{
	return wrap(heap, synthetic_class(heap, name, field), field, target);
}

/** A List<Object> of @first, unless that is NODE_NONE, and @strings strings. */
static uint32_t new_list(struct synthetic *heap, uint32_t first, uint32_t strings)
{
	uint32_t array = synthetic_new_array(heap, synthetic_array_type(heap, "System.Object[]", NULL), strings + 1);
	if (first != NODE_NONE)
		synthetic_link_element(heap, array, strings, "", first);
	for (uint32_t i = 0; i < strings; i++)
		synthetic_link_element(heap, array, i, "", synthetic_new_string(heap, "text"));
	return new_owner(heap, "System.Collections.Generic.List<System.Object>", "_items", array);
}

static void a_long_list_is_one_path(void **state)
{
	(void)state;
	struct synthetic *heap = synthetic_create();
	uint32_t type = synthetic_class(heap, "App.Node", "Next Name");
	uint32_t head = wrap(heap, type, "Name", synthetic_new_string(heap, "last"));
	for (int i = 1; i < LONG_LIST; i++) {
		head = wrap(heap, type, "Next", head);
		synthetic_link(heap, head, "Name", synthetic_new_string(heap, "node"));
	}
	synthetic_root(heap, ROOT_STATIC, "static App.Head", head);
	assert_paths(NULL, heap, "String", "300000 static App.Head {Node.Next} > Node.Name > String\n");
}

static void a_tree_through_collections_is_one_path(void **state)
{
	(void)state;
	struct synthetic *heap = synthetic_create();
	uint32_t type = synthetic_class(heap, "App.Folder", "Children Name");
	uint32_t folder = NODE_NONE;
	for (int depth = 0; depth < 5; depth++) {
		folder = wrap(heap, type, "Children", new_list(heap, folder, 0));
		synthetic_link(heap, folder, "Name", synthetic_new_string(heap, "name"));
	}
	synthetic_root(heap, ROOT_STATIC, "static App.Top", folder);
	assert_paths(
		NULL, heap, "String",
		"5 static App.Top {Folder.Children} ({List<Object>._items}) ({Object[].[]}) > Folder.Name > String\n");
}

static void a_list_of_many_classes_has_a_path_for_each(void **state)
{
	(void)state;
	struct synthetic *heap = synthetic_create();
	uint32_t base = synthetic_class(heap, "App.Step", "Next"), kinds[6];
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
		char name[] = "App.Step0";
		name[strlen(name) - 1] += i;
		kinds[i] = synthetic_class(heap, name, "Next");
		synthetic_snapshot(heap)->types.items[kinds[i]].parent = base;
	}
	uint64_t seed = 1;
	for (int list = 0; list < 200; list++) {
		uint32_t head = synthetic_new(heap, kinds[0]);
		for (int i = 0; i < 20; i++)
			head = wrap(heap, kinds[random_below(&seed, ARRAY_LENGTH(kinds))], "Next", head);
		synthetic_root(heap, ROOT_HANDLE, "strong handle", wrap(heap, base, "Next", head));
	}
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(heap);
	AUTO(path_search_deinit) struct path_search search = { 0 };
	search_in(&search, snapshot, "App.Step?");
	assert_int_equal(search.count, 200 * 21);
	assert_int_equal(search.end_count, ARRAY_LENGTH(kinds));
}

static void a_repeated_collection_hides_no_field_of_the_user(void **state)
{
	(void)state;
	struct synthetic *heap = synthetic_create();
	uint32_t service = new_owner(heap, "App.Service", "_seen", new_list(heap, NODE_NONE, 3));
	synthetic_root(heap, ROOT_STATIC, "static App.Services", new_list(heap, service, 0));
	assert_paths(NULL, heap, "String",
		     "3 static App.Services > List<Object>._items (Object[].[]) > Service._seen"
		     " > List<Object>._items (Object[].[]) > String\n");
}

static void both_ends_of_a_queue_are_one_path(void **state)
{
	(void)state;
	struct synthetic *heap = synthetic_create();
	uint32_t queue = synthetic_new(
		heap, synthetic_class(heap, "System.Collections.Concurrent.ConcurrentQueue<T>", "_head _tail"));
	uint32_t segment = synthetic_class(heap, "System.Collections.Concurrent.ConcurrentQueueSegment<T>", "Item");
	synthetic_link(heap, queue, "_head", wrap(heap, segment, "Item", synthetic_new_string(heap, "a")));
	synthetic_link(heap, queue, "_tail", wrap(heap, segment, "Item", synthetic_new_string(heap, "b")));
	synthetic_root(heap, ROOT_STATIC, "static App.Queue", queue);
	assert_paths(NULL, heap, "String",
		     "2 static App.Queue > ConcurrentQueue<T>._head ({ConcurrentQueue<T>._tail})"
		     " (ConcurrentQueueSegment<T>.Item) > String\n");
}

static void a_static_wins_over_a_nearer_local(void **state)
{
	(void)state;
	struct synthetic *heap = synthetic_create();
	uint32_t text = synthetic_new_string(heap, "shared");
	synthetic_new_string(heap, "dead");
	synthetic_root(heap, ROOT_LOCAL, "local in App.Main", text);
	synthetic_root(heap, ROOT_STATIC, "static System.Cache", text)->in_framework = true;
	synthetic_root(heap, ROOT_STATIC, "static App.Owner", new_owner(heap, "App.Owner", "Name", text));
	assert_paths(NULL, heap, "String", "1 static App.Owner > Owner.Name > String\n");
}

static struct synthetic *two_lists(uint32_t first, uint32_t second)
{
	struct synthetic *heap = synthetic_create();
	synthetic_root(heap, ROOT_STATIC, "static App.First", new_list(heap, NODE_NONE, first));
	synthetic_root(heap, ROOT_STATIC, "static App.Second", new_list(heap, NODE_NONE, second));
	return heap;
}

static void a_baseline_leaves_only_growth(void **state)
{
	(void)state;
	assert_paths(two_lists(900, 10), two_lists(800, 17), "String",
		     "7 static App.Second > List<Object>._items (Object[].[]) > String\n");
}

static struct synthetic *service_under(const char *root, uint32_t strings)
{
	struct synthetic *heap = synthetic_create();
	synthetic_root(heap, ROOT_LOCAL, root,
		       new_owner(heap, "App.Service", "_seen", new_list(heap, NODE_NONE, strings)));
	return heap;
}

static void objects_that_change_paths_have_not_grown(void **state)
{
	(void)state;
	assert_paths(service_under("local in App.Read", 1000), service_under("local in App.Write", 1005), "String",
		     "5 local in App.Write > Service._seen > List<Object>._items (Object[].[]) > String\n");
}

static struct snapshot *random_heap(uint64_t seed)
{
	static const char *const names[] = { "App.A", "App.B", "System.C", "System.Collections.Generic.LinkedList<T>",
					     "System.Collections.Generic.LinkedListNode<T>" };
	static const char *const fields[] = { "head", "next", "list" };
	struct synthetic *heap = synthetic_create();
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		synthetic_class(heap, names[i], "head next list");
	uint64_t state = seed << 32;
	uint32_t count = 1 + random_below(&state, 300);
	for (uint32_t node = 0; node < count; node++) {
		synthetic_new(heap, random_below(&state, ARRAY_LENGTH(names)));
		for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
			if (random_below(&state, 2))
				synthetic_link(heap, node, fields[i], random_below(&state, count));
	}
	for (int i = 0; i < 3; i++)
		synthetic_root(heap, random_below(&state, ROOT_KIND_COUNT), fields[i], random_below(&state, count));
	return synthetic_finish(heap);
}

static void every_live_object_is_on_one_path(void **state)
{
	(void)state;
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		AUTO(drop_snapshot) struct snapshot *snapshot = random_heap(seed);
		AUTO(drop_big_array) uint64_t *live = NULL;
		assert_ok(snapshot_mark_live(snapshot, &live));
		const char *type = snapshot->types.items[seed % snapshot->types.count].name;
		int64_t expected = 0;
		for (uint32_t node = 0; node < snapshot->graph.node_count; node++)
			expected += bitset_has(live, node) && snapshot_type_of(snapshot, node)->name == type;

		AUTO(path_search_deinit) struct path_search search = { 0 };
		AUTO(answer_deinit) struct answer answer = { 0 };
		struct subject subject = { .snapshot = snapshot, .source = "file" };
		assert_ok(query_paths(&subject, &(struct paths_question){ type, &search, .top = 0 }, &answer));
		for (uint32_t i = 0; i < search.end_count; i++) {
			AUTO(path_deinit) struct path path = path_search_get(&search, i);
			assert_string_equal(path.steps.items[path.steps.count - 1].type, type);
			expected -= path.count;
		}
		assert_int_equal(expected, 0);
	}
}

static void variables_of_async_methods_have_their_source_names(void **state)
{
	(void)state;
#define BOX(machine) \
	"System.Runtime.CompilerServices.AsyncTaskMethodBuilder<Pair<A, B>>+AsyncStateMachineBox<" machine ">"
	static const char *const cases[][3] = {
		{ BOX("App.Worker+<Run>d__3"), "StateMachine.<batch>5__2", "local batch in App.Worker.Run" },
		{ BOX("App.Worker+<>c+<<Start>b__0_0>d"), "StateMachine.token", "local token in App.Worker.Start" },
		{ "App.Worker+<Run>d__3", "<batch>5__2", "local batch in App.Worker.Run" },
		{ BOX("App.Worker+<Run>d__3"), "StateMachine.<>4__this", "" },
		{ BOX("App.Worker+<Run>d__3"), "m_continuationObject", "" },
		{ "App.Worker+<>c__DisplayClass0_0", "batch", "" },
		{ "App.Holder<App.Worker+<Run>d__3>", "batch", "" },
	};
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		AUTO(buffer_deinit) struct buffer text = { 0 };
		assert_int_equal(known_describe_variable(cases[i][0], cases[i][1], &text), *cases[i][2] != 0);
		assert_string_equal(buffer_text(&text), cases[i][2]);
	}
}

static void a_profile_counts_the_objects_that_a_sample_stands_for(void **state)
{
	(void)state;
	struct synthetic *heap = synthetic_create();
	uint32_t type = synthetic_class(heap, "App.Sampled", "Next"), node = synthetic_new(heap, type);
	synthetic_root(heap, ROOT_STATIC, "static App.First", node);
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(heap);
	snapshot->estimated = true;
	snapshot->types.items[type].flags |= TYPE_BARE;
	snapshot->types.items[type].weight = 1000;
	snapshot->types.items[type].component_size = 8;
	snapshot->graph.length[node] = 3;

	AUTO(drop_profile) struct profile *profile = NULL;
	assert_ok(heap_profile_create(snapshot, &profile));
	assert_int_equal(profile_sum(profile, COST_LIVE_COUNT, 0, profile->samples.count), 1000);
	assert_int_equal(profile_sum(profile, COST_LIVE_BYTES, 0, profile->samples.count), 24000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_long_list_is_one_path),
		cmocka_unit_test(a_tree_through_collections_is_one_path),
		cmocka_unit_test(a_list_of_many_classes_has_a_path_for_each),
		cmocka_unit_test(a_repeated_collection_hides_no_field_of_the_user),
		cmocka_unit_test(both_ends_of_a_queue_are_one_path),
		cmocka_unit_test(a_static_wins_over_a_nearer_local),
		cmocka_unit_test(a_baseline_leaves_only_growth),
		cmocka_unit_test(objects_that_change_paths_have_not_grown),
		cmocka_unit_test(every_live_object_is_on_one_path),
		cmocka_unit_test(a_profile_counts_the_objects_that_a_sample_stands_for),
		cmocka_unit_test(variables_of_async_methods_have_their_source_names),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
