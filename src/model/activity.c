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

static enum series_kind kind_of_series(const char *name)
{
	static const char *const names[READING_KIND_COUNT] = {
		[READING_RESIDENT] = SERIES_RESIDENT,
		[READING_ANONYMOUS] = SERIES_ANONYMOUS,
		[READING_CONTAINER] = SERIES_CONTAINER,
		[READING_LIMIT] = SERIES_LIMIT,
		[READING_CONTAINER_OTHERS] = SERIES_CONTAINER_OTHERS,
		[READING_CONTAINER_CACHE] = SERIES_CONTAINER_CACHE,
		[READING_CONTAINER_TMPFS] = SERIES_CONTAINER_TMPFS,
		[READING_CONTAINER_KERNEL] = SERIES_CONTAINER_KERNEL,
		[READING_CONTAINER_SOCKETS] = SERIES_CONTAINER_SOCKETS,
		[READING_HEAP] = SERIES_HEAP,
		[READING_HEAP_COMMITTED] = SERIES_HEAP_COMMITTED,
		[READING_HEAP_LIMIT] = SERIES_HEAP_LIMIT,
		[READING_THREADS] = SERIES_THREADS,
		[READING_DESCRIPTORS] = SERIES_DESCRIPTORS,
		[READING_SOCKETS] = SERIES_SOCKETS,
		[READING_ASSEMBLIES] = SERIES_ASSEMBLIES,
	};
	for (enum series_kind kind = READING_OTHER + 1; kind < READING_KIND_COUNT; kind++)
		if (strcmp(name, names[kind]) == 0)
			return kind;
	return READING_OTHER;
}

uint32_t activity_add_series(struct activity *activity, const char *name, const char *unit)
{
	struct string_pool *strings = &activity->stacks->strings;
	uint32_t *id = map_entry(&activity->series_ids, string_pool_id(strings, name, strlen(name)));
	if (*id == MAP_ABSENT) {
		*id = (uint32_t)activity->series.count;
		series_vec_push(&activity->series,
				(struct series){ string_pool_add(strings, name), string_pool_add(strings, unit),
						 kind_of_series(name) });
	}
	return *id;
}

void tick_add_reading(struct tick *tick, struct activity *activity, const char *name, const char *unit, double value)
{
	reading_vec_push(&tick->readings, (struct reading){ activity_add_series(activity, name, unit), value });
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
