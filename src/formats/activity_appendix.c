#include "formats/activity_appendix.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "formats/activity_reader.h"
#include "formats/activity_tables.h"

struct appendix {
	struct tick_sink sink;
	struct tick tick; // until it is written, the time and the sums are those of the file's last
};

static struct error *note_tick(struct tick_sink *sink, const struct activity *activity, const struct tick *tick)
{
	(void)activity;
	struct tick *last = &CONTAINER_OF(sink, struct appendix, sink)->tick;
	last->time = tick->time;
	memcpy(last->held, tick->held, sizeof(last->held));
	return NULL;
}

static void appendix_deinit(struct appendix *appendix)
{
	tick_deinit(&appendix->tick);
}

/** A chunk that was cut short would swallow what follows it. */
static uint64_t end_of_whole_chunks(int fd, uint64_t offset, uint64_t size)
{
	for (struct chunk chunk; chunk_read_header(fd, offset, &chunk) && chunk_end(&chunk) <= size;)
		offset = chunk_end(&chunk);
	return offset;
}

static struct error *write_tick(int fd, const char *path, const struct chunk *last, const struct tick *tick)
{
	AUTO(drop_memory) char *name = xstrdup(path);
	struct chunk_output output = { .fd = fd, .name = name, .lock = PTHREAD_MUTEX_INITIALIZER };
	AUTO(record_writer_deinit) struct record_writer record = { 0 };
	record_begin_in_group(&record, &output, CHUNK_TICK, last->index + (last->kind == CHUNK_TICK), last->group);
	buffer_append_varint(&record.bytes, 0); // no other record belongs to it
	activity_tables_append_tick(&record.bytes, tick, tick->held);
	TRY(record_end(&record));
	return fdatasync(fd) < 0 ? error_os(errno, "writing %s", path) : NULL;
}

struct error *activity_append_marks(const char *path, const struct mark_vec *marks)
{
	AUTO(drop_fd) int fd = open(path, O_RDWR | O_APPEND | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_os(errno, "opening %s", path);
	AUTO(recording_index_deinit) struct recording_index index = { 0 };
	recording_index_init(&index, fd, (uint64_t)status.st_size);
	AUTO(appendix_deinit) struct appendix appendix = { .sink.put = note_tick };
	AUTO(drop_activity) struct activity *activity = NULL;
	TRY(activity_read(fd, &index.ticks, false, &appendix.sink, &activity));
	if (!activity)
		return error_corrupt("%s holds no whole second of activity", path);

	int64_t earliest = appendix.tick.time;
	VEC_FOR_EACH (mark, marks) {
		struct mark *own = mark_vec_push(&appendix.tick.marks, *mark);
		own->time = MAX(mark->time - activity->started_at, earliest);
		appendix.tick.time = MAX(appendix.tick.time, own->time);
	}
	const struct chunk *last = &index.ticks.items[index.ticks.count - 1];
	if (ftruncate(fd, (off_t)end_of_whole_chunks(fd, last->offset, (uint64_t)status.st_size)) < 0)
		return error_os(errno, "writing %s", path);
	return write_tick(fd, path, last, &appendix.tick);
}
