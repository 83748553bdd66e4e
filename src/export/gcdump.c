// The layout is that of PerfView's FastSerialization, Graph, MemoryGraph and GCHeapDump classes. Optional parts that
// dotnet-gcdump leaves out are left out here too, since its files are what other readers are tested with.
#include "export/gcdump.h"

#include "base/big_array.h"
#include "base/bitset.h"
#include "base/file.h"
#include "query/text.h"

#define FLUSH_SIZE (256 * KIB)
#define NULL_STRING UINT32_MAX
#define TICKS_AT_1970 621355968000000000 // of 100 ns, since the year 1
#define FLOAT_ONE 0x3f800000u

enum tag {
	TAG_NULL = 1,
	TAG_BEGIN = 4,
	TAG_END = 6,
	TAG_BYTE = 8,
	TAG_SKIP_REGION = 12,
	TAG_STRING = 13,
};

/** PerfView ranks paths by these names, so they are dotnet-gcdump's. */
enum shelf {
	SHELF_STATICS,
	SHELF_THREAD_STATICS,
	SHELF_LOCALS,
	SHELF_OTHERS,
	SHELF_COUNT
};
static const char *const shelf_names[SHELF_COUNT] = {
	"[static vars]",
	"[thread static vars]",
	"[local vars]",
	"[other roots]",
};

/** A node that is no object. Each has a type of its own, which gives its name. */
struct marker {
	const char *name;
	struct u32_vec children;
};
DEFINE_VEC(marker_vec, struct marker);

struct type_use {
	uint64_t objects, bytes;
	uint32_t index; // in the file
};

/** In the file, the live objects come first, then the markers. The first marker is the root of all. */
struct exporter {
	const struct snapshot *snapshot;
	uint32_t *index_of;    // by node: its index in the file, or NODE_NONE if it is dead
	struct type_use *uses; // by type
	uint32_t first_marker_type;
	struct marker_vec markers;
	struct string_pool names;
	struct gcdump_totals totals;

	int fd;
	const char *name;
	struct buffer out;
	uint64_t flushed;
};

static void exporter_deinit(struct exporter *exporter)
{
	big_array_destroy(exporter->index_of);
	free(exporter->uses);
	VEC_FOR_EACH (marker, &exporter->markers)
		u32_vec_deinit(&marker->children);
	marker_vec_deinit(&exporter->markers);
	string_pool_deinit(&exporter->names);
	buffer_deinit(&exporter->out);
}

static int32_t size_in_file(const struct snapshot *snapshot, uint32_t node)
{
	return (int32_t)MIN(snapshot_size_of(snapshot, node), INT32_MAX);
}

/** Nodes of another size state their own. `dotnet-gcdump report` shows only this one, so it is the mean. */
static int32_t default_size(const struct type_use *use)
{
	return (int32_t)(use->bytes / MAX(use->objects, 1));
}

static struct error *number_objects(struct exporter *exporter)
{
	const struct snapshot *snapshot = exporter->snapshot;
	AUTO(drop_big_array) uint64_t *live = NULL;
	TRY(snapshot_mark_live(snapshot, &live));
	TRY(BIG_ARRAY_CREATE(&exporter->index_of, snapshot->graph.node_count));
	exporter->uses = xcalloc(snapshot->types.count, sizeof(*exporter->uses));
	for (uint32_t node = 0; node < snapshot->graph.node_count; node++) {
		exporter->index_of[node] = NODE_NONE;
		if (!bitset_has(live, node))
			continue;
		uint64_t size = (uint64_t)size_in_file(snapshot, node);
		struct type_use *use = &exporter->uses[snapshot->graph.type[node]];
		use->objects++;
		use->bytes += size;
		exporter->index_of[node] = (uint32_t)exporter->totals.objects++;
		exporter->totals.bytes += size;
		exporter->totals.shrunken_objects += size == INT32_MAX;
	}
	exporter->first_marker_type = 1; // type 0 is reserved
	for (size_t type = 0; type < snapshot->types.count; type++)
		if (exporter->uses[type].objects)
			exporter->uses[type].index = exporter->first_marker_type++;
	return NULL;
}

static enum shelf shelf_of(enum root_kind kind)
{
	switch (kind) {
	case ROOT_STATIC:
		return SHELF_STATICS;
	case ROOT_THREAD_STATIC:
		return SHELF_THREAD_STATICS;
	case ROOT_LOCAL:
		return SHELF_LOCALS;
	default:
		return SHELF_OTHERS;
	}
}

static const char *marker_name(struct string_pool *names, const struct root *root)
{
	const char *prefix = root->kind == ROOT_THREAD_STATIC ? "thread static " : "static ";
	if (starts_with(root->name, prefix))
		return string_pool_format(names, "[%svar %s]", prefix, root->name + strlen(prefix));
	return string_pool_format(names, "[%s]", root->name);
}

static uint32_t add_marker(struct exporter *exporter, uint32_t parent, const char *name)
{
	uint32_t position = (uint32_t)exporter->markers.count;
	marker_vec_push(&exporter->markers, (struct marker){ .name = name });
	u32_vec_push(&exporter->markers.items[parent].children, (uint32_t)exporter->totals.objects + position);
	return position;
}

static void add_markers(struct exporter *exporter)
{
	AUTO(map_deinit) struct map by_name = { 0 };
	uint32_t shelves[SHELF_COUNT] = { 0 };
	marker_vec_push(&exporter->markers, (struct marker){ .name = "[.NET Roots]" });
	VEC_FOR_EACH (root, &exporter->snapshot->roots) {
		enum shelf shelf = shelf_of(root->kind);
		if (!shelves[shelf])
			shelves[shelf] = add_marker(exporter, 0, shelf_names[shelf]);
		uint32_t *position = map_entry(&by_name, (uintptr_t)root->name);
		if (*position == MAP_ABSENT)
			*position = add_marker(exporter, shelves[shelf], marker_name(&exporter->names, root));
		u32_vec_push(&exporter->markers.items[*position].children, exporter->index_of[root->node]);
	}
}

/** Signed, seven bits a byte, highest first. */
static void append_number(struct buffer *out, int32_t number)
{
	unsigned bits = 32 - (unsigned)__builtin_clrsb(number);
	uint8_t *bytes = buffer_reserve(out, 5);
	for (unsigned left = (bits + 6) / 7; left--; out->size++)
		*bytes++ = (uint8_t)((number >> (7 * left) & 0x7f) | (left ? 0x80 : 0));
}

/** A count of UTF-16 units, then each unit as UTF-8 would write it, were a surrogate a character. */
static void append_string(struct buffer *out, const char *text)
{
	AUTO(buffer_deinit) struct buffer safe = { 0 };
	text_append_safe(&safe, text);
	size_t count_at = out->size;
	uint32_t units = 0;
	buffer_append_u32(out, 0);
	for (const uint8_t *at = (const uint8_t *)buffer_text(&safe); *at;) {
		if (*at < 0xf0) {
			units += (*at & 0xc0) != 0x80;
			buffer_append_u8(out, *at++);
			continue;
		}
		uint32_t code = (at[0] & 7u) << 18 | (at[1] & 0x3fu) << 12 | (at[2] & 0x3fu) << 6 | (at[3] & 0x3fu);
		const uint32_t pair[] = { 0xd800 + ((code - 0x10000) >> 10), 0xdc00 + (code & 0x3ff) };
		for (size_t i = 0; i < ARRAY_LENGTH(pair); i++, units++)
			buffer_append(out,
				      (const uint8_t[]){ 0xed, 0x80 | (pair[i] >> 6 & 0x3f), 0x80 | (pair[i] & 0x3f) },
				      3);
		at += 4;
	}
	memcpy(out->data + count_at, &units, sizeof(units));
}

static void begin_object(struct buffer *out, const char *class_name, uint32_t version, uint32_t oldest_reader)
{
	buffer_append(out, (const uint8_t[]){ TAG_BEGIN, TAG_BEGIN, TAG_NULL }, 3);
	buffer_append_u32(out, version);
	buffer_append_u32(out, oldest_reader);
	append_string(out, class_name);
	buffer_append_u8(out, TAG_END);
}

static uint64_t position_of(const struct exporter *exporter)
{
	return exporter->flushed + exporter->out.size;
}

static struct error *flush(struct exporter *exporter)
{
	if (position_of(exporter) > INT32_MAX)
		return error_hint(error_unsupported("%s live objects do not fit a .gcdump, which ends at 2 GiB",
						    text_count(exporter->totals.objects).text),
				  "heapwhy's own commands, such as `heap` and `paths`, have no such limit.");
	TRY(file_write_all(exporter->fd, exporter->out.data, exporter->out.size, exporter->name));
	exporter->flushed += exporter->out.size;
	exporter->out.size = 0;
	return NULL;
}

static struct error *flush_if_full(struct exporter *exporter)
{
	return exporter->out.size < FLUSH_SIZE ? NULL : flush(exporter);
}

static void append_type(struct buffer *out, const char *name, int32_t size, const char *assembly)
{
	append_string(out, name);
	buffer_append_u32(out, (uint32_t)size);
	AUTO(drop_memory) char *module = *assembly ? xasprintf("%s.dll", assembly) : NULL;
	if (module)
		append_string(out, module);
	else
		buffer_append_u32(out, NULL_STRING);
}

static void append_types(struct exporter *exporter)
{
	const struct type_vec *types = &exporter->snapshot->types;
	buffer_append_u32(&exporter->out, exporter->first_marker_type + (uint32_t)exporter->markers.count);
	append_type(&exporter->out, "UNDEFINED", 0, "");
	for (size_t i = 0; i < types->count; i++)
		if (exporter->uses[i].objects)
			append_type(&exporter->out, types->items[i].name, default_size(&exporter->uses[i]),
				    types->items[i].assembly);
	VEC_FOR_EACH (marker, &exporter->markers)
		append_type(&exporter->out, marker->name, 0, "");
}

/** The three columns that have an entry for each node. */
enum pass {
	PASS_OFFSETS,
	PASS_BODIES,
	PASS_ADDRESSES
};

static void append_object(const struct exporter *exporter, uint32_t node, struct buffer *out)
{
	const struct graph *graph = &exporter->snapshot->graph;
	const struct type_use *use = &exporter->uses[graph->type[node]];
	int32_t size = size_in_file(exporter->snapshot, node);
	bool states_size = size != default_size(use);
	append_number(out, (int32_t)(use->index << 1 | states_size));
	if (states_size)
		append_number(out, size);
	append_number(out, (int32_t)(graph->edge_start[node + 1] - graph->edge_start[node]));
	for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++)
		append_number(out, (int32_t)(exporter->index_of[graph->edge_target[edge]] - exporter->index_of[node]));
}

static void append_marker(const struct exporter *exporter, uint32_t position, struct buffer *out)
{
	const struct marker *marker = &exporter->markers.items[position];
	append_number(out, (int32_t)((exporter->first_marker_type + position) << 1));
	append_number(out, (int32_t)marker->children.count);
	VEC_FOR_EACH (child, &marker->children)
		append_number(out, (int32_t)(*child - (uint32_t)exporter->totals.objects - position));
}

/** Bodies are encoded twice, first for their sizes alone, so that they need not all be held. */
static struct error *write_pass(struct exporter *exporter, enum pass pass, uint32_t *bodies_size)
{
	const struct graph *graph = &exporter->snapshot->graph;
	AUTO(buffer_deinit) struct buffer measured = { 0 };
	struct buffer *bodies = pass == PASS_OFFSETS ? &measured : &exporter->out;
	for (uint64_t node = 0; node < graph->node_count + exporter->markers.count; node++) {
		bool is_object = node < graph->node_count;
		if (is_object && exporter->index_of[node] == NODE_NONE)
			continue;
		if (pass == PASS_ADDRESSES)
			buffer_append_u64(&exporter->out, is_object ? graph_address(graph, (uint32_t)node) : 0);
		else if (is_object)
			append_object(exporter, (uint32_t)node, bodies);
		else
			append_marker(exporter, (uint32_t)(node - graph->node_count), bodies);
		if (pass == PASS_OFFSETS) {
			buffer_append_u32(&exporter->out, *bodies_size);
			*bodies_size += (uint32_t)measured.size;
			measured.size = 0;
		}
		TRY(flush_if_full(exporter));
	}
	return NULL;
}

static struct error *write_graph(struct exporter *exporter)
{
	static const uint8_t undefined_node[] = { 0, 0 }; // readers expect it at offset 0
	struct buffer *out = &exporter->out;
	uint32_t node_count = (uint32_t)(exporter->totals.objects + exporter->markers.count);
	uint32_t bodies_size = sizeof(undefined_node);
	begin_object(out, "Graphs.MemoryGraph", 1, 0);
	buffer_append_u64(out, exporter->totals.bytes);
	buffer_append_u32(out, (uint32_t)exporter->totals.objects); // the root's index
	append_types(exporter);
	buffer_append_u32(out, node_count);
	TRY(write_pass(exporter, PASS_OFFSETS, &bodies_size));
	buffer_append_u32(out, bodies_size);
	buffer_append(out, undefined_node, sizeof(undefined_node));
	TRY(write_pass(exporter, PASS_BODIES, &bodies_size));
	buffer_append_u32(out, node_count);
	TRY(write_pass(exporter, PASS_ADDRESSES, &bodies_size));
	buffer_append(out, (const uint8_t[]){ TAG_BYTE, true /* 64-bit */, TAG_END }, 3);
	return NULL;
}

static void append_facts(const struct snapshot *snapshot, struct buffer *out)
{
	AUTO(buffer_deinit) struct buffer log = { 0 };
	VEC_FOR_EACH (warning, &snapshot->warnings)
		buffer_printf(&log, "%sWarning: %s.", log.size ? " " : "", *warning);
	buffer_append_u8(out, true);       // 64-bit, again
	buffer_append_u32(out, FLOAT_ONE); // counts and sizes are not sampled
	buffer_append_u32(out, FLOAT_ONE);
	buffer_append_u8(out, TAG_NULL); // no JavaScript heap
	buffer_append_u8(out, TAG_NULL); // no segments
	append_string(out, buffer_text(&log));
	buffer_append_u64(out, (uint64_t)(TICKS_AT_1970 + snapshot->taken_at / 100));
	buffer_append_u32(out, NULL_STRING); // the machine
	append_string(out, snapshot->process.name);
	buffer_append_u32(out, snapshot->process.pid);
	buffer_append_u64(out, 0); // committed memory
	buffer_append_u64(out, snapshot->resident_bytes);
	buffer_append_u32(out, 0); // no multipliers by type
}

/** The absent COM data is a region that readers may skip, so a table at the very end tells where that region ends. */
static void append_ending(struct exporter *exporter)
{
	struct buffer *out = &exporter->out;
	buffer_append_u8(out, TAG_SKIP_REGION);
	buffer_append_u32(out, 0);
	buffer_append_u8(out, TAG_NULL);
	uint32_t region_end = (uint32_t)position_of(exporter);
	buffer_append_u8(out, TAG_STRING);
	append_string(out, "heapwhy");
	buffer_append(out, (const uint8_t[]){ TAG_END, TAG_END }, 2);
	uint32_t table = (uint32_t)position_of(exporter);
	buffer_append_u32(out, 1);
	buffer_append_u32(out, region_end);
	uint32_t trailer = (uint32_t)position_of(exporter);
	buffer_append_u32(out, table);
	buffer_append_u32(out, trailer);
}

struct error *gcdump_write(const struct snapshot *snapshot, int fd, const char *name, struct gcdump_totals *ret)
{
	AUTO(exporter_deinit) struct exporter exporter = { .snapshot = snapshot, .fd = fd, .name = name };
	TRY(number_objects(&exporter));
	add_markers(&exporter);
	append_string(&exporter.out, "!FastSerialization.1");
	begin_object(&exporter.out, "GCHeapDump", 10, 8);
	TRY(write_graph(&exporter));
	append_facts(snapshot, &exporter.out);
	append_ending(&exporter);
	*ret = exporter.totals;
	return flush(&exporter);
}
