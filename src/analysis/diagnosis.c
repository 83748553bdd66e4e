#include "analysis/diagnosis.h"

#include "analysis/co_holders.h"
#include "base/big_array.h"
#include "base/bitset.h"

// Keeps a census small even of a heap, such as a compiler's, where few objects have the same path.
#define MOST_HOLDERS (1 << 19)

const char *verdict_name(enum verdict verdict)
{
	static const char *const names[] = { "unknown", "leak", "no-leak" };
	return names[verdict];
}

static bool is_same_process(const struct process_identity *a, const struct process_identity *b)
{
	// A start time is worked out from the time of boot, which moves when the clock is set.
	bool same_start =
		!a->started_at || !b->started_at || llabs(a->started_at / SECOND - b->started_at / SECOND) <= 2;
	return same_start && a->pid == b->pid;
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
		.pause = snapshot->pause,
		.live_bytes = live_bytes,
		.dead_bytes = snapshot->object_bytes - MIN(live_bytes, snapshot->object_bytes),
		.resident_bytes = snapshot->resident_bytes,
		.limit_bytes = snapshot->limit_bytes,
		.mode = snapshot->mode,
	};
	if (history->count) {
		history->mixes_processes |= !is_same_process(&history->process, &snapshot->process);
		history->is_out_of_order |= snapshot->taken_at < sample[-1].taken_at;
	}
	history->process = snapshot->process;
	history->process.name = string_pool_add(&history->strings, snapshot->process.name);
	history->process.runtime = string_pool_add(&history->strings, snapshot->process.runtime);
	history->count++;
	return NULL;
}

struct error *history_add(struct history *history, const struct snapshot *snapshot)
{
	AUTO(assigned_heap_deinit) struct assigned_heap heap = { 0 };
	TRY(assigned_heap_init(&heap, snapshot));
	return add_heap(history, &heap);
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

static struct error *decide(const struct history *history, struct growth *growth, struct diagnosis *diagnosis)
{
	if (history->count >= TREND_LEAST_SAMPLES && !history->mixes_processes && !history->is_out_of_order) {
		diagnosis->test = GROWTH_STEADY;
		TRY(growth_find(growth, &history->tree, history->samples, history->count, diagnosis->test));
		if (growth->growers.count) {
			diagnosis->verdict = VERDICT_LEAK;
			return NULL;
		}
		growth_deinit(growth);
		if (history_window(history) >= TREND_LEAST_WINDOW)
			diagnosis->verdict = VERDICT_NO_LEAK;
	}
	diagnosis->test = history->count > 1 ? GROWTH_NET : GROWTH_SIZE;
	return growth_find(growth, &history->tree, history->samples, history->count, diagnosis->test);
}

/** Turns growers into findings, of which one may have several holders. */
struct inquiry {
	const struct growth *growth;
	const struct census *last;
	struct co_holder_vec co_holders;
	bool *is_reported; // by grower
	struct suspect_vec suspects;
};

static void inquiry_deinit(struct inquiry *inquiry)
{
	co_holder_vec_deinit(&inquiry->co_holders);
	free(inquiry->is_reported);
	VEC_FOR_EACH (suspect, &inquiry->suspects)
		hold_vec_deinit(&suspect->holds);
	suspect_vec_deinit(&inquiry->suspects);
}

static struct hold hold_of(const struct inquiry *inquiry, const struct grower *grower)
{
	const struct tally *subjects = &inquiry->last->own[grower->subject];
	return (struct hold){ grower->holder, grower->subject, subjects->count, subjects->bytes };
}

/** If @other grows too, that is the same leak: the two share its objects between them. */
static struct hold join(struct inquiry *inquiry, const struct co_holder *other, struct trend *trend)
{
	const struct growth *growth = inquiry->growth;
	uint32_t index = other->site < growth->holder_count ? growth->grower_of[other->site] : GROWER_NONE;
	if (index != GROWER_NONE && growth->growers.items[index].holder == other->site &&
	    !inquiry->is_reported[index]) {
		inquiry->is_reported[index] = true;
		const struct grower *grower = &growth->growers.items[index];
		for (unsigned i = 0; i < trend->count; i++)
			tally_add(&trend->held[i], &grower->trend.held[i]);
		// What it has to itself may be only wrappers, such as the nodes of a dictionary.
		if (holder_type_of(growth->tree, grower->subject)->rank >
		    holder_type_of(growth->tree, other->end)->rank)
			return hold_of(inquiry, grower);
	}
	return (struct hold){ other->site, other->end, other->count, other->bytes };
}

static void lead_with_users(const struct holder_tree *tree, struct hold_vec *holds)
{
	VEC_FOR_EACH (hold, holds) {
		if (holder_is_users(tree, hold->holder)) {
			struct hold users = *hold;
			memmove(holds->items + 1, holds->items, (size_t)(hold - holds->items) * sizeof(*hold));
			holds->items[0] = users;
			return;
		}
	}
}

static int compare_suspects(const void *left, const void *right)
{
	const struct suspect *a = left, *b = right;
	int64_t a_growth = trend_growth(&a->trend), b_growth = trend_growth(&b->trend);
	return a_growth != b_growth ? COMPARE(b_growth, a_growth)
				    : COMPARE(a->holds.items[0].holder, b->holds.items[0].holder);
}

static void list_suspects(struct inquiry *inquiry)
{
	const struct grower_vec *growers = &inquiry->growth->growers;
	size_t next = 0;
	for (uint32_t i = 0; i < growers->count; i++) {
		if (inquiry->is_reported[i])
			continue;
		inquiry->is_reported[i] = true;
		struct suspect suspect = { .trend = growers->items[i].trend };
		hold_vec_push(&suspect.holds, hold_of(inquiry, &growers->items[i]));
		for (; next < inquiry->co_holders.count && inquiry->co_holders.items[next].grower <= i; next++)
			if (inquiry->co_holders.items[next].grower == i)
				hold_vec_push(&suspect.holds,
					      join(inquiry, &inquiry->co_holders.items[next], &suspect.trend));
		lead_with_users(inquiry->growth->tree, &suspect.holds);
		suspect_vec_push(&inquiry->suspects, suspect);
	}
	suspect_vec_sort(&inquiry->suspects, compare_suspects);
}

/** Assigns the suspects' objects again, so that their paths show the detours that they take and no others. */
static struct error *retrace(struct holder_tree *tree, struct assigned_heap *heap, const struct suspect *suspects,
			     size_t count)
{
	uint32_t node_count = heap->snapshot->graph.node_count;
	AUTO(drop_big_array) uint64_t *is_shown = NULL;
	AUTO(drop_big_array) uint64_t *wanted = NULL;
	TRY(BIG_ARRAY_CREATE(&is_shown, bitset_words(tree->count)));
	TRY(BIG_ARRAY_CREATE(&wanted, bitset_words(node_count)));
	for (size_t i = 0; i < count; i++) {
		VEC_FOR_EACH (hold, &suspects[i].holds) {
			bitset_add(is_shown, hold->subject);
			// The objects of a co-holder are assigned to another, so its referrers stand for them.
			if (suspects[i].holds.count > 1)
				bitset_add(is_shown, tree->holders[hold->subject].parent);
		}
	}
	for (uint32_t node = 0; node < node_count; node++)
		if (bitset_has(heap->spanning.live, node) && bitset_has(is_shown, heap->holder_of[node]))
			bitset_add(wanted, node);
	return holder_tree_assign(tree, heap->snapshot, &heap->spanning, wanted, heap->holder_of);
}

static struct error *diagnose(struct history *history, struct assigned_heap *heap, size_t top,
			      struct diagnosis *diagnosis)
{
	AUTO(growth_deinit) struct growth growth = { 0 };
	TRY(decide(history, &growth, diagnosis));
	if (!growth.growers.count)
		return NULL;

	AUTO(inquiry_deinit)
	struct inquiry inquiry = {
		.growth = &growth,
		.last = &history->samples[history->count - 1].census,
		.is_reported = xcalloc(growth.growers.count, sizeof(bool)),
	};
	TRY(co_holders_find(&history->tree, &growth, heap, inquiry.last, &inquiry.co_holders));
	list_suspects(&inquiry);
	size_t shown = top ? MIN(top, inquiry.suspects.count) : inquiry.suspects.count;
	diagnosis->omitted = inquiry.suspects.count - shown;
	TRY(retrace(&history->tree, heap, inquiry.suspects.items, shown));

	struct evidence evidence = { &growth, heap, diagnosis->test, &diagnosis->strings };
	for (size_t i = 0; i < shown; i++)
		finding_vec_push(&diagnosis->findings, finding_explain(&evidence, &inquiry.suspects.items[i]));
	return NULL;
}

struct error *history_add_and_diagnose(struct history *history, const struct snapshot *snapshot, size_t top,
				       struct diagnosis *diagnosis)
{
	AUTO(assigned_heap_deinit) struct assigned_heap heap = { 0 };
	TRY(assigned_heap_init(&heap, snapshot));
	TRY(add_heap(history, &heap));
	diagnosis_deinit(diagnosis);
	return diagnose(history, &heap, top, diagnosis);
}

void history_deinit(struct history *history)
{
	holder_tree_deinit(&history->tree);
	for (unsigned i = 0; i < TREND_MOST_SAMPLES; i++)
		census_deinit(&history->samples[i].census);
	string_pool_deinit(&history->strings);
}

void diagnosis_deinit(struct diagnosis *diagnosis)
{
	VEC_FOR_EACH (finding, &diagnosis->findings)
		finding_deinit(finding);
	finding_vec_deinit(&diagnosis->findings);
	string_pool_deinit(&diagnosis->strings);
	*diagnosis = (struct diagnosis){ 0 };
}
