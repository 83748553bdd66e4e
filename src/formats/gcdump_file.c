#include "formats/gcdump_file.h"

#include "base/file.h"

#define SIGNATURE_SIZE (sizeof(GCDUMP_SIGNATURE) - 1)
#define CLASS_NAME "GCHeapDump"
#define CLASS_NAME_WITHIN 80
#define LONGEST_CLASS_NAME 256 // each object reads its own again
#define OLDEST_VERSION 9
#define NEWEST_VERSION 10
#define NULL_STRING UINT32_MAX
#define TICKS_AT_1970 621355968000000000u // of 100 ns, since the year 1
#define MOST_MULTIPLIER 1e6f

enum tag {
	TAG_NULL = 1,
	TAG_EARLIER = 2,
	TAG_BEGIN = 4,
	TAG_END = 6,
	TAG_BYTE = 8,
	TAG_SKIP_REGION = 12,
	TAG_STRING = 13,
};

struct object_class {
	uint32_t version, oldest_reader;
};

struct parser {
	struct gcdump_file *file;
	struct reader r;
	struct buffer units, text;
};

static void parser_deinit(struct parser *parser)
{
	buffer_deinit(&parser->units);
	buffer_deinit(&parser->text);
}

bool gcdump_recognise(int fd)
{
	// PerfView's other formats begin in the same way, but with another class.
	char start[CLASS_NAME_WITHIN];
	size_t size = file_read_at(fd, start, sizeof(start), 0);
	return size >= SIGNATURE_SIZE && memcmp(start, GCDUMP_SIGNATURE, SIGNATURE_SIZE) == 0 &&
	       memmem(start, size, CLASS_NAME, strlen(CLASS_NAME));
}

/** Fails unless @holds, and leaves the position at @field_at. */
static void require(struct reader *r, bool holds, size_t field_at)
{
	if (!holds && !r->failed)
		*r = (struct reader){ r->data, r->size, field_at, true };
}

static bool accept_tag(struct reader *r, enum tag tag)
{
	return reader_left(r) && r->data[r->pos] == tag && reader_u8(r);
}

static void expect_tag(struct reader *r, enum tag tag)
{
	require(r, accept_tag(r, tag), r->pos);
}

static uint32_t read_count(struct reader *r, size_t item_size)
{
	size_t at = r->pos;
	uint32_t count = reader_u32(r);
	require(r, count <= reader_left(r) / item_size, at);
	return r->failed ? 0 : count;
}

/** A count of UTF-16 units, then each unit as UTF-8 would write it, were a surrogate a character. */
static const char *read_string(struct parser *parser)
{
	struct reader *r = &parser->r;
	struct reader ahead = *r;
	if (reader_u32(&ahead) == NULL_STRING) {
		*r = ahead;
		return "";
	}
	uint32_t count = read_count(r, 1);
	parser->units.size = parser->text.size = 0;
	for (uint32_t i = 0; i < count; i++) {
		unsigned unit = reader_u8(r);
		unsigned more = unit < 0x80 ? 0 : unit < 0xe0 ? 1 : 2;
		for (unit &= more ? 0x3fu >> more : 0x7f; more; more--)
			unit = unit << 6 | (reader_u8(r) & 0x3f);
		buffer_append_u16(&parser->units, (uint16_t)unit);
	}
	if (count)
		buffer_append_utf16(&parser->text, parser->units.data, count);
	return string_pool_add(&parser->file->strings, buffer_text(&parser->text));
}

static struct object_class read_class(struct parser *parser, const char *name)
{
	struct reader *r = &parser->r;
	expect_tag(r, TAG_BEGIN);
	expect_tag(r, TAG_NULL);
	struct object_class class = { .version = reader_u32(r) };
	class.oldest_reader = reader_u32(r);
	size_t name_at = r->pos;
	struct reader ahead = *r;
	require(r, reader_u32(&ahead) <= LONGEST_CLASS_NAME, name_at);
	require(r, strstr(read_string(parser), name), name_at);
	expect_tag(r, TAG_END);
	return class;
}

/** Reads up to an object's fields. Its class, whose name holds @name, is spelt out only where it is first used. */
static struct object_class begin_object(struct parser *parser, const char *name)
{
	struct reader *r = &parser->r;
	expect_tag(r, TAG_BEGIN);
	if (!accept_tag(r, TAG_EARLIER))
		return read_class(parser, name);
	uint32_t class_at = reader_u32(r);
	size_t fields_at = r->pos;
	reader_seek(r, class_at);
	struct object_class class = read_class(parser, name);
	reader_seek(r, fields_at);
	return class;
}

/** A region begins with its number in a table of region ends, which the last word of the file leads to. */
static void skip_region(struct reader *r)
{
	size_t at = r->pos;
	uint64_t number = reader_u32(r);
	struct reader table = *r;
	reader_seek(&table, r->size - sizeof(uint32_t));
	reader_seek(&table, reader_u32(&table));
	reader_seek(&table, reader_u32(&table));
	bool is_listed = number < reader_u32(&table);
	reader_bytes(&table, number * sizeof(uint32_t));
	uint32_t end = reader_u32(&table);
	require(r, is_listed && end >= r->pos, at);
	reader_seek(r, end);
}

static void read_types(struct parser *parser)
{
	struct reader *r = &parser->r;
	for (uint32_t left = read_count(r, 3 * sizeof(uint32_t)); left && !r->failed; left--) {
		struct gcdump_type type = { .name = read_string(parser) };
		type.default_size = reader_u32(r);
		type.module = read_string(parser);
		gcdump_type_vec_push(&parser->file->types, type);
	}
}

static void read_graph(struct parser *parser)
{
	struct gcdump_file *file = parser->file;
	struct reader *r = &parser->r;
	struct object_class class = begin_object(parser, "MemoryGraph");
	file->total_size = reader_u64(r);
	size_t root_at = r->pos;
	file->root = reader_u32(r);
	read_types(parser);
	file->node_count = read_count(r, sizeof(uint32_t));
	require(r, file->root < file->node_count, root_at);
	file->offsets_at = r->pos;
	reader_bytes(r, file->node_count * sizeof(uint32_t));
	uint32_t bodies_size = read_count(r, 1);
	file->bodies_at = r->pos;
	reader_bytes(r, bodies_size);
	file->bodies_end = r->pos;
	if (class.oldest_reader >= 1)
		skip_region(r); // types of .NET Native, whose names are in its PDBs
	size_t count_at = r->pos;
	require(r, read_count(r, sizeof(uint64_t)) == file->node_count, count_at);
	file->addresses_at = r->pos;
	reader_bytes(r, file->node_count * sizeof(uint64_t));
	if (accept_tag(r, TAG_BYTE))
		reader_u8(r); // whether it is of a 64-bit process
	expect_tag(r, TAG_END);
}

static void read_segments(struct parser *parser)
{
	struct reader *r = &parser->r;
	begin_object(parser, "DotNetHeapInfo");
	reader_u64(r);
	for (uint32_t left = read_count(r, 6 * sizeof(uint64_t)); left && !r->failed; left--) {
		bool has_pinned_heap = begin_object(parser, "Segment").version >= 1;
		struct gcdump_segment segment = { .start = reader_u64(r) };
		segment.end = reader_u64(r);
		reader_copy(r, segment.generation_end, (GCDUMP_GENERATIONS - !has_pinned_heap) * sizeof(uint64_t));
		expect_tag(r, TAG_END);
		gcdump_segment_vec_push(&parser->file->segments, segment);
	}
	expect_tag(r, TAG_END);
}

/** Writers that do not sample leave 0 or 1, and a type without nodes may have NaN. */
static float read_multiplier(struct reader *r)
{
	float multiplier = 0;
	reader_copy(r, &multiplier, sizeof(multiplier));
	return multiplier > 1 && multiplier <= MOST_MULTIPLIER ? multiplier : 1;
}

static void read_facts(struct parser *parser)
{
	struct gcdump_file *file = parser->file;
	struct reader *r = &parser->r;
	reader_u8(r); // 64-bit, again
	float average = read_multiplier(r);
	read_multiplier(r); // of sizes
	if (!accept_tag(r, TAG_NULL)) {
		begin_object(parser, "JSHeapInfo");
		expect_tag(r, TAG_END);
	}
	if (!accept_tag(r, TAG_NULL))
		read_segments(parser);
	file->log = read_string(parser);
	uint64_t ticks = reader_u64(r) - TICKS_AT_1970;
	file->taken_at = ticks < INT64_MAX / 100 ? (int64_t)ticks * 100 : 0;
	read_string(parser); // the machine
	file->process = read_string(parser);
	file->pid = reader_u32(r);
	reader_u64(r); // committed memory
	file->resident_bytes = reader_u64(r);

	uint32_t by_type = read_count(r, sizeof(float));
	for (size_t i = 0; i < MAX(by_type, file->types.count); i++) {
		float multiplier = i < by_type ? read_multiplier(r) : by_type ? 1 : average;
		if (i < file->types.count)
			file->types.items[i].multiplier = multiplier;
	}
	if (accept_tag(r, TAG_SKIP_REGION))
		skip_region(r); // COM wrappers
	file->tool = accept_tag(r, TAG_STRING) ? read_string(parser) : "";
}

/** Signed, seven bits a byte, highest first. */
static inline uint32_t read_number(struct reader *r)
{
	uint8_t byte = reader_u8(r);
	uint32_t number = (byte & 0x3fu) - (byte & 0x40u);
	for (unsigned more = 4; byte & 0x80 && more; more--) {
		byte = reader_u8(r);
		number = number << 7 | (byte & 0x7f);
	}
	r->failed |= byte & 0x80;
	return number;
}

struct gcdump_node gcdump_file_node(const struct gcdump_file *file, uint32_t index)
{
	struct reader r = file->bytes;
	size_t offset_at = file->offsets_at + (size_t)index * sizeof(uint32_t);
	reader_seek(&r, offset_at);
	uint32_t offset = reader_u32(&r);
	r.size = file->bodies_end;
	require(&r, offset < file->bodies_end - file->bodies_at, offset_at);
	reader_seek(&r, file->bodies_at + offset);

	size_t start = r.pos;
	uint32_t type_and_flag = read_number(&r);
	struct gcdump_node node = { .type = type_and_flag >> 1, .is_undefined = !offset, .index = index };
	require(&r, node.type < file->types.count, start);
	if (!r.failed)
		node.size = type_and_flag & 1 ? read_number(&r) : file->types.items[node.type].default_size;
	node.child_count = read_number(&r);
	require(&r, node.size <= INT32_MAX && node.child_count <= reader_left(&r), start);
	node.children = r;
	return node;
}

uint32_t gcdump_node_next_child(struct gcdump_node *node)
{
	return node->index + read_number(&node->children);
}

uint64_t gcdump_file_address(const struct gcdump_file *file, uint32_t index)
{
	struct reader r = file->bytes;
	reader_seek(&r, file->addresses_at + (size_t)index * sizeof(uint64_t));
	return reader_u64(&r);
}

static struct error *check_nodes(struct gcdump_file *file)
{
	uint64_t total_size = 0;
	for (uint32_t index = 0; index < file->node_count; index++) {
		struct gcdump_node node = gcdump_file_node(file, index);
		struct reader *r = &node.children;
		total_size += node.size;
		file->reference_count += node.child_count;
		// Nodes that share a body could claim far more references than the file has bytes.
		require(r, file->reference_count <= file->bodies_end - file->bodies_at, r->pos);
		for (uint32_t left = node.child_count; left && !r->failed; left--) {
			size_t at = r->pos;
			require(r, gcdump_node_next_child(&node) < file->node_count, at);
		}
		if (r->failed)
			return error_corrupt("node %u is damaged at byte %zu", index, r->pos);
	}
	if (total_size != file->total_size)
		return error_corrupt("the sizes of its nodes, from byte %zu on, do not add up to its total",
				     file->bodies_at);
	return NULL;
}

static struct error *parse(struct gcdump_file *file)
{
	AUTO(parser_deinit) struct parser parser = { .file = file, .r = file->bytes };
	struct reader *r = &parser.r;
	reader_bytes(r, SIGNATURE_SIZE);
	struct object_class class = begin_object(&parser, CLASS_NAME);
	if (!r->failed && (class.version < OLDEST_VERSION || class.oldest_reader > NEWEST_VERSION))
		return error_hint(error_unsupported("it is a .gcdump of version %u, and heapwhy reads %d and %d",
						    class.version, OLDEST_VERSION, NEWEST_VERSION),
				  "Open it with PerfView.");
	read_graph(&parser);
	read_facts(&parser);
	if (r->failed)
		return error_corrupt("it is damaged or cut short at byte %zu", r->pos);
	return check_nodes(file);
}

struct error *gcdump_file_init(struct gcdump_file *file, struct reader bytes, const char *name)
{
	*file = (struct gcdump_file){ .bytes = bytes };
	return error_hint(error_wrap(parse(file), "reading %s", name), "Copy the file again from where it was made.");
}

void gcdump_file_deinit(struct gcdump_file *file)
{
	gcdump_type_vec_deinit(&file->types);
	gcdump_segment_vec_deinit(&file->segments);
	string_pool_deinit(&file->strings);
}

bool gcdump_file_is_sampled(const struct gcdump_file *file)
{
	VEC_FOR_EACH (type, &file->types)
		if (type->multiplier > 1)
			return true;
	return false;
}
