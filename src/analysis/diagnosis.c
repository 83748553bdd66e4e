#include "analysis/diagnosis.h"

#include "analysis/ceiling.h"
#include "analysis/findings/inspection.h"
#include "analysis/holder_names.h"
#include "analysis/inquiry.h"
#include "analysis/sample_values.h"
#include "base/big_array.h"
#include "base/bitset.h"

const char *verdict_name(enum verdict verdict)
{
	static const char *const names[] = { "unknown", "leak", "no-leak" };
	return names[verdict];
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

/** The verdict when nothing grew like a leak. @net has what grew in other ways. */
static struct error *judge_other_growth(const struct report *report, struct inquiry *net)
{
	struct diagnosis *diagnosis = report->diagnosis;
	inquiry_put_undecided_first(net);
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
		TRY(inquiry_init(&net, history, report->heap, diagnosis->test, NULL));
		return explain(report, &net, diagnosis->test, false);
	}
	TRY(inquiry_init(&leaks, history, report->heap, GROWTH_STEADY, NULL));
	TRY(inquiry_init(&net, history, report->heap, GROWTH_NET, &leaks.growth));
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
	TRY(history_take_sample(history, &heap, &ledger));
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
