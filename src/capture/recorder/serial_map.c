#include "capture/recorder/serial_map.h"

/** The first run that ends after @address, or the end of them all. */
static size_t first_after(const struct tracked_run_vec *runs, uint64_t address)
{
	size_t below = count_at_or_below(runs->items, runs->count, sizeof(*runs->items), address);
	return below && runs->items[below - 1].end > address ? below - 1 : below;
}

static bool overlaps(const struct tracked_run_vec *runs, uint64_t start, uint64_t end)
{
	size_t index = first_after(runs, start);
	return index < runs->count && runs->items[index].start < end;
}

static struct tracked_run part_of(struct tracked_run run, uint64_t start, uint64_t end)
{
	start = MAX(start, run.start);
	run.serial += start - run.start;
	run.start = start;
	run.end = MIN(end, run.end);
	return run;
}

/** Appends the parts of @runs that lie in @range, shifted. */
static void take_parts(const struct tracked_run_vec *runs, struct gc_range range, struct tracked_run_vec *taken)
{
	if (range.start >= range.end)
		return;
	for (size_t i = first_after(runs, range.start); i < runs->count && runs->items[i].start < range.end; i++) {
		struct tracked_run *part = tracked_run_vec_push(taken, part_of(runs->items[i], range.start, range.end));
		part->start += range.shift;
		part->end += range.shift;
	}
}

static bool continues(const struct tracked_run *run, const struct tracked_run *next)
{
	return run->end == next->start && run->serial + (run->end - run->start) == next->serial &&
	       run->doubted_after == next->doubted_after && run->generation == next->generation;
}

/** Sorts the runs, and joins those that continue each other. They overlap only if events were lost or wrong. */
static void tidy(struct tracked_run_vec *runs)
{
	tracked_run_vec_sort(runs, compare_leading_u64);
	size_t kept = 0;
	VEC_FOR_EACH (run, runs) {
		struct tracked_run *last = kept ? &runs->items[kept - 1] : NULL;
		if (last && continues(last, run))
			last->end = run->end;
		else if (!last || run->end > last->end)
			runs->items[kept++] = part_of(*run, last ? last->end : 0, run->end);
	}
	runs->count = kept;
}

/**
 * What a young GC leaves none of the old content in. That includes where it moves objects to: a background GC may have
 * freed that place, and not told yet.
 */
static void list_cleared(const struct gc_step *step, const struct tracked_run_vec *runs, struct gc_range_vec *cleared)
{
	VEC_FOR_EACH (bounds, &step->condemned)
		if (overlaps(runs, bounds->start, bounds->end))
			gc_range_vec_push(cleared, *bounds);
	VEC_FOR_EACH (from, &step->survivors) {
		struct gc_range to = { .start = from->start + from->shift, .end = from->end + from->shift };
		if (overlaps(runs, from->start, from->end))
			gc_range_vec_push(cleared, *from);
		if (from->shift && overlaps(runs, to.start, to.end))
			gc_range_vec_push(cleared, to);
	}
	gc_range_vec_sort(cleared, compare_leading_u64);
}

static void take_survivors(const struct tracked_run_vec *runs, struct gc_step *step, struct tracked_run_vec *taken)
{
	gc_range_vec_sort(&step->survivors, compare_leading_u64);
	uint64_t done = 0;
	VEC_FOR_EACH (range, &step->survivors) {
		take_parts(runs, (struct gc_range){ MAX(range->start, done), range->end, range->shift }, taken);
		done = MAX(done, range->end);
	}
	gc_range_vec_sort(&step->youngest, compare_leading_u64);
	VEC_FOR_EACH (run, taken) {
		const struct gc_range *bounds = VEC_FLOOR(&step->youngest, run->end - 1);
		if (step->youngest.count && run->generation <= GENERATION_2)
			run->generation = bounds && bounds->end > run->start ? GENERATION_0 : GENERATION_2;
	}
}

static void collect(struct tracked_run_vec *runs, struct gc_step *step)
{
	AUTO(gc_range_vec_deinit) struct gc_range_vec cleared = { 0 };
	if (!runs->count)
		return;
	if (!step->is_full) {
		list_cleared(step, runs, &cleared);
		if (!cleared.count)
			return;
	}
	struct tracked_run_vec left = { 0 };
	take_survivors(runs, step, &left);
	if (step->is_full) {
		VEC_FOR_EACH (run, runs)
			if (run->generation == GENERATION_FROZEN)
				tracked_run_vec_push(&left, *run);
	} else {
		uint64_t done = 0;
		VEC_FOR_EACH (range, &cleared) {
			take_parts(runs, (struct gc_range){ .start = done, .end = range->start }, &left);
			done = MAX(done, range->end);
		}
		take_parts(runs, (struct gc_range){ .start = done, .end = UINT64_MAX }, &left);
	}
	tracked_run_vec_deinit(runs);
	tidy(&left);
	*runs = left;
}

/** Threads allocate only in these generations. The others are filled by GCs, which tell. */
static void doubt(struct tracked_run_vec *runs, uint32_t snapshots)
{
	VEC_FOR_EACH (run, runs)
		if (run->generation == GENERATION_0 || run->generation == GENERATION_LARGE ||
		    run->generation == GENERATION_PINNED)
			run->doubted_after = snapshots;
}

void serial_map_apply(struct serial_map *map, struct gc_step *step)
{
	if (step->kind == STEP_COLLECTION) {
		collect(&map->young, step);
		collect(&map->old, step);
	} else if (step->kind == STEP_SWEEP) {
		doubt(&map->young, map->snapshots);
		doubt(&map->old, map->snapshots);
	} else {
		map->gaps++;
	}
}

static void add_run(struct serial_map *map, struct tracked_run run, struct identity *identity)
{
	struct tracked_run_vec *runs = run.generation < GENERATION_2 ? &map->young : &map->old;
	if (runs->count && continues(&runs->items[runs->count - 1], &run))
		runs->items[runs->count - 1].end = run.end;
	else
		tracked_run_vec_push(runs, run);
	identity_run_vec_push(&identity->runs,
			      (struct identity_run){ run.start, run.end - run.start, run.serial, run.doubted_after });
}

static void add_newcomers(struct serial_map *map, struct tracked_run run, struct identity *identity)
{
	if (run.start >= run.end)
		return;
	run.serial = map->next_serial;
	map->next_serial += run.end - run.start;
	add_run(map, run, identity);
}

void serial_map_renew(struct serial_map *map, struct tracked_run_vec *objects, struct identity *identity)
{
	AUTO(tracked_run_vec_deinit) struct tracked_run_vec known = map->old, parts = { 0 };
	VEC_FOR_EACH (run, &map->young)
		tracked_run_vec_push(&known, *run);
	tidy(&known);
	tracked_run_vec_deinit(&map->young);
	map->old = (struct tracked_run_vec){ 0 };

	tidy(objects);
	VEC_FOR_EACH (run, objects) {
		parts.count = 0;
		take_parts(&known, (struct gc_range){ .start = run->start, .end = run->end }, &parts);
		uint64_t done = run->start;
		VEC_FOR_EACH (part, &parts) {
			add_newcomers(map, part_of(*run, done, part->start), identity);
			part->generation = run->generation;
			add_run(map, *part, identity);
			done = part->end;
		}
		add_newcomers(map, part_of(*run, done, run->end), identity);
	}
	identity->number = ++map->snapshots;
	identity->gaps = map->gaps;
}

void serial_map_forget(struct serial_map *map)
{
	tracked_run_vec_deinit(&map->young);
	tracked_run_vec_deinit(&map->old);
	map->gaps++;
}
