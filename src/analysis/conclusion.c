#include "analysis/conclusion.h"

#include "analysis/activity_diagnosis.h"
#include "analysis/findings/inspection.h"

#define HORIZON (3600 * SECOND)

/** A leak goes on, so it counts for what it will soon have taken. */
static double weight_of(const struct finding *finding)
{
	double growth = (double)finding_growth(finding);
	if (finding->class == CLASS_LEAK && finding->window > 0)
		return growth * MAX((double)HORIZON / (double)finding->window, 1);
	return finding->trend.count > 1 ? growth : (double)finding_bytes(finding);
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

static void settle_verdict(struct diagnosis *diagnosis)
{
	bool leaks = false;
	VEC_FOR_EACH (finding, &diagnosis->findings)
		leaks |= finding->class == CLASS_LEAK;
	// An inspector may have withdrawn the only leak.
	if (leaks)
		diagnosis->verdict = VERDICT_LEAK;
	else if (diagnosis->verdict == VERDICT_LEAK)
		diagnosis->verdict = diagnosis->window >= TREND_LEAST_WINDOW ? VERDICT_NO_LEAK : VERDICT_UNKNOWN;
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
	settle_verdict(diagnosis);
	finding_vec_sort(findings, compare_findings);
	for (; options->top && findings->count > options->top; diagnosis->omitted++)
		finding_deinit(&findings->items[--findings->count]);
}
