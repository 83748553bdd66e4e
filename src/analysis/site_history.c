#include "analysis/site_history.h"

#include "model/graph.h"

#define LEAST_SPACING (SECOND / 2)
#define LONGEST_PAUSE (3600 * SECOND) // keeps the sums of a damaged file in range

static const enum series_kind level_readings[LEVEL_COUNT] = {
	[LEVEL_RESIDENT] = READING_RESIDENT,
	[LEVEL_ANONYMOUS] = READING_ANONYMOUS,
	[LEVEL_LIMIT] = READING_LIMIT,
	[LEVEL_SOCKETS] = READING_SOCKETS,
	[LEVEL_ASSEMBLIES] = READING_ASSEMBLIES,
	[LEVEL_THREADS] = READING_THREADS,
	[LEVEL_DESCRIPTORS] = READING_DESCRIPTORS,
};

static void thin_out(struct site_history *history)
{
	for (unsigned i = 0; i < MOST_CHECKPOINTS; i++) {
		if (i % 2)
			site_state_vec_deinit(&history->stored[i].sites);
		else
			history->stored[i / 2] = history->stored[i];
	}
	history->stored_count = MOST_CHECKPOINTS / 2;
	// A little less than between those that are left, since ticks are never quite on time.
	history->spacing = (history->latest.time - history->stored[0].time) / history->stored_count - LEAST_SPACING;
}

static void store_latest(struct site_history *history)
{
	if (history->stored_count == MOST_CHECKPOINTS)
		thin_out(history);
	struct checkpoint *copy = &history->stored[history->stored_count++];
	*copy = history->latest;
	size_t count = copy->sites.count;
	copy->sites = (struct site_state_vec){ xcalloc(count + 1, sizeof(struct site_state)), count, count + 1 };
	if (count)
		memcpy(copy->sites.items, history->latest.sites.items, count * sizeof(struct site_state));
}

static void apply_changes(struct checkpoint *latest, const struct activity *activity, const struct tick *tick)
{
	bool has_read_pages = false;
	VEC_FOR_EACH (change, &tick->changes) {
		while (latest->sites.count <= change->site)
			site_state_vec_push(&latest->sites, (struct site_state){ 0 });
		struct site_state *state = &latest->sites.items[change->site];
		state->held += measures_held(activity->sites.items[change->site].account, change->values);
		state->count += change->values[MEASURE_LIVE_COUNT];
		state->allocated += change->values[MEASURE_ALLOCATED_BYTES];
		state->allocated_count += change->values[MEASURE_ALLOCATED_COUNT];
		state->dirty += change->values[MEASURE_PRIVATE_DIRTY];
		if (activity->sites.items[change->site].account == ACCOUNT_MMAP)
			state->unread += change->values[MEASURE_LIVE_BYTES];
		has_read_pages |= change->values[MEASURE_PRIVATE_DIRTY] != 0;
	}
	for (size_t site = 0; has_read_pages && site < latest->sites.count; site++)
		latest->sites.items[site].unread = 0;
}

static void count_gc(struct checkpoint *latest, const struct mark *gc, int64_t pause)
{
	const bool is_in[GC_CLASS_COUNT] = {
		[GCS_ALL] = true,
		[GCS_FULL] = gc->value >= GENERATION_2,
		[GCS_INDUCED] = strcmp(gc->text, GC_REASON_INDUCED) == 0,
		[GCS_FOR_LARGE] =
			strcmp(gc->text, GC_REASON_LARGE) == 0 || strcmp(gc->text, GC_REASON_OUT_OF_LARGE) == 0,
	};
	for (enum gc_class i = 0; i < GC_CLASS_COUNT; i++) {
		latest->gcs[i].count += is_in[i];
		latest->gcs[i].pause += is_in[i] * pause;
	}
}

static void note_gcs(struct site_history *history, const struct tick *tick)
{
	history->gcs = history->latest_gcs;
	VEC_FOR_EACH (mark, &tick->marks) {
		int64_t pause = MIN(MAX(mark->duration, 0), LONGEST_PAUSE);
		if (mark->kind == MARK_SNAPSHOT)
			history->latest.snapshot_pause += pause;
		if (mark->kind != MARK_GC && mark->kind != MARK_BACKGROUND_GC)
			continue;
		count_gc(&history->latest, mark, pause);
		history->latest_gcs.any = MAX(history->latest_gcs.any, mark->time);
		if (mark->value >= GENERATION_2)
			history->latest_gcs.full = MAX(history->latest_gcs.full, mark->time);
	}
}

static void apply(struct site_history *history, const struct activity *activity, const struct tick *tick)
{
	struct checkpoint *latest = &history->latest;
	apply_changes(latest, activity, tick);
	note_gcs(history, tick);
	VEC_FOR_EACH (reading, &tick->readings)
		for (enum level level = 0; level < LEVEL_COUNT; level++)
			if (reading->value >= 0 && reading->value < (double)INT64_MAX &&
			    activity->series.items[reading->series].kind == level_readings[level])
				latest->levels[level] = (uint64_t)reading->value;
	if (!history->stored_count && (tick->is_catch_up || history->from))
		history->start = tick->time;
	latest->time = tick->time;
	if (latest->levels[LEVEL_RESIDENT] && tick->time >= history->from &&
	    (!history->stored_count ||
	     tick->time - history->stored[history->stored_count - 1].time >= history->spacing))
		store_latest(history);
}

static void keep_waiting(struct site_history *history, const struct tick *tick)
{
	struct tick *copy = &history->waiting;
	copy->time = tick->time;
	copy->is_catch_up = tick->is_catch_up;
	copy->readings.count = copy->changes.count = copy->marks.count = 0;
	VEC_FOR_EACH (mark, &tick->marks)
		mark_vec_push(&copy->marks, *mark);
	VEC_FOR_EACH (reading, &tick->readings)
		reading_vec_push(&copy->readings, *reading);
	VEC_FOR_EACH (change, &tick->changes)
		site_change_vec_push(&copy->changes, *change);
}

static struct error *put(struct tick_sink *sink, const struct activity *activity, const struct tick *tick)
{
	struct site_history *history = CONTAINER_OF(sink, struct site_history, sink);
	if (history->started_at != activity->started_at) {
		struct site_history fresh = site_history_make();
		fresh.from = history->from;
		fresh.to = history->to;
		fresh.started_at = activity->started_at;
		site_history_deinit(history);
		*history = fresh;
	}
	if (history->to && tick->time > history->to) {
		history->fate.has_end = true; // it outlived the range
		return NULL;
	}
	if (history->end && tick->time > history->from && (tick->lacks_changes || tick->is_catch_up))
		history->lost += MAX(tick->time - history->last_time, 0);
	history->last_time = MAX(history->last_time, tick->time);
	bool has_exited = false;
	VEC_FOR_EACH (mark, &tick->marks)
		has_exited |= mark->kind == MARK_EXIT;
	fate_log_add(&history->fate, activity, tick);
	// A process that is killed frees nothing first.
	if (history->is_waiting && (!has_exited || history->fate.marked.kind == FATE_OOM_KILLED))
		apply(history, activity, &history->waiting);
	history->is_waiting = !tick->lacks_changes && !has_exited;
	if (history->is_waiting) {
		keep_waiting(history, tick);
		history->end = tick->time;
	}
	return NULL;
}

struct site_history site_history_make(void)
{
	return (struct site_history){ .sink.put = put, .spacing = LEAST_SPACING };
}

void site_history_deinit(struct site_history *history)
{
	for (unsigned i = 0; i < history->stored_count; i++)
		site_state_vec_deinit(&history->stored[i].sites);
	site_state_vec_deinit(&history->latest.sites);
	tick_deinit(&history->waiting);
}

struct checkpoints site_history_choose(const struct site_history *history, enum level level)
{
	const struct checkpoint *all[MOST_CHECKPOINTS + 1];
	unsigned total = 0;
	for (const struct checkpoint *at = history->stored; at < history->stored + history->stored_count; at++)
		if (at->levels[level] && history->latest.time - at->time >= history->spacing)
			all[total++] = at;
	if (history->latest.levels[level])
		all[total++] = &history->latest;
	struct checkpoints chosen = { .count = MIN(total, TREND_MOST_SAMPLES) };
	for (unsigned i = 0; i < chosen.count; i++)
		chosen.at[i] = all[i ? i * (total - 1) / (chosen.count - 1) : 0];
	return chosen;
}

const struct checkpoint *site_history_before(const struct site_history *history, int64_t time)
{
	for (unsigned i = history->stored_count; i-- > 0;)
		if (history->stored[i].time <= time)
			return &history->stored[i];
	return NULL;
}

bool site_history_keeps_rising(const struct site_history *history, enum level level, uint64_t *first, uint64_t *last)
{
	struct checkpoints chosen = site_history_choose(history, level);
	if (!chosen.count)
		return false;
	int64_t times[TREND_MOST_SAMPLES];
	uint64_t counts[TREND_MOST_SAMPLES];
	for (unsigned i = 0; i < chosen.count; i++) {
		times[i] = chosen.at[i]->time;
		counts[i] = chosen.at[i]->levels[level];
	}
	*first = counts[0];
	*last = counts[chosen.count - 1];
	return trend_count_keeps_rising(times, counts, chosen.count);
}
