#include "analysis/timeline.h"

#include <math.h>

// Sorting is put off until this many more than the wanted GCs have gathered.
#define SPARE_GCS 1024

const char *timeline_account_line(enum account account)
{
	static const char *const names[ACCOUNT_COUNT] = { "live_managed", "live_malloc", "resident_mmap" };
	return names[account];
}

static void pad_line(struct timeline_line *line, size_t count)
{
	while (line->values.count < count)
		double_vec_push(&line->values, NAN);
}

static uint32_t find_line(struct timeline *timeline, const char *name, const char *unit)
{
	uint32_t index = string_pool_id(&timeline->names, name, strlen(name));
	if (index == timeline->lines.count)
		timeline_line_vec_push(&timeline->lines,
				       (struct timeline_line){ .name = timeline->names.strings.items[index],
							       .unit = string_pool_add(&timeline->units, unit) });
	return index;
}

/** For the last tick. */
static void set_line(struct timeline *timeline, uint32_t index, double value)
{
	struct timeline_line *line = &timeline->lines.items[index];
	pad_line(line, timeline->times.count);
	line->values.items[timeline->times.count - 1] = value;
}

static void set_value(struct timeline *timeline, const char *name, const char *unit, double value)
{
	set_line(timeline, find_line(timeline, name, unit), value);
}

static void take_reading(struct timeline *timeline, const struct activity *activity, const struct reading *reading)
{
	while (timeline->line_of_series.count <= reading->series)
		u32_vec_push(&timeline->line_of_series, MAP_ABSENT);
	const struct series *series = &activity->series.items[reading->series];
	uint32_t *line = &timeline->line_of_series.items[reading->series];
	if (*line == MAP_ABSENT)
		*line = find_line(timeline, series->name, series->unit);
	set_line(timeline, *line, reading->value);
}

static int compare_times(const void *left, const void *right)
{
	const struct mark *a = left, *b = right;
	return COMPARE(a->time, b->time);
}

static int compare_pauses(const void *left, const void *right)
{
	const struct mark *a = left, *b = right;
	return COMPARE(b->duration, a->duration) ?: compare_times(a, b);
}

static void keep_longest_gcs(struct timeline *timeline, size_t spare)
{
	if (!timeline->most_gcs || timeline->gcs.count - MIN(timeline->gcs.count, spare) <= timeline->most_gcs)
		return;
	mark_vec_sort(&timeline->gcs, compare_pauses);
	timeline->gcs.count = timeline->most_gcs;
	timeline->least_kept_pause = timeline->gcs.items[timeline->most_gcs - 1].duration;
}

static void add_mark(struct timeline *timeline, const struct mark *mark)
{
	struct gc_totals *gc = &timeline->gc;
	if (mark->kind == MARK_GC || mark->kind == MARK_BACKGROUND_GC) {
		gc->count++;
		gc->background += mark->kind == MARK_BACKGROUND_GC;
		gc->by_generation[MIN(MAX(mark->value, 0), GC_GENERATIONS - 1)]++;
		gc->pause += (double)mark->duration;
		if (mark->duration >= timeline->least_kept_pause)
			mark_vec_push(&timeline->gcs, *mark);
		keep_longest_gcs(timeline, SPARE_GCS);
	} else if (mark->kind == MARK_LIBRARY_LOADED || mark->kind == MARK_LIBRARY_UNLOADED) {
		mark_vec_push(&timeline->libraries, *mark);
	} else if (mark->kind == MARK_EXIT) {
		timeline->has_exit = true;
		timeline->exit_code = mark->value;
	}
}

static struct error *put(struct tick_sink *sink, const struct activity *activity, const struct tick *tick)
{
	struct timeline *timeline = CONTAINER_OF(sink, struct timeline, sink);
	fate_log_add(&timeline->fate, activity, tick);
	if (tick->is_catch_up || tick_range_place(&timeline->range, tick) != TICK_WITHIN)
		return NULL;
	u64_vec_push(&timeline->times, (uint64_t)tick->time);
	VEC_FOR_EACH (reading, &tick->readings)
		take_reading(timeline, activity, reading);
	for (enum account account = 0; account < ACCOUNT_COUNT; account++)
		if (activity->accounts[account].recorded && activity->accounts[account].has_lifetimes)
			set_value(timeline, timeline_account_line(account), "bytes", (double)tick->held[account]);
	struct gc_totals before = timeline->gc;
	VEC_FOR_EACH (mark, &tick->marks)
		add_mark(timeline, mark);
	if (timeline->gc.count || *activity->process.runtime) {
		set_value(timeline, LINE_GCS, "", (double)(timeline->gc.count - before.count));
		set_value(timeline, LINE_GC_PAUSE, "seconds", (timeline->gc.pause - before.pause) / SECOND);
	}
	return NULL;
}

struct timeline timeline_make(int64_t from, int64_t to, size_t most_gcs)
{
	return (struct timeline){ .sink.put = put,
				  .range = { .from = from, .to = to },
				  .most_gcs = most_gcs,
				  .least_kept_pause = INT64_MIN };
}

void timeline_finish(struct timeline *timeline)
{
	VEC_FOR_EACH (line, &timeline->lines)
		pad_line(line, timeline->times.count);
	keep_longest_gcs(timeline, 0);
	mark_vec_sort(&timeline->gcs, compare_times);
}

void timeline_deinit(struct timeline *timeline)
{
	activity_destroy(TAKE(timeline->activity));
	u64_vec_deinit(&timeline->times);
	u32_vec_deinit(&timeline->line_of_series);
	VEC_FOR_EACH (line, &timeline->lines)
		double_vec_deinit(&line->values);
	timeline_line_vec_deinit(&timeline->lines);
	mark_vec_deinit(&timeline->gcs);
	mark_vec_deinit(&timeline->libraries);
	string_pool_deinit(&timeline->names);
	string_pool_deinit(&timeline->units);
}

const struct timeline_line *timeline_find(const struct timeline *timeline, const char *name)
{
	VEC_FOR_EACH (line, &timeline->lines)
		if (strcmp(line->name, name) == 0)
			return line;
	return NULL;
}

static void group_new_sites(struct site_timeline *sites, const struct activity *activity)
{
	while (sites->group_of.count < activity->sites.count) {
		const struct site *site = &activity->sites.items[sites->group_of.count];
		const char *name = sites->by == SITES_BY_TYPE
					   ? site->type
					   : stack_own_frame(activity->stacks, site->stack)->function;
		if (*u32_vec_push(&sites->group_of, string_pool_id(&sites->names, name, strlen(name))) ==
		    sites->groups.count)
			site_group_vec_push(&sites->groups, (struct site_group){ 0 });
	}
}

static struct site_group *group_of(const struct site_timeline *sites, uint32_t site)
{
	return &sites->groups.items[sites->group_of.items[site]];
}

static void note_highs(struct site_timeline *sites, const struct tick *tick)
{
	if (!sites->has_seen_all)
		VEC_FOR_EACH (group, &sites->groups)
			group->most = MAX(group->most, group->held);
	sites->has_seen_all = true;
	VEC_FOR_EACH (change, &tick->changes) {
		struct site_group *group = group_of(sites, change->site);
		group->most = MAX(group->most, group->held);
	}
}

static void add_chosen(struct site_timeline *sites, const struct tick *tick)
{
	u64_vec_push(&sites->timeline->times, (uint64_t)tick->time);
	if (tick->lacks_changes)
		return;
	int64_t others = sites->held;
	VEC_FOR_EACH (index, &sites->chosen) {
		set_value(sites->timeline, sites->names.strings.items[*index], "bytes",
			  (double)sites->groups.items[*index].held);
		others -= sites->groups.items[*index].held;
	}
	if (sites->has_others)
		set_value(sites->timeline, LINE_OTHERS, "bytes", (double)others);
}

static struct error *put_sites(struct tick_sink *sink, const struct activity *activity, const struct tick *tick)
{
	struct site_timeline *sites = CONTAINER_OF(sink, struct site_timeline, sink);
	group_new_sites(sites, activity);
	VEC_FOR_EACH (change, &tick->changes) {
		if (activity->sites.items[change->site].account != sites->account)
			continue;
		int64_t held = measures_held(sites->account, change->values);
		group_of(sites, change->site)->held += held;
		sites->held += held;
	}
	sites->has_seen_all &= !tick->is_catch_up;
	if (tick->is_catch_up || tick_range_place(&sites->timeline->range, tick) != TICK_WITHIN)
		return NULL;
	if (sites->has_chosen)
		add_chosen(sites, tick);
	else
		note_highs(sites, tick);
	return NULL;
}

struct site_timeline site_timeline_make(struct timeline *timeline, enum account account, enum site_grouping by)
{
	return (struct site_timeline){ .sink.put = put_sites, .timeline = timeline, .account = account, .by = by };
}

static int compare_highs(const void *left, const void *right, void *groups)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	const struct site_group *group = groups;
	return COMPARE(group[b].most, group[a].most) ?: COMPARE(a, b);
}

void site_timeline_choose(struct site_timeline *sites, size_t top)
{
	struct u32_vec *chosen = &sites->chosen;
	VEC_FOR_EACH (group, &sites->groups) {
		if (group->most > 0)
			u32_vec_push(chosen, (uint32_t)(group - sites->groups.items));
		group->held = 0;
	}
	if (chosen->count)
		qsort_r(chosen->items, chosen->count, sizeof(*chosen->items), compare_highs, sites->groups.items);
	sites->has_others = top && chosen->count > top;
	if (sites->has_others)
		chosen->count = top;
	sites->has_chosen = true;
	sites->held = 0;
	struct tick_range *range = &sites->timeline->range;
	*range = (struct tick_range){ .from = range->from, .to = range->to };
}

void site_timeline_deinit(struct site_timeline *sites)
{
	string_pool_deinit(&sites->names);
	site_group_vec_deinit(&sites->groups);
	u32_vec_deinit(&sites->group_of);
	u32_vec_deinit(&sites->chosen);
}
