#include "formats/recording.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/big_array.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "formats/activity_reader.h"
#include "formats/column.h"
#include "formats/identity_table.h"
#include "formats/memory_table.h"
#include "formats/origins_table.h"
#include "formats/recording_index.h"
#include "formats/snapshot_tables.h"
#include "formats/threads_table.h"

// A recording whose first bytes are damaged is still known by a header this near its start.
#define RECOGNITION_SPAN (4 * KIB)
#define UPGRADE_HINT "It was written by a newer heapwhy. Open it with that version or a later one."
#define DAMAGE_HINT "Copy the file again from where it was made, or take a new snapshot."
#define NO_SNAPSHOT_HINT                                                                                        \
	"`heapwhy stacks` and `heapwhy timeline` need none. To get one while recording, press s, send heapwhy " \
	"SIGUSR1, or give --snapshot-every."

struct recording {
	bool was_being_written; // before its size was taken
	int fd;
	char *name;
	struct recording_index index;
};

/** One thread's room for a block. */
struct block_space {
	struct record_reader reader;
	struct u32_vec type, length, degree, edge_target, edge_slot, word_offset;
};

struct transfer {
	int fd;
	const struct chunk_group *group;
	struct block_sink *sink;
	struct block_space spaces[PARALLEL_MAX_WORKERS];
};

bool recording_recognise(int fd)
{
	uint8_t start[CHUNK_MARKER_SIZE];
	struct chunk chunk;
	return file_read_at(fd, start, sizeof(start), 0) == sizeof(start) &&
	       (memcmp(start, CHUNK_MARKER, sizeof(start)) == 0 || chunk_find_header(fd, 0, RECOGNITION_SPAN, &chunk));
}

static struct error *explain_emptiness(const struct recording *recording)
{
	const struct text_vec *losses = &recording->index.losses.strings;
	if (recording->index.too_new)
		return error_hint(error_unsupported("%s holds no snapshot that this version can read", recording->name),
				  UPGRADE_HINT);
	if (losses->count)
		return error_hint(error_corrupt("%s holds no whole snapshot: %s", recording->name, losses->items[0]),
				  "%s", recording_has_activity(recording) ? NO_SNAPSHOT_HINT : DAMAGE_HINT);
	return error_hint(error_not_found("%s holds no snapshot", recording->name), "%s",
			  recording_has_activity(recording) ? NO_SNAPSHOT_HINT : "Take one with `heapwhy snapshot`.");
}

struct error *recording_open(int fd, const char *name, struct recording **ret)
{
	AUTO(drop_recording) struct recording *recording = xcalloc(1, sizeof(*recording));
	recording->name = xstrdup(name);
	recording->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	recording->was_being_written = file_is_being_written(fd);
	struct stat status;
	if (recording->fd < 0 || fstat(fd, &status) < 0)
		return error_os(errno, "reading %s", name);
	recording_index_init(&recording->index, fd, (uint64_t)status.st_size);
	if (!recording_snapshot_count(recording) && !recording_has_activity(recording))
		return explain_emptiness(recording);
	*ret = TAKE(recording);
	return NULL;
}

void recording_destroy(struct recording *recording)
{
	if (!recording)
		return;
	recording_index_deinit(&recording->index);
	drop_fd(&recording->fd);
	free(recording->name);
	free(recording);
}

size_t recording_snapshot_count(const struct recording *recording)
{
	return recording->index.snapshots.count;
}

bool recording_lost_last_snapshot(const struct recording *recording)
{
	return recording->index.lost_last_snapshot;
}

bool recording_has_activity(const struct recording *recording)
{
	VEC_FOR_EACH (chunk, &recording->index.ticks)
		if (chunk->kind == CHUNK_TICK)
			return true;
	return false;
}

struct error *recording_read_activity(const struct recording *recording, bool with_changes, struct tick_sink *sink,
				      struct activity **ret)
{
	AUTO(drop_activity) struct activity *activity = NULL;
	const struct recording_index *index = &recording->index;
	TRY(activity_read(recording->fd, &index->ticks, with_changes, sink, &activity));
	if (!activity && index->too_new)
		return error_hint(error_unsupported("%s holds no activity that this version can read", recording->name),
				  UPGRADE_HINT);
	if (!activity)
		return error_hint(error_corrupt("%s holds no whole second of activity", recording->name),
				  "Copy the file again from where it was made, or record again.");
	activity->is_being_recorded = recording->was_being_written;
	VEC_FOR_EACH (loss, &index->losses.strings)
		activity_warn(activity, "%s: %s", recording->name, *loss);
	if (index->too_new)
		activity_warn(activity, "%s: parts of it need a newer heapwhy, and are left out", recording->name);
	*ret = TAKE(activity);
	return NULL;
}

struct fate_reader {
	struct tick_sink sink;
	struct fate_log log;
};

static struct error *note_tick(struct tick_sink *sink, const struct activity *activity, const struct tick *tick)
{
	fate_log_add(&CONTAINER_OF(sink, struct fate_reader, sink)->log, activity, tick);
	return NULL;
}

struct fate recording_read_fate(const struct recording *recording)
{
	AUTO(drop_activity) struct activity *activity = NULL;
	struct fate_reader reader = { .sink.put = note_tick };
	if (error_discard(recording_read_activity(recording, false, &reader.sink, &activity)))
		return (struct fate){ 0 };
	return fate_of(&reader.log, activity);
}

static struct error *load_record(struct transfer *transfer, unsigned worker, enum chunk_kind kind, uint32_t index,
				 struct reader *ret)
{
	const struct chunk_vec *chunks = &transfer->group->chunks;
	const struct chunk *first = chunk_group_find(transfer->group, kind, index);
	if (!first)
		return error_corrupt("some of its %s are missing", chunk_kind_name(kind));
	return record_read(&transfer->spaces[worker].reader, transfer->fd, first, chunks->items + chunks->count, ret);
}

static void read_graph(struct reader *r, struct block_space *space, struct block *block)
{
	uint64_t first_node = reader_varint(r);
	uint64_t node_count = reader_varint(r);
	uint64_t edge_count = reader_varint(r);
	block->address = reader_varint(r);
	uint64_t generation = reader_varint(r);
	r->failed |= first_node > GRAPH_MAX_COUNT || node_count > BLOCK_MAX_NODES || edge_count > BLOCK_MAX_EDGES ||
		     generation >= GENERATION_COUNT;
	if (r->failed)
		return;
	block->first_node = (uint32_t)first_node;
	block->node_count = (uint32_t)node_count;
	block->edge_count = (uint32_t)edge_count;
	block->generation = (enum generation)generation;
	block->type = column_read(r, node_count, &space->type);
	block->length = column_read(r, node_count, &space->length);
	block->degree = column_read(r, node_count, &space->degree);
	block->edge_target = column_read(r, edge_count, &space->edge_target);
}

static bool is_wanted(enum chunk_kind kind, unsigned parts)
{
	return kind == CHUNK_GRAPH || (kind == CHUNK_SLOTS && parts & PART_SLOTS) ||
	       (kind == CHUNK_ADDRESSES && parts & PART_ADDRESSES) || (kind == CHUNK_VALUES && parts & PART_VALUES);
}

static struct error *senseless_block(enum chunk_kind kind, uint32_t index)
{
	return error_corrupt("its %s make no sense in block %u", chunk_kind_name(kind), index);
}

/** The values come last, so that they can stay where they were unpacked. */
static struct error *load_block(struct transfer *transfer, unsigned worker, struct block *block)
{
	struct block_space *space = &transfer->spaces[worker];
	for (enum chunk_kind kind = CHUNK_GRAPH; kind <= CHUNK_VALUES; kind++) {
		if (!is_wanted(kind, transfer->sink->parts))
			continue;
		struct reader r = { 0 };
		TRY(load_record(transfer, worker, kind, block->index, &r));
		if (kind == CHUNK_GRAPH) {
			read_graph(&r, space, block);
		} else if (kind == CHUNK_SLOTS) {
			block->edge_slot = column_read(&r, block->edge_count, &space->edge_slot);
		} else if (kind == CHUNK_ADDRESSES) {
			block->word_offset = column_read(&r, block->node_count, &space->word_offset);
		} else {
			block->values = r.data;
			block->values_size = r.size;
		}
		if (r.failed)
			return senseless_block(kind, block->index);
	}
	return NULL;
}

static struct error *send_block(void *context, unsigned worker, size_t index)
{
	struct transfer *transfer = context;
	struct block block = { .index = (uint32_t)index };
	struct error *error = load_block(transfer, worker, &block);
	if (!error)
		return transfer->sink->put(transfer->sink, worker, &block);
	transfer->sink->cancel(transfer->sink);
	return error;
}

static void transfer_deinit(struct transfer *transfer)
{
	for (size_t i = 0; i < ARRAY_LENGTH(transfer->spaces); i++) {
		struct block_space *space = &transfer->spaces[i];
		record_reader_deinit(&space->reader);
		u32_vec_deinit(&space->type);
		u32_vec_deinit(&space->length);
		u32_vec_deinit(&space->degree);
		u32_vec_deinit(&space->edge_target);
		u32_vec_deinit(&space->edge_slot);
		u32_vec_deinit(&space->word_offset);
	}
}

/** A sink allocates by the extent, so the file must have the bytes to back it: each number takes at least one. */
static struct error *check_extent(const struct chunk_group *group, unsigned parts, struct graph_extent *extent)
{
	uint64_t raw_bytes[CHUNK_KIND_END] = { 0 };
	VEC_FOR_EACH (chunk, &group->chunks)
		raw_bytes[chunk->kind] += chunk->raw_size;
	if (extent->node_count > raw_bytes[CHUNK_GRAPH] / 3 || extent->most_edges > raw_bytes[CHUNK_GRAPH])
		return error_corrupt("it has fewer objects than it claims");
	if (parts & PART_VALUES && extent->most_value_bytes > raw_bytes[CHUNK_VALUES])
		return error_corrupt("some of its %s are missing", chunk_kind_name(CHUNK_VALUES));
	return NULL;
}

static struct error *send_group(int fd, const struct chunk_group *group, struct block_sink *sink,
				struct snapshot *snapshot)
{
	if (group->too_new)
		return error_unsupported("it has parts that this version does not understand");
	AUTO(transfer_deinit) struct transfer transfer = { .fd = fd, .group = group, .sink = sink };
	struct graph_extent extent = { 0 };
	for (enum chunk_kind kind = CHUNK_FACTS; kind <= CHUNK_LAST_TABLE; kind++) {
		struct reader r = { 0 };
		TRY(load_record(&transfer, 0, kind, 0, &r));
		TRY(snapshot_tables_read(kind, &r, snapshot, &extent));
	}
	if (sink->parts & PART_THREADS && chunk_group_find(group, CHUNK_THREADS, 0)) {
		struct reader r = { 0 };
		TRY(load_record(&transfer, 0, CHUNK_THREADS, 0, &r));
		TRY(threads_table_read(&r, snapshot, extent.node_count));
	}
	if (sink->parts & PART_ORIGINS && chunk_group_find(group, CHUNK_ORIGINS, 0)) {
		struct reader r = { 0 };
		TRY(load_record(&transfer, 0, CHUNK_ORIGINS, 0, &r));
		TRY(origins_table_read(&r, &snapshot->origins, extent.node_count));
	}
	if (sink->parts & PART_IDENTITY && chunk_group_find(group, CHUNK_IDENTITY, 0)) {
		struct reader r = { 0 };
		TRY(load_record(&transfer, 0, CHUNK_IDENTITY, 0, &r));
		TRY(identity_table_read(&r, &snapshot->identity));
		for (struct block_sink *each = sink; each; each = each->next)
			each->parts |= PART_ADDRESSES;
	}
	if (sink->parts & PART_MEMORY && chunk_group_find(group, CHUNK_MEMORY, 0)) {
		struct reader r = { 0 };
		TRY(load_record(&transfer, 0, CHUNK_MEMORY, 0, &r));
		TRY(memory_table_read(&r, snapshot));
	}
	TRY(check_extent(group, sink->parts, &extent));
	TRY(sink->begin(sink, snapshot, &extent));
	return sink->put ? parallel_for(extent.block_count, send_block, &transfer) : NULL;
}

/** Other errors are the sink's own, such as a full disk. */
static struct error *explain_failure(const struct recording *recording, size_t index, struct error *error)
{
	size_t count = recording_snapshot_count(recording);
	if (error->kind != ERROR_CORRUPT && error->kind != ERROR_UNSUPPORTED)
		return error;
	if (error->kind == ERROR_UNSUPPORTED || recording->index.snapshots.items[index].has_newer_part)
		error = error_hint(error, UPGRADE_HINT);
	if (count == 1)
		return error_hint(error_wrap(error, "reading %s", recording->name), DAMAGE_HINT);
	return error_hint(error_wrap(error, "reading snapshot %zu of %s", index + 1, recording->name),
			  "Its other snapshots may be whole: choose one with %s:N, where N is 1 to %zu.",
			  recording->name, count);
}

struct error *recording_send(const struct recording *recording, size_t index, struct block_sink *sink,
			     struct snapshot **ret)
{
	if (!recording_snapshot_count(recording))
		return explain_emptiness(recording);
	if (index >= recording_snapshot_count(recording))
		return error_not_found("%s has no snapshot %zu", recording->name, index + 1);
	AUTO(drop_snapshot) struct snapshot *snapshot = snapshot_create();
	struct error *error = send_group(recording->fd, &recording->index.snapshots.items[index], sink, snapshot);
	if (error)
		return explain_failure(recording, index, error);
	VEC_FOR_EACH (loss, &recording->index.losses.strings)
		snapshot_warn(snapshot, "%s: %s", recording->name, *loss);
	*ret = TAKE(snapshot);
	return NULL;
}

static struct error *note_shape(struct block_sink *sink, struct snapshot *snapshot, const struct graph_extent *extent)
{
	snapshot->graph = (struct graph){ .node_count = extent->node_count,
					  .parts = sink->parts,
					  .byte_offsets = snapshot->bare };
	return NULL;
}

struct error *recording_load_tables(const struct recording *recording, size_t index, unsigned parts,
				    struct snapshot **ret)
{
	return recording_send(recording, index, &(struct block_sink){ .parts = parts, .begin = note_shape }, ret);
}

struct column_transfer {
	struct transfer transfer;
	enum chunk_kind kind;
	const uint64_t *starts; // by block, and one more
	uint32_t *column;
};

static struct error *load_column_of_block(void *context, unsigned worker, size_t index)
{
	struct column_transfer *load = context;
	struct reader r = { 0 };
	TRY(load_record(&load->transfer, worker, load->kind, (uint32_t)index, &r));
	size_t count = (size_t)(load->starts[index + 1] - load->starts[index]);
	const uint32_t *numbers = column_read(&r, count, &load->transfer.spaces[worker].word_offset);
	if (r.failed)
		return senseless_block(load->kind, (uint32_t)index);
	if (count)
		memcpy(load->column + load->starts[index], numbers, count * sizeof(*numbers));
	return NULL;
}

struct error *recording_load_column(const struct recording *recording, size_t index, enum graph_part part,
				    const struct block_size *blocks, size_t count, uint32_t **ret)
{
	AUTO(drop_memory) uint64_t *starts = xcalloc(count + 1, sizeof(*starts));
	for (size_t i = 0; i < count; i++)
		starts[i + 1] = starts[i] + (part == PART_SLOTS ? blocks[i].edge_count : blocks[i].node_count);
	TRY(BIG_ARRAY_CREATE(ret, starts[count]));
	struct column_transfer load = {
		.transfer = { .fd = recording->fd, .group = &recording->index.snapshots.items[index] },
		.kind = part == PART_SLOTS ? CHUNK_SLOTS : CHUNK_ADDRESSES,
		.starts = starts,
		.column = *ret,
	};
	struct error *error = parallel_for(count, load_column_of_block, &load);
	transfer_deinit(&load.transfer);
	return error ? explain_failure(recording, index, error) : NULL;
}

uint64_t recording_fingerprint(const struct recording *recording, size_t index)
{
	AUTO(buffer_deinit) struct buffer headers = { 0 };
	VEC_FOR_EACH (chunk, &recording->index.snapshots.items[index].chunks)
		chunk_append_header(chunk, &headers);
	return hash_bytes(headers.data, headers.size);
}

struct error *recording_load_facts(const struct recording *recording, size_t index, struct snapshot **ret)
{
	if (index >= recording_snapshot_count(recording))
		return explain_emptiness(recording);
	AUTO(drop_snapshot) struct snapshot *snapshot = snapshot_create();
	AUTO(transfer_deinit)
	struct transfer transfer = { .fd = recording->fd, .group = &recording->index.snapshots.items[index] };
	struct reader r = { 0 };
	struct error *error = load_record(&transfer, 0, CHUNK_FACTS, 0, &r);
	if (!error)
		error = snapshot_tables_read(CHUNK_FACTS, &r, snapshot, &(struct graph_extent){ 0 });
	if (error)
		return explain_failure(recording, index, error);
	*ret = TAKE(snapshot);
	return NULL;
}

static struct error *find_damage(int fd)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return error_os(errno, "reading it");
	AUTO(recording_index_deinit) struct recording_index index = { 0 };
	recording_index_init(&index, fd, (uint64_t)status.st_size);
	if (index.losses.strings.count || (!index.snapshots.count && !index.ticks.count))
		return error_corrupt("%s", index.losses.strings.count ? index.losses.strings.items[0]
								      : "it holds no snapshot");
	AUTO(buffer_deinit) struct buffer body = { 0 };
	struct chunk chunk;
	for (uint64_t offset = 0; chunk_read_header(fd, offset, &chunk); offset = chunk_end(&chunk))
		if (!chunk_read_body(fd, &chunk, &body))
			return error_corrupt("it is damaged between bytes %" PRIu64 " and %" PRIu64, offset,
					     chunk_end(&chunk));
	return NULL;
}

struct error *recording_verify(int fd, const char *name)
{
	return error_hint(error_wrap(find_damage(fd), "%s did not read back as it was written", name),
			  "Check the disk, or write to another with -o.");
}
