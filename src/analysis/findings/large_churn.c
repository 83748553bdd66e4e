// Short-lived objects on the large object heap. Only a full GC frees them, so they make the process run one after
// another.
#include "analysis/findings/gc_load.h"
#include "analysis/findings/site_finding.h"
#include "analysis/findings/waste.h"
#include "analysis/stack_vote.h"

#define LARGE_OBJECT 85000
#define LEAST_GCS 3
// A buffer that doubles from nothing to a large size comes from one site, and its mean size is this much smaller.
#define DOUBLING_SPREAD 8

/** What a site allocated in large objects and did not keep, if its mean size is at least @size. */
static int64_t churn_of(const struct inspection *inspection, const struct gc_load *load, uint32_t site, double size)
{
	struct site_state change = gc_load_of_site(load, site);
	if (inspection->activity->sites.items[site].account != ACCOUNT_MANAGED || change.allocated_count <= 0 ||
	    (double)change.allocated * COUNT_ONE < size * (double)change.allocated_count)
		return 0;
	int64_t kept = inspection->activity->accounts[ACCOUNT_MANAGED].has_lifetimes ? MAX(change.held, 0) : 0;
	return kept < change.allocated / 2 ? change.allocated - kept : 0;
}

struct churn {
	uint32_t stack;
	const char *type;
	double bytes, of_line, line_count;
};

static struct churn find_churn(const struct inspection *inspection, const struct gc_load *load, double size)
{
	const struct activity *activity = inspection->activity;
	AUTO(stack_vote_deinit) struct stack_vote vote = { .profile = activity->stacks };
	for (uint32_t site = 0; site < load->to->sites.count; site++)
		stack_vote_add(&vote, activity->sites.items[site].stack, 0, churn_of(inspection, load, site, size));
	struct churn churn = { .stack = stack_vote_winner(&vote) };
	uint32_t line = stack_own_line(activity->stacks, churn.stack);
	for (uint32_t site = 0; site < load->to->sites.count; site++) {
		const struct site *at = &activity->sites.items[site];
		double bytes = (double)churn_of(inspection, load, site, size);
		churn.bytes += bytes;
		if (bytes <= 0 || (line == FRAME_NONE ? at->stack != churn.stack
						      : stack_own_line(activity->stacks, at->stack) != line))
			continue;
		churn.of_line += bytes;
		churn.line_count += (double)gc_load_of_site(load, site).allocated_count / COUNT_ONE;
		if (at->stack == churn.stack)
			churn.type = at->type;
	}
	return churn;
}

static void conclude(struct inspection *inspection)
{
	struct gc_load load;
	if (!gc_load_measure(inspection->sites, &load) || load.gcs[GCS_FOR_LARGE].count < LEAST_GCS)
		return;
	uint64_t threshold = waste_threshold(inspection);
	struct churn churn = find_churn(inspection, &load, LARGE_OBJECT);
	if (gc_load_per_second(&load, churn.bytes) < threshold)
		churn = find_churn(inspection, &load, (double)LARGE_OBJECT / DOUBLING_SPREAD);
	uint64_t rate = gc_load_per_second(&load, churn.bytes);
	if (rate < threshold)
		return;
	const struct profile *stacks = inspection->activity->stacks;
	uint32_t stack = inspection_copy_stack(inspection, stacks, churn.stack);
	if (waste_line_leaks(inspection, stack))
		return;

	int64_t gcs = load.gcs[GCS_FOR_LARGE].count;
	uint64_t between = (uint64_t)MIN(churn.bytes / (double)gcs, (double)(INT64_MAX / 2));
	struct finding *finding = inspection_report(inspection, "large-churn", CLASS_WASTE, between);
	finding->name = describe_own_frame(&inspection->diagnosis->strings, stacks, churn.stack);
	finding->title = inspection_text(inspection, "%s keeps allocating large %s objects that soon die",
					 finding->name, churn.type);
	finding->advice = "Rent the buffers from ArrayPool<T>.Shared, use one again, or work in pieces below 85,000 "
			  "bytes. Give a collection or stream that grows its capacity at the start.";
	finding->stack = stack;
	inspection_add_evidence(inspection, finding, "It allocates about %s/s, in objects of %s on average.",
				text_bytes(gc_load_per_second(&load, churn.of_line)).text,
				text_bytes((uint64_t)(churn.of_line / MAX(churn.line_count, 1))).text);
	inspection_add_evidence(
		inspection, finding,
		"Large objects began %s GCs in %s, which paused the process for %.0f%% of the time. About "
		"%s of them pile up before each.",
		text_count((uint64_t)gcs).text, text_duration(load.duration).text,
		100 * gc_load_share(&load, GCS_FOR_LARGE), text_bytes(between).text);
	finding_add_text(finding, "type", inspection_text(inspection, "%s", churn.type));
	finding_add_integer(finding, "allocated_bytes_per_second", (int64_t)rate);
	finding_add_truth(finding, "estimated", true);
	gc_load_describe(&load, GCS_FOR_LARGE, finding);
}

const struct inspector large_churn_inspector = {
	.subject = "large-object churn",
	.needs = NEED_ACTIVITY | NEED_ALLOCATIONS,
	.conclude = conclude,
};
