#include "formats/activity_reader.h"

#include "base/clock.h"
#include "formats/activity_tables.h"

#define MOST_GAPS_NAMED 4
// Of each measure's changes, without their signs. No sum of a few measures over any ticks and sites can then overflow.
#define MOST_TURNOVER ((uint64_t)1 << 60)

struct playback {
	int fd;
	bool with_changes;
	struct tick_sink *sink;
	struct record_reader reader;
	const struct chunk *first, *end; // the chunks of the present tick

	struct activity *activity;
	struct activity_numbering numbering;
	struct tick tick, catch_up;
	struct site_change_vec totals, restated; // by site; the first are of what the sink was given
	uint64_t turnover[MEASURE_COUNT];

	bool has_details, has_end;
	bool is_in_step; // no change since the totals is missing
	uint64_t next_tick, ticks_given, ticks_lost;
	int64_t first_time, time, in_step_until;
	unsigned gaps;
};

static void playback_deinit(struct playback *playback)
{
	record_reader_deinit(&playback->reader);
	activity_destroy(playback->activity);
	activity_numbering_deinit(&playback->numbering);
	tick_deinit(&playback->tick);
	tick_deinit(&playback->catch_up);
	site_change_vec_deinit(&playback->totals);
	site_change_vec_deinit(&playback->restated);
}

static double seconds(int64_t time)
{
	return (double)time / SECOND;
}

/** A reader that has failed, if the present tick's record of @kind is missing or damaged. */
static struct reader open_record(struct playback *playback, enum chunk_kind kind)
{
	struct reader r = { .failed = true };
	const struct chunk *chunk = playback->first;
	while (chunk < playback->end && chunk->kind != kind)
		chunk++;
	if (chunk < playback->end)
		error_discard(record_read(&playback->reader, playback->fd, chunk, playback->end, &r));
	return r;
}

static bool read_details(struct playback *playback)
{
	struct reader r = open_record(playback, CHUNK_ACTIVITY);
	if (r.failed)
		return false;
	activity_tables_read_details(&r, playback->activity, &playback->numbering);
	playback->has_details = !r.failed;
	return !r.failed;
}

static bool read_sites(struct playback *playback)
{
	struct reader r = open_record(playback, CHUNK_SITES);
	activity_tables_read_sites(&r, playback->activity, &playback->numbering);
	return !r.failed;
}

/** Adds @changes to @totals, unless they are too large to be true. */
static bool add_changes(const struct site_change_vec *changes, uint64_t turnover[MEASURE_COUNT],
			struct site_change_vec *totals)
{
	VEC_FOR_EACH (change, changes) {
		for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
			uint64_t amount = (uint64_t)llabs(change->values[measure]);
			if (amount > MOST_TURNOVER - turnover[measure])
				return false;
			turnover[measure] += amount;
		}
	}
	VEC_FOR_EACH (change, changes)
		site_totals_add(totals, change);
	return true;
}

/** Makes `catch_up` the difference between the restated totals and what the sink has had. */
static bool read_totals(struct playback *playback)
{
	struct tick *tick = &playback->catch_up;
	struct reader r = open_record(playback, CHUNK_TOTALS);
	tick->time = activity_tables_read_time(&r);
	tick->time = MIN(MAX(tick->time, playback->time), playback->tick.time);
	activity_tables_read_changes(&r, &playback->numbering, &tick->changes);
	playback->restated.count = 0;
	if (r.failed || !add_changes(&tick->changes, (uint64_t[MEASURE_COUNT]){ 0 }, &playback->restated))
		return false;
	tick->changes.count = 0;
	memset(tick->held, 0, sizeof(tick->held));
	for (uint32_t site = 0; site < playback->activity->sites.count; site++) {
		enum account account = playback->activity->sites.items[site].account;
		struct site_change change = *site_totals_at(&playback->restated, site);
		const int64_t *had = site_totals_at(&playback->totals, site)->values;
		tick->held[account] += measures_held(account, change.values);
		if (memcmp(change.values, had, sizeof(change.values)) == 0)
			continue;
		for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
			change.values[measure] -= had[measure];
		site_change_vec_push(&tick->changes, change);
	}
	return add_changes(&tick->changes, playback->turnover, &playback->totals);
}

static struct error *catch_up(struct playback *playback)
{
	playback->is_in_step = read_totals(playback);
	if (!playback->is_in_step || !playback->first->index)
		return NULL;
	if (playback->ticks_given && playback->gaps++ < MOST_GAPS_NAMED)
		activity_warn(playback->activity,
			      "what each stack did from %.1f s to %.1f s was dropped or is damaged: only the sum is "
			      "known, and it counts at the end of that time",
			      seconds(playback->in_step_until), seconds(playback->catch_up.time));
	playback->in_step_until = playback->catch_up.time;
	return playback->sink->put(playback->sink, playback->activity, &playback->catch_up);
}

static struct error *read_changes(struct playback *playback, uint64_t preceding)
{
	struct tick *tick = &playback->tick;
	bool restates = preceding & TICK_HAS(CHUNK_TOTALS);
	if (restates)
		playback->numbering.stacks.frames.count = playback->numbering.stacks.stacks.count =
			playback->numbering.sites.count = 0;
	if (preceding & TICK_HAS(CHUNK_SITES) && (restates || playback->is_in_step) && !read_sites(playback))
		playback->is_in_step = false;
	else if (restates && !playback->is_in_step)
		TRY(catch_up(playback));

	tick->changes.count = 0;
	if (playback->is_in_step && preceding & TICK_HAS(CHUNK_CHANGES)) {
		struct reader r = open_record(playback, CHUNK_CHANGES);
		activity_tables_read_changes(&r, &playback->numbering, &tick->changes);
		playback->is_in_step = !r.failed && add_changes(&tick->changes, playback->turnover, &playback->totals);
	}
	tick->lacks_changes = !playback->is_in_step;
	if (tick->lacks_changes)
		tick->changes.count = 0;
	else
		playback->in_step_until = tick->time;
	return NULL;
}

static struct error *read_tick(struct playback *playback)
{
	// The details may name series that the tick reads, so they are looked for whether or not it announces them.
	bool had_details = read_details(playback);
	struct reader r = open_record(playback, CHUNK_TICK);
	uint64_t preceding = reader_varint(&r);
	activity_tables_read_tick(&r, playback->activity, &playback->numbering, &playback->tick);
	if (r.failed || !playback->has_details)
		return NULL;
	playback->tick.time = MAX(playback->tick.time, playback->time);
	if (preceding & TICK_HAS(CHUNK_ACTIVITY) && !had_details)
		activity_warn(playback->activity, "some series or warnings of the recording may be lost to damage");

	uint64_t missed = playback->first->index - playback->next_tick;
	playback->is_in_step &= !missed;
	if (playback->ticks_given)
		playback->ticks_lost += missed;
	else if (missed)
		playback->first_time = playback->tick.time;
	if (playback->with_changes)
		TRY(read_changes(playback, preceding));
	VEC_FOR_EACH (mark, &playback->tick.marks)
		playback->has_end |= mark->kind == MARK_END;
	playback->time = playback->tick.time;
	playback->next_tick = (uint64_t)playback->first->index + 1;
	playback->ticks_given++;
	return playback->sink->put(playback->sink, playback->activity, &playback->tick);
}

static void warn_of_losses(const struct playback *playback)
{
	struct activity *activity = playback->activity;
	if (playback->first_time)
		activity_warn(
			activity,
			"the file lacks the recording before %.1f s: what stacks did until then is known only as a sum",
			seconds(playback->first_time));
	if (playback->ticks_lost)
		activity_warn(activity, "the readings and GCs of about %ju s were dropped or are damaged",
			      (uintmax_t)playback->ticks_lost);
	if (playback->gaps > MOST_GAPS_NAMED)
		activity_warn(activity, "the stacks have %u more such gaps", playback->gaps - MOST_GAPS_NAMED);
	if (playback->with_changes && !playback->is_in_step)
		activity_warn(activity,
			      "what each stack did after %.1f s is lost to damage, so stacks are as they were then",
			      seconds(playback->in_step_until));
	if (!playback->has_end)
		activity_warn(activity,
			      "the recording stops at %.1f s without an end: it is still being made, or was cut off",
			      seconds(playback->time));
}

struct error *activity_read(int fd, const struct chunk_vec *chunks, bool with_changes, struct tick_sink *sink,
			    struct activity **ret)
{
	AUTO(playback_deinit)
	struct playback playback = {
		.fd = fd,
		.with_changes = with_changes,
		.sink = sink,
		.activity = activity_create(&(struct process_identity){ .name = "", .runtime = "" }),
		.catch_up.is_catch_up = true,
	};
	for (size_t start = 0, end = 0; start < chunks->count; start = end) {
		while (end < chunks->count && chunks->items[end].index == chunks->items[start].index)
			end++;
		playback.first = chunks->items + start;
		playback.end = chunks->items + end;
		// A file may have been joined to a copy of itself.
		if (playback.first->index >= playback.next_tick)
			TRY(read_tick(&playback));
	}
	warn_of_losses(&playback);
	*ret = playback.ticks_given ? TAKE(playback.activity) : NULL;
	return NULL;
}
