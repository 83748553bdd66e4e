// The wait graph on made-up snapshots: what real programs cannot be made to do on demand.
#include "analysis/waits/async_stacks.h"
#include "answers.h"
#include "query/waits/threads.h"
#include "synthetic.h"

#define TASK_FIELDS "m_action m_continuationObject #m_stateFlags"
#define PENDING TASK_WAITING_FOR_ACTIVATION

struct world {
	struct synthetic *heap;
	struct snapshot_threads *threads;
	uint32_t object, task, when_all, when_any, call, source;
};

static uint32_t task_type(struct world *world, const char *name, const char *fields)
{
	uint32_t type = synthetic_class(world->heap, name, fields);
	synthetic_snapshot(world->heap)->types.items[type].parent = world->task;
	return type;
}

static struct world world_make(void)
{
	struct world world = { .heap = synthetic_create() };
	world.threads = &synthetic_snapshot(world.heap)->threads;
	world.threads->known = true;
	world.object = synthetic_class(world.heap, "System.Object", "");
	world.source = synthetic_class(world.heap, "System.Threading.Tasks.TaskCompletionSource", "_task");
	world.task = synthetic_class(world.heap, "System.Threading.Tasks.Task", TASK_FIELDS);
	world.when_all = task_type(&world, "System.Threading.Tasks.Task+WhenAllPromise", TASK_FIELDS);
	world.when_any = task_type(&world, "System.Threading.Tasks.Task+TwoTaskWhenAnyPromise<T>", TASK_FIELDS);
	world.call = task_type(
		&world,
		"System.Runtime.CompilerServices.AsyncTaskMethodBuilder<T>+AsyncStateMachineBox<Shop.Job+<Run>d__1>",
		TASK_FIELDS " #StateMachine.<>1__state StateMachine.<>u__1.m_task");
	return world;
}

static uint32_t new_task(struct world *world, uint32_t type)
{
	uint32_t node = synthetic_new(world->heap, type);
	synthetic_set(world->heap, node, "m_stateFlags", PENDING);
	return node;
}

/** A task that a static's completion source will complete. */
static uint32_t new_promise(struct world *world)
{
	uint32_t task = new_task(world, world->task), source = synthetic_new(world->heap, world->source);
	synthetic_link(world->heap, source, "_task", task);
	synthetic_root(world->heap, ROOT_STATIC, "static Shop.Reply", source);
	return task;
}

static uint32_t new_call(struct world *world, uint32_t awaited)
{
	uint32_t call = new_task(world, world->call);
	synthetic_link(world->heap, call, "StateMachine.<>u__1.m_task", awaited);
	return call;
}

static uint32_t keep(struct world *world, uint32_t node)
{
	synthetic_root(world->heap, ROOT_STATIC, "static Shop.Kept", node);
	return node;
}

/** Its id is 100 more than the managed one, which counts from 1. */
static void add_thread(struct world *world, const char *innermost, const char *users)
{
	struct snapshot_threads *threads = world->threads;
	uint32_t managed_id = (uint32_t)threads->threads.count + 1;
	managed_thread_vec_push(&threads->threads, (struct managed_thread){ 100 + managed_id, managed_id, 0, NODE_NONE,
									    (uint32_t)threads->frames.count, 2 });
	frame_vec_push(&threads->frames, (struct frame){ innermost, "System.Private.CoreLib", NULL, 0, true });
	frame_vec_push(&threads->frames, (struct frame){ users, "Shop", "/src/Shop.cs", 7, false });
}

/** From the user's frame of the last thread. */
static void refer(struct world *world, uint32_t node, bool conservative)
{
	frame_reference_vec_push(
		&world->threads->references,
		(struct frame_reference){ (uint32_t)world->threads->frames.count - 1, node, conservative });
}

static uint32_t new_lock(struct world *world, const char *root, uint32_t owner, uint32_t waiters)
{
	uint32_t node = synthetic_new(world->heap, world->object);
	synthetic_root(world->heap, ROOT_STATIC, root, node);
	monitor_vec_push(&world->threads->monitors, (struct monitor){ node, owner, waiters });
	return node;
}

#define ENTER "System.Threading.Monitor.ReliableEnter"
#define SLEEP "System.Threading.Thread.Sleep"

static char *ask(const struct snapshot *snapshot, bool async)
{
	AUTO(answer_deinit) struct answer answer = { 0 };
	const struct subject subject = { .snapshot = snapshot, .source = "shop.heapwhy" };
	assert_ok((async ? query_async_calls : query_threads)(&subject, &(struct threads_question){ .top = 20 },
							      &answer));
	AUTO(drop_memory) char *body = rendered(&answer, ANSWER_TEXT);
	AUTO(buffer_deinit) struct buffer text = { 0 };
	buffer_append_text(&text, body);
	VEC_FOR_EACH (warning, &answer.warnings)
		buffer_printf(&text, "warning: %s\n", *warning);
	return xstrdup(buffer_text(&text));
}

static void several_candidates_are_a_guess(void **state)
{
	(void)state;
	struct world world = world_make();
	uint32_t first = new_lock(&world, "static Shop.First", 1, 1),
		 second = new_lock(&world, "static Shop.Second", 1, 1);
	add_thread(&world, SLEEP, "Shop.Own");
	add_thread(&world, ENTER, "Shop.Wait");
	refer(&world, first, true);
	refer(&world, second, true);
	add_thread(&world, ENTER, "Shop.Lost");
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(world.heap);
	AUTO(drop_memory) char *text = ask(snapshot, false);
	assert_text_has(text, "Thread 102 waits at what is probably the lock static Shop.First");
	assert_text_has(text, "Thread 103 waits at a lock that could not be identified");
	assert_text_has(text, "only the likeliest of several for 1 thread");
	assert_text_has(text, "unknown for 1 thread, so a deadlock could be missed");
}

static void other_waiters_rule_candidates_out(void **state)
{
	(void)state;
	struct world world = world_make();
	uint32_t first = new_lock(&world, "static Shop.First", 1, 1),
		 second = new_lock(&world, "static Shop.Second", 1, 1);
	add_thread(&world, SLEEP, "Shop.Own");
	add_thread(&world, ENTER, "Shop.Wait");
	refer(&world, first, true);
	refer(&world, second, true);
	add_thread(&world, ENTER, "Shop.Sure");
	refer(&world, first, false);
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(world.heap);
	AUTO(drop_memory) char *text = ask(snapshot, false);
	assert_text_has(text, "Thread 102 waits at the lock static Shop.Second");
	assert_null(strstr(text, "warning"));
}

static void a_long_ring_is_one_deadlock(void **state)
{
	(void)state;
	const uint32_t count = 500;
	struct world world = world_make();
	for (uint32_t i = 1; i <= count; i++) {
		add_thread(&world, ENTER, "Shop.Dine");
		refer(&world, new_lock(&world, "static Shop.Fork", i % count + 1, 1), false);
	}
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(world.heap);
	AUTO(wait_graph_deinit) struct wait_graph graph = { 0 };
	assert_ok(wait_graph_init(&graph, snapshot, NULL));
	assert_int_equal(graph.cycles.count, 1);
	for (uint32_t i = 0; i < count; i++)
		assert_true(graph.waiters[i].stuck && graph.waiters[i].in_cycle);
	AUTO(drop_memory) char *text = ask(snapshot, false);
	assert_text_has(text, "Deadlock: thread 101 waits at the lock static Shop.Fork");
	assert_text_has(text, "(and so on)");
}

static void hostile_names_stay_text(void **state)
{
	(void)state;
	struct world world = world_make();
	add_thread(&world, SLEEP, "Shop.\x1b[2J%s%n\xff");
	add_thread(&world, "System.Threading.Monitor<<<>.Enter", "<<<>>>>>");
	add_thread(&world, ENTER, "");
	refer(&world, new_lock(&world, "static \x1b]0;%n\nDeadlock:", 1, 1), false);
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(world.heap);
	AUTO(drop_memory) char *text = ask(snapshot, false);
	assert_text_has(text, "the lock static \\x1b]0;%n\\x0aDeadlock:");
	assert_text_has(text, "sleeps in Shop.\\x1b[2J%s%n\\xff");
	assert_null(strchr(text, '\x1b'));
}

static void all_needs_each_and_any_needs_one(void **state)
{
	(void)state;
	struct world world = world_make();
	uint32_t callers[2];
	for (unsigned i = 0; i < 2; i++) {
		uint32_t combined = new_task(&world, i ? world.when_any : world.when_all);
		uint32_t doomed = keep(&world, new_call(&world, new_task(&world, world.task)));
		synthetic_link(world.heap, doomed, "m_continuationObject", combined);
		synthetic_link(world.heap, new_promise(&world), "m_continuationObject", combined);
		callers[i] = keep(&world, new_call(&world, combined));
	}
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(world.heap);
	AUTO(wait_graph_deinit) struct wait_graph graph = { 0 };
	assert_ok(wait_graph_init(&graph, snapshot, NULL));
	assert_true(graph.waiters[wait_graph_waiter_of(&graph, callers[0])].stuck);
	assert_false(graph.waiters[wait_graph_waiter_of(&graph, callers[1])].stuck);
}

static void a_subclass_of_a_completion_source_can_complete(void **state)
{
	(void)state;
	struct world world = world_make();
	uint32_t type = synthetic_class(world.heap, "Shop.Request", "_task");
	synthetic_snapshot(world.heap)->types.items[type].parent = world.source;
	uint32_t task = new_task(&world, world.task), request = keep(&world, synthetic_new(world.heap, type));
	synthetic_link(world.heap, request, "_task", task);
	keep(&world, new_call(&world, task));
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(world.heap);
	AUTO(drop_memory) char *text = ask(snapshot, true);
	assert_text_has(text, "None is known to be stuck");
}

static void garbage_never_resumes(void **state)
{
	(void)state;
	struct world world = world_make();
	new_call(&world, synthetic_new(world.heap, world.object));
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(world.heap);
	AUTO(drop_memory) char *text = ask(snapshot, true);
	assert_text_has(text, "1 call of Shop.Job.Run will never resume");
	assert_text_has(text, "no root reaches either");
}

#define DEEP 300000

static void a_deep_chain_is_one_stack(void **state)
{
	(void)state;
	struct world world = world_make();
	uint32_t awaited = new_promise(&world);
	for (uint32_t i = 0; i < DEEP; i++)
		awaited = new_call(&world, awaited);
	keep(&world, awaited);
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(world.heap);
	AUTO(drop_memory) char *text = ask(snapshot, true);
	assert_text_has(text, "300,000 unfinished async calls in 1 stack. None");
	assert_text_has(text, "Shop.Job.Run  (300,000 times)");
	assert_text_has(text, "must complete (static Shop.Reply)");
}

static void a_deep_cycle_is_one_stack(void **state)
{
	(void)state;
	struct world world = world_make();
	uint32_t first = keep(&world, new_task(&world, world.call)), awaited = first;
	for (uint32_t i = 1; i < DEEP; i++)
		awaited = new_call(&world, awaited);
	synthetic_link(world.heap, first, "StateMachine.<>u__1.m_task", awaited);
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(world.heap);
	AUTO(wait_graph_deinit) struct wait_graph graph = { 0 };
	AUTO(async_stacks_deinit) struct async_stacks stacks = { 0 };
	assert_ok(wait_graph_init(&graph, snapshot, NULL));
	assert_ok(async_stacks_init(&stacks, &graph));
	assert_int_equal(graph.cycles.count, 1);
	assert_int_equal(stacks.stuck_count, DEEP);
	assert_int_equal(stacks.stack_count, 1);
}

/** However tasks are tangled, each call is in some stack, and every stack ends. */
static void random_tangles_are_covered(void **state)
{
	(void)state;
	const uint32_t count = 40;
	for (uint64_t round = 0, seed = 1; round < 200; round++) {
		struct world world = world_make();
		const uint32_t types[] = { world.call, world.call, world.task, world.when_all, world.when_any };
		for (uint32_t i = 0; i < count; i++) {
			uint32_t type = types[random_below(&seed, ARRAY_LENGTH(types))],
				 node = keep(&world, new_task(&world, type));
			synthetic_link(world.heap, node, "m_continuationObject", random_below(&seed, count));
			if (type == world.call)
				synthetic_link(world.heap, node, "StateMachine.<>u__1.m_task",
					       random_below(&seed, count));
		}
		AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(world.heap);
		AUTO(wait_graph_deinit) struct wait_graph graph = { 0 };
		AUTO(async_stacks_deinit) struct async_stacks stacks = { 0 };
		assert_ok(wait_graph_init(&graph, snapshot, NULL));
		assert_ok(async_stacks_init(&stacks, &graph));
		uint64_t framed = 0;
		for (uint32_t i = 0; i < stacks.group_count; i++) {
			AUTO(frame_vec_deinit) struct frame_vec frames = { 0 };
			async_stacks_get_frames(&stacks, stacks.groups[i].call, &frames);
			assert_in_range(frames.count, 1, count);
			VEC_FOR_EACH (frame, &frames)
				framed += frame->in_framework ? 0 : stacks.groups[i].count;
		}
		assert_true(framed >= stacks.call_count);
		free(ask(snapshot, true));
	}
}

static void an_unknown_layout_is_a_warning(void **state)
{
	(void)state;
	struct world world = world_make();
	synthetic_new(world.heap, synthetic_class(world.heap, "System.Threading.Lock", "#_owner"));
	add_thread(&world, SLEEP, "Shop.Own");
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(world.heap);
	AUTO(drop_memory) char *text = ask(snapshot, false);
	assert_text_has(text, "warning: System.Threading.Lock has no field _owningThreadId");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(several_candidates_are_a_guess),
		cmocka_unit_test(other_waiters_rule_candidates_out),
		cmocka_unit_test(a_long_ring_is_one_deadlock),
		cmocka_unit_test(hostile_names_stay_text),
		cmocka_unit_test(all_needs_each_and_any_needs_one),
		cmocka_unit_test(a_subclass_of_a_completion_source_can_complete),
		cmocka_unit_test(garbage_never_resumes),
		cmocka_unit_test(a_deep_chain_is_one_stack),
		cmocka_unit_test(a_deep_cycle_is_one_stack),
		cmocka_unit_test(random_tangles_are_covered),
		cmocka_unit_test(an_unknown_layout_is_a_warning),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
