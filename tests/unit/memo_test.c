// What a snapshot keeps between questions: built once, never half, and answering as if nothing were kept.
#include <stdatomic.h>

#include "analysis/paths.h"
#include "analysis/preparation.h"
#include "analysis/type_name.h"
#include "base/big_array.h"
#include "base/clock.h"
#include "base/thread.h"
#include "synthetic.h"

struct number {
	struct memo_entry *loan;
	int value;
};

static atomic_int builds, releases;

/** The first build fails, and is slow enough for others to wait for it. */
static struct error *build_number(void *value, const struct snapshot *snapshot, const void *argument)
{
	(void)snapshot, (void)argument;
	((struct number *)value)->value = ++builds;
	clock_sleep(20 * MILLISECOND);
	return builds == 1 ? error_create(ERROR_TIMEOUT, "given up") : NULL;
}

static void release_number(void *value)
{
	(void)value;
	releases++;
}

static const struct derivation counting = { "Counting", sizeof(struct number), 0, build_number, release_number };

struct asker {
	pthread_t thread;
	const struct snapshot *snapshot;
	uint64_t key;
	int got;
};

static void *ask(void *context)
{
	struct asker *asker = context;
	struct number number;
	if (!error_discard(derived_init(&number, &counting, asker->snapshot, asker->key, NULL))) {
		asker->got = number.value;
		derived_deinit(&number, &counting);
	}
	return NULL;
}

static uint64_t no_room(void)
{
	return 0;
}

static void a_value_is_built_once_and_a_failure_is_forgotten(void **state)
{
	(void)state;
	struct synthetic *heap = synthetic_create();
	synthetic_new_bytes(heap, 24);
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(heap);
	snapshot->memo = memo_create(NULL);
	struct asker askers[6];
	for (size_t i = 0; i < ARRAY_LENGTH(askers); i++) {
		askers[i] = (struct asker){ .snapshot = snapshot };
		assert_ok(thread_start(&askers[i].thread, ask, &askers[i]));
	}
	int sum = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(askers); i++) {
		pthread_join(askers[i].thread, NULL);
		sum += askers[i].got;
	}
	assert_int_equal(sum, 5 * 2);
	assert_int_equal(builds, 2);
	assert_int_equal(releases, 1);

	// Short of memory, what is on loan stays and the rest goes.
	struct number held;
	assert_ok(derived_init(&held, &counting, snapshot, 0, NULL));
	big_array_set_budget(no_room);
	ask(&(struct asker){ .snapshot = snapshot, .key = 1 });
	assert_int_equal(releases, 1);
	ask(&(struct asker){ .snapshot = snapshot, .key = 2 });
	assert_int_equal(releases, 2);
	big_array_set_budget(NULL);
	derived_deinit(&held, &counting);
}

/** A tree whose nodes hang by Left or Right. Only one that hangs by Left all the way has a Leaf. */
static struct snapshot *grow_tree(void)
{
	struct synthetic *heap = synthetic_create();
	uint32_t type = synthetic_class(heap, "Node", "Left Right Value");
	for (uint32_t node = 0; node < 15; node++) {
		synthetic_new(heap, type);
		if (node)
			synthetic_link(heap, (node - 1) / 2, node % 2 ? "Left" : "Right", node);
	}
	synthetic_link(heap, 7, "Value", synthetic_new(heap, synthetic_class(heap, "Leaf", "#Id")));
	synthetic_root(heap, ROOT_STATIC, "static Forest.Tree", 0);
	return synthetic_finish(heap);
}

static void assert_looked_up(const struct snapshot *snapshot, const char *type, int64_t count, const char *fields)
{
	AUTO(drop_memory) bool *is_wanted = type_pattern_match(snapshot, type);
	AUTO(path_search_deinit) struct path_search search = { 0 };
	assert_ok(
		path_search_look_up(&search, (struct path_side){ snapshot, NULL }, (struct path_side){ 0 }, is_wanted));
	assert_int_equal(search.end_count, 1);
	AUTO(path_deinit) struct path path = path_search_get(&search, 0);
	AUTO(buffer_deinit) struct buffer text = { 0 };
	VEC_FOR_EACH (step, &path.steps)
		buffer_printf(&text, "%s ", step->field ?: "end");
	assert_int_equal(path.count, count);
	assert_string_equal(buffer_text(&text), fields);
}

static void a_path_that_is_looked_up_has_only_its_own_detours(void **state)
{
	(void)state;
	AUTO(drop_snapshot) struct snapshot *snapshot = grow_tree();
	snapshot->memo = memo_create(NULL);
	for (unsigned step = 0; step < preparation_step_count; step++)
		assert_ok(prepare_step(snapshot, step));
	assert_looked_up(snapshot, "Node", 15, "Right Left end ");
	assert_looked_up(snapshot, "Leaf", 1, "Left Value end ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_value_is_built_once_and_a_failure_is_forgotten),
		cmocka_unit_test(a_path_that_is_looked_up_has_only_its_own_detours),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
