#include "formats/fuzz/recording_fuzz.h"

#include <zstd.h>

#include "analysis/allocations.h"
#include "analysis/ledger.h"
#include "analysis/timeline.h"
#include "base/big_array.h"
#include "base/fuzz.h"
#include "base/hash.h"
#include "base/reader.h"
#include "formats/chunk.h"
#include "formats/recording.h"
#include "model/graph_builder.h"

void recording_fuzz_frame(const uint8_t *data, size_t size, struct buffer *recording)
{
	AUTO(buffer_deinit) struct buffer body = { 0 };
	struct reader r = reader_over(data, size);
	recording->size = 0;
	while (reader_left(&r)) {
		struct chunk chunk = { .kind = reader_u8(&r) };
		chunk.version = reader_u8(&r);
		chunk.flags = reader_u8(&r);
		chunk.group = reader_u8(&r);
		chunk.index = reader_u8(&r);
		chunk.piece = reader_u8(&r);
		chunk.raw_size = reader_u16(&r);
		const uint8_t *raw = reader_bytes(&r, chunk.raw_size);
		if (r.failed)
			return;
		size_t room = ZSTD_compressBound(chunk.raw_size);
		chunk.stored_size = (uint32_t)ZSTD_compress(buffer_reserve(&body, room), room, raw, chunk.raw_size, 1);
		chunk.body_checksum = hash_bytes(body.data, chunk.stored_size);
		chunk_append_header(&chunk, recording);
		buffer_append(recording, body.data, chunk.stored_size);
	}
}

static void read_object(const struct snapshot *snapshot, uint32_t node)
{
	const struct graph *graph = &snapshot->graph;
	const struct type *type = snapshot_type_of(snapshot, node);
	AUTO(buffer_deinit) struct buffer text = { 0 };
	uint64_t value = 0;
	graph_node_at(graph, graph_address(graph, node));
	values_read_string(snapshot, node, &text);
	values_read_hash(snapshot, node, &value);
	VEC_FOR_EACH (field, &type->fields)
		values_read_field(snapshot, node, field, graph->length[node] - 1, &value);
	for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++)
		snapshot_describe_slot(snapshot, type, graph->edge_slot[edge], true, &text);
}

static struct error *read_snapshot(const struct recording *recording, size_t index)
{
	AUTO(graph_builder_deinit) struct graph_builder builder = graph_builder_make(PART_ALL);
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	AUTO(drop_big_array) uint64_t *live = NULL;
	TRY(recording_send(recording, index, &builder.sink, &snapshot));
	TRY(graph_builder_finish(&builder));
	for (uint32_t node = 0; node < snapshot->graph.node_count; node++)
		read_object(snapshot, node);
	AUTO(allocations_deinit) struct allocations allocations = allocations_make(0, 0);
	if (snapshot->origins.stacks)
		TRY(allocations_use_origins(&allocations, snapshot, true));
	AUTO(ledger_deinit) struct ledger ledger = { 0 };
	if (snapshot->memory.known)
		TRY(ledger_init(&ledger, snapshot));
	return snapshot_mark_live(snapshot, &live);
}

/** Gives each tick to all that sum them up. */
struct tick_takers {
	struct tick_sink sink;
	struct tick_sink *takers[3];
	size_t whole_ticks;
};

static struct error *put_tick(struct tick_sink *sink, const struct activity *activity, const struct tick *tick)
{
	struct tick_takers *all = CONTAINER_OF(sink, struct tick_takers, sink);
	all->whole_ticks += !tick->lacks_changes && !tick->is_catch_up;
	for (size_t i = 0; i < ARRAY_LENGTH(all->takers); i++)
		TRY(all->takers[i]->put(all->takers[i], activity, tick));
	return NULL;
}

static size_t read_activity(const struct recording *recording)
{
	AUTO(allocations_deinit) struct allocations allocations = allocations_make(SECOND, 0);
	AUTO(timeline_deinit) struct timeline readings = timeline_make(0, 0, 1), functions = timeline_make(0, 0, 1);
	AUTO(site_timeline_deinit)
	struct site_timeline sites = site_timeline_make(&functions, ACCOUNT_MMAP, SITES_BY_FUNCTION);
	struct tick_takers all = { { put_tick }, { &allocations.sink, &readings.sink, &sites.sink }, 0 };
	if (error_discard(recording_read_activity(recording, true, &all.sink, &allocations.activity)))
		return 0;
	allocations_finish(&allocations);
	timeline_finish(&readings);
	error_discard(allocations_keep_type(&allocations, "Order"));
	return all.whole_ticks;
}

size_t recording_fuzz(const uint8_t *data, size_t size)
{
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	if (size && data[0] == (uint8_t)CHUNK_MARKER[0])
		buffer_append(&bytes, data, size);
	else
		recording_fuzz_frame(data, size, &bytes);
	AUTO(drop_fd) int fd = fuzz_file_create(bytes.data, bytes.size);

	AUTO(drop_recording) struct recording *recording = NULL;
	if (!recording_recognise(fd) || error_discard(recording_open(fd, "input", &recording)))
		return 0;
	size_t loaded = read_activity(recording);
	for (size_t i = 0; i < recording_snapshot_count(recording); i++)
		loaded += !error_discard(read_snapshot(recording, i));
	return loaded;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	recording_fuzz(data, size);
	return 0;
}
