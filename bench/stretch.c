// stretch FROM TO HOURS: writes a recording of that length, by repeating the later half of the ticks of a short one.
#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "formats/recording.h"
#include "formats/recording_writer.h"

DEFINE_VEC(tick_vec, struct tick);

struct collection {
	struct tick_sink sink;
	struct tick_vec ticks;
};

static struct error *collect(struct tick_sink *sink, const struct activity *activity, const struct tick *tick)
{
	(void)activity;
	struct tick copy = { .time = tick->time };
	VEC_FOR_EACH (reading, &tick->readings)
		reading_vec_push(&copy.readings, *reading);
	VEC_FOR_EACH (change, &tick->changes)
		site_change_vec_push(&copy.changes, *change);
	VEC_FOR_EACH (mark, &tick->marks)
		if (mark->kind == MARK_GC || mark->kind == MARK_BACKGROUND_GC)
			mark_vec_push(&copy.marks, *mark);
	if (copy.readings.count)
		tick_vec_push(&CONTAINER_OF(sink, struct collection, sink)->ticks, copy);
	return NULL;
}

static struct error *repeat(const struct activity *activity, const struct tick_vec *ticks, int64_t seconds,
			    struct tick_sink *sink)
{
	size_t next = 0;
	for (int64_t second = 1; second <= seconds; second++) {
		struct tick *tick = &ticks->items[next];
		VEC_FOR_EACH (mark, &tick->marks)
			mark->time += second * SECOND - tick->time;
		tick->time = second * SECOND;
		if (second == seconds)
			mark_vec_push(&tick->marks, (struct mark){ MARK_END, tick->time, 0, 0, "" });
		TRY(sink->put(sink, activity, tick));
		next = next + 1 < ticks->count ? next + 1 : ticks->count / 2;
	}
	return NULL;
}

static struct error *stretch(const char *from, const char *to, int64_t hours)
{
	AUTO(drop_fd) int input = open(from, O_RDONLY | O_CLOEXEC);
	AUTO(drop_fd) int output = open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	AUTO(drop_recording) struct recording *recording = NULL;
	AUTO(drop_activity) struct activity *activity = NULL;
	static struct collection collection = { .sink.put = collect };
	TRY(recording_open(input, from, &recording));
	TRY(recording_read_activity(recording, true, &collection.sink, &activity));
	if (!collection.ticks.count)
		return error_not_found("%s has no readings", from);
	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(output, to);
	return repeat(activity, &collection.ticks, hours * 3600, recording_writer_ticks(writer));
}

int main(int argc, char **argv)
{
	AUTO(drop_error)
	struct error *error = argc == 4 ? stretch(argv[1], argv[2], strtol(argv[3], NULL, 10))
					: error_usage("usage: stretch FROM TO HOURS");
	if (error)
		fprintf(stderr, "%s\n", error->message);
	return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
