#include "query/waits/threads.h"

#include "base/hash.h"
#include "model/values.h"
#include "query/waits/stack_tree.h"
#include "query/waits/wait_report.h"

#define MOST_LOCKS 5

/** Threads with the same frames and the same story. */
struct thread_group {
	struct u32_vec threads;
	unsigned urgency;
	const char *description;
};
DEFINE_VEC(thread_group_vec, struct thread_group);

static void thread_groups_deinit(struct thread_group_vec *groups)
{
	VEC_FOR_EACH (group, groups)
		u32_vec_deinit(&group->threads);
	thread_group_vec_deinit(groups);
}

static const char *exception_type(const struct wait_story *story, uint32_t thread)
{
	uint32_t exception = wait_graph_thread(story->graph, thread)->exception;
	return exception == NODE_NONE ? NULL : snapshot_type_of(story->graph->heap.snapshot, exception)->name;
}

static void append_key_text(struct buffer *key, const char *text)
{
	buffer_append(key, text ? text : "", text ? strlen(text) + 1 : 1);
}

static uint64_t group_key(struct wait_story *story, uint32_t thread)
{
	const struct wait_graph *graph = story->graph;
	AUTO(buffer_deinit) struct buffer key = { 0 };
	append_key_text(&key, wait_story_tell(story, thread, TELL_GENERAL));
	append_key_text(&key, exception_type(story, thread));
	append_key_text(&key, graph->threads[thread].inlined.function);
	buffer_append_u8(&key, graph->waiters[thread].stuck);
	// Each request has tasks and events of its own, but two locks are two stories.
	if (activity_is_lock(graph->threads[thread].how.activity))
		buffer_append_u32(&key, graph->waiters[thread].node);
	const struct frame *frames = wait_graph_frames(graph, thread);
	for (uint32_t i = 0; frames && i < wait_graph_thread(graph, thread)->frame_count; i++) {
		append_key_text(&key, frames[i].function);
		buffer_append_u32(&key, frames[i].line);
	}
	return hash_bytes(key.data, key.size);
}

static unsigned urgency_of(const struct wait_graph *graph, uint32_t thread)
{
	const struct waiter *waiter = &graph->waiters[thread];
	if (waiter->stuck)
		return 3;
	if (waiter->first_in != WAIT_NONE || waiter->first_out != WAIT_NONE ||
	    wait_graph_thread(graph, thread)->exception != NODE_NONE)
		return 2;
	return graph->threads[thread].how.activity != ACTIVITY_IDLE;
}

static int compare_groups(const void *left, const void *right)
{
	const struct thread_group *a = left, *b = right;
	if (a->urgency != b->urgency)
		return COMPARE(b->urgency, a->urgency);
	if (a->threads.count != b->threads.count)
		return COMPARE(b->threads.count, a->threads.count);
	return COMPARE(a->threads.items[0], b->threads.items[0]);
}

/** The details are told if they are the same for all threads with that story, in whatever group. */
static void describe_groups(struct wait_story *story, struct thread_group_vec *groups)
{
	AUTO(map_deinit) struct map first_threads = { 0 }, varied = { 0 }; // by the general story
	for (uint32_t thread = 0; thread < story->graph->thread_count; thread++) {
		uintptr_t general = (uintptr_t)wait_story_tell(story, thread, TELL_GENERAL);
		uint32_t *first = map_entry(&first_threads, general);
		*first = MIN(*first, thread);
		if (wait_story_tell(story, *first, 0) != wait_story_tell(story, thread, 0))
			map_add(&varied, general);
	}
	VEC_FOR_EACH (group, groups) {
		group->description = wait_story_tell(story, group->threads.items[0], TELL_GENERAL);
		if (map_get(&varied, (uintptr_t)group->description) == MAP_ABSENT)
			group->description = wait_story_tell(story, group->threads.items[0], 0);
	}
}

static void group_threads(struct wait_story *story, struct thread_group_vec *groups)
{
	AUTO(map_deinit) struct map by_key = { 0 };
	for (uint32_t thread = 0; thread < story->graph->thread_count; thread++) {
		uint32_t *index = map_entry(&by_key, group_key(story, thread));
		if (*index == MAP_ABSENT) {
			*index = (uint32_t)groups->count;
			thread_group_vec_push(groups, (struct thread_group){ 0 });
		}
		u32_vec_push(&groups->items[*index].threads, thread);
	}
	VEC_FOR_EACH (group, groups) {
		VEC_FOR_EACH (thread, &group->threads)
			group->urgency = MAX(group->urgency, urgency_of(story->graph, *thread));
		// A crowd is worth seeing whatever it waits for.
		if (group->urgency == 1 && group->threads.count > 1)
			group->urgency = 2;
	}
	thread_group_vec_sort(groups, compare_groups);
	describe_groups(story, groups);
}

/** What all of @threads wait for. A key that differs between them is null. */
static json_t *common_object(const struct wait_story *story, const struct u32_vec *threads)
{
	static const char *const keys[] = { "address", "name", "owner_thread" };
	json_t *common = wait_object_as_json(story, threads->items[0]);
	for (size_t i = 1; common && i < threads->count; i++) {
		json_t *own = wait_object_as_json(story, threads->items[i]);
		for (size_t k = 0; k < ARRAY_LENGTH(keys); k++)
			if (!json_equal(json_object_get(common, keys[k]), json_object_get(own, keys[k])))
				json_object_set_new(common, keys[k], json_null());
		json_decref(own);
	}
	return common;
}

static void describe_exception(struct wait_story *story, uint32_t thread, bool show_values, struct stack_group *shown)
{
	shown->exception = exception_type(story, thread);
	if (!shown->exception)
		return;
	json_object_set_new(shown->json, "exception", json_text(shown->exception));
	uint32_t message =
		sync_follow(&story->graph->heap, wait_graph_thread(story->graph, thread)->exception, SYNC_TEXT);
	AUTO(buffer_deinit) struct buffer text = { 0 };
	if (!show_values || message == NODE_NONE || !values_read_string(story->graph->heap.snapshot, message, &text))
		return;
	json_object_set_new(shown->json, "exception_message", json_text(buffer_text(&text)));
	shown->exception = string_pool_format(story->strings, "%s: %s", shown->exception, buffer_text(&text));
}

static struct stack_group describe_group(struct wait_story *story, const struct thread_group *group, bool show_values)
{
	uint32_t first = group->threads.items[0];
	struct stack_group shown = {
		.count = group->threads.count,
		.state = wait_story_state(story, first),
		.description = group->description,
		.stuck = story->graph->waiters[first].stuck,
		.json = json_object(),
	};
	const struct thread_wait *wait = &story->graph->threads[first];
	wait_graph_list_frames(story->graph, first, &shown.frames);
	if (shown.frames.count > wait_graph_thread(story->graph, first)->frame_count)
		shown.inlined = (size_t)wait->inlined_at + 1;
	VEC_FOR_EACH (thread, &group->threads)
		u32_vec_push(&shown.thread_ids, wait_graph_thread(story->graph, *thread)->id);
	json_t *object = common_object(story, &group->threads);
	if (object)
		json_object_set_new(shown.json, "waits_for", object);
	describe_exception(story, first, show_values, &shown);
	return shown;
}

static json_t *thread_as_json(const struct wait_story *story, uint32_t index)
{
	const struct managed_thread *thread = wait_graph_thread(story->graph, index);
	const char *role = thread->flags & THREAD_FINALIZER             ? "finalizer"
			   : thread_is_pool_worker(story->graph, index) ? "pool"
									: NULL;
	return json_pack("{s:I, s:I, s:o, s:s?, s:s, s:o*}", "id", (json_int_t)thread->id, "managed_id",
			 (json_int_t)thread->managed_id, "name", json_text(story->graph->threads[index].name), "role",
			 role, "state", wait_story_state(story, index), "waits_for", wait_object_as_json(story, index));
}

static void summarise(struct wait_story *story, struct answer *answer)
{
	static const char *const states[][2] = {
		{ "running", "running" },     { "lock", "at a lock" }, { "task", "waiting for a task" },
		{ "wait", "in other waits" }, { "sleep", "asleep" },   { "native", "in native code" },
		{ "idle", "idle" },
	};
	const struct wait_graph *graph = story->graph;
	answer_say(answer, STYLE_PLAIN, "%s thread%s", text_count(graph->thread_count).text,
		   text_plural(graph->thread_count));
	const char *separator = ":";
	for (size_t i = 0; i < ARRAY_LENGTH(states); i++) {
		uint32_t count = 0;
		for (uint32_t thread = 0; thread < graph->thread_count; thread++)
			count += strcmp(wait_story_state(story, thread), states[i][0]) == 0;
		if (!count)
			continue;
		answer_say(answer, STYLE_PLAIN, "%s %s %s", separator, text_count(count).text, states[i][1]);
		separator = ",";
	}
	answer_line(answer, STYLE_PLAIN, ".");
}

/** A lambda in the initial value of a static has the constructor's name, but the framework calls it. */
static const struct frame *find_static_constructor(const struct wait_graph *graph, uint32_t thread)
{
	const struct frame *frames = wait_graph_frames(graph, thread);
	uint32_t count = wait_graph_thread(graph, thread)->frame_count;
	for (uint32_t i = 0; i < count; i++)
		if (strstr(frames[i].function, "..cctor") &&
		    (i + 1 == count || known_frame_may_initialize(&frames[i + 1])))
			return &frames[i];
	return NULL;
}

/** The runtime holds a lock of its own while a type is initialized. A thread that waits at it looks like any in native
 * code. */
static void warn_of_static_constructors(struct wait_story *story, struct answer *answer)
{
	const struct wait_graph *graph = story->graph;
	uint32_t suspects = 0;
	for (uint32_t thread = 0; thread < graph->thread_count; thread++) {
		const struct frame *innermost = wait_graph_frames(graph, thread);
		suspects += graph->threads[thread].how.activity == ACTIVITY_NATIVE && innermost &&
			    known_frame_may_initialize(innermost);
	}
	for (uint32_t thread = 0; suspects && thread < graph->thread_count; thread++) {
		const struct frame *constructor = find_static_constructor(graph, thread);
		if (constructor && activity_is_blocked(graph->threads[thread].how.activity))
			answer_warn(answer,
				    "%s is blocked within the static constructor %s, which %u thread%s in native code "
				    "may be waiting for, so a deadlock could be missed",
				    wait_story_thread(story, thread), wait_story_place(story, constructor), suspects,
				    text_plural(suspects));
	}
}

static void warn_of_doubts(struct wait_story *story, struct answer *answer)
{
	const struct wait_graph *graph = story->graph;
	uint32_t untied = 0, doubtful = 0;
	for (uint32_t thread = 0; thread < graph->thread_count; thread++) {
		enum thread_activity activity = graph->threads[thread].how.activity;
		untied += (activity_is_lock(activity) || activity == ACTIVITY_TASK || activity == ACTIVITY_JOIN) &&
			  graph->waiters[thread].node == NODE_NONE;
		doubtful += graph->waiters[thread].doubtful;
	}
	if (untied)
		answer_warn(answer,
			    "the lock, task or thread that is waited for is unknown for %u thread%s, so a deadlock "
			    "could be missed",
			    untied, text_plural(untied));
	warn_of_static_constructors(story, answer);
	if (doubtful)
		answer_warn(answer, "the object that is waited for is only the likeliest of several for %u thread%s",
			    doubtful, text_plural(doubtful));
}

/** Tells whether there are any. */
static bool show_faults(struct wait_story *story, struct answer *answer)
{
	AUTO(wait_faults_deinit) struct wait_fault_vec faults = { 0 };
	thread_faults_find(story, &faults);
	size_t locks = 0;
	VEC_FOR_EACH (fault, &faults)
		if (fault->kind != FAULT_CONTENDED_LOCK || ++locks <= MOST_LOCKS)
			wait_report_add_fault(story, fault, answer);
	if (locks > MOST_LOCKS)
		answer_line(answer, STYLE_FAINT, "Threads wait at %zu more lock%s.", locks - MOST_LOCKS,
			    text_plural(locks - MOST_LOCKS));
	return faults.count;
}

/** Tells how many there are. */
static uint32_t show_stuck_calls(struct wait_story *story, struct answer *answer)
{
	uint32_t count = 0;
	for (uint32_t i = story->graph->thread_count; i < story->graph->waiter_count; i++)
		count += story->graph->waiters[i].kind == WAITER_CALL && story->graph->waiters[i].stuck;
	if (!count)
		return 0;
	const struct wait_fault all = {
		.kind = FAULT_NEVER_RESUMES,
		.title = string_pool_format(story->strings, "%s async call%s will never resume", text_count(count).text,
					    text_plural(count)),
		.advice = "--async shows where, and why.",
	};
	wait_report_add_fault(story, &all, answer);
	return count;
}

static struct error *show_groups(struct wait_story *story, const struct threads_question *question,
				 struct answer *answer)
{
	AUTO(thread_groups_deinit) struct thread_group_vec groups = { 0 };
	AUTO(stack_groups_deinit) struct stack_group_vec shown = { 0 };
	group_threads(story, &groups);
	for (size_t i = 0; i < groups.count && (!question->top || i < question->top); i++)
		stack_group_vec_push(&shown, describe_group(story, &groups.items[i], question->show_values));
	const struct stack_tree_options options = { "Threads", groups.count - shown.count, question->all_frames };
	return answer_show_stacks(answer, &shown, &options);
}

struct error *subject_require_threads(const struct subject *subject)
{
	if (subject->snapshot->threads.known)
		return NULL;
	return error_hint(error_unsupported("%s has no threads", subject->source),
			  "Ask the running process, a core of it, or a file from `heapwhy snapshot`.");
}

struct error *query_threads(const struct subject *subject, const struct threads_question *question,
			    struct answer *answer)
{
	TRY(subject_require_threads(subject));
	AUTO(wait_graph_deinit) struct wait_graph graph = { 0 };
	AUTO(wait_story_deinit) struct wait_story story = { 0 };
	TRY(wait_report_open(&graph, &story, subject, answer));
	for (uint32_t thread = 0; thread < story.graph->thread_count; thread++)
		wait_story_prepare(&story, thread);
	TRY(object_names_find(&story.names, &story.graph->heap));

	summarise(&story, answer);
	bool has_faults = show_faults(&story, answer);
	uint32_t stuck_calls = show_stuck_calls(&story, answer);
	answer_set(answer, "stacks_only", json_boolean(question->lacks_heap));
	if (question->lacks_heap)
		answer_line(answer, STYLE_PLAIN, "Without the heap, it cannot be told who waits for whom.");
	else if (!has_faults && !stuck_calls)
		answer_line(answer, STYLE_GOOD, "No deadlock, no thread at a lock, and no starved thread pool.");
	wait_report_show_pool(&story, answer);
	TRY(show_groups(&story, question, answer));
	if (!question->lacks_heap)
		warn_of_doubts(&story, answer);

	json_t *threads = json_array();
	for (uint32_t thread = 0; thread < story.graph->thread_count; thread++)
		json_array_append_new(threads, thread_as_json(&story, thread));
	answer_set(answer, "threads", threads);
	if (stuck_calls || story.graph->calls.count)
		subject_suggest(subject, answer, "threads", "--async", NULL);
	return NULL;
}
