// Dominators and groups against the definition: take an object or a root away, mark again, and see what is lost.
#include "analysis/dominators.h"
#include "analysis/groups.h"
#include "analysis/merged_dominators.h"
#include "synthetic.h"

#define MOST_NODES 64 // so that a set of nodes is one word
#define SEEDS 3000
#define LONG_LIST 500000

static const char *const root_names[] = { "static A.First", "static A.Second", "strong handle" };

static uint64_t only(uint32_t node)
{
	return (uint64_t)1 << node;
}

/** From a forest to a tangle, with far or near references, some of them repeated or to the object itself. */
static struct snapshot *random_heap_of(uint32_t wanted, uint64_t seed)
{
	uint32_t count = MAX(wanted, 1);
	uint64_t state = seed << 32;
	struct synthetic *heap = synthetic_create();
	const uint32_t types[] = {
		synthetic_class(heap, "A.Small", "#a"),
		synthetic_class(heap, "A.Large", "#a #b #c #d #e"),
		synthetic_class(heap, "B.Other", "#a #b"),
		synthetic_class(heap, "System.Thing", "#a #b #c"),
		synthetic_class(heap, "A.Small", "#a #loaded #twice"),
	};
	for (uint32_t node = 0; node < count; node++) {
		synthetic_set_generation(heap, node * GENERATION_COUNT / count);
		synthetic_new(heap, types[random_below(&state, ARRAY_LENGTH(types))]);
	}
	uint32_t reach = 1 + random_below(&state, count), offset = random_below(&state, count);
	for (uint32_t node = 1; node < count; node++) {
		uint32_t parent = node - 1 - random_below(&state, MIN(node, reach));
		if (random_below(&state, 16))
			synthetic_link_slot(heap, (parent + offset) % count, random_below(&state, 9),
					    (node + offset) % count);
	}
	reach = 1 + random_below(&state, count);
	for (uint32_t extras = random_below(&state, 1 + (count << seed % 4) / 4); extras; extras--) {
		uint32_t from = random_below(&state, count);
		uint32_t to = (from + count - reach / 2 + random_below(&state, reach)) % count;
		synthetic_link_slot(heap, from, random_below(&state, 9), to);
	}
	for (uint32_t i = 0, roots = random_below(&state, 5); i < roots; i++)
		synthetic_root(heap, ROOT_STATIC, root_names[random_below(&state, ARRAY_LENGTH(root_names))],
			       i ? random_below(&state, count) : offset);
	return synthetic_finish(heap);
}

static struct snapshot *random_heap(uint64_t seed)
{
	return random_heap_of(1 + seed / 4 % MOST_NODES, seed);
}

static uint64_t mark_without(const struct snapshot *snapshot, uint64_t nodes, const char *root_name)
{
	const struct graph *graph = &snapshot->graph;
	uint64_t marked = 0;
	VEC_FOR_EACH (root, &snapshot->roots)
		if (strcmp(root->name, root_name) != 0)
			marked |= only(root->node) & ~nodes;
	for (uint64_t done = 0; done != marked;) {
		uint32_t node = (uint32_t)__builtin_ctzll(marked & ~done);
		done |= only(node);
		for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++)
			marked |= only(graph->edge_target[edge]) & ~nodes;
	}
	return marked;
}

static uint64_t lost_without(const struct snapshot *snapshot, uint64_t nodes, const char *root_name)
{
	return mark_without(snapshot, 0, "") & ~mark_without(snapshot, nodes, root_name);
}

static uint64_t bytes_of(const struct snapshot *snapshot, uint64_t nodes)
{
	uint64_t bytes = 0;
	for (; nodes; nodes &= nodes - 1)
		bytes += snapshot_size_of(snapshot, (uint32_t)__builtin_ctzll(nodes));
	return bytes;
}

static void an_object_retains_what_is_lost_without_it(void **state)
{
	(void)state;
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		AUTO(drop_snapshot) struct snapshot *snapshot = random_heap(seed);
		AUTO(dominator_tree_deinit) struct dominator_tree tree = { 0 };
		assert_ok(dominator_tree_init(&tree, snapshot));
		assert_int_equal(tree.count - 1, __builtin_popcountll(mark_without(snapshot, 0, "")));
		for (uint32_t node = 0; node < snapshot->graph.node_count; node++) {
			uint32_t position = dominator_tree_find(&tree, node);
			uint64_t lost = lost_without(snapshot, only(node), ""), retained = 0;
			for (uint32_t at = position; position && at < tree.end[position]; at++)
				retained |= only(tree.node[at]);
			if (retained != lost)
				fail_msg("seed %d: node %u retains the wrong objects", (int)seed, node);
			if (position)
				assert_int_equal(dominator_tree_retained(&tree, position), bytes_of(snapshot, lost));
		}
	}
}

static uint64_t live_bytes_without(const struct snapshot *snapshot, uint32_t removed)
{
	const struct graph *graph = &snapshot->graph;
	AUTO(drop_memory) bool *marked = xcalloc(graph->node_count, sizeof(*marked));
	AUTO(u32_vec_deinit) struct u32_vec pending = { 0 };
	VEC_FOR_EACH (root, &snapshot->roots)
		u32_vec_push(&pending, root->node);
	uint64_t bytes = 0;
	while (pending.count) {
		uint32_t node = pending.items[--pending.count];
		if (node == removed || marked[node])
			continue;
		marked[node] = true;
		bytes += snapshot_size_of(snapshot, node);
		for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++)
			u32_vec_push(&pending, graph->edge_target[edge]);
	}
	return bytes;
}

/** These have bitsets of many words, and paths long enough to be compressed more than once. */
static void so_does_an_object_of_a_larger_heap(void **state)
{
	(void)state;
	for (uint64_t seed = 0; seed < 60; seed++) {
		AUTO(drop_snapshot) struct snapshot *snapshot = random_heap_of(1000, seed);
		AUTO(dominator_tree_deinit) struct dominator_tree tree = { 0 };
		assert_ok(dominator_tree_init(&tree, snapshot));
		uint64_t live = live_bytes_without(snapshot, NODE_NONE);
		assert_int_equal(dominator_tree_retained(&tree, 0), live);
		for (uint32_t position = 1; position < tree.count; position++)
			assert_int_equal(dominator_tree_retained(&tree, position),
					 live - live_bytes_without(snapshot, tree.node[position]));
	}
}

static const char *expected_group(const struct snapshot *snapshot, enum group_by by, uint32_t node)
{
	const struct type *type = snapshot_type_of(snapshot, node);
	if (by == GROUP_BY_GENERATION)
		return generation_name(graph_span_of(&snapshot->graph, node)->generation);
	if (by == GROUP_BY_NAMESPACE)
		return type->name[0] == 'A' ? "A" : type->name[0] == 'B' ? "B" : "System";
	return by == GROUP_BY_TYPE ? type->name : type->assembly;
}

static void check_groups(const struct snapshot *snapshot, const struct group_request *request)
{
	AUTO(groups_deinit) struct groups groups = { 0 };
	assert_ok(groups_init(&groups, snapshot, request));
	uint64_t live = mark_without(snapshot, 0, ""), wanted = 0;
	for (uint32_t node = 0; node < snapshot->graph.node_count; node++)
		if (!(live & only(node)) == request->dead &&
		    (!request->types || request->types[snapshot->graph.type[node]]))
			wanted |= only(node);
	assert_int_equal(groups.bytes, bytes_of(snapshot, wanted));
	assert_int_equal(groups.live_bytes, bytes_of(snapshot, live));
	if (request->by > GROUP_BY_GENERATION)
		return;
	VEC_FOR_EACH (group, &groups.list) {
		uint64_t members = 0, retained = 0;
		for (uint32_t node = 0; node < snapshot->graph.node_count; node++) {
			if (wanted & only(node) &&
			    strcmp(expected_group(snapshot, request->by, node), group->name) == 0) {
				members |= only(node);
				retained |= lost_without(snapshot, only(node), "");
			}
		}
		assert_int_equal(group->count, __builtin_popcountll(members));
		assert_int_equal(group->bytes, bytes_of(snapshot, members));
		assert_int_equal(group->retained, bytes_of(snapshot, retained));
	}
}

static void a_group_counts_no_byte_twice(void **state)
{
	(void)state;
	static const bool some_types[] = { true, false, true, false, false };
	for (uint64_t seed = 0; seed < SEEDS / 4; seed++) {
		AUTO(drop_snapshot) struct snapshot *snapshot = random_heap(seed);
		for (enum group_by by = 0; by < GROUP_BY_COUNT; by++) {
			bool dead = by <= GROUP_BY_GENERATION && seed % 5 == 0;
			check_groups(snapshot, &(struct group_request){ by, seed % 3 ? NULL : some_types, dead,
									.with_retained = true });
		}
	}
}

static void a_root_retains_what_is_lost_without_it(void **state)
{
	(void)state;
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		AUTO(drop_snapshot) struct snapshot *snapshot = random_heap(seed);
		AUTO(groups_deinit) struct groups groups = { 0 };
		assert_ok(groups_init(&groups, snapshot,
				      &(struct group_request){ .by = GROUP_BY_ROOT, .with_retained = true }));
		VEC_FOR_EACH (group, &groups.list)
			assert_int_equal(group->retained, bytes_of(snapshot, lost_without(snapshot, 0, group->name)));
	}
}

static void a_top_row_has_the_best_root_unless_a_better_one_reaches_it(void **state)
{
	(void)state;
	struct synthetic *heap = synthetic_create();
	uint32_t owner = synthetic_new(heap, synthetic_class(heap, "App.Owner", "Part Peer"));
	uint32_t part = synthetic_new(heap, synthetic_class(heap, "App.Part", ""));
	uint32_t peer = synthetic_new(heap, synthetic_class(heap, "App.Peer", ""));
	synthetic_link(heap, owner, "Part", part);
	synthetic_link(heap, owner, "Peer", peer);
	synthetic_root(heap, ROOT_LOCAL, "local in App.Main", part);
	synthetic_root(heap, ROOT_LOCAL, "local in App.Main", owner);
	synthetic_root(heap, ROOT_STATIC, "static App.C", peer);
	synthetic_root(heap, ROOT_STATIC, "static App.B", owner);
	synthetic_root(heap, ROOT_STATIC, "static App.A", owner);
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(heap);

	AUTO(merged_dominators_deinit) struct merged_dominators merged = { 0 };
	assert_ok(merged_dominators_init(&merged, snapshot, true));
	assert_string_equal(merged.rows.items[merged.row_of[owner]].root, "static App.A");
	assert_string_equal(merged.rows.items[merged.row_of[peer]].root, "static App.C");
	assert_string_equal(merged.rows.items[merged.row_of[part]].root, "(several roots)");
}

static uint64_t count_in(const struct groups *groups, const char *name)
{
	VEC_FOR_EACH (group, &groups->list)
		if (strcmp(group->name, name) == 0)
			return group->count;
	return 0;
}

static void the_dominator_of_a_group_is_in_the_users_code(void **state)
{
	(void)state;
	struct synthetic *heap = synthetic_create();
	uint32_t box_type = synthetic_class(heap, "System.Box", "Value Other");
	uint32_t link_type = synthetic_class(heap, "App.Link", "Next Value");
	uint32_t outer = synthetic_new(heap, box_type),
		 owner = synthetic_new(heap, synthetic_class(heap, "App.Owner", "Box"));
	uint32_t inner = synthetic_new(heap, box_type), first = synthetic_new(heap, link_type);
	uint32_t second = synthetic_new(heap, link_type), elsewhere = synthetic_new(heap, box_type);
	uint32_t shared = synthetic_new_bytes(heap, 64);
	synthetic_link(heap, outer, "Value", owner);
	synthetic_link(heap, owner, "Box", inner);
	synthetic_link(heap, inner, "Value", first);
	synthetic_link(heap, first, "Next", second);
	synthetic_link(heap, second, "Value", synthetic_new_string(heap, "held"));
	synthetic_link(heap, outer, "Other", shared);
	synthetic_link(heap, elsewhere, "Other", shared);
	synthetic_root(heap, ROOT_LOCAL, "local in App.Main", outer);
	synthetic_root(heap, ROOT_STATIC, "static App.Outer", outer);
	synthetic_root(heap, ROOT_HANDLE, "strong handle", elsewhere);
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(heap);

	AUTO(groups_deinit) struct groups groups = { 0 };
	assert_ok(groups_init(&groups, snapshot, &(struct group_request){ .by = GROUP_BY_DOMINATOR }));
	assert_int_equal(count_in(&groups, "static App.Outer"), 3);
	assert_int_equal(count_in(&groups, "App.Owner"), 3);
	assert_int_equal(count_in(&groups, "App.Link"), 1);
	assert_int_equal(count_in(&groups, "strong handle"), 1);
}

enum list_shape {
	DOUBLY_LINKED = 1 << 0,
	CIRCULAR = 1 << 1,
	ITEMS_IN_ARRAY = 1 << 2, // each link's item is also in an array, as in a cache with an eviction order
};

static struct snapshot *long_list(unsigned shape)
{
	struct synthetic *heap = synthetic_create();
	uint32_t link_type = synthetic_class(heap, "Link", "Next Previous Item");
	for (uint32_t i = 0; i < LONG_LIST; i++)
		synthetic_new(heap, link_type);
	for (uint32_t i = 0; i < LONG_LIST - !(shape & CIRCULAR); i++) {
		synthetic_link(heap, i, "Next", (i + 1) % LONG_LIST);
		if (shape & DOUBLY_LINKED)
			synthetic_link(heap, (i + 1) % LONG_LIST, "Previous", i);
	}
	synthetic_root(heap, ROOT_STATIC, "static List.Head", 0);
	if (shape & ITEMS_IN_ARRAY) {
		uint32_t array = synthetic_new_array(heap, synthetic_array_type(heap, "Item[]", NULL), LONG_LIST);
		for (uint32_t i = 0; i < LONG_LIST; i++) {
			uint32_t item = synthetic_new_bytes(heap, 24);
			synthetic_link(heap, i, "Item", item);
			synthetic_link_element(heap, array, i, "", item);
		}
		synthetic_root(heap, ROOT_STATIC, "static List.Index", array);
	}
	return synthetic_finish(heap);
}

/** Recursion would overflow the stack here, and a quadratic algorithm would take hours. */
static void long_lists_of_every_shape(void **state)
{
	(void)state;
	static const unsigned shapes[] = { 0, DOUBLY_LINKED, DOUBLY_LINKED | CIRCULAR, ITEMS_IN_ARRAY };
	for (size_t i = 0; i < ARRAY_LENGTH(shapes); i++) {
		AUTO(drop_snapshot) struct snapshot *snapshot = long_list(shapes[i]);
		AUTO(dominator_tree_deinit) struct dominator_tree tree = { 0 };
		assert_ok(dominator_tree_init(&tree, snapshot));
		uint64_t link_size = snapshot_size_of(snapshot, 0);
		uint32_t middle = dominator_tree_find(&tree, LONG_LIST / 2);
		bool is_ring = shapes[i] & CIRCULAR;
		assert_int_equal(dominator_tree_retained(&tree, dominator_tree_find(&tree, 0)), LONG_LIST * link_size);
		assert_int_equal(dominator_tree_retained(&tree, middle), (is_ring ? 1 : LONG_LIST / 2) * link_size);
		assert_int_equal(tree.node[dominator_tree_parent(&tree, middle)], is_ring ? 0 : LONG_LIST / 2 - 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_object_retains_what_is_lost_without_it),
		cmocka_unit_test(so_does_an_object_of_a_larger_heap),
		cmocka_unit_test(a_group_counts_no_byte_twice),
		cmocka_unit_test(a_root_retains_what_is_lost_without_it),
		cmocka_unit_test(a_top_row_has_the_best_root_unless_a_better_one_reaches_it),
		cmocka_unit_test(the_dominator_of_a_group_is_in_the_users_code),
		cmocka_unit_test(long_lists_of_every_shape),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
