#include "analysis/conclusion.h"

#include "analysis/activity_diagnosis.h"
#include "analysis/findings/inspection.h"
#include "analysis/folding.h"
#include "analysis/forecast.h"

#define HORIZON (3600 * SECOND)
#define BYTES_PER_THING (64 * KIB) // what a thread, descriptor or assembly weighs at least
#define MOST_LOST (2 * SECOND)     // as when the last tick of a recorder that was killed is cut off

/** A leak goes on, so it counts for what it will soon have taken. */
static double weight_of(const struct finding *finding)
{
	double growth = (double)finding_growth(finding);
	const struct counted *counted = &finding->counted;
	if (counted->what)
		growth = MAX(growth, ((double)counted->now - (double)counted->before) * BYTES_PER_THING);
	if (finding->class == CLASS_LEAK && finding->window > 0)
		return growth * MAX((double)HORIZON / (double)finding->window, 1);
	return finding->trend.count > 1 || counted->what ? growth : (double)finding_bytes(finding);
}

static int compare_findings(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;
	return COMPARE(a->class == CLASS_WASTE, b->class == CLASS_WASTE)
		       ?: COMPARE(b->harm, a->harm)
		       ?: COMPARE(a->class == CLASS_SUSPECT, b->class == CLASS_SUSPECT)
		       ?: COMPARE(b->is_undecided, a->is_undecided)
		       ?: COMPARE(weight_of(b), weight_of(a)) ?: strcmp(a->title, b->title);
}

static bool has_warning(const struct activity *activity, const char *words)
{
	VEC_FOR_EACH (warning, &activity->stacks->warnings)
		if (strstr(*warning, words))
			return true;
	return false;
}

/** A recording keeps lost events only as warnings. */
static bool lacks_stacks(const struct inspection *inspection, enum account account)
{
	const struct activity *activity = inspection->activity;
	if (!activity || !activity->accounts[account].recorded)
		return false;
	return inspection->sites->lost > MOST_LOST || has_warning(activity, "later allocations are missing") ||
	       (account == ACCOUNT_MANAGED && has_warning(activity, "allocations are missing"));
}

static bool lacks_heap(const struct history *history)
{
	for (unsigned i = 0; i < history->count; i++)
		if (history->moments[i].is_unsound)
			return true;
	return false;
}

static enum lack find_lack(const struct inspection *inspection, const struct finding *leak)
{
	const struct diagnosis *diagnosis = inspection->diagnosis;
	// Where snapshots are few, the ticks have proved it.
	bool is_by_ticks = inspection->history->count < TREND_LEAST_SAMPLES;
	if (MAX(leak->window, is_by_ticks ? diagnosis->activity.duration : diagnosis->window) < TREND_LEAST_WINDOW)
		return LACK_TIME;
	bool is_by_stacks = leak->trend.count && !leak->counted.what && (is_by_ticks || !leak->holders.count);
	if (is_by_stacks && lacks_stacks(inspection, leak->account))
		return LACK_STACKS;
	return leak->holders.count && lacks_heap(inspection->history) ? LACK_HEAP : LACK_NONE;
}

static void settle_verdict(const struct inspection *inspection)
{
	struct diagnosis *diagnosis = inspection->diagnosis;
	bool leaks = false;
	VEC_FOR_EACH (finding, &diagnosis->findings) {
		enum lack lack = finding->class == CLASS_LEAK ? find_lack(inspection, finding) : LACK_NONE;
		if (lack)
			finding->class = CLASS_SUSPECT;
		diagnosis->lack = diagnosis->lack ?: lack;
		leaks |= finding->class == CLASS_LEAK;
	}
	if (leaks) {
		diagnosis->verdict = VERDICT_LEAK;
		diagnosis->lack = LACK_NONE;
		return;
	}
	// What leaked has become part of a cause.
	bool has_enough = inspection->history->count >= TREND_LEAST_SAMPLES ||
			  (!inspection->history->count && diagnosis->activity.sees_all);
	if (diagnosis->verdict == VERDICT_LEAK)
		diagnosis->verdict =
			has_enough && diagnosis->window >= TREND_LEAST_WINDOW ? VERDICT_NO_LEAK : VERDICT_UNKNOWN;
	if (diagnosis->verdict == VERDICT_NO_LEAK && !diagnosis->lack) {
		bool lacks = lacks_stacks(inspection, ACCOUNT_MALLOC) ||
			     (!inspection->history->count && lacks_stacks(inspection, ACCOUNT_MANAGED));
		diagnosis->lack = lacks ? LACK_STACKS : lacks_heap(inspection->history) ? LACK_HEAP : LACK_NONE;
	}
	if (diagnosis->lack)
		diagnosis->verdict = VERDICT_UNKNOWN;
}

void diagnosis_conclude(struct diagnosis *diagnosis, struct history *history, const struct site_history *sites,
			const struct activity *activity, const struct diagnosis_options *options)
{
	if (activity)
		diagnosis_add_activity(diagnosis, history, sites, activity, options->top);
	AUTO(inspection_deinit)
	struct inspection inspection = {
		.history = history,
		.diagnosis = diagnosis,
		.shows_values = options->shows_values,
		.activity = activity,
		.sites = activity ? sites : NULL,
	};
	inspection_conclude(&inspection);

	struct finding_vec *findings = &diagnosis->findings;
	VEC_FOR_EACH (observation, &diagnosis->observations)
		finding_vec_push(findings, *observation);
	finding_vec_deinit(&diagnosis->observations);
	VEC_FOR_EACH (other, &diagnosis->other_growth)
		other->class = CLASS_SUSPECT;
	// Twice, so that a cause takes the path and stack of its largest effect.
	finding_vec_sort(findings, compare_findings);
	diagnosis_fold(diagnosis, history);
	finding_vec_sort(findings, compare_findings);
	settle_verdict(&inspection);
	diagnosis_forecast(diagnosis, history);
	for (; options->top && findings->count > options->top; diagnosis->omitted++)
		finding_deinit(&findings->items[--findings->count]);
}
