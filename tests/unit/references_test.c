// The parallel steps and searches behind `refs`, against plain ones, and the trees that a memo keeps.
#include "analysis/members.h"
#include "analysis/reach.h"
#include "analysis/reference_costs.h"
#include "analysis/references.h"
#include "answers.h"
#include "base/big_array.h"
#include "query/refs.h"
#include "synthetic.h"

// More than one task of a loop over the nodes.
#define NODES (MEMBER_WORDS_PER_TASK * 64 + 30000)
#define HUBS 500

/** Objects refer to near ones, to any, and to one of the first few. Two types have one name, and some are dead. */
static int grow_tangle(void **state)
{
	struct synthetic *heap = synthetic_create();
	uint32_t types[] = { synthetic_class(heap, "Twin", "Near Far Hub"),
			     synthetic_class(heap, "Twin", "Near Far Hub #Id"),
			     synthetic_class(heap, "Other", "Near Far Hub") };
	uint32_t hub = synthetic_class(heap, "Hub", "#Id");
	uint64_t seed = 1;
	for (uint32_t node = 0; node < HUBS; node++)
		synthetic_new(heap, hub);
	for (uint32_t node = HUBS; node < NODES; node++) {
		if (random_below(&seed, 8) == 0) {
			synthetic_new_bytes(heap, 24 + 8 * random_below(&seed, 3));
			continue;
		}
		synthetic_new(heap, types[random_below(&seed, ARRAY_LENGTH(types))]);
		synthetic_link(heap, node, "Near", node - random_below(&seed, 200));
		if (random_below(&seed, 3) == 0)
			synthetic_link(heap, node, "Far", random_below(&seed, NODES));
		if (random_below(&seed, 2) == 0)
			synthetic_link(heap, node, "Hub", random_below(&seed, HUBS));
		if (random_below(&seed, 10) == 0)
			synthetic_root(heap, ROOT_HANDLE, "strong handle", node);
	}
	*state = synthetic_finish(heap);
	return 0;
}

static int destroy_tangle(void **state)
{
	snapshot_destroy(*state);
	return 0;
}

static uint32_t *random_nodes(uint64_t *seed, uint32_t count)
{
	AUTO(drop_memory) bool *is_taken = xcalloc(NODES, sizeof(*is_taken));
	uint32_t *nodes = xcalloc(count + 1, sizeof(*nodes));
	for (uint32_t i = 0; i < count;) {
		nodes[i] = random_below(seed, NODES);
		if (!is_taken[nodes[i]])
			is_taken[nodes[i++]] = true;
	}
	return nodes;
}

static void assert_step(const struct graph *graph, struct stepper *stepper, const uint64_t *within, uint32_t count)
{
	uint64_t seed = count;
	AUTO(drop_memory) uint32_t *from = random_nodes(&seed, count), *found = xcalloc(NODES, sizeof(*found));
	AUTO(drop_memory) uint64_t *seen = xcalloc(bitset_words(NODES), sizeof(*seen));
	AUTO(u32_vec_deinit) struct u32_vec expected = { 0 };
	u32_vec_reserve(&expected, 1);
	for (uint32_t i = 0; i < count; i++) {
		for (uint32_t edge = graph->edge_start[from[i]]; edge < graph->edge_start[from[i] + 1]; edge++) {
			uint32_t target = graph->edge_target[edge];
			if (bitset_has(within, target) && !bitset_has(seen, target)) {
				bitset_add(seen, target);
				u32_vec_push(&expected, target);
			}
		}
	}
	if (expected.count > stepper->largest_small_set) {
		expected.count = 0;
		FOR_EACH_MEMBER (node, seen, NODES)
			u32_vec_push(&expected, node);
	}
	struct step step = { graph->edge_start, graph->edge_target, within, found, .count = 0 };
	assert_ok(step_take(stepper, &step, from, count));
	step_end(stepper, &step);
	assert_int_equal(step.count, expected.count);
	assert_memory_equal(found, expected.items, expected.count * sizeof(*found));
}

static void a_step_keeps_its_order_whatever_its_size(void **state)
{
	const struct snapshot *snapshot = *state;
	AUTO(stepper_deinit) struct stepper stepper = { 0 };
	assert_ok(stepper_init(&stepper, NODES));
	AUTO(drop_big_array) uint64_t *live = NULL, *hubs = NULL;
	AUTO(drop_memory) bool *is_hub = xcalloc(snapshot->types.count, sizeof(*is_hub));
	is_hub[snapshot->graph.type[0]] = true;
	assert_ok(snapshot_mark_live(snapshot, &live));
	assert_ok(members_create(snapshot, is_hub, &hubs));
	static const uint32_t counts[] = { 100000, 0, 10, 3000, 7000, 12000, 50 };
	for (size_t i = 0; i < ARRAY_LENGTH(counts); i++) {
		assert_step(&snapshot->graph, &stepper, live, counts[i]);
		assert_step(&snapshot->graph, &stepper, hubs, counts[i]);
	}
}

static void assert_branches_add_up(const struct reference_walk *walk, const struct branches *branches)
{
	VEC_FOR_EACH (branch, &branches->list) {
		uint64_t bytes = 0;
		for (uint32_t i = 0; i < branch->node_count; i++) {
			uint32_t node = branches->nodes[branch->start + i];
			bytes += snapshot_size_of(walk->snapshot, node);
			assert_true(!i || node > branches->nodes[branch->start + i - 1]);
			assert_int_equal(walk->name_of_type[walk->snapshot->graph.type[node]], branch->name);
		}
		assert_int_equal(branch->count, branch->node_count);
		assert_int_equal(branch->bytes, bytes);
	}
}

static void a_large_set_is_sorted_by_name(void **state)
{
	const struct snapshot *snapshot = *state;
	AUTO(string_pool_deinit) struct string_pool names = { 0 };
	AUTO(reference_walk_deinit) struct reference_walk walk = { 0 };
	AUTO(branches_deinit) struct branches tops = { 0 };
	AUTO(drop_big_array) uint64_t *all = NULL;
	assert_ok(members_create(snapshot, NULL, &all));
	assert_ok(reference_walk_init(&walk, snapshot, &names, false));
	assert_ok(reference_walk_start(&walk, all, &tops));
	assert_int_equal(tops.list.count, 4);
	assert_branches_add_up(&walk, &tops);
	uint32_t left = 0;
	FOR_EACH_MEMBER (node, walk.live, NODES)
		left++;
	assert_in_range(left, NODES / 10, NODES - 1);
	VEC_FOR_EACH (branch, &tops.list)
		left -= branch->node_count;
	assert_int_equal(left, 0);
}

static uint64_t plain_reach(const struct snapshot *snapshot, const uint32_t *nodes, uint32_t count)
{
	const struct graph *graph = &snapshot->graph;
	AUTO(drop_memory) bool *seen = xcalloc(NODES, sizeof(*seen));
	AUTO(u32_vec_deinit) struct u32_vec pending = { 0 };
	for (uint32_t i = 0; i < count; i++)
		u32_vec_push(&pending, nodes[i]);
	uint64_t bytes = 0;
	while (pending.count) {
		uint32_t node = pending.items[--pending.count];
		if (seen[node])
			continue;
		seen[node] = true;
		bytes += snapshot_size_of(snapshot, node);
		for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++)
			u32_vec_push(&pending, graph->edge_target[edge]);
	}
	return bytes;
}

static void sets_of_any_size_and_number_reach_what_each_does_alone(void **state)
{
	const struct snapshot *snapshot = *state;
	AUTO(reach_deinit) struct reach reach = { 0 };
	assert_ok(reach_init(&reach, snapshot));
	static const unsigned batches[] = { 1, 3, 20, 2 };
	static const uint32_t sizes[] = { 40, 70000, 1, 2000, 3 };
	uint64_t seed = 2, expected[REACH_SETS], bytes[REACH_SETS];
	for (size_t batch = 0; batch < ARRAY_LENGTH(batches); batch++) {
		for (unsigned set = 0; set < batches[batch]; set++) {
			uint32_t count = sizes[set % ARRAY_LENGTH(sizes)];
			AUTO(drop_memory) uint32_t *nodes = random_nodes(&seed, count);
			expected[set] = plain_reach(snapshot, nodes, count);
			assert_ok(reach_add_set(&reach, nodes, count, 0));
		}
		assert_ok(reach_measure(&reach, bytes));
		assert_memory_equal(bytes, expected, batches[batch] * sizeof(*bytes));
	}
}

enum shop_type {
	CATALOG,
	ITEM,
	ITEMS,
	MAKER
};

/** A catalog of 100 items, which all have one maker. Only the last has a Spare, and only a dead one a Next. */
static struct snapshot *shop(void)
{
	struct synthetic *heap = synthetic_create();
	uint32_t catalog = synthetic_new(heap, synthetic_class(heap, "Catalog", "Items"));
	uint32_t item = synthetic_new(heap, synthetic_class(heap, "Item", "Maker Spare Next"));
	uint32_t items = synthetic_new_array(heap, synthetic_array_type(heap, "Item[]", NULL), 100);
	uint32_t maker = synthetic_new(heap, synthetic_class(heap, "Maker", "#Id"));
	uint32_t item_type = synthetic_class(heap, "Item", "Maker Spare Next");
	synthetic_link(heap, catalog, "Items", items);
	synthetic_link(heap, item, "Next", item);
	for (uint32_t i = 0; i < 100; i++) {
		item = synthetic_new(heap, item_type);
		synthetic_link_element(heap, items, i, "", item);
		synthetic_link(heap, item, "Maker", maker);
	}
	synthetic_link(heap, item, "Spare", maker);
	synthetic_root(heap, ROOT_STATIC, "static Shop.Catalog", catalog);
	return synthetic_finish(heap);
}

static void links_count_the_fields_of_live_objects(void **state)
{
	(void)state;
	AUTO(drop_snapshot) struct snapshot *snapshot = shop();
	AUTO(drop_big_array) uint64_t *live = NULL;
	AUTO(type_links_deinit) struct type_links links = { 0 };
	assert_ok(snapshot_mark_live(snapshot, &live));
	assert_ok(type_links_init(&links, snapshot, live));
	const uint32_t *type = snapshot->graph.type;
	assert_int_equal(type_links_count_fields(&links, type[ITEM], type[MAKER]), 2);
	assert_int_equal(type_links_count_fields(&links, type[ITEMS], type[ITEM]), 1);
	assert_int_equal(type_links_count_fields(&links, type[ITEM], type[ITEM]), 0);
	assert_int_equal(links.flags[type[ITEM]], LINK_TO_ANY);
	assert_int_equal(links.flags[type[MAKER]], 0);
}

static void assert_costly(const struct snapshot *snapshot, uint64_t least_cost, size_t most, const char *expected)
{
	AUTO(text_vec_deinit) struct text_vec types = { 0 };
	AUTO(buffer_deinit) struct buffer text = { 0 };
	assert_ok(find_costly_types(snapshot, least_cost, most, &types));
	VEC_FOR_EACH (name, &types)
		buffer_printf(&text, "%s ", *name);
	assert_string_equal(buffer_text(&text), expected);
}

static void a_type_is_costly_for_its_references_or_for_what_it_retains(void **state)
{
	(void)state;
	AUTO(drop_snapshot) struct snapshot *snapshot = shop();
	assert_costly(snapshot, 100, 9, "Catalog Item[] Item Maker ");
	assert_costly(snapshot, 150, 9, "Catalog Item[] Item ");
	assert_costly(snapshot, 0, 1, "Catalog ");
	assert_costly(snapshot, 1000, 9, "");
}

/** As CSV, to free(). */
static char *changes_of(const struct snapshot *snapshot, const struct snapshot *baseline,
			const struct refs_question *question)
{
	const struct subject now = { .snapshot = snapshot, .source = "file" },
			     before = { .snapshot = baseline, .source = "older" };
	AUTO(answer_deinit) struct answer answer = { 0 };
	assert_ok(query_refs(&now, baseline ? &before : NULL, question, &answer));
	return rendered(&answer, ANSWER_CSV);
}

static char *tree_of(const struct snapshot *snapshot, const struct refs_question *question)
{
	return changes_of(snapshot, NULL, question);
}

static unsigned builds, steps_built;

static void count_build(const char *doing)
{
	builds++;
	steps_built += strcmp(doing, "Following references") == 0;
}

static void a_prepared_tree_answers_its_own_question_only(void **state)
{
	(void)state;
	AUTO(drop_snapshot) struct snapshot *plain = shop(), *kept = shop();
	kept->memo = memo_create(count_build);
	static const char *const names[] = { "Catalog", "Item", "Maker", "Absent" };
	for (size_t i = 0; i < 2 * ARRAY_LENGTH(names); i++)
		assert_ok(refs_prepare(kept, NULL, names[i / 2], i % 2));
	builds = 0;
	for (size_t i = 0; i < 2 * ARRAY_LENGTH(names); i++) {
		struct within within = { GROUP_BY_TYPE, names[i / 2] };
		struct refs_question usual = { .type = "*", .incoming = i % 2, .top = REFS_USUAL_TOP };
		usual.depth = REFS_USUAL_DEPTH(usual.incoming);
		usual.subset.within = (struct within_vec){ &within, .count = 1 };
		struct refs_question questions[] = { usual, usual, usual };
		questions[1].depth = 1;
		questions[2].type = "Item";
		for (size_t k = 0; k < ARRAY_LENGTH(questions); k++) {
			AUTO(drop_memory)
			char *expected = tree_of(plain, &questions[k]), *got = tree_of(kept, &questions[k]);
			assert_string_equal(got, expected);
		}
	}
	assert_int_equal(builds, 0);
}

static void a_prepared_tree_of_growth_is_for_its_own_baseline(void **state)
{
	struct snapshot *other = *state;
	AUTO(drop_snapshot) struct snapshot *plain = shop(), *kept = shop(), *same = shop();
	struct refs_question usual = { .type = "*", .depth = REFS_USUAL_DEPTH(false), .top = REFS_USUAL_TOP };
	usual.subset.within = (struct within_vec){ &(struct within){ GROUP_BY_TYPE, "Catalog" }, .count = 1 };
	kept->memo = memo_create(count_build);
	same->memo = memo_create(count_build);
	other->memo = memo_create(count_build);
	assert_ok(refs_prepare(kept, same, "Catalog", false));
	const struct snapshot *baselines[] = { same, other, NULL };
	for (size_t i = 0; i < ARRAY_LENGTH(baselines); i++) {
		AUTO(drop_memory) char *expected = changes_of(plain, baselines[i], &usual);
		builds = 0;
		AUTO(drop_memory) char *got = changes_of(kept, baselines[i], &usual);
		assert_string_equal(got, expected);
		assert_int_equal(builds > 0, baselines[i] != same);
	}
	memo_destroy(TAKE(other->memo));
}

static void kept_steps_change_no_tree(void **state)
{
	struct snapshot *snapshot = *state;
	static const struct refs_question questions[] = {
		{ .type = "Hub", .incoming = true, .depth = 2, .top = 2 },
		{ .type = "Other", .incoming = true, .depth = 1, .top = 2 },
		{ .type = "Other", .depth = 2, .top = 2 },
	};
	for (size_t i = 0; i < ARRAY_LENGTH(questions); i++) {
		AUTO(drop_memory) char *expected = tree_of(snapshot, &questions[i]);
		snapshot->memo = memo_create(count_build);
		steps_built = 0;
		for (int time = 0; time < 2; time++) {
			AUTO(drop_memory) char *got = tree_of(snapshot, &questions[i]);
			assert_string_equal(got, expected);
			// That from the top row. Those below it have only some objects of their types.
			assert_int_equal(steps_built, 1);
		}
		memo_destroy(TAKE(snapshot->memo));
	}
}

static void a_field_that_only_the_last_object_has_is_named(void **state)
{
	(void)state;
	AUTO(drop_snapshot) struct snapshot *snapshot = shop();
	AUTO(drop_memory) char *out = tree_of(snapshot, &(struct refs_question){ .type = "Item" });
	AUTO(drop_memory) char *in = tree_of(snapshot, &(struct refs_question){ .type = "Maker", .incoming = true });
	assert_non_null(strstr(out, "Maker,\"Maker, Spare\",1,"));
	assert_non_null(strstr(in, "Item,\"Maker, Spare\",100,"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_step_keeps_its_order_whatever_its_size),
		cmocka_unit_test(a_large_set_is_sorted_by_name),
		cmocka_unit_test(sets_of_any_size_and_number_reach_what_each_does_alone),
		cmocka_unit_test(links_count_the_fields_of_live_objects),
		cmocka_unit_test(a_type_is_costly_for_its_references_or_for_what_it_retains),
		cmocka_unit_test(a_prepared_tree_answers_its_own_question_only),
		cmocka_unit_test(a_prepared_tree_of_growth_is_for_its_own_baseline),
		cmocka_unit_test(kept_steps_change_no_tree),
		cmocka_unit_test(a_field_that_only_the_last_object_has_is_named),
	};
	return cmocka_run_group_tests(tests, grow_tangle, destroy_tangle);
}
