#include "cli/watch_metrics.h"

#include <math.h>

#include "export/prometheus.h"

/** One metric's samples of one process. */
struct line {
	struct prometheus_page *page;
	const struct metric *metric;
	const struct watched *target;
	const struct meter *meter;
};

static void put_part(const struct line *line, const char *key, const char *part, double value)
{
	prometheus_add(line->page, line->metric, &line->target->labels, key, part, value);
}

static void put(const struct line *line, double value)
{
	put_part(line, NULL, NULL, value);
}

static void put_known(const struct line *line, uint64_t value)
{
	if (value)
		put(line, (double)value);
}

static void put_info(const struct line *line)
{
	put_part(line, "runtime", line->meter->runtime.version, 1);
}

static void put_start(const struct line *line)
{
	put(line, (double)line->meter->process->started_at / SECOND);
}

static void put_resident(const struct line *line)
{
	put_part(line, "kind", "anonymous", (double)line->meter->last.anonymous);
	put_part(line, "kind", "files", (double)line->meter->last.files);
	put_part(line, "kind", "shared", (double)line->meter->last.shared);
}

static void put_swapped(const struct line *line)
{
	put(line, (double)line->meter->last.swapped);
}

static void put_threads(const struct line *line)
{
	put(line, (double)line->meter->last.threads);
}

static void put_recorded(const struct line *line)
{
	put(line, line->target->shift && watch_shift_is_recording(line->target->shift));
}

static void put_snapshots(const struct line *line)
{
	put(line, (double)line->target->snapshot_count);
}

static void put_ledger(const struct line *line)
{
	for (enum ledger_row row = 0; row < LEDGER_ROW_COUNT; row++)
		put_part(line, "row", ledger_row_names[row], (double)line->target->ledger.rows[row]);
}

static void put_ledger_time(const struct line *line)
{
	put(line, (double)line->target->ledger.taken_at / SECOND);
}

static void put_snapshot_pause(const struct line *line)
{
	put(line, (double)line->target->ledger.pause / SECOND);
}

static const char *const generation_names[GC_TAP_GENERATIONS] = { SERIES_GEN0, SERIES_GEN1, SERIES_GEN2, SERIES_LARGE,
								  SERIES_PINNED };

static void put_connected(const struct line *line)
{
	put(line, line->meter->gc->is_connected);
}

static void put_collections(const struct line *line)
{
	for (size_t i = 0; i < ARRAY_LENGTH(line->meter->gc->collections); i++)
		put_part(line, "generation", generation_names[i], (double)line->meter->gc->collections[i]);
}

static void put_pause(const struct line *line)
{
	put(line, (double)line->meter->gc->pause / SECOND);
}

static void put_allocated(const struct line *line)
{
	put(line, round(line->meter->gc->allocated));
}

static void put_lost(const struct line *line)
{
	put(line, (double)line->meter->gc->lost_events);
}

static void put_generations(const struct line *line)
{
	for (size_t i = 0; i < GC_TAP_GENERATIONS && line->meter->gc->has_sizes && line->meter->gc->is_connected; i++)
		put_part(line, "generation", generation_names[i], (double)line->meter->gc->sizes[i]);
}

static void put_heap(const struct line *line)
{
	put_known(line, line->meter->gc->heap);
}

static void put_committed(const struct line *line)
{
	put_known(line, line->meter->gc->committed);
}

static void put_assemblies(const struct line *line)
{
	put_known(line, line->meter->gc->assemblies);
}

static void put_heap_limit(const struct line *line)
{
	put_known(line, line->meter->heap_limit);
}

static void put_working_set(const struct line *line)
{
	put(line, (double)(line->meter->last.used - line->meter->last.idle_cache));
}

static void put_limit(const struct line *line)
{
	put_known(line, line->meter->last.limit);
}

static void put_charges(const struct line *line)
{
	const struct meter_reading *last = &line->meter->last;
	const uint64_t *charges = last->charges;
	uint64_t rest = last->used;
	for (enum charge charge = 0; charge < CHARGE_COUNT; charge++)
		rest -= charges[charge];
	put_part(line, "part", "process", (double)(charges[CHARGE_OWN_PRIVATE] + charges[CHARGE_OWN_SHARED]));
	put_part(line, "part", "other_processes", (double)charges[CHARGE_OTHER_PROCESSES]);
	put_part(line, "part", "page_cache", (double)charges[CHARGE_PAGE_CACHE]);
	put_part(line, "part", "tmpfs", (double)charges[CHARGE_TMPFS]);
	put_part(line, "part", "kernel", (double)charges[CHARGE_KERNEL]);
	put_part(line, "part", "sockets", (double)charges[CHARGE_SOCKETS]);
	put_part(line, "part", "unexplained", (double)rest);
}

static void put_growth(const struct line *line)
{
	const struct outlook *outlooks = line->meter->outlooks;
	put_part(line, "of", "process", round(outlooks[EXTENT_PROCESS].rate));
	if (line->meter->gc->is_connected)
		put_part(line, "of", "gc_heap", round(outlooks[EXTENT_HEAP].rate));
	if (line->meter->last.used)
		put_part(line, "of", "container", round(outlooks[EXTENT_CONTAINER].rate));
}

static void put_time_left(const struct line *line)
{
	static const char *const limits[EXTENT_COUNT] = { "machine", "gc_heap", "container" };
	for (enum extent extent = 0; extent < EXTENT_COUNT; extent++)
		if (isfinite(line->meter->outlooks[extent].seconds))
			put_part(line, "limit", limits[extent], round(line->meter->outlooks[extent].seconds));
}

/** Which processes have a metric. */
enum scope {
	SCOPE_ALL,
	SCOPE_GC,
	SCOPE_COUNTERS,
	SCOPE_LEDGER,
	SCOPE_CONTAINER, // the first of each, so that a sum counts no container twice
};

// clang-format off
static const struct {
	struct metric metric;
	void (*put)(const struct line *line);
	enum scope scope;
} families[] = {
	{ { "heapwhy_process_info", "A .NET process that is followed." }, put_info, SCOPE_ALL },
	{ { "heapwhy_process_start_time_seconds", "When it started, since 1970." }, put_start, SCOPE_ALL },
	{ { "heapwhy_process_resident_bytes", "Its resident memory. The kinds add up." }, put_resident, SCOPE_ALL },
	{ { "heapwhy_process_swapped_bytes", "Its memory in swap." }, put_swapped, SCOPE_ALL },
	{ { "heapwhy_process_threads", "Its threads." }, put_threads, SCOPE_ALL },
	{ { "heapwhy_process_assemblies", "Its loaded assemblies." }, put_assemblies, SCOPE_COUNTERS },
	{ { "heapwhy_process_recorded", "1 while it has a recorder, and so a profile." }, put_recorded, SCOPE_ALL },
	{ { "heapwhy_container_memory_bytes", "What its container is charged for. The parts add up." }, put_charges, SCOPE_CONTAINER },
	{ { "heapwhy_container_working_set_bytes", "The same, less idle page cache." }, put_working_set, SCOPE_CONTAINER },
	{ { "heapwhy_container_limit_bytes", "The tightest limit of its cgroups." }, put_limit, SCOPE_CONTAINER },
	{ { "heapwhy_gc_connected", "1 while the runtime reports its GCs." }, put_connected, SCOPE_ALL },
	{ { "heapwhy_gc_collections_total", "GCs, by the oldest generation collected." }, put_collections, SCOPE_GC },
	{ { "heapwhy_gc_pause_seconds_total", "How long GCs have stopped its threads." }, put_pause, SCOPE_GC },
	{ { "heapwhy_gc_allocated_bytes_total", "Allocated on the GC heap." }, put_allocated, SCOPE_GC },
	{ { "heapwhy_gc_lost_events_total", "Events that the runtime dropped, so that the counts are too low." }, put_lost, SCOPE_GC },
	{ { "heapwhy_gc_generation_bytes", "The size of each generation after the last GC." }, put_generations, SCOPE_GC },
	{ { "heapwhy_gc_heap_bytes", "The GC heap, with its garbage." }, put_heap, SCOPE_COUNTERS },
	{ { "heapwhy_gc_committed_bytes", "What the GC had committed at the last GC." }, put_committed, SCOPE_COUNTERS },
	{ { "heapwhy_gc_limit_bytes", "The GC's hard limit." }, put_heap_limit, SCOPE_ALL },
	{ { "heapwhy_growth_bytes_per_second", "Steady growth, or 0 if there is none." }, put_growth, SCOPE_ALL },
	{ { "heapwhy_time_to_limit_seconds", "Until steady growth reaches that limit." }, put_time_left, SCOPE_ALL },
	{ { "heapwhy_snapshots_total", "Heap snapshots that were stored." }, put_snapshots, SCOPE_ALL },
	{ { "heapwhy_ledger_bytes", "Where its resident memory was at the last snapshot. The rows add up." }, put_ledger, SCOPE_LEDGER },
	{ { "heapwhy_snapshot_time_seconds", "When that snapshot was taken, since 1970." }, put_ledger_time, SCOPE_LEDGER },
	{ { "heapwhy_snapshot_pause_seconds", "How long that snapshot stopped the process." }, put_snapshot_pause, SCOPE_LEDGER },
};
// clang-format on

static bool is_alive(const struct watched *target)
{
	return target->meter && !target->meter->has_ended;
}

static bool is_in_scope(const struct watch *watch, const struct watched *target, enum scope scope)
{
	switch (scope) {
	case SCOPE_GC:
		return target->meter->gc->has_connected;
	case SCOPE_COUNTERS:
		return target->meter->gc->has_counters;
	case SCOPE_LEDGER:
		return target->ledger.taken_at;
	case SCOPE_CONTAINER:
		for (const struct watched *other = watch->targets.items; other < target; other++)
			if (is_alive(other) && other->meter->group == target->meter->group)
				return false;
		return target->meter->last.used;
	default:
		return true;
	}
}

static void put_ends(struct prometheus_page *page, const struct watch *watch)
{
	static const struct metric ends = { "heapwhy_process_ends_total", "Processes of that name that have ended." };
	VEC_FOR_EACH (end, &watch->meters.ends) {
		const struct text_vec labels = { (const char *[]){ "name", end->name }, 2, 0 };
		for (enum fate_kind kind = FATE_EXITED; kind <= FATE_HEAP_EXHAUSTED; kind++)
			prometheus_add(page, &ends, &labels, "cause",
				       kind == FATE_EXITED ? "other" : fate_kind_name(kind), (double)end->counts[kind]);
	}
}

struct buffer watch_metrics(const struct watch *watch)
{
	static const struct metric build = { "heapwhy_build_info", "The version of heapwhy." };
	static const struct metric followed = { "heapwhy_processes", ".NET processes that are followed." };
	static const struct metric hidden = { "heapwhy_processes_hidden", "Those that it lacks the rights to follow." };
	struct prometheus_page page = { 0 };
	size_t count = 0;
	VEC_FOR_EACH (target, &watch->targets)
		count += is_alive(target);
	prometheus_add(&page, &build, NULL, "version", HEAPWHY_VERSION, 1);
	prometheus_add(&page, &followed, NULL, NULL, NULL, (double)count);
	if (watch->is_fleet)
		prometheus_add(&page, &hidden, NULL, NULL, NULL, (double)watch->scout.hidden);
	for (size_t i = 0; i < ARRAY_LENGTH(families); i++)
		VEC_FOR_EACH (target, &watch->targets)
			if (is_alive(target) && is_in_scope(watch, target, families[i].scope))
				families[i].put(&(struct line){ &page, &families[i].metric, target, target->meter });
	put_ends(&page, watch);
	return page.text;
}
