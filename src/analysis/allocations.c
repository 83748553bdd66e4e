#include "analysis/allocations.h"

#include <math.h>

#include "analysis/type_name.h"
#include "base/big_array.h"
#include "base/bitset.h"

#define Z_95 1.96
// The highest x * x / (e^x - 1): the variance for one allocation of x intervals, in intervals squared.
#define MOST_VARIANCE_OF_ONE 0.65

static bool is_flow(enum measure measure)
{
	return measure == MEASURE_ALLOCATED_BYTES || measure == MEASURE_ALLOCATED_COUNT ||
	       measure == MEASURE_TEMPORARY_COUNT;
}

/** Copying every site at each new peak would take too long, so a site saves what it had there when it next changes. */
static int64_t *save_peak(struct allocations *allocations, uint32_t site, enum account account)
{
	int64_t *values = allocations_of(allocations, site);
	while (allocations->peak_numbers.count <= site)
		u64_vec_push(&allocations->peak_numbers, 0);
	if (allocations->peak_numbers.items[site] != allocations->peaks[account].number) {
		allocations->peak_numbers.items[site] = allocations->peaks[account].number;
		values[MEASURE_PEAK_BYTES] = values[MEASURE_LIVE_BYTES];
		values[MEASURE_PEAK_COUNT] = values[MEASURE_LIVE_COUNT];
	}
	return values;
}

/** Before the range, each tick's end is the peak so far: the range begins with it. */
static void find_peaks(struct allocations *allocations, const struct activity *activity, const struct tick *tick,
		       bool is_within, bool is_peak[ACCOUNT_COUNT])
{
	int64_t excess[ACCOUNT_COUNT] = { 0 };
	VEC_FOR_EACH (change, &tick->changes) {
		enum account account = activity->sites.items[change->site].account;
		allocations->peaks[account].live_bytes += change->values[MEASURE_LIVE_BYTES];
		excess[account] += is_within ? change->values[MEASURE_PEAK_BYTES] : 0;
	}
	for (enum account account = 0; account < ACCOUNT_COUNT; account++) {
		struct account_peak *peak = &allocations->peaks[account];
		is_peak[account] = !is_within || peak->live_bytes + excess[account] > peak->bytes;
		if (is_peak[account])
			*peak = (struct account_peak){ peak->live_bytes + excess[account], tick->time, peak->live_bytes,
						       peak->number + 1 };
	}
}

static struct error *put(struct tick_sink *sink, const struct activity *activity, const struct tick *tick)
{
	struct allocations *allocations = CONTAINER_OF(sink, struct allocations, sink);
	enum tick_place place = tick_range_place(&allocations->range, tick);
	if (tick->lacks_changes)
		return NULL;
	if (!allocations->has_changes && tick->is_catch_up)
		allocations->known_from = tick->time;
	allocations->has_changes = true;
	if (place == TICK_AFTER)
		return NULL;
	allocations->known_until = tick->time;

	bool is_within = place == TICK_WITHIN, is_peak[ACCOUNT_COUNT];
	find_peaks(allocations, activity, tick, is_within, is_peak);
	VEC_FOR_EACH (change, &tick->changes) {
		enum account account = activity->sites.items[change->site].account;
		int64_t *values = save_peak(allocations, change->site, account);
		for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
			if (!measure_is_of_peak(measure) && (is_within || !is_flow(measure)))
				values[measure] += change->values[measure];
		if (!is_peak[account])
			continue;
		values[MEASURE_PEAK_BYTES] =
			values[MEASURE_LIVE_BYTES] + is_within * change->values[MEASURE_PEAK_BYTES];
		values[MEASURE_PEAK_COUNT] =
			values[MEASURE_LIVE_COUNT] + is_within * change->values[MEASURE_PEAK_COUNT];
	}
	return NULL;
}

struct allocations allocations_make(int64_t from, int64_t to)
{
	return (struct allocations){ .sink.put = put, .range = { .from = from, .to = to } };
}

void allocations_finish(struct allocations *allocations)
{
	const struct site_vec *sites = &allocations->activity->sites;
	for (uint32_t site = 0; site < sites->count; site++)
		save_peak(allocations, site, sites->items[site].account);
	allocations->has_ticks = true;
	allocations->range.end = allocations->known_until;
	allocations->range.start = MIN(allocations->range.start, allocations->range.end);
}

void allocations_deinit(struct allocations *allocations)
{
	activity_destroy(TAKE(allocations->activity));
	site_change_vec_deinit(&allocations->sites);
	u64_vec_deinit(&allocations->peak_numbers);
}

double sampling_error(double samples)
{
	// The far end of the score interval of a Poisson count, which also holds for a few samples.
	return (Z_95 * Z_95 / 2 + Z_95 * sqrt(samples + Z_95 * Z_95 / 4)) / samples;
}

double sampling_variance(double bytes, double count, uint64_t interval)
{
	return (double)interval * fmin(bytes, MOST_VARIANCE_OF_ONE * fmax(count, 1) * (double)interval);
}

double estimate_error(double estimate, double variance)
{
	return estimate != 0 && variance > 0 ? sampling_error(estimate * estimate / variance) : NAN;
}

/** The live objects of one type that no origin stands for. */
struct remainder {
	int64_t bytes, count, all_bytes;
};

static void add_live(struct allocations *allocations, uint32_t stack, const struct type *type, int64_t bytes,
		     int64_t count)
{
	int64_t *values = allocations_of(allocations,
					 activity_add_site(allocations->activity, ACCOUNT_MANAGED, stack, type->name));
	values[MEASURE_LIVE_BYTES] += bytes;
	values[MEASURE_LIVE_COUNT] += count;
}

static void add_origins(struct allocations *allocations, const struct snapshot *snapshot, const uint64_t *live,
			struct remainder *remainders)
{
	AUTO(stack_copier_deinit)
	struct stack_copier copier = { .from = snapshot->origins.stacks, .to = allocations->activity->stacks };
	VEC_FOR_EACH (origin, &snapshot->origins.list) {
		if (!bitset_has(live, origin->node))
			continue;
		uint64_t size = MAX(snapshot_size_of(snapshot, origin->node), WORD_SIZE);
		int64_t count = (int64_t)((double)origin->bytes / (double)size * COUNT_ONE);
		add_live(allocations, stack_copier_copy(&copier, origin->stack),
			 snapshot_type_of(snapshot, origin->node), (int64_t)origin->bytes, count);
		remainders[snapshot->graph.type[origin->node]].bytes -= (int64_t)origin->bytes;
		remainders[snapshot->graph.type[origin->node]].count -= count;
	}
}

/** Whether it is more than the error of the sample. */
static bool is_untracked(const struct origins *origins, const struct remainder *remainder, bool estimates)
{
	if (remainder->bytes <= 0 || !origins->sample_interval)
		return remainder->bytes > 0;
	double samples = (double)remainder->all_bytes / (double)origins->sample_interval;
	return estimates && !origins->from_start &&
	       (double)remainder->bytes > sampling_error(samples) * (double)remainder->all_bytes;
}

struct error *allocations_use_origins(struct allocations *allocations, const struct snapshot *snapshot,
				      bool estimates_untracked)
{
	const struct origins *origins = &snapshot->origins;
	AUTO(drop_big_array) uint64_t *live = NULL;
	TRY(snapshot_mark_live(snapshot, &live));
	struct activity *activity = allocations->activity =
		allocations->activity ?: activity_create(&snapshot->process);
	activity->accounts[ACCOUNT_MANAGED] = (struct account_facts){
		.recorded = true,
		.has_lifetimes = true,
		.from_start = origins->from_start,
		.is_biased = origins->is_biased,
		.sample_interval = origins->sample_interval,
	};
	allocations->has_origins = true;
	VEC_FOR_EACH (warning, &snapshot->warnings)
		activity_warn(activity, "%s", *warning);
	VEC_FOR_EACH (site, &allocations->sites)
		if (activity->sites.items[site->site].account == ACCOUNT_MANAGED)
			site->values[MEASURE_LIVE_BYTES] = site->values[MEASURE_LIVE_COUNT] = 0;

	AUTO(drop_memory) struct remainder *remainders = xcalloc(snapshot->types.count + 1, sizeof(*remainders));
	for (uint32_t node = 0; node < snapshot->graph.node_count; node++) {
		if (!bitset_has(live, node))
			continue;
		struct remainder *remainder = &remainders[snapshot->graph.type[node]];
		remainder->bytes = remainder->all_bytes += (int64_t)snapshot_size_of(snapshot, node);
		remainder->count += COUNT_ONE;
	}
	add_origins(allocations, snapshot, live, remainders);
	uint32_t untracked = activity_add_named_frame(activity, STACK_NONE, FRAME_UNTRACKED);
	for (size_t type = 0; type < snapshot->types.count; type++)
		if (is_untracked(origins, &remainders[type], estimates_untracked))
			add_live(allocations, untracked, &snapshot->types.items[type], remainders[type].bytes,
				 MAX(remainders[type].count, 0));
	return NULL;
}

static struct error *no_type_matches(const struct activity *activity, const char *pattern, struct error *in_heap)
{
	struct error *error =
		error_not_found("no %sallocation is of a type that matches '%s'",
				activity->accounts[ACCOUNT_MANAGED].sample_interval ? "sampled " : "", pattern);
	if (in_heap->hint && strstr(in_heap->hint, "Did you mean"))
		error = error_hint(error, "%s", in_heap->hint);
	error_destroy(in_heap);
	return error_hint(error, "Leave out --type to see the types. A glob works too: '*Order*'.");
}

struct error *allocations_keep_type(struct allocations *allocations, const char *pattern)
{
	const struct site_vec *sites = &allocations->activity->sites;
	AUTO(drop_snapshot) struct snapshot *names = snapshot_create();
	AUTO(map_deinit) struct map indices = { 0 };
	VEC_FOR_EACH (site, sites) {
		if (site->account != ACCOUNT_MANAGED || map_get(&indices, (uintptr_t)site->type) != MAP_ABSENT)
			continue;
		map_put(&indices, (uintptr_t)site->type, (uint32_t)names->types.count);
		type_vec_push(&names->types, (struct type){ .name = site->type });
	}
	AUTO(drop_memory) bool *matches = NULL;
	struct error *error = type_pattern_select(names, pattern, &matches);
	VEC_FOR_EACH (totals, &allocations->sites) {
		const struct site *site = &sites->items[totals->site];
		if (site->account == ACCOUNT_MANAGED && (error || !matches[map_get(&indices, (uintptr_t)site->type)]))
			memset(totals->values, 0, sizeof(totals->values));
	}
	return error ? no_type_matches(allocations->activity, pattern, error) : NULL;
}
