#include "formats/recording_writer.h"

#include "base/parallel.h"
#include "formats/activity_writer.h"
#include "formats/column.h"
#include "formats/identity_table.h"
#include "formats/memory_table.h"
#include "formats/origins_table.h"
#include "formats/snapshot_tables.h"
#include "formats/threads_table.h"

struct recording_writer {
	struct block_sink sink;
	struct chunk_output output;
	struct record_writer records[PARALLEL_MAX_WORKERS];
	struct tick_sink tick_sink;

	pthread_mutex_t lock; // over the next three, and held while a tick is written
	struct activity_writer ticks;
	struct buffer segment;           // the body of the current segment's header, or empty if one is due
	const struct snapshot *snapshot; // between begin() and the commit

	struct graph_extent promised;
	_Atomic uint64_t blocks, nodes, edges, value_bytes;
};

static struct recording_writer *writer_of(struct block_sink *sink)
{
	return CONTAINER_OF(sink, struct recording_writer, sink);
}

static pthread_mutex_t *lock(struct recording_writer *writer)
{
	pthread_mutex_lock(&writer->lock);
	return &writer->lock;
}

static void unlock(pthread_mutex_t **held)
{
	pthread_mutex_unlock(*held);
}

static struct error *write_record(struct recording_writer *writer, enum chunk_kind kind, const struct buffer *bytes)
{
	record_begin(writer->records, &writer->output, kind, 0);
	record_append(writer->records, bytes->data, bytes->size);
	return record_end(writer->records);
}

/** A segment is about one process. */
static struct error *enter_segment(struct recording_writer *writer, struct record_writer *record,
				   const struct process_identity *process)
{
	static const char written_by[] = "heapwhy " HEAPWHY_VERSION;
	AUTO(buffer_deinit) struct buffer header = { 0 };
	snapshot_tables_append_process(&header, process);
	buffer_append(&header, written_by, sizeof(written_by));
	if (header.size == writer->segment.size && memcmp(header.data, writer->segment.data, header.size) == 0)
		return NULL;
	writer->segment.size = 0;
	buffer_append(&writer->segment, header.data, header.size);
	writer->ticks.must_restate = true;
	record_begin_in_group(record, &writer->output, CHUNK_SEGMENT, 0, 0);
	record_append(record, header.data, header.size);
	return record_end(record);
}

static struct error *abandon(struct recording_writer *writer)
{
	return TAKE(writer->snapshot) ? write_record(writer, CHUNK_ABANDON, &(struct buffer){ 0 }) : NULL;
}

static struct error *begin(struct block_sink *sink, struct snapshot *snapshot, const struct graph_extent *extent)
{
	struct recording_writer *writer = writer_of(sink);
	AUTO(unlock) pthread_mutex_t *held = lock(writer);
	TRY(abandon(writer));
	// The activity may know less of its process than a snapshot does.
	bool is_recorded = writer->ticks.activity && writer->ticks.pid == snapshot->process.pid;
	if (!is_recorded || !writer->segment.size)
		TRY(enter_segment(writer, writer->records, &snapshot->process));
	writer->output.group = chunk_output_new_group(&writer->output);
	writer->output.required_chunks = 0;
	writer->snapshot = snapshot;
	writer->promised = *extent;
	writer->blocks = writer->nodes = writer->edges = writer->value_bytes = 0;
	return NULL;
}

static struct error *put_tick(struct tick_sink *sink, const struct activity *activity, const struct tick *tick)
{
	struct recording_writer *writer = CONTAINER_OF(sink, struct recording_writer, tick_sink);
	AUTO(unlock) pthread_mutex_t *held = lock(writer);
	if (!activity_writer_follows(&writer->ticks, activity))
		writer->segment.size = 0;
	// A segment's header would cut an open snapshot in two. Ticks name their process, so they can do without.
	if (!writer->segment.size && !writer->snapshot)
		TRY(enter_segment(writer, &writer->ticks.record, &activity->process));
	return activity_writer_put(&writer->ticks, &writer->output, activity, tick);
}

static void write_graph(struct record_writer *record, const struct block *block)
{
	buffer_append_varint(&record->bytes, block->first_node);
	buffer_append_varint(&record->bytes, block->node_count);
	buffer_append_varint(&record->bytes, block->edge_count);
	buffer_append_varint(&record->bytes, block->address);
	buffer_append_varint(&record->bytes, block->generation);
	column_write(record, block->type, block->node_count, COLUMN_PLAIN);
	column_write(record, block->length, block->node_count, COLUMN_PLAIN);
	column_write(record, block->degree, block->node_count, COLUMN_PLAIN);
	column_write(record, block->edge_target, block->edge_count, COLUMN_DELTA);
}

static struct error *put(struct block_sink *sink, unsigned worker, const struct block *block)
{
	struct recording_writer *writer = writer_of(sink);
	struct record_writer *record = &writer->records[worker];
	if (block->node_count > BLOCK_MAX_NODES || block->edge_count > BLOCK_MAX_EDGES)
		return error_corrupt("block %u of the heap graph is too large to record", block->index);

	for (enum chunk_kind kind = CHUNK_GRAPH; kind <= CHUNK_VALUES; kind++) {
		record_begin(record, &writer->output, kind, block->index);
		if (kind == CHUNK_GRAPH)
			write_graph(record, block);
		else if (kind == CHUNK_SLOTS)
			column_write(record, block->edge_slot, block->edge_count, COLUMN_DELTA);
		else if (kind == CHUNK_ADDRESSES)
			column_write(record, block->word_offset, block->node_count, COLUMN_DELTA);
		else
			record_append(record, block->values, block->values_size);
		TRY(record_end(record));
	}
	writer->blocks++;
	writer->nodes += block->node_count;
	writer->edges += block->edge_count;
	writer->value_bytes += block->values_size;
	return NULL;
}

/** Blocks are written in the order that they come, so nothing is waiting. */
static void cancel(struct block_sink *sink)
{
	(void)sink;
}

struct recording_writer *recording_writer_create(int fd, const char *name)
{
	struct recording_writer *writer = xcalloc(1, sizeof(*writer));
	writer->sink = (struct block_sink){ .parts = PART_ALL, .begin = begin, .put = put, .cancel = cancel };
	writer->output = (struct chunk_output){ .fd = fd, .name = xstrdup(name), .lock = PTHREAD_MUTEX_INITIALIZER };
	writer->tick_sink.put = put_tick;
	writer->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	return writer;
}

void recording_writer_destroy(struct recording_writer *writer)
{
	if (!writer)
		return;
	for (size_t i = 0; i < ARRAY_LENGTH(writer->records); i++)
		record_writer_deinit(&writer->records[i]);
	activity_writer_deinit(&writer->ticks);
	buffer_deinit(&writer->segment);
	free(writer->output.name);
	free(writer);
}

struct block_sink *recording_writer_sink(struct recording_writer *writer)
{
	return &writer->sink;
}

struct error *recording_writer_commit(struct recording_writer *writer)
{
	struct graph_extent extent = writer->promised;
	if (!writer->snapshot || writer->blocks != extent.block_count || writer->nodes != extent.node_count)
		return error_corrupt("writing %s: part of the heap graph is missing", writer->output.name);
	extent.most_edges = writer->edges;
	extent.most_value_bytes = writer->value_bytes;
	TRY(snapshot_tables_write(writer->records, &writer->output, writer->snapshot, &extent));
	if (writer->snapshot->threads.known)
		TRY(threads_table_write(writer->records, &writer->output, &writer->snapshot->threads));
	if (writer->snapshot->origins.stacks)
		TRY(origins_table_write(writer->records, &writer->output, &writer->snapshot->origins));
	if (writer->snapshot->identity.series)
		TRY(identity_table_write(writer->records, &writer->output, &writer->snapshot->identity));
	if (writer->snapshot->memory.known || writer->snapshot->memory.warnings.count)
		TRY(memory_table_write(writer->records, &writer->output, &writer->snapshot->memory));

	AUTO(buffer_deinit) struct buffer commit = { 0 };
	buffer_append_varint(&commit, writer->output.required_chunks);
	TRY(write_record(writer, CHUNK_COMMIT, &commit));
	AUTO(unlock) pthread_mutex_t *held = lock(writer);
	writer->snapshot = NULL;
	return NULL;
}

struct error *recording_writer_abandon(struct recording_writer *writer)
{
	AUTO(unlock) pthread_mutex_t *held = lock(writer);
	int failure = writer->output.failure;
	return failure ? error_os(failure, "writing %s", writer->output.name) : abandon(writer);
}

struct tick_sink *recording_writer_ticks(struct recording_writer *writer)
{
	return &writer->tick_sink;
}

struct error *recording_writer_begin_segment(struct recording_writer *writer, int fd, uint64_t *start)
{
	AUTO(unlock) pthread_mutex_t *held = lock(writer);
	TRY(abandon(writer));
	writer->segment.size = 0;
	writer->output.fd = fd;
	*start = writer->output.size;
	return NULL;
}

uint64_t recording_writer_size(const struct recording_writer *writer)
{
	return writer->output.size;
}
