#include "analysis/diagnosis.h"

#include "analysis/allocations.h"
#include "analysis/ceiling.h"
#include "analysis/co_holders.h"
#include "analysis/findings/inspection.h"
#include "analysis/sample_values.h"
#include "base/big_array.h"
#include "base/bitset.h"

// Keeps a census small even of a heap, such as a compiler's, where few objects have the same path.
#define MOST_HOLDERS (1 << 19)
#define MOST_STALE_COPIES 4
#define IN_STEP_WITHIN 16 // two counts are in step if they differ by this part at most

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

static struct error *add_ledger(struct moment *moment, const struct snapshot *snapshot, struct ledger *ledger)
{
	const struct memory_map *map = &snapshot->memory;
	TRY(ledger_init(ledger, snapshot));
	memcpy(moment->rows, ledger->rows, sizeof(moment->rows));
	memcpy(moment->charges, map->container.charges, sizeof(moment->charges));
	moment->container_used = map->container.used;
	moment->gc_limit = map->gc_limit;
	moment->machine_total = map->resources.machine_total;
	moment->machine_available = map->resources.machine_available;
	moment->descriptor_limit = map->resources.descriptor_limit;
	VEC_FOR_EACH (group, &map->resources.descriptors)
		moment->descriptors += group->count;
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

/** Turns growers into findings, of which one may have several holders. */
struct inquiry {
	struct growth growth;
	const struct census *last;
	struct co_holder_vec co_holders;
	bool *is_reported; // by grower
	struct suspect_vec suspects;
};

static void inquiry_deinit(struct inquiry *inquiry)
{
	growth_deinit(&inquiry->growth);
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

/** Either end of a chain holds all of it. */
static struct hold join_ends(const struct holder_tree *tree, struct hold *lead, struct hold other)
{
	if (tree->holders[lead->subject].type == tree->holders[other.subject].type) {
		other.count = lead->count += other.count;
		other.bytes = lead->bytes += other.bytes;
	}
	return other;
}

/** If @other grows too, that is the same leak: the two share its objects between them. */
static struct hold join(struct inquiry *inquiry, const struct co_holder *other, struct suspect *suspect)
{
	const struct growth *growth = &inquiry->growth;
	uint32_t index = other->site < growth->holder_count ? growth->grower_of[other->site] : GROWER_NONE;
	if (index != GROWER_NONE && growth->growers.items[index].holder == other->site &&
	    !inquiry->is_reported[index]) {
		inquiry->is_reported[index] = true;
		const struct grower *grower = &growth->growers.items[index];
		for (unsigned i = 0; i < suspect->trend.count; i++)
			tally_add(&suspect->trend.held[i], &grower->trend.held[i]);
		suspect->is_undecided |= grower->is_undecided;
		if (other->is_other_end)
			return join_ends(growth->tree, suspect->holds.items, hold_of(inquiry, grower));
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
		// A word on a running thread's stack may be stale, and so is no place to mend.
		if (holder_is_users(tree, hold->holder) && holder_root_kind(tree, hold->holder) != ROOT_CONSERVATIVE) {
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
	const struct grower_vec *growers = &inquiry->growth.growers;
	size_t next = 0;
	for (uint32_t i = 0; i < growers->count; i++) {
		if (inquiry->is_reported[i])
			continue;
		inquiry->is_reported[i] = true;
		struct suspect suspect = { .trend = growers->items[i].trend,
					   .is_undecided = growers->items[i].is_undecided };
		hold_vec_push(&suspect.holds, hold_of(inquiry, &growers->items[i]));
		for (; next < inquiry->co_holders.count && inquiry->co_holders.items[next].grower <= i; next++) {
			const struct co_holder *other = &inquiry->co_holders.items[next];
			// The other end may have been reported with a holder that shares its objects.
			if (other->grower == i &&
			    !(other->is_other_end && inquiry->is_reported[inquiry->growth.grower_of[other->site]]))
				hold_vec_push(&suspect.holds, join(inquiry, other, &suspect));
		}
		lead_with_users(inquiry->growth.tree, &suspect.holds);
		suspect_vec_push(&inquiry->suspects, suspect);
	}
	suspect_vec_sort(&inquiry->suspects, compare_suspects);
}

static bool is_on_a_stack(const struct holder_tree *tree, uint32_t holder)
{
	enum root_kind kind = holder_root_kind(tree, holder);
	return kind == ROOT_LOCAL || kind == ROOT_CONSERVATIVE;
}

/** Code that replaces a string or array by a longer one leaves the old one in a temporary, which seems to grow too. */
static bool is_stale_copy(const struct inquiry *inquiry, const struct hold *hold, const struct growth *originals)
{
	const struct holder_tree *tree = inquiry->growth.tree;
	if (tree->holders[hold->subject].depth != 1 || !is_on_a_stack(tree, hold->subject) ||
	    holder_type_of(tree, hold->subject)->shape == SHAPE_OBJECT || hold->count > MOST_STALE_COPIES)
		return false;
	VEC_FOR_EACH (grower, &originals->growers) {
		struct hold original = hold_of(inquiry, grower);
		if (tree->holders[original.subject].type == tree->holders[hold->subject].type &&
		    !is_on_a_stack(tree, original.subject) && original.count &&
		    hold->bytes <= hold->count * (original.bytes / original.count) * 5 / 4)
			return true;
	}
	return false;
}

static void drop_stale_copies(struct inquiry *inquiry, const struct growth *originals)
{
	size_t kept = 0;
	VEC_FOR_EACH (suspect, &inquiry->suspects) {
		if (is_stale_copy(inquiry, suspect->holds.items, originals))
			hold_vec_deinit(&suspect->holds);
		else
			inquiry->suspects.items[kept++] = *suspect;
	}
	inquiry->suspects.count = kept;
}

static int64_t objects_gained(const struct history *history, uint32_t holder)
{
	return (int64_t)(census_count_of(&history->samples[history->count - 1].census, holder) -
			 census_count_of(&history->samples[0].census, holder));
}

/** Whether its subjects gained about @count, or else the table's own nodes: the items may have another holder. */
static bool keeps_step(const struct history *history, const struct hold *table, int64_t count)
{
	const struct holder *holders = history->tree.holders;
	for (uint32_t at = table->subject; at != HOLDER_NONE && at >= table->holder; at = holders[at].parent)
		if ((at == table->subject || holders[at].inside) &&
		    llabs(objects_gained(history, at) - count) <= count / IN_STEP_WITHIN)
			return true;
	return false;
}

/** One call on a library's object may add an entry to several of its tables, none of which the user can mend. */
static bool is_another_table(const struct history *history, const struct suspect *lead, const struct suspect *other)
{
	const struct holder_tree *tree = &history->tree;
	const struct hold *a = lead->holds.items, *b = other->holds.items;
	uint32_t field = holder_find_users_field(tree, b->holder);
	if (field == b->holder || field != holder_find_users_field(tree, a->holder) ||
	    holder_root_of(tree, a->holder) != holder_root_of(tree, b->holder) ||
	    holder_type_of(tree, b->subject)->rank == RANK_USER)
		return false;
	int64_t gained = objects_gained(history, a->subject);
	return gained >= TREND_MANY_ITEMS && keeps_step(history, b, gained);
}

static void join_tables(struct inquiry *inquiry, const struct history *history)
{
	struct suspect_vec *suspects = &inquiry->suspects;
	size_t kept = 0;
	VEC_FOR_EACH (suspect, suspects) {
		struct suspect other = *suspect, *lead = suspects->items;
		for (; lead < suspects->items + kept && !is_another_table(history, lead, &other); lead++) {
			if (is_another_table(history, &other, lead)) {
				other = *lead;
				*lead = *suspect;
				break;
			}
		}
		if (lead == suspects->items + kept) {
			suspects->items[kept++] = other;
			continue;
		}
		for (unsigned i = 0; i < other.trend.count; i++)
			tally_add(&lead->trend.held[i], &other.trend.held[i]);
		hold_vec_deinit(&other.holds);
	}
	suspects->count = kept;
	suspect_vec_sort(suspects, compare_suspects);
}

static struct error *inquire(struct inquiry *inquiry, struct history *history, const struct assigned_heap *heap,
			     enum growth_test test, const struct growth *explained)
{
	struct growth *growth = &inquiry->growth;
	inquiry->last = &history->samples[history->count - 1].census;
	TRY(growth_find(growth, &history->tree, history->samples, history->count, test, explained));
	if (!growth->growers.count)
		return NULL;
	inquiry->is_reported = xcalloc(growth->growers.count, sizeof(bool));
	TRY(co_holders_find(&history->tree, growth, heap, inquiry->last, &inquiry->co_holders));
	list_suspects(inquiry);
	if (test != GROWTH_SIZE)
		drop_stale_copies(inquiry, growth);
	if (test == GROWTH_STEADY)
		join_tables(inquiry, history);
	if (explained)
		drop_stale_copies(inquiry, explained);
	return NULL;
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

/** Writes the findings of a diagnosis. */
struct report {
	struct history *history;
	struct assigned_heap *heap;
	const struct diagnosis_options *options;
	struct diagnosis *diagnosis;
};

/** Those that will stop of themselves must not take the place of a leak among the @top. */
static size_t count_shown(const struct evidence *evidence, const struct suspect_vec *suspects, size_t top)
{
	if (!top || suspects->count <= top)
		return suspects->count;
	size_t shown = 0;
	for (size_t left = top; left && shown < suspects->count; shown++)
		left -= !ceiling_is_harmless(evidence, &suspects->items[shown]);
	return shown;
}

static struct error *explain(const struct report *report, const struct inquiry *inquiry, enum growth_test test,
			     bool as_other_growth)
{
	const struct suspect *suspects = inquiry->suspects.items;
	struct history *history = report->history;
	struct diagnosis *diagnosis = report->diagnosis;
	struct evidence evidence = {
		.growth = &inquiry->growth,
		.heap = report->heap,
		.test = test,
		.first = &history->samples[0].census,
		.last = inquiry->last,
		.threads_before = history->moments[0].thread_count,
		.threads_now = history->moments[history->count - 1].thread_count,
		.baseline = &history->baseline,
		.strings = &diagnosis->strings,
	};
	size_t shown = count_shown(&evidence, &inquiry->suspects, report->options->top);
	*(as_other_growth ? &diagnosis->others_omitted : &diagnosis->omitted) = inquiry->suspects.count - shown;
	if (!shown)
		return NULL;
	TRY(retrace(&history->tree, report->heap, suspects, shown));
	AUTO(stack_copier_deinit)
	struct stack_copier copier = { .from = report->heap->snapshot->origins.stacks,
				       .to = diagnosis_stacks(diagnosis) };
	for (size_t i = 0; i < shown; i++) {
		struct finding finding = finding_explain(&evidence, &suspects[i]);
		finding.class = test == GROWTH_STEADY ? CLASS_LEAK : CLASS_SUSPECT;
		finding.window = diagnosis->window;
		// Its trend begins from nothing, which is no growth.
		if (test == GROWTH_SIZE)
			finding.trend =
				(struct trend){ .count = 1, .held = { finding.trend.held[finding.trend.count - 1] } };
		finding.stack = stack_copier_copy(&copier, origin_stack_of(&evidence, &suspects[i]));
		if (report->options->shows_values)
			sample_values(&evidence, &suspects[i], &finding.values);
		ceiling_note(&evidence, &suspects[i], &finding);
		finding.is_undecided |= finding.doubt != NULL;
		finding_vec_push(as_other_growth || finding.doubt ? &diagnosis->other_growth : &diagnosis->findings,
				 finding);
	}
	return NULL;
}

static int compare_undecided_first(const void *left, const void *right)
{
	const struct suspect *a = left, *b = right;
	return a->is_undecided != b->is_undecided ? COMPARE(b->is_undecided, a->is_undecided) : compare_suspects(a, b);
}

/** The verdict when nothing grew like a leak. @net has what grew in other ways. */
static struct error *judge_other_growth(const struct report *report, struct inquiry *net)
{
	struct diagnosis *diagnosis = report->diagnosis;
	suspect_vec_sort(&net->suspects, compare_undecided_first);
	if (diagnosis->window < TREND_LEAST_WINDOW)
		return explain(report, net, GROWTH_NET, false);

	diagnosis->verdict = VERDICT_NO_LEAK;
	diagnosis->largest_fall = net->growth.largest_fall;
	if (diagnosis->largest_fall) {
		AUTO(buffer_deinit) struct buffer name = { 0 };
		holder_append_name(net->growth.tree, net->growth.noisiest, &name);
		diagnosis->noisiest = string_pool_add(&diagnosis->strings, buffer_text(&name));
	}
	return explain(report, net, GROWTH_NET, true);
}

static struct error *diagnose(const struct report *report)
{
	struct history *history = report->history;
	struct diagnosis *diagnosis = report->diagnosis;
	AUTO(inquiry_deinit) struct inquiry leaks = { 0 };
	AUTO(inquiry_deinit) struct inquiry net = { 0 };
	diagnosis->window = history_window(history);
	diagnosis->test = history->count > 1 ? GROWTH_NET : GROWTH_SIZE;
	if (history->count < TREND_LEAST_SAMPLES || history->mixes_processes || history->is_out_of_order) {
		TRY(inquire(&net, history, report->heap, diagnosis->test, NULL));
		return explain(report, &net, diagnosis->test, false);
	}
	TRY(inquire(&leaks, history, report->heap, GROWTH_STEADY, NULL));
	TRY(inquire(&net, history, report->heap, GROWTH_NET, &leaks.growth));
	TRY(explain(report, &leaks, GROWTH_STEADY, false));
	if (!diagnosis->findings.count)
		return judge_other_growth(report, &net);
	diagnosis->verdict = VERDICT_LEAK;
	diagnosis->test = GROWTH_STEADY;
	return explain(report, &net, GROWTH_NET, true);
}

struct error *history_add(struct history *history, const struct snapshot *snapshot, enum snapshot_place place,
			  const struct diagnosis_options *options, struct diagnosis *diagnosis)
{
	AUTO(assigned_heap_deinit) struct assigned_heap heap = { 0 };
	AUTO(ledger_deinit) struct ledger ledger = { 0 };
	TRY(assigned_heap_init(&heap, snapshot));
	TRY(add_heap(history, &heap));
	if (snapshot->memory.known)
		TRY(add_ledger(&history->moments[history->count - 1], snapshot, &ledger));
	AUTO(inspection_deinit)
	struct inspection inspection = {
		.history = history,
		.diagnosis = diagnosis,
		.shows_values = options->shows_values,
		.snapshot = snapshot,
		.heap = &heap,
		.census = &history->samples[history->count - 1].census,
		.ledger = snapshot->memory.known ? &ledger : NULL,
	};
	TRY(inspection_measure(&inspection));
	if (place == PLACE_NOT_LAST)
		return NULL;
	diagnosis_deinit(diagnosis);
	TRY(diagnose(&(struct report){ history, &heap, options, diagnosis }));
	TRY(inspection_inspect(&inspection, place == PLACE_LAST));
	return options->visit ? options->visit(options->context, &inspection) : NULL;
}

struct profile *diagnosis_stacks(struct diagnosis *diagnosis)
{
	return diagnosis->stacks = diagnosis->stacks ?: profile_create((enum cost[]){ COST_LIVE_BYTES }, 0);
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

void diagnosis_deinit(struct diagnosis *diagnosis)
{
	struct finding_vec *lists[] = { &diagnosis->findings, &diagnosis->other_growth, &diagnosis->observations };
	for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
		VEC_FOR_EACH (finding, lists[i])
			finding_deinit(finding);
		finding_vec_deinit(lists[i]);
	}
	unavailable_vec_deinit(&diagnosis->unavailable);
	profile_destroy(diagnosis->stacks);
	string_pool_deinit(&diagnosis->strings);
	*diagnosis = (struct diagnosis){ 0 };
}
