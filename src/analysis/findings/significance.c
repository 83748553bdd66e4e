#include "analysis/findings/significance.h"

#define LEAST_BYTES (32 * MIB)
#define PROCESS_FRACTION 4
#define LIMIT_FRACTION 10
#define LATELY (10 * SECOND)

bool memory_matters(const struct inspection *inspection, uint64_t bytes)
{
	const struct moment *now = inspection_now(inspection);
	// A core does not say what was resident.
	uint64_t whole = now->resident_bytes ?: now->live_bytes + now->dead_bytes;
	return bytes >= LEAST_BYTES &&
	       (bytes >= whole / PROCESS_FRACTION || (now->limit_bytes && bytes >= now->limit_bytes / LIMIT_FRACTION));
}

uint64_t lasting_note(const struct inspection *inspection)
{
	const struct history *history = inspection->history;
	uint64_t least = *inspection_notes(inspection, history->count - 1);
	for (unsigned i = history->count / 2; history_window(history) && i < history->count; i++)
		if (inspection_now(inspection)->taken_at - history->moments[i].taken_at <= LATELY)
			least = MIN(least, *inspection_notes(inspection, i));
	return least;
}

struct trend trend_of_note(const struct inspection *inspection)
{
	const struct history *history = inspection->history;
	struct trend trend = { 0 };
	for (unsigned i = 0; history_window(history) && i < history->count; i++) {
		if (!(history->moments[i].has & NEED_LEDGER))
			continue;
		uint64_t bytes = *inspection_notes(inspection, i);
		trend.times[trend.count] = history->moments[i].taken_at;
		trend.held[trend.count++] = (struct tally){ .bytes = bytes, .used = bytes };
	}
	return trend;
}

bool note_keeps_growing(const struct trend *trend)
{
	return trend->count >= TREND_LEAST_SAMPLES && trend_shape_of(trend) >= TREND_STEPS &&
	       trend_growth(trend) >= TREND_LARGE_GROWTH;
}

void finding_make_leak(struct finding *finding, const struct trend *trend)
{
	finding->class = CLASS_LEAK;
	finding->trend = *trend;
	finding->window = trend->times[trend->count - 1] - trend->times[0];
}

static double percent(uint64_t part, uint64_t whole)
{
	return MIN(100 * (double)part / (double)whole, 100);
}

void add_share_as_evidence(struct inspection *inspection, struct finding *finding)
{
	const struct moment *now = inspection_now(inspection);
	if (!now->resident_bytes)
		return;
	uint64_t bytes = finding_bytes(finding);
	const char *of_limit =
		now->limit_bytes && bytes >= now->limit_bytes / LIMIT_FRACTION
			? inspection_text(inspection, ", and %.0f%% of its limit of %s",
					  percent(bytes, now->limit_bytes), text_bytes(now->limit_bytes).text)
			: "";
	inspection_add_evidence(inspection, finding, "That is %.0f%% of the process's %s%s.",
				percent(bytes, now->resident_bytes), text_bytes(now->resident_bytes).text, of_limit);
}
