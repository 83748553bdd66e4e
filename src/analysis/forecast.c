#include "analysis/forecast.h"

/** Each a second. */
struct rates {
	double memory, objects, descriptors;
};

static bool is_steady(const struct finding *finding)
{
	return finding->window > 0 &&
	       (finding->class == CLASS_LEAK ||
		(finding->class == CLASS_CAUSE && finding->is_steady && finding->window >= TREND_LEAST_WINDOW));
}

static struct rates rates_of(const struct finding *finding)
{
	const struct counted *counted = &finding->counted;
	double seconds = (double)finding->window / SECOND;
	bool are_descriptors = counted->what && known_list_has("sockets descriptors", counted->what);
	bool are_objects = finding->account == ACCOUNT_MANAGED && finding->trend.count;
	return (struct rates){
		(double)finding_growth(finding) / seconds,
		are_objects ? (double)MAX(trend_growth(&finding->trend), 0) / seconds : 0,
		are_descriptors ? ((double)counted->now - (double)counted->before) / seconds : 0,
	};
}

/** Of the gaps in the GC heap, if they grow like a leak. They can take far more than the objects between them. */
static double rate_of_gaps(const struct history *history)
{
	struct trend trend = { .count = history->count };
	for (unsigned i = 0; i < history->count; i++) {
		trend.times[i] = history->moments[i].taken_at;
		trend.held[i].used = history->moments[i].rows[LEDGER_GC_FREE];
	}
	int64_t window = history_window(history);
	return window > 0 && trend_shape_of(&trend) >= TREND_STEPS
		       ? (double)trend_growth(&trend) * SECOND / (double)window
		       : 0;
}

static struct limit reach(enum limit_kind kind, uint64_t size, uint64_t used, double rate)
{
	if (!size || rate <= 0)
		return (struct limit){ 0 };
	return (struct limit){ kind, size, (double)(size - MIN(used, size)) / rate };
}

static struct limit sooner(struct limit a, struct limit b)
{
	return !a.kind || (b.kind && b.seconds < a.seconds) ? b : a;
}

static struct limit reach_memory(const struct diagnosis *diagnosis, const struct moment *last, double rate)
{
	const struct activity_summary *activity = &diagnosis->activity;
	if (!last)
		return reach(LIMIT_CONTAINER, activity->resident_now ? activity->limit : 0, activity->resident_now,
			     rate);
	// The kernel drops the page cache before it kills.
	uint64_t used =
		last->container_used ? last->container_used - last->charges[CHARGE_PAGE_CACHE] : last->resident_bytes;
	struct limit container = reach(LIMIT_CONTAINER, last->limit_bytes, used, rate);
	if (container.kind && (!last->machine_total || last->limit_bytes <= last->machine_total))
		return container;
	uint64_t available = MIN(last->machine_available, last->machine_total);
	return reach(LIMIT_MACHINE, last->machine_total, last->machine_total - available, rate);
}

void diagnosis_forecast(struct diagnosis *diagnosis, const struct history *history)
{
	if (diagnosis->findings.count && diagnosis->findings.items->harm == HARM_KILLED)
		return;
	struct rates all = { 0 };
	bool has_gaps = false;
	VEC_FOR_EACH (finding, &diagnosis->findings) {
		struct rates own = is_steady(finding) ? rates_of(finding) : (struct rates){ 0 };
		all = (struct rates){ all.memory + own.memory, all.objects + own.objects,
				      all.descriptors + own.descriptors };
		has_gaps |= is_steady(finding) && finding->makes_gaps;
	}
	all.memory += has_gaps ? rate_of_gaps(history) : 0;
	const struct moment *last = history->count ? &history->moments[history->count - 1] : NULL;
	VEC_FOR_EACH (finding, &diagnosis->findings) {
		if (!is_steady(finding))
			continue;
		struct rates own = rates_of(finding);
		struct limit *limit = &finding->limit;
		if (own.memory > 0)
			*limit = reach_memory(diagnosis, last, all.memory);
		if (last && own.objects > 0)
			*limit = sooner(*limit, reach(LIMIT_GC, last->gc_limit.bytes, last->live_bytes, all.objects));
		if (last && own.descriptors > 0)
			*limit = sooner(*limit, reach(LIMIT_DESCRIPTORS, last->descriptor_limit, last->descriptors,
						      all.descriptors));
		diagnosis->limit = sooner(diagnosis->limit, *limit);
	}
}
