#include "analysis/history.h"

// Keeps a census small even of a heap, such as a compiler's, where few objects have the same path.
#define MOST_HOLDERS (1 << 19)

static bool is_same_process(const struct process_identity *a, const struct process_identity *b)
{
	// A start time is worked out from the time of boot, which moves when the clock is set.
	bool same_start =
		!a->started_at || !b->started_at || llabs(a->started_at / SECOND - b->started_at / SECOND) <= 2;
	return same_start && a->pid == b->pid;
}

static uint32_t count_threads(const struct snapshot *snapshot)
{
	AUTO(map_deinit) struct map seen = { 0 };
	uint32_t count = 0;
	VEC_FOR_EACH (root, &snapshot->roots)
		count += root->thread_id && map_add(&seen, root->thread_id);
	return count;
}

static struct error *add_heap(struct history *history, struct assigned_heap *heap)
{
	const struct snapshot *snapshot = heap->snapshot;
	struct sample *sample = &history->samples[history->count];
	history->tree.limit = MOST_HOLDERS;
	sample->taken_at = snapshot->taken_at;
	TRY(census_take(&history->tree, heap, NULL, &sample->census));

	uint64_t live_bytes = 0;
	for (uint32_t holder = 0; holder < sample->census.holder_count; holder++)
		live_bytes += sample->census.own[holder].bytes;
	history->moments[history->count] = (struct moment){
		.taken_at = snapshot->taken_at,
		.pause = MAX(snapshot->total_pause, snapshot->pause),
		.stop_count = snapshot->stop_count,
		.thread_count = count_threads(snapshot),
		.live_bytes = live_bytes,
		.dead_bytes = snapshot->object_bytes - MIN(live_bytes, snapshot->object_bytes),
		.resident_bytes = snapshot->resident_bytes,
		.limit_bytes = snapshot->limit_bytes,
		.mode = snapshot->mode,
		.is_unsound = snapshot_is_unsound(snapshot),
	};
	if (history->count) {
		history->mixes_processes |= !is_same_process(&history->process, &snapshot->process);
		history->is_out_of_order |= snapshot->taken_at < sample[-1].taken_at;
	} else {
		origin_baseline_take(&history->baseline, heap);
	}
	history->some_have_fields |= !snapshot->bare;
	history->some_lack_fields |= snapshot->bare;
	history->process = snapshot->process;
	history->process.name = string_pool_add(&history->strings, snapshot->process.name);
	history->process.runtime = string_pool_add(&history->strings, snapshot->process.runtime);
	history->count++;
	return NULL;
}

static void add_ledger(struct moment *moment, const struct assigned_heap *heap, struct ledger *ledger)
{
	const struct memory_map *map = &heap->snapshot->memory;
	ledger_init_marked(ledger, heap->snapshot, heap->spanning.live);
	memcpy(moment->rows, ledger->rows, sizeof(moment->rows));
	memcpy(moment->charges, map->container.charges, sizeof(moment->charges));
	moment->container_used = map->container.used;
	moment->gc_limit = map->gc_limit;
	moment->machine_total = map->resources.machine_total;
	moment->machine_available = map->resources.machine_available;
	moment->descriptor_limit = map->resources.descriptor_limit;
	VEC_FOR_EACH (group, &map->resources.descriptors)
		moment->descriptors += group->count;
}

struct error *history_take_sample(struct history *history, struct assigned_heap *heap, struct ledger *ledger)
{
	TRY(add_heap(history, heap));
	if (heap->snapshot->memory.known)
		add_ledger(&history->moments[history->count - 1], heap, ledger);
	return NULL;
}

int64_t history_window(const struct history *history)
{
	if (!history->count || history->mixes_processes || history->is_out_of_order)
		return 0;
	// The time of a core is that of its file, which copying changes.
	for (unsigned i = 0; i < history->count; i++)
		if (history->moments[i].mode == SNAPSHOT_CORE || history->moments[i].taken_at <= 0)
			return 0;
	return history->moments[history->count - 1].taken_at - history->moments[0].taken_at;
}

void history_deinit(struct history *history)
{
	origin_baseline_deinit(&history->baseline);
	holder_tree_deinit(&history->tree);
	for (unsigned i = 0; i < TREND_MOST_SAMPLES; i++)
		census_deinit(&history->samples[i].census);
	string_pool_deinit(&history->counted_names);
	count_series_vec_deinit(&history->counted);
	string_pool_deinit(&history->strings);
}
