#include "formats/snapshot_tables.h"

#include "formats/table_members.h"

#define FACT_REDACTED 1u
#define FACT_BARE 2u
#define FACT_ESTIMATED 4u
#define ROOT_IN_FRAMEWORK 1u
#define ROOT_HAS_NEW_NAME 2u

static void write_texts(struct record_writer *writer, const struct text_vec *texts)
{
	buffer_append_varint(&writer->bytes, texts->count);
	VEC_FOR_EACH (text, texts) {
		append_string(&writer->bytes, *text);
		record_drain(writer);
	}
}

static void read_texts(struct reader *r, struct snapshot *snapshot, struct text_vec *texts)
{
	for (size_t left = read_count(r); left && !r->failed; left--)
		text_vec_push(texts, read_string(r, snapshot));
}

void snapshot_tables_append_process(struct buffer *bytes, const struct process_identity *process)
{
	buffer_append_varint(bytes, WORD_SIZE);
	buffer_append_varint(bytes, process->pid);
	buffer_append_varint(bytes, (uint64_t)process->started_at);
	append_string(bytes, process->name);
	append_string(bytes, process->runtime);
}

static void write_facts(struct record_writer *writer, const struct snapshot *snapshot,
			const struct graph_extent *extent)
{
	snapshot_tables_append_process(&writer->bytes, &snapshot->process);
	const uint64_t numbers[] = {
		(uint64_t)snapshot->taken_at,
		(uint64_t)snapshot->pause,
		snapshot->mode,
		(snapshot->redacted ? FACT_REDACTED : 0) | (snapshot->bare ? FACT_BARE : 0) |
			(snapshot->estimated ? FACT_ESTIMATED : 0),
		snapshot->resident_bytes,
		snapshot->limit_bytes,
		snapshot->object_count,
		snapshot->object_bytes,
		snapshot->dangling_references,
		extent->block_count,
		extent->node_count,
		extent->most_edges,
		extent->most_value_bytes,
	};
	for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
		buffer_append_varint(&writer->bytes, numbers[i]);
	write_texts(writer, &snapshot->warnings);
	buffer_append_varint(&writer->bytes, (uint64_t)snapshot->total_pause);
	buffer_append_varint(&writer->bytes, snapshot->stop_count);
}

static struct error *read_facts(struct reader *r, struct snapshot *snapshot, struct graph_extent *extent)
{
	uint32_t pointer_size = read_u32(r);
	if (!r->failed && pointer_size != WORD_SIZE)
		return error_unsupported("it is of a process with pointers of %u bytes", pointer_size);
	snapshot->process.pid = read_u32(r);
	snapshot->process.started_at = read_time(r);
	snapshot->process.name = read_string(r, snapshot);
	snapshot->process.runtime = read_string(r, snapshot);
	snapshot->taken_at = read_time(r);
	snapshot->pause = read_time(r);
	uint32_t mode = read_u32(r);
	if (mode >= SNAPSHOT_MODE_COUNT)
		return error_unsupported("it was taken in a mode that this version does not know");
	snapshot->mode = mode;
	uint64_t flags = reader_varint(r);
	snapshot->redacted = flags & FACT_REDACTED;
	snapshot->bare = flags & FACT_BARE;
	snapshot->estimated = flags & FACT_ESTIMATED;
	snapshot->resident_bytes = reader_varint(r);
	snapshot->limit_bytes = reader_varint(r);
	snapshot->object_count = reader_varint(r);
	snapshot->object_bytes = reader_varint(r);
	snapshot->dangling_references = reader_varint(r);
	extent->block_count = read_u32(r);
	extent->node_count = read_u32(r);
	extent->most_edges = reader_varint(r);
	extent->most_value_bytes = reader_varint(r);
	read_texts(r, snapshot, &snapshot->warnings);
	snapshot->total_pause = reader_left(r) ? read_time(r) : snapshot->pause;
	snapshot->stop_count = reader_left(r) ? read_u32(r) : snapshot->pause != 0;
	return NULL;
}

static void append_type(struct buffer *bytes, const struct type *type)
{
	append_string(bytes, type->name);
	append_string(bytes, type->assembly);
	buffer_append_varint(bytes, (uint32_t)(type->parent + 1));
	buffer_append_varint(bytes, type->shape);
	buffer_append_varint(bytes, type->flags);
	buffer_append_varint(bytes, type->base_size);
	buffer_append_varint(bytes, type->component_size);
	buffer_append_varint(bytes, type->fields.count);
	VEC_FOR_EACH (field, &type->fields) {
		append_string(bytes, field->name);
		buffer_append_varint(bytes, field->offset);
		buffer_append_varint(bytes, field->kind);
	}
	buffer_append_varint(bytes, type->references.count);
	VEC_FOR_EACH (offset, &type->references)
		buffer_append_varint(bytes, *offset);
}

static void read_type(struct reader *r, struct snapshot *snapshot)
{
	struct type *type = type_vec_push(&snapshot->types, (struct type){ 0 });
	type->name = read_string(r, snapshot);
	type->assembly = read_string(r, snapshot);
	type->parent = read_below(r, snapshot->types.count) - 1;
	type->shape = read_below(r, SHAPE_COUNT);
	type->flags = read_u32(r);
	type->base_size = read_u32(r);
	type->component_size = read_u32(r);
	for (size_t left = read_count(r); left && !r->failed; left--) {
		struct field *field = field_vec_push(&type->fields, (struct field){ .name = read_string(r, snapshot) });
		field->offset = read_u32(r);
		field->kind = read_below(r, VALUE_KIND_COUNT);
	}
	for (size_t left = read_count(r); left && !r->failed; left--)
		u32_vec_push(&type->references, read_u32(r));
	r->failed |= !type_is_sound(type);
}

static void write_types(struct record_writer *writer, const struct snapshot *snapshot)
{
	buffer_append_varint(&writer->bytes, snapshot->types.count);
	VEC_FOR_EACH (type, &snapshot->types) {
		append_type(&writer->bytes, type);
		record_drain(writer);
	}
}

static void read_types(struct reader *r, struct snapshot *snapshot)
{
	for (size_t left = read_count(r); left && !r->failed; left--)
		read_type(r, snapshot);
}

static void write_unsuppressed(struct record_writer *writer, const struct u32_vec *nodes)
{
	uint32_t least = 0;
	buffer_append_varint(&writer->bytes, nodes->count);
	VEC_FOR_EACH (node, nodes) {
		buffer_append_varint(&writer->bytes, *node - least);
		least = *node + 1;
		record_drain(writer);
	}
}

static void read_unsuppressed(struct reader *r, struct u32_vec *nodes, uint32_t node_count)
{
	uint32_t least = 0;
	for (size_t left = read_count(r); left && !r->failed; left--)
		least = *u32_vec_push(nodes, least + read_below(r, node_count - least)) + 1;
}

static void write_roots(struct record_writer *writer, const struct snapshot *snapshot)
{
	struct buffer *bytes = &writer->bytes;
	const char *name = NULL;
	buffer_append_varint(bytes, snapshot->roots.count);
	VEC_FOR_EACH (root, &snapshot->roots) {
		bool is_new = root->name != name;
		name = root->name;
		buffer_append_varint(bytes,
				     (root->in_framework ? ROOT_IN_FRAMEWORK : 0) | (is_new ? ROOT_HAS_NEW_NAME : 0));
		if (is_new)
			append_string(bytes, name);
		buffer_append_varint(bytes, root->kind);
		buffer_append_varint(bytes, root->thread_id);
		buffer_append_varint(bytes, root->node);
		record_drain(writer);
	}
	if (snapshot->knows_unsuppressed)
		write_unsuppressed(writer, &snapshot->unsuppressed);
}

static void read_roots(struct reader *r, struct snapshot *snapshot, uint32_t node_count)
{
	struct root root = { .name = string_pool_add(&snapshot->strings, "") };
	for (size_t left = read_count(r); left && !r->failed; left--) {
		uint64_t flags = reader_varint(r);
		root.in_framework = flags & ROOT_IN_FRAMEWORK;
		if (flags & ROOT_HAS_NEW_NAME)
			root.name = read_string(r, snapshot);
		root.kind = read_below(r, ROOT_KIND_COUNT);
		root.thread_id = read_u32(r);
		root.node = read_below(r, node_count);
		root_vec_push(&snapshot->roots, root);
	}
	snapshot->knows_unsuppressed = reader_left(r);
	if (snapshot->knows_unsuppressed)
		read_unsuppressed(r, &snapshot->unsuppressed, node_count);
}

static void write_names(struct record_writer *writer, const struct snapshot *snapshot)
{
	write_texts(writer, &snapshot->labels);
	buffer_append_varint(&writer->bytes, snapshot->code_names.count);
	VEC_FOR_EACH (code, &snapshot->code_names) {
		buffer_append_varint(&writer->bytes, code->address);
		append_string(&writer->bytes, code->name);
		record_drain(writer);
	}
}

static void read_names(struct reader *r, struct snapshot *snapshot)
{
	read_texts(r, snapshot, &snapshot->labels);
	uint64_t before = 0;
	for (size_t left = read_count(r); left && !r->failed; left--) {
		uint64_t address = reader_varint(r);
		r->failed |= address < before;
		before = address;
		code_name_vec_push(&snapshot->code_names, (struct code_name){ address, read_string(r, snapshot) });
	}
}

struct error *snapshot_tables_write(struct record_writer *writer, struct chunk_output *output,
				    const struct snapshot *snapshot, const struct graph_extent *extent)
{
	for (enum chunk_kind kind = CHUNK_FACTS; kind <= CHUNK_LAST_TABLE; kind++) {
		record_begin(writer, output, kind, 0);
		if (kind == CHUNK_FACTS)
			write_facts(writer, snapshot, extent);
		else if (kind == CHUNK_TYPES)
			write_types(writer, snapshot);
		else if (kind == CHUNK_ROOTS)
			write_roots(writer, snapshot);
		else
			write_names(writer, snapshot);
		TRY(record_end(writer));
	}
	return NULL;
}

struct error *snapshot_tables_read(enum chunk_kind kind, struct reader *r, struct snapshot *snapshot,
				   struct graph_extent *extent)
{
	if (kind == CHUNK_FACTS)
		TRY(read_facts(r, snapshot, extent));
	else if (kind == CHUNK_TYPES)
		read_types(r, snapshot);
	else if (kind == CHUNK_ROOTS)
		read_roots(r, snapshot, extent->node_count);
	else
		read_names(r, snapshot);
	// Bytes left over are what a later version added.
	return r->failed ? error_corrupt("its %s make no sense", chunk_kind_name(kind)) : NULL;
}
