#include "cli/watch_totals.h"

#include "formats/recording.h"
#include "formats/recording_writer.h"

#define NAME "a recorder's totals"

static void give(struct totals_keeper *keeper, const struct activity *activity, int64_t time)
{
	if (ftruncate(keeper->file, 0) < 0 || lseek(keeper->file, 0, SEEK_SET) < 0)
		return;
	AUTO(tick_deinit) struct tick tick = { .time = time };
	VEC_FOR_EACH (sum, &keeper->sums)
		if (sum->values[MEASURE_ALLOCATED_BYTES] && activity->sites.items[sum->site].account != ACCOUNT_MMAP)
			site_change_vec_push(&tick.changes, *sum);
	mark_vec_push(&tick.marks, (struct mark){ MARK_END, time, 0, 0, "" });
	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(keeper->file, NAME);
	struct tick_sink *sink = recording_writer_ticks(writer);
	// The watch then finds the file damaged, which is no reason to end the recording.
	error_discard(sink->put(sink, activity, &tick));
}

static struct error *put(struct tick_sink *sink, const struct activity *activity, const struct tick *tick)
{
	struct totals_keeper *keeper = CONTAINER_OF(sink, struct totals_keeper, sink);
	VEC_FOR_EACH (change, &tick->changes)
		site_totals_add(&keeper->sums, change);
	unsigned asked = keeper->turn->asked;
	if (asked != keeper->turn->given) {
		give(keeper, activity, tick->time);
		keeper->turn->given = asked;
	}
	return keeper->next->put(keeper->next, activity, tick);
}

struct totals_keeper totals_keeper_make(struct tick_sink *next, struct totals_turn *turn, int file)
{
	return (struct totals_keeper){ { put }, next, turn, .file = file };
}

void totals_keeper_deinit(struct totals_keeper *keeper)
{
	site_change_vec_deinit(&keeper->sums);
}

bool totals_are_given(const struct totals_turn *turn)
{
	return turn->asked == turn->given;
}

void totals_ask(struct totals_turn *turn)
{
	if (totals_are_given(turn))
		turn->asked++;
}

struct error *totals_read(const struct totals_turn *turn, int file, struct allocations *allocations)
{
	*allocations = allocations_make(0, INT64_MAX);
	if (!turn->asked || !totals_are_given(turn))
		return error_hint(error_create(ERROR_TIMEOUT, "its recorder has not answered yet"), "Ask again.");
	AUTO(drop_recording) struct recording *recording = NULL;
	TRY(recording_open(file, NAME, &recording));
	TRY(recording_read_activity(recording, true, &allocations->sink, &allocations->activity));
	allocations_finish(allocations);
	return NULL;
}
