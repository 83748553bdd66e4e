#include "analysis/findings/counting.h"

#include "analysis/findings/site_finding.h"
#include "analysis/stack_vote.h"

#define CLEAR_GAIN 8
#define MANY_ABANDONED 16
#define MANY_ABANDONED_AT_ONCE 64 // a program may drop some while it starts

static char *key_of(const struct inspection *inspection, const char *name)
{
	return xasprintf("%u %s", inspection->inspector, name);
}

void counting_add(struct inspection *inspection, const char *name, uint64_t count)
{
	struct history *history = inspection->history;
	AUTO(drop_memory) char *key = key_of(inspection, name);
	uint32_t id = string_pool_id(&history->counted_names, key, SIZE_MAX);
	while (id >= history->counted.count)
		count_series_vec_push(&history->counted, (struct count_series){ 0 });
	history->counted.items[id].counts[history->count - 1] += count;
}

struct count_series counting_get(const struct inspection *inspection, const char *name)
{
	struct history *history = inspection->history;
	AUTO(drop_memory) char *key = key_of(inspection, name);
	uint32_t id = string_pool_id(&history->counted_names, key, SIZE_MAX);
	struct count_series series =
		id < history->counted.count ? history->counted.items[id] : (struct count_series){ 0 };
	series.count = history->count;
	return series;
}

struct count_series counting_get_note(const struct inspection *inspection, unsigned index)
{
	struct count_series series = { .count = inspection->history->count };
	for (unsigned i = 0; i < series.count; i++)
		series.counts[i] = inspection_notes(inspection, i)[index];
	return series;
}

bool counting_can_compare(const struct inspection *inspection, unsigned needs)
{
	const struct history *history = inspection->history;
	for (unsigned i = 0; i < history->count; i++)
		if (needs & ~history->moments[i].has)
			return false;
	return !history->mixes_processes && !history->is_out_of_order;
}

bool series_grows(const struct inspection *inspection, const struct count_series *series)
{
	if (series->count < TREND_LEAST_SAMPLES)
		return series_gain(series) >= CLEAR_GAIN;
	int64_t times[TREND_MOST_SAMPLES];
	for (unsigned i = 0; i < series->count; i++)
		times[i] = inspection->history->moments[i].taken_at;
	return trend_count_keeps_rising(times, series->counts, series->count);
}

bool series_keeps_refilling(const struct count_series *series)
{
	if (series->count < TREND_LEAST_SAMPLES)
		return series_now(series) >= MANY_ABANDONED_AT_ONCE;
	uint64_t added = 0, rises = 0;
	for (unsigned i = 1; i < series->count; i++) {
		// After a fall, those that are there were dropped since the GC.
		uint64_t now = series->counts[i], before = series->counts[i - 1];
		added += now < before ? now : now - before;
		rises += now && now != before;
	}
	return 2 * rises > series->count - 1 && added >= (uint64_t)2 * MANY_ABANDONED;
}

struct finding *counting_report(struct inspection *inspection, const char *kind, const char *what,
				const struct count_series *series)
{
	enum finding_class class = series->count < TREND_LEAST_SAMPLES ? CLASS_SUSPECT : CLASS_LEAK;
	struct finding *finding = inspection_report(inspection, kind, class, 0);
	finding->counted = (struct counted){ what, series->counts[0], series_now(series) };
	finding->window = history_window(inspection->history);
	return finding;
}

void counting_add_peak(struct inspection *inspection, struct finding *finding, const struct count_series *series)
{
	uint64_t most = 0;
	for (unsigned i = 0; i < series->count; i++)
		most = MAX(most, series->counts[i]);
	inspection_add_evidence(inspection, finding,
				"%s%s were open with nothing to hold them. Their number grows from one GC to the next.",
				series->count > 1 ? "Up to " : "", text_count(most).text);
	finding_add_integer(finding, "abandoned", (int64_t)most);
}

bool counting_promote(struct inspection *inspection, const char *kind)
{
	bool has_any = false;
	VEC_FOR_EACH (finding, &inspection->diagnosis->observations) {
		if (finding_is(finding, kind) && finding->class == CLASS_SUSPECT)
			finding->class = CLASS_LEAK;
		has_any |= finding_is(finding, kind);
	}
	return has_any;
}

bool object_is_abandoned(const struct inspection *inspection, uint32_t node)
{
	return !bitset_has(inspection->heap->spanning.live, node) ||
	       holder_root_kind(&inspection->history->tree, inspection->heap->holder_of[node]) ==
		       ROOT_FINALIZATION_QUEUE;
}

uint32_t holder_owner_of(const struct holder_tree *tree, uint32_t holder)
{
	while (tree->holders[holder].depth > 1 && (tree->holders[holder].inside || holder_is_element(tree, holder) ||
						   holder_type_of(tree, tree->holders[holder].parent)->is_delegate))
		holder = tree->holders[holder].parent;
	return holder;
}

uint32_t counting_guess_stack(struct inspection *inspection, const char *const *functions, const char *const *others)
{
	const struct activity *activity = inspection->activity;
	if (!activity)
		return STACK_NONE;
	const struct site_history *sites = inspection->sites;
	AUTO(stack_vote_deinit) struct stack_vote vote = { .profile = activity->stacks };
	for (uint32_t index = 0; index < sites->latest.sites.count; index++) {
		uint32_t stack = activity->sites.items[index].stack;
		int64_t lately = site_allocated_lately(sites, index);
		if (lately > 0 && stack_from_own(vote.profile, stack) != STACK_NONE &&
		    stack_has_function(vote.profile, stack, functions))
			stack_vote_add(&vote, stack, !others || !stack_has_function(vote.profile, stack, others),
				       lately);
	}
	return inspection_copy_stack(inspection, activity->stacks, stack_vote_winner(&vote));
}
