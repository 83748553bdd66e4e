#include "cli/record_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>

#include "base/file.h"
#include "base/file_name.h"
#include "base/output_file.h"
#include "cli/output.h"
#include "formats/recording_writer.h"

#define EXTENSION ".heapwhy"
// A segment is about this part of the limit, and so is the room that dropping makes.
#define SEGMENTS_IN_LIMIT 4
#define MOST_LEFT_IN_MEMORY MIB // of a failed snapshot. To discard it costs the ticks of its time

struct segment {
	uint64_t size;
	size_t snapshot_count;
	bool is_kept;
};
DEFINE_VEC(segment_vec, struct segment);

struct record_file {
	struct tick_sink ticks;
	struct output_file output;
	struct recording_writer *writer;
	char *stem; // of a name that we chose
	uint64_t max_size;
	bool is_published, is_standard_output, is_in_memory, has_dropped;
	pthread_mutex_t tick_lock; // keeps ticks out while the file is replaced

	struct segment_vec closed;
	size_t open_snapshots;
	// In bytes of all that was ever written:
	uint64_t open_start, dropped;
	size_t snapshot_count, oversize_count;
};

static struct error *put_tick(struct tick_sink *sink, const struct activity *activity, const struct tick *tick)
{
	struct record_file *file = CONTAINER_OF(sink, struct record_file, ticks);
	struct tick_sink *next = recording_writer_ticks(file->writer);
	pthread_mutex_lock(&file->tick_lock);
	struct error *error = next->put(next, activity, tick);
	pthread_mutex_unlock(&file->tick_lock);
	return error;
}

struct error *record_file_open(const char *path, uint64_t max_size, struct record_file **ret)
{
	AUTO(output_file_deinit) struct output_file output = OUTPUT_FILE_NONE;
	AUTO(drop_memory) char *for_now = file_name_for_now("recording", EXTENSION);
	TRY(output_file_init(&output, path ?: for_now));
	TRY(output_check_binary(&output, "a recording"));
	output.is_new = !path;
	file_mark_being_written(output.fd);
	const char *name = !path ? "the recording" : output_label(path);
	*ret = xcalloc(1, sizeof(**ret));
	**ret = (struct record_file){
		.ticks.put = put_tick,
		.output = output,
		.writer = recording_writer_create(output.fd, name),
		.max_size = max_size,
		.is_standard_output = output_file_is_standard_output(&output),
		.is_in_memory = !output.is_stream && file_is_in_memory(output.fd),
		.tick_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	output = OUTPUT_FILE_NONE;
	return NULL;
}

void record_file_destroy(struct record_file *file)
{
	if (!file)
		return;
	recording_writer_destroy(file->writer);
	output_file_deinit(&file->output);
	segment_vec_deinit(&file->closed);
	free(file->stem);
	free(file);
}

struct tick_sink *record_file_ticks(struct record_file *file)
{
	return &file->ticks;
}

static void choose_name(struct record_file *file)
{
	free(file->output.path);
	file->output.path = file_name_for_now(file->stem, EXTENSION);
}

void record_file_name_after(struct record_file *file, const char *process_name, pid_t pid)
{
	if (!file->output.is_new || file->is_published)
		return;
	free(file->stem);
	file->stem = xasprintf("%.64s-%d", process_name, pid);
	choose_name(file);
}

static struct error *publish(struct record_file *file)
{
	for (;;) {
		struct error *error = output_file_publish(&file->output);
		file->is_published = !error;
		if (!error || error->os_code != EEXIST || !file->stem)
			return error;
		// Another recording of this process began in the same second.
		error_destroy(error);
		choose_name(file);
	}
}

static bool drops_segments(const struct record_file *file)
{
	return file->max_size && !file->output.is_stream;
}

static uint64_t current_size(const struct record_file *file)
{
	return recording_writer_size(file->writer) - file->dropped;
}

static uint64_t open_size(const struct record_file *file)
{
	return recording_writer_size(file->writer) - file->open_start;
}

static struct error *close_segment(struct record_file *file)
{
	uint64_t end = 0;
	if (!open_size(file))
		return NULL;
	TRY(recording_writer_begin_segment(file->writer, file->output.fd, &end));
	segment_vec_push(&file->closed, (struct segment){ end - file->open_start, file->open_snapshots, true });
	file->open_start = end;
	file->open_snapshots = 0;
	return NULL;
}

struct error *record_file_begin_snapshot(struct record_file *file, struct block_sink **ret)
{
	*ret = recording_writer_sink(file->writer);
	// Should it turn out too large, it can then be dropped without what came before.
	return drops_segments(file) || file->is_in_memory ? close_segment(file) : NULL;
}

/** A snapshot is given up when memory runs short, and what was written of it to a tmpfs would stay in memory. */
static struct error *discard_open_segment(struct record_file *file)
{
	uint64_t end = 0;
	off_t start = (off_t)(file->open_start - file->dropped);
	pthread_mutex_lock(&file->tick_lock);
	struct error *error = recording_writer_begin_segment(file->writer, file->output.fd, &end);
	if (!error && (ftruncate(file->output.fd, start) < 0 || lseek(file->output.fd, start, SEEK_SET) < 0))
		error = error_os(errno, "writing %s", file->output.path);
	pthread_mutex_unlock(&file->tick_lock);
	if (error)
		return error;
	file->dropped += end - file->open_start;
	file->open_start = end;
	return NULL;
}

struct error *record_file_end_snapshot(struct record_file *file, bool is_whole)
{
	if (!is_whole) {
		TRY(recording_writer_abandon(file->writer));
		return file->is_in_memory && open_size(file) > MOST_LEFT_IN_MEMORY ? discard_open_segment(file) : NULL;
	}
	TRY(recording_writer_commit(file->writer));
	file->open_snapshots++;
	file->snapshot_count++;
	return NULL;
}

static bool is_oversize(const struct record_file *file, const struct segment *segment)
{
	return segment->snapshot_count && segment->size > file->max_size;
}

/** The last snapshot may be the only one, taken long before the kill that it explains. NULL if it is too large. */
static const struct segment *find_precious(const struct record_file *file)
{
	for (size_t i = file->closed.count; i-- && !file->open_snapshots;) {
		const struct segment *segment = &file->closed.items[i];
		if (segment->snapshot_count && !is_oversize(file, segment))
			return segment->size <= file->max_size / 2 ? segment : NULL;
	}
	return NULL;
}

/** The newest are kept, and one in any case. Tells whether any is not. */
static bool choose_segments(struct record_file *file)
{
	uint64_t kept = open_size(file), wanted = kept;
	VEC_FOR_EACH (segment, &file->closed)
		wanted += is_oversize(file, segment) ? 0 : segment->size;
	uint64_t room = wanted <= file->max_size ? wanted : file->max_size - file->max_size / SEGMENTS_IN_LIMIT;
	const struct segment *precious = find_precious(file);
	uint64_t reserved = precious ? precious->size : 0;
	bool is_filled = false, drops = false;
	for (size_t i = file->closed.count; i--;) {
		struct segment *segment = &file->closed.items[i];
		bool counts = !is_oversize(file, segment);
		reserved = segment == precious ? 0 : reserved;
		is_filled |= counts && kept && kept + reserved + segment->size > room;
		segment->is_kept =
			counts && (!is_filled || (segment == precious && kept + segment->size <= file->max_size));
		kept += segment->is_kept ? segment->size : 0;
		drops |= !segment->is_kept;
	}
	return drops && kept;
}

static void forget_dropped(struct record_file *file)
{
	size_t kept = 0;
	VEC_FOR_EACH (segment, &file->closed) {
		if (segment->is_kept) {
			file->closed.items[kept++] = *segment;
			continue;
		}
		file->has_dropped = true;
		file->dropped += segment->size;
		file->snapshot_count -= segment->snapshot_count;
		file->oversize_count += is_oversize(file, segment) ? segment->snapshot_count : 0;
	}
	file->closed.count = kept;
}

/** The open segment starts at @offset. */
static struct error *switch_to(struct record_file *file, struct output_file *copy, uint64_t offset)
{
	TRY(file_copy_range(file->output.fd, offset, open_size(file), copy->fd, copy->path));
	TRY(output_file_publish(copy));
	if (dup3(copy->fd, file->output.fd, O_CLOEXEC) < 0)
		return error_os(errno, "writing %s", copy->path);
	return NULL;
}

/** A copy takes the file's place, so that a reader or a crash meets one or the other, whole. */
static struct error *drop_segments(struct record_file *file)
{
	AUTO(output_file_deinit) struct output_file copy = OUTPUT_FILE_NONE;
	TRY(output_file_init(&copy, file->output.path));
	file_mark_being_written(copy.fd);
	uint64_t offset = 0;
	VEC_FOR_EACH (segment, &file->closed) {
		if (segment->is_kept)
			TRY(file_copy_range(file->output.fd, offset, segment->size, copy.fd, copy.path));
		offset += segment->size;
	}
	// The slow part of the flush comes while ticks may still pass.
	fdatasync(copy.fd);
	pthread_mutex_lock(&file->tick_lock);
	struct error *error = switch_to(file, &copy, offset);
	pthread_mutex_unlock(&file->tick_lock);
	if (!error)
		forget_dropped(file);
	return error;
}

struct error *record_file_tend(struct record_file *file)
{
	if (!file->is_published)
		TRY(publish(file));
	if (!drops_segments(file))
		return NULL;
	if (open_size(file) >= file->max_size / SEGMENTS_IN_LIMIT)
		TRY(close_segment(file));
	return current_size(file) > file->max_size && choose_segments(file) ? drop_segments(file) : NULL;
}

struct error *record_file_finish(struct record_file *file)
{
	if (!file->is_published || file->output.is_stream || fdatasync(file->output.fd) == 0)
		return NULL;
	return error_os(errno, "writing %s", file->output.path);
}

struct record_file_facts record_file_facts(const struct record_file *file)
{
	return (struct record_file_facts){
		.path = file->output.path,
		.label = output_label(file->output.path),
		.is_stream = file->output.is_stream,
		.can_reopen = output_file_can_reopen(&file->output),
		.is_standard_output = file->is_standard_output,
		.is_readable = file->is_published,
		.is_full = file->max_size && file->output.is_stream && current_size(file) >= file->max_size,
		.has_dropped = file->has_dropped,
		.is_in_memory = file->is_in_memory,
		.size = current_size(file),
		.snapshot_count = file->snapshot_count,
		.oversize_count = file->oversize_count,
	};
}
