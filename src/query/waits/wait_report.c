#include "query/waits/wait_report.h"

#include "query/waits/stack_tree.h"

#define QUEUE_ROWS_IN_TEXT 3

static void warn_of_unknown_types(const struct wait_story *story, struct answer *answer)
{
	const struct snapshot *snapshot = story->graph->heap.snapshot;
	AUTO(map_deinit) struct map fields = { 0 };
	for (size_t i = 0; i < snapshot->types.count; i++) {
		const char *missing = story->graph->heap.types[i].missing;
		if (missing && snapshot->types.items[i].fields.count && map_add(&fields, (uintptr_t)missing))
			answer_warn(answer, "%s has no field %s in this runtime, so waits for it are not followed",
				    snapshot->types.items[i].name, missing);
	}
}

struct error *wait_report_open(struct wait_graph *graph, struct wait_story *story, const struct subject *subject,
			       struct answer *answer)
{
	if (!wait_story_can_read(subject->snapshot))
		return error_hint(
			error_unsupported("%s has no threads, and no fields to tell async calls by", subject->source),
			"Ask the running process, a core of it, or a file from `heapwhy snapshot`.");
	TRY(wait_graph_init(graph, subject->snapshot, NULL));
	TRY(wait_story_init(story, graph, &answer->strings));
	subject_introduce(subject, answer);
	warn_of_unknown_types(story, answer);
	answer_set(answer, "findings", json_array());
	return NULL;
}

void wait_report_add_fault(const struct wait_story *story, const struct wait_fault *fault, struct answer *answer)
{
	const char *title = string_pool_format(&answer->strings, "%s.", fault->title);
	answer_blank_line(answer);
	answer_line(answer, STYLE_BAD, "%s", title);
	answer_line(answer, STYLE_PLAIN, "  %s", fault->advice);
	json_t *ids = json_array();
	VEC_FOR_EACH (thread, &fault->threads)
		json_array_append_new(ids, json_integer(wait_graph_thread(story->graph, *thread)->id));
	json_t *json = json_pack("{s:s, s:o, s:o, s:o}", "kind", wait_fault_names[fault->kind], "title",
				 json_text(title), "advice", json_text(fault->advice), "thread_ids", ids);
	if (fault->calls)
		json_object_set_new(json, "count", json_integer(fault->calls));
	if (fault->calls || fault->kind == FAULT_STARVATION || fault->kind == FAULT_BLOCKED_POOL) {
		json_object_set_new(json, "frame", fault->frame ? frame_as_json(fault->frame) : json_null());
	} else if (fault->threads.count) {
		json_object_set_new(json, "certain", json_boolean(wait_story_is_certain(story, fault->waiter)));
		json_object_set_new(json, "threads_behind", json_integer(fault->behind));
	}
	json_array_append_new(json_object_get(answer->json, "findings"), json);
}

json_t *wait_object_as_json(const struct wait_story *story, uint32_t waiter)
{
	const struct wait_graph *graph = story->graph;
	const struct snapshot *snapshot = graph->heap.snapshot;
	uint32_t node = wait_story_object(story, waiter);
	if (node == NODE_NONE)
		return NULL;
	const struct waiter *holder = &graph->waiters[wait_story_holder(story, waiter)];
	json_t *owner = holder->next < graph->thread_count ? json_integer(wait_graph_thread(graph, holder->next)->id)
							   : json_null();
	return json_pack("{s:o, s:s, s:o, s:o, s:b}", "type", json_text(snapshot_type_of(snapshot, node)->name),
			 "address", text_address(graph_address(&snapshot->graph, node)).text, "name",
			 json_text(object_names_get(&story->names, node)), "owner_thread", owner, "certain",
			 !holder->doubtful && !graph->waiters[waiter].doubtful);
}

static json_t *pool_as_json(const struct thread_pool *pool, bool has_threads)
{
	json_t *queue = json_array();
	VEC_FOR_EACH (work, &pool->queue)
		json_array_append_new(queue, json_pack("{s:o, s:I}", "name", json_text(work->name), "count",
						       (json_int_t)work->count));
	return json_pack("{s:I, s:I, s:I, s:o, s:o, s:o, s:I, s:o}", "threads", (json_int_t)pool->threads,
			 "min_threads", (json_int_t)pool->least_threads, "max_threads", (json_int_t)pool->most_threads,
			 "idle", has_threads ? json_integer(pool->idle) : json_null(), "blocked",
			 has_threads ? json_integer(pool->blocked) : json_null(), "starved",
			 has_threads ? json_boolean(pool->starved) : json_null(), "queued", (json_int_t)pool->queued,
			 "queue", queue);
}

void wait_report_show_pool(const struct wait_story *story, struct answer *answer)
{
	const struct thread_pool *pool = &story->pool;
	bool has_threads = story->graph->thread_count;
	answer_set(answer, "thread_pool", pool->exists ? pool_as_json(pool, has_threads) : json_null());
	if (!pool->exists)
		return;
	answer_blank_line(answer);
	answer_say(answer, STYLE_PLAIN, "Thread pool: %u thread%s (minimum %u)", pool->threads,
		   text_plural(pool->threads), pool->least_threads);
	if (has_threads)
		answer_say(answer, STYLE_PLAIN, ", %u blocked, %u idle", pool->blocked, pool->idle);
	answer_line(answer, STYLE_PLAIN, "; %s work item%s queued.", text_count(pool->queued).text,
		    text_plural(pool->queued));
	for (size_t i = 0; i < MIN(pool->queue.count, QUEUE_ROWS_IN_TEXT); i++)
		answer_line(answer, STYLE_FAINT, "%7s  %s", text_count(pool->queue.items[i].count).text,
			    pool->queue.items[i].name);
	if (pool->queue.count > QUEUE_ROWS_IN_TEXT)
		answer_line(answer, STYLE_FAINT, "         ... and %zu more kinds (--json shows all)",
			    pool->queue.count - QUEUE_ROWS_IN_TEXT);
}
