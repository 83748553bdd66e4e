#include "analysis/allocation_profile.h"

// In the order that pprof expects of a heap profile.
static const struct {
	enum cost cost;
	enum measure measure; // MEASURE_COUNT for the sum of what is resident
} sources[] = {
	{ COST_ALLOCATED_COUNT, MEASURE_ALLOCATED_COUNT },
	{ COST_ALLOCATED_BYTES, MEASURE_ALLOCATED_BYTES },
	{ COST_LIVE_COUNT, MEASURE_LIVE_COUNT },
	{ COST_LIVE_BYTES, MEASURE_LIVE_BYTES },
	{ COST_PEAK_COUNT, MEASURE_PEAK_COUNT },
	{ COST_PEAK_BYTES, MEASURE_PEAK_BYTES },
	{ COST_TEMPORARY_COUNT, MEASURE_TEMPORARY_COUNT },
	{ COST_PRIVATE_DIRTY, MEASURE_PRIVATE_DIRTY },
	{ COST_PRIVATE_CLEAN, MEASURE_PRIVATE_CLEAN },
	{ COST_SHARED, MEASURE_SHARED },
	{ COST_RESIDENT, MEASURE_COUNT },
};

static bool is_known(const struct allocations *allocations, enum account account, enum cost cost)
{
	if (!allocations->has_ticks)
		return cost == COST_LIVE_BYTES || cost == COST_LIVE_COUNT;
	if (cost_is_resident(cost))
		return account == ACCOUNT_MMAP;
	return cost == COST_ALLOCATED_BYTES || cost == COST_ALLOCATED_COUNT ||
	       allocations->activity->accounts[account].has_lifetimes;
}

static void add_site(struct allocations *allocations, uint32_t index)
{
	const struct site *site = &allocations->activity->sites.items[index];
	const int64_t *measures = allocations_of(allocations, index);
	uint64_t values[COST_KIND_COUNT], any = 0;
	for (size_t i = 0, count = 0; i < ARRAY_LENGTH(sources); i++) {
		if (!is_known(allocations, site->account, sources[i].cost))
			continue;
		int64_t value = sources[i].cost == COST_RESIDENT ? measures_held(ACCOUNT_MMAP, measures)
								 : measures[sources[i].measure];
		any |= values[count++] = cost_is_count(sources[i].cost) ? whole_count(value) : MAX(value, 0);
	}
	const struct profile_sample sample = { .stack = site->stack,
					       .thread = PROFILE_NO_THREAD,
					       .type = *site->type ? site->type : NULL };
	if (any)
		profile_add_sample(allocations->activity->stacks, &sample, values);
}

const struct profile *allocation_profile(struct allocations *allocations, enum account account)
{
	const struct activity *activity = allocations->activity;
	struct profile *profile = activity->stacks;
	profile->process_name = activity->process.name;
	profile->pid = activity->process.pid;
	if (__builtin_add_overflow(activity->started_at, allocations->range.start, &profile->started_at))
		profile->started_at = 0;
	profile->duration = allocations->range.end - allocations->range.start;
	for (size_t i = 0; i < ARRAY_LENGTH(sources); i++)
		if (is_known(allocations, account, sources[i].cost))
			profile->costs[profile->cost_count++] = sources[i].cost;
	for (uint32_t site = 0; site < activity->sites.count; site++)
		if (activity->sites.items[site].account == account)
			add_site(allocations, site);
	return profile;
}

enum cost allocation_default_cost(const struct activity *activity, enum account account)
{
	if (account == ACCOUNT_MMAP)
		return COST_RESIDENT;
	return activity->accounts[account].has_lifetimes ? COST_LIVE_BYTES : COST_ALLOCATED_BYTES;
}

double allocation_variance(const struct profile *profile, size_t sample, enum cost cost, uint64_t interval)
{
	bool is_live = cost == COST_LIVE_BYTES, is_peak = cost == COST_PEAK_BYTES || cost == COST_PEAK_COUNT;
	double bytes = (double)profile_value(profile, sample,
					     is_live   ? COST_LIVE_BYTES
					     : is_peak ? COST_PEAK_BYTES
						       : COST_ALLOCATED_BYTES);
	double count = (double)profile_value(profile, sample,
					     is_live   ? COST_LIVE_COUNT
					     : is_peak ? COST_PEAK_COUNT
						       : COST_ALLOCATED_COUNT);
	if (!cost_is_count(cost))
		return sampling_variance(bytes, count, interval);
	// Each sample stands for about as many allocations as fit in an interval.
	return (double)profile_value(profile, sample, cost) * (double)interval * count / MAX(bytes, 1);
}
