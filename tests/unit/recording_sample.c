#include "recording_sample.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "model/graph_builder.h"

enum {
	OBJECT,
	ORDER,
	STRING,
	ORDER_ARRAY,
	INT_ARRAY
};

static void add_types(struct snapshot *sample)
{
	static const struct type types[] = {
		[OBJECT] = { "System.Object",
			     "System.Private.CoreLib",
			     TYPE_NONE,
			     SHAPE_OBJECT,
			     TYPE_FRAMEWORK,
			     { 24 },
			     0,
			     {},
			     {} },
		[ORDER] = { "Shop.Order",
			    "Shop",
			    OBJECT,
			    SHAPE_OBJECT,
			    TYPE_FINALIZABLE | TYPE_COLLECTIBLE,
			    { 32 },
			    0,
			    {},
			    {} },
		[STRING] = { "System.String",
			     "System.Private.CoreLib",
			     OBJECT,
			     SHAPE_STRING,
			     TYPE_FRAMEWORK,
			     { 22 },
			     2,
			     {},
			     {} },
		[ORDER_ARRAY] = { "Shop.Order[]", "Shop", OBJECT, SHAPE_ARRAY, 0, { 24 }, 8, {}, {} },
		[INT_ARRAY] = { "System.Int32[]",
				"System.Private.CoreLib",
				OBJECT,
				SHAPE_ARRAY,
				TYPE_FRAMEWORK,
				{ 24 },
				4,
				{},
				{} },
	};
	for (size_t i = 0; i < ARRAY_LENGTH(types); i++)
		type_vec_push(&sample->types, types[i]);
	struct type *added = sample->types.items;
	field_vec_push(&added[ORDER].fields, (struct field){ "Note", 8, VALUE_REFERENCE });
	field_vec_push(&added[ORDER].fields, (struct field){ "Größe", 16, VALUE_I32 });
	field_vec_push(&added[ORDER].fields, (struct field){ "state.Paid", 20, VALUE_BOOL });
	u32_vec_push(&added[ORDER].references, 8);
	field_vec_push(&added[ORDER_ARRAY].fields, (struct field){ "", 0, VALUE_REFERENCE });
	u32_vec_push(&added[ORDER_ARRAY].references, 0);
	field_vec_push(&added[INT_ARRAY].fields, (struct field){ "", 0, VALUE_I32 });
}

struct snapshot *recording_sample_create(void)
{
	static const struct root roots[] = {
		{ "static Shop.Orders", 3, 0, ROOT_STATIC, false },
		{ "thread static Shop.Current", 0, 41, ROOT_THREAD_STATIC, false },
		{ "strong handle", 1, 0, ROOT_HANDLE, true },
		{ "strong handle", 2, 0, ROOT_HANDLE, true },
		{ "finalization queue", 0, 0, ROOT_FINALIZATION_QUEUE, true },
		{ "local in Shop.Main", 4, 40, ROOT_LOCAL, false },
		{ "runtime data", 2, 0, ROOT_RUNTIME, true },
		{ "thread stack (conservative)", 1, 70000, ROOT_CONSERVATIVE, true },
	};
	struct snapshot *sample = snapshot_create();
	sample->process = (struct process_identity){ 4242, 1700000000 * SECOND, "Shop.Api", "8.0.15" };
	sample->taken_at = 1700000600 * SECOND + 1;
	sample->pause = MILLISECOND;
	sample->mode = SNAPSHOT_STREAM;
	sample->resident_bytes = 5 * GIB;
	sample->limit_bytes = 6 * GIB;
	sample->object_count = 6;
	sample->object_bytes = 800184;
	sample->dangling_references = 3;
	snapshot_warn(sample, "one stack could not be read");
	add_types(sample);
	for (size_t i = 0; i < ARRAY_LENGTH(roots); i++)
		root_vec_push(&sample->roots, roots[i]);
	text_vec_push(&sample->labels, "static Plugin.Cache");
	code_name_vec_push(&sample->code_names, (struct code_name){ 0x7f0000001000, "Shop.Cart.OnPriceChanged" });
	code_name_vec_push(&sample->code_names, (struct code_name){ 0x7f0000002000, "Shop.Cart.OnTick" });
	return sample;
}

#define COLUMN(...) ((const uint32_t[]){ __VA_ARGS__ })
#define VALUES(bytes) .values = (const uint8_t *)(bytes), .values_size = sizeof(bytes) - 1

void recording_sample_send(struct snapshot *sample, struct block_sink *sink)
{
	const struct block blocks[] = {
		{ 0, 0, 3, 5, 0x7e0000000008, GENERATION_2, COLUMN(ORDER, ORDER, STRING), COLUMN(0, 0, 2),
		  COLUMN(2, 3, 0), COLUMN(2, 5, 2, 4, 0),
		  COLUMN(1, SLOT_COLLECTIBLE_TYPE, 1, SLOT_DEPENDENT_HANDLE, SLOT_FIRST_LABEL), COLUMN(0, 4, 300),
		  VALUES("\xf9\xff\xff\xff\1\0\0\0"
			 "\x2a\0\0\0\0\0\0\0"
			 "hashhashh\0i\0") },
		{ 1, 3, 1, 1, 0x7e0010000000, GENERATION_LARGE, COLUMN(ORDER_ARRAY), COLUMN(100000), COLUMN(1),
		  COLUMN(1), COLUMN(2), COLUMN(4), NULL, 0 },
		{ .index = 2,
		  .first_node = 4,
		  .edge_count = 1,
		  .address = 0x7e0010000000,
		  .generation = GENERATION_LARGE,
		  .edge_target = COLUMN(0),
		  .edge_slot = COLUMN(100001) },
		{ 3, 4, 2, 0, 0x7e0020000000, GENERATION_FROZEN, COLUMN(INT_ARRAY, OBJECT), COLUMN(3, 0), COLUMN(0, 0),
		  NULL, NULL, COLUMN(0, 5), VALUES("HASHHASH\0\0\0\0\0\0\0\0") },
	};
	assert_ok(sink->begin(sink, sample, &(struct graph_extent){ ARRAY_LENGTH(blocks), 6, 1000, 1000 }));
	for (size_t i = ARRAY_LENGTH(blocks); i--;)
		assert_ok(sink->put(sink, i % 2, &blocks[i]));
}

void recording_sample_write(size_t count, struct buffer *bytes)
{
	AUTO(drop_fd) int fd = memory_file_create(NULL, 0);
	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(fd, "sample");
	for (size_t i = 1; i <= count; i++) {
		AUTO(drop_snapshot) struct snapshot *sample = recording_sample_create();
		sample->pause = (int64_t)i * MILLISECOND;
		recording_sample_send(sample, recording_writer_sink(writer));
		assert_ok(recording_writer_commit(writer));
	}
	memory_file_read(fd, bytes);
}

int memory_file_create(const void *data, size_t size)
{
	int fd = memfd_create("test", MFD_CLOEXEC);
	assert_ok(file_write_all(fd, data, size, "test"));
	return fd;
}

void memory_file_read(int fd, struct buffer *bytes)
{
	size_t size = (size_t)lseek(fd, 0, SEEK_END);
	assert_int_equal(file_read_at(fd, buffer_reserve(bytes, size), size, 0), size);
	bytes->size += size;
}

struct error *recording_load(const struct recording *recording, size_t index, unsigned parts, struct snapshot **ret)
{
	AUTO(graph_builder_deinit) struct graph_builder builder = graph_builder_make(parts);
	TRY(recording_send(recording, index, &builder.sink, ret));
	return graph_builder_finish(&builder);
}

static void spell_out_facts(const struct snapshot *snapshot, struct buffer *text)
{
	const struct process_identity *process = &snapshot->process;
	buffer_printf(text, "process %u %s on %s, started at %" PRId64 "\n", process->pid, process->name,
		      process->runtime, process->started_at);
	buffer_printf(text, "taken at %" PRId64 ", pause %" PRId64 ", mode %s, redacted %d\n", snapshot->taken_at,
		      snapshot->pause, snapshot_mode_name(snapshot->mode), snapshot->redacted);
	buffer_printf(text, "resident %" PRIu64 ", limit %" PRIu64 "\n", snapshot->resident_bytes,
		      snapshot->limit_bytes);
	buffer_printf(text, "objects %" PRIu64 ", bytes %" PRIu64 ", dangling %" PRIu64 "\n", snapshot->object_count,
		      snapshot->object_bytes, snapshot->dangling_references);
	VEC_FOR_EACH (root, &snapshot->roots)
		buffer_printf(text, "root \"%s\": node %u, thread %u, kind %d, framework %d\n", root->name, root->node,
			      root->thread_id, root->kind, root->in_framework);
	VEC_FOR_EACH (label, &snapshot->labels)
		buffer_printf(text, "label \"%s\"\n", *label);
	VEC_FOR_EACH (code, &snapshot->code_names)
		buffer_printf(text, "code %" PRIx64 " \"%s\"\n", code->address, code->name);
}

static void spell_out_type(const struct type *type, struct buffer *text)
{
	buffer_printf(text, "type %s in %s: parent %d, shape %d, flags %u, size %u + %u\n", type->name, type->assembly,
		      (int)type->parent, type->shape, type->flags, type->base_size, type->component_size);
	VEC_FOR_EACH (field, &type->fields)
		buffer_printf(text, "  field \"%s\" at %u, kind %d\n", field->name, field->offset, field->kind);
	VEC_FOR_EACH (offset, &type->references)
		buffer_printf(text, "  reference at %u\n", *offset);
}

static void spell_out_node(const struct snapshot *snapshot, uint32_t node, struct buffer *text)
{
	const struct graph *graph = &snapshot->graph;
	const struct span *span = graph_span_of(graph, node);
	const struct type *type = snapshot_type_of(snapshot, node);
	buffer_printf(text, "node %u: %s, length %u, %s", node, type->name, graph->length[node],
		      generation_name(span->generation));
	if (graph->parts & PART_ADDRESSES)
		buffer_printf(text, ", at %" PRIx64, graph_address(graph, node));
	uint64_t size = graph->parts & PART_VALUES ? values_size(values_layout_of(type), graph->length[node]) : 0;
	for (uint64_t i = 0; i < size; i++)
		buffer_printf(text, "%s%02x", i ? "" : ", values ",
			      graph->values[span->values_start + graph->value_offset[node] + i]);
	for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++) {
		buffer_printf(text, "\n  to %u", graph->edge_target[edge]);
		if (graph->parts & PART_SLOTS) {
			buffer_append_text(text, " by ");
			snapshot_describe_slot(snapshot, type, graph->edge_slot[edge], true, text);
		}
	}
	buffer_append_text(text, "\n");
}

char *snapshot_spell_out(const struct snapshot *snapshot)
{
	struct buffer text = { 0 };
	spell_out_facts(snapshot, &text);
	VEC_FOR_EACH (type, &snapshot->types)
		spell_out_type(type, &text);
	for (uint32_t node = 0; node < snapshot->graph.node_count; node++)
		spell_out_node(snapshot, node, &text);
	VEC_FOR_EACH (warning, &snapshot->warnings)
		buffer_printf(&text, "warning: %s\n", *warning);
	return buffer_take_text(&text);
}

void assert_error_says(struct error *error, enum error_kind kind, const char *text)
{
	if (!error || error->kind != kind || !strstr(error->message, text) || !error->hint)
		fail_msg("wanted \"%s\" and a hint, got: %s", text, error ? error->message : "success");
	error_destroy(error);
}
