#include "model/activity.h"

const char *account_name(enum account account)
{
	static const char *const names[ACCOUNT_COUNT] = { "managed", "malloc", "mmap" };
	return names[account];
}

struct site_change *site_totals_at(struct site_change_vec *totals, uint32_t site)
{
	while (totals->count <= site)
		site_change_vec_push(totals, (struct site_change){ .site = (uint32_t)totals->count });
	return &totals->items[site];
}

void site_totals_add(struct site_change_vec *totals, const struct site_change *change)
{
	int64_t *values = site_totals_at(totals, change->site)->values;
	for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
		values[measure] += measure_is_of_peak(measure) ? 0 : change->values[measure];
}

void tick_deinit(struct tick *tick)
{
	reading_vec_deinit(&tick->readings);
	mark_vec_deinit(&tick->marks);
	site_change_vec_deinit(&tick->changes);
}

struct activity *activity_create(const struct process_identity *process)
{
	struct activity *activity = xcalloc(1, sizeof(*activity));
	activity->stacks = profile_create((enum cost[]){ COST_LIVE_BYTES }, 0);
	activity->process = *process;
	activity->process.name = string_pool_add(&activity->stacks->strings, process->name);
	activity->process.runtime = string_pool_add(&activity->stacks->strings, process->runtime);
	return activity;
}

void activity_destroy(struct activity *activity)
{
	if (!activity)
		return;
	profile_destroy(activity->stacks);
	site_vec_deinit(&activity->sites);
	series_vec_deinit(&activity->series);
	map_deinit(&activity->site_ids);
	map_deinit(&activity->series_ids);
	free(activity);
}

uint32_t activity_add_site(struct activity *activity, enum account account, uint32_t stack, const char *type)
{
	struct string_pool *strings = &activity->stacks->strings;
	uint32_t type_id = string_pool_id(strings, type, strlen(type));
	uint32_t *id = map_entry(&activity->site_ids, ((uint64_t)type_id * ACCOUNT_COUNT + account) << 32 | stack);
	if (*id == MAP_ABSENT) {
		*id = (uint32_t)activity->sites.count;
		site_vec_push(&activity->sites, (struct site){ account, stack, strings->strings.items[type_id] });
	}
	return *id;
}

uint32_t activity_add_series(struct activity *activity, const char *name, const char *unit)
{
	struct string_pool *strings = &activity->stacks->strings;
	uint32_t *id = map_entry(&activity->series_ids, string_pool_id(strings, name, strlen(name)));
	if (*id == MAP_ABSENT) {
		*id = (uint32_t)activity->series.count;
		series_vec_push(&activity->series,
				(struct series){ string_pool_add(strings, name), string_pool_add(strings, unit) });
	}
	return *id;
}

uint32_t activity_add_named_frame(struct activity *activity, uint32_t caller, const char *name)
{
	const struct frame place = { .function = name, .assembly = "", .in_framework = true };
	return profile_add_stack(activity->stacks, caller, profile_add_frame(activity->stacks, &place, ""));
}

void activity_warn(struct activity *activity, const char *format, ...)
{
	AUTO(drop_memory) char *text = FORMATTED(format);
	VEC_FOR_EACH (warning, &activity->stacks->warnings)
		if (strcmp(*warning, text) == 0)
			return;
	profile_warn(activity->stacks, "%s", text);
}
