// A process that its GCs pause for much of the time.
#include "analysis/findings/gc_load.h"
#include "analysis/findings/site_finding.h"
#include "analysis/stack_vote.h"

#define LEAST_GCS 3
#define NEARLY_FULL 0.8 // of the GC's hard limit

static bool is_mostly(const struct gc_load *load, enum gc_class of)
{
	return load->gcs[of].pause > load->gcs[GCS_ALL].pause / 2;
}

static void blame_allocations(struct inspection *inspection, const struct gc_load *load, struct finding *finding)
{
	const struct activity *activity = inspection->activity;
	AUTO(stack_vote_deinit) struct stack_vote vote = { .profile = activity->stacks };
	double total = 0, of_line = 0;
	for (uint32_t site = 0; site < load->to->sites.count; site++)
		if (activity->sites.items[site].account == ACCOUNT_MANAGED)
			stack_vote_add(&vote, activity->sites.items[site].stack, 0,
				       gc_load_of_site(load, site).allocated);
	uint32_t stack = stack_vote_winner(&vote), own = stack_from_own(activity->stacks, stack);
	if (stack == STACK_NONE)
		return;
	uint32_t line = activity->stacks->stacks.items[own == STACK_NONE ? stack : own].frame;
	VEC_FOR_EACH (ballot, &vote.ballots) {
		total += (double)ballot->bytes;
		of_line += ballot->line == line ? (double)ballot->bytes : 0;
	}
	finding->stack = inspection_copy_stack(inspection, activity->stacks, stack);
	finding->stack_heading = "The line that allocates most is at:";
	inspection_add_evidence(inspection, finding, "The process allocates about %s/s, %.0f%% of it in %s.",
				text_bytes(gc_load_per_second(load, total)).text, 100 * of_line / total,
				describe_own_frame(&inspection->diagnosis->strings, activity->stacks, stack));
	finding_add_integer(finding, "allocated_bytes_per_second", (int64_t)gc_load_per_second(load, total));
}

static const char *advise(struct inspection *inspection, const struct gc_load *load, struct finding *finding)
{
	const struct history *history = inspection->history;
	const struct moment *last = history->count ? &history->moments[history->count - 1] : NULL;
	if (last && last->gc_limit.bytes && (double)last->live_bytes >= NEARLY_FULL * (double)last->gc_limit.bytes) {
		inspection_add_evidence(inspection, finding, "Live objects take %s of the %s that the GC may use.",
					text_bytes(last->live_bytes).text, text_bytes(last->gc_limit.bytes).text);
		return "The GC has too little room to work in. Keep less alive, or raise the limit.";
	}
	if (is_mostly(load, GCS_FULL))
		return "Full GCs take most of it. They follow from objects that live for a while and then die, as in a "
		       "cache or a queue that turns over: use those again, or let them die young.";
	return "Allocate less on this path: use objects and buffers again, and keep few of the new ones alive. With "
	       "memory to spare, a larger DOTNET_GCgen0size makes GCs rarer.";
}

static void conclude(struct inspection *inspection)
{
	struct gc_load load;
	if (!gc_load_measure(inspection->sites, &load) || load.gcs[GCS_ALL].count < LEAST_GCS)
		return;
	double least_share = load.duration < TREND_LEAST_WINDOW ? GC_SEVERE_SHARE : GC_NOTABLE_SHARE;
	if (gc_load_share(&load, GCS_ALL) < least_share || !gc_load_is_lasting(&load, inspection->sites))
		return;
	if (is_mostly(&load, GCS_FOR_LARGE) && inspection_find(inspection, "large-churn"))
		return;
	struct finding *finding = inspection_report(inspection, "gc-time", CLASS_WASTE, 0);
	finding->title = inspection_text(inspection, "The GC pauses the process for %.0f%% of the time",
					 100 * gc_load_share(&load, GCS_ALL));
	inspection_add_evidence(inspection, finding, "%s GCs, %s of them full ones, took %s of the last %s.",
				text_count((uint64_t)load.gcs[GCS_ALL].count).text,
				text_count((uint64_t)load.gcs[GCS_FULL].count).text,
				text_duration(load.gcs[GCS_ALL].pause).text, text_duration(load.duration).text);
	gc_load_describe(&load, GCS_ALL, finding);
	finding_add_integer(finding, "induced_gcs", load.gcs[GCS_INDUCED].count);
	if (!is_mostly(&load, GCS_INDUCED)) {
		blame_allocations(inspection, &load, finding);
		finding->advice = advise(inspection, &load, finding);
	} else {
		inspection_add_evidence(inspection, finding, "The program asked for %s of them itself.",
					text_count((uint64_t)load.gcs[GCS_INDUCED].count).text);
		finding->advice = "Remove the calls of GC.Collect(), or of GC.AddMemoryPressure() for memory that soon "
				  "goes: the GC knows when to run.";
	}
	if (finding->stack == STACK_NONE)
		FINDING_SET_NEXT(finding, "timeline");
}

const struct inspector gc_time_inspector = {
	.subject = "time in GC",
	.needs = NEED_ACTIVITY,
	.conclude = conclude,
};
