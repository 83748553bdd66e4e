#include "formats/gcdump_heap.h"

#include <fnmatch.h>

#include "base/big_array.h"
#include "base/bitset.h"
#include "base/file.h"
#include "formats/bare_heap.h"
#include "formats/gcdump_file.h"
#include "symbols/event_names.h"
#include "symbols/names.h"

struct importer {
	struct gcdump_file file;
	struct bare_heap heap;
	bool from_events; // it was made of the runtime's heap events, by dotnet-gcdump
	uint64_t *is_marker;
};

static void importer_deinit(struct importer *importer)
{
	gcdump_file_deinit(&importer->file);
	bare_heap_deinit(&importer->heap);
	big_array_destroy(importer->is_marker);
}

static bool matches(const char *text, const char *pattern)
{
	return fnmatch(pattern, text, 0) == 0;
}

/** A node that groups roots, such as "[static vars]". */
struct marker {
	uint32_t node;
	bool is_per_thread; // it is below "[thread static vars]"
};
DEFINE_VEC(marker_vec, struct marker);

static const char *name_of(const struct gcdump_file *file, const struct gcdump_node *node)
{
	return file->types.items[node->type].name;
}

static bool looks_like_marker(const struct gcdump_file *file, uint32_t index)
{
	struct gcdump_node node = gcdump_file_node(file, index);
	const char *name = name_of(file, &node);
	return !node.size && (index == file->root || (*name == '[' && name[strlen(name) - 1] == ']'));
}

/** Only what the root reaches through other markers is one. */
static void find_markers(struct importer *importer, struct marker_vec *markers)
{
	const struct gcdump_file *file = &importer->file;
	if (!looks_like_marker(file, file->root))
		return;
	marker_vec_push(markers, (struct marker){ .node = file->root });
	bitset_add(importer->is_marker, file->root);
	for (size_t i = 0; i < markers->count; i++) {
		struct gcdump_node node = gcdump_file_node(file, markers->items[i].node);
		bool is_per_thread =
			markers->items[i].is_per_thread || matches(name_of(file, &node), "?[Tt]hread*[Ss]tatic *");
		markers->items[i].is_per_thread = is_per_thread;
		for (uint32_t left = node.child_count; left; left--) {
			uint32_t child = gcdump_node_next_child(&node);
			if (bitset_has(importer->is_marker, child) || !looks_like_marker(file, child))
				continue;
			bitset_add(importer->is_marker, child);
			marker_vec_push(markers, (struct marker){ child, is_per_thread });
		}
	}
}

static void add_static(struct importer *importer, uint32_t entry, enum root_kind kind, const char *variable)
{
	// Before the field, dotnet-gcdump puts the type of its value, which would pass for its class.
	const char *dot = strrchr(variable, '.');
	if (importer->from_events) {
		bare_heap_add_static(&importer->heap, entry, kind, dot ? dot + 1 : variable);
		return;
	}
	AUTO(buffer_deinit) struct buffer name = { 0 };
	const char *field = dot ? dot + 1 : variable;
	buffer_printf(&name, "%sstatic %.*s", kind == ROOT_THREAD_STATIC ? "thread " : "", (int)(field - variable),
		      variable);
	names_append_field(&name, field);
	bare_heap_add_root(&importer->heap, entry, kind, buffer_text(&name), names_is_framework(variable));
}

/** @label is a marker's name without its brackets. */
static void add_root(struct importer *importer, uint32_t entry, const char *label, bool is_per_thread)
{
	// The first that matches counts. Without a name, the label is heapwhy's own or tells enough.
	static const struct {
		const char *pattern, *name;
		enum root_kind kind;
	} rules[] = {
		{ "* (conservative)", NULL, ROOT_CONSERVATIVE },
		{ "local in *", NULL, ROOT_LOCAL },
		{ "*local vars", "local variable", ROOT_LOCAL },
		{ "[Ff]inaliz*", "finalization queue", ROOT_FINALIZATION_QUEUE },
		{ "[Aa]sync*[Pp]inn*", "async pinned handle", ROOT_HANDLE },
		{ "[Pp]inn*", "pinned handle", ROOT_HANDLE },
		{ "[Ss]trong*", "strong handle", ROOT_HANDLE },
		{ "COM/WinRT*", "ref-counted handle", ROOT_HANDLE },
		{ "Dependent*", "dependent handle", ROOT_RUNTIME },
		{ "other Handles", "runtime data", ROOT_RUNTIME },
		{ "*[Hh]andle*", NULL, ROOT_HANDLE },
		{ "*", NULL, ROOT_RUNTIME },
	};
	const char *variable = strstr(label, "tatic var ");
	if (variable) {
		add_static(importer, entry, is_per_thread ? ROOT_THREAD_STATIC : ROOT_STATIC,
			   variable + strlen("tatic var "));
		return;
	}
	size_t i = 0;
	while (i + 1 < ARRAY_LENGTH(rules) && !matches(label, rules[i].pattern))
		i++;
	bool in_framework = !matches(label, "local in *") || names_is_framework(label + strlen("local in "));
	bare_heap_add_root(&importer->heap, entry, rules[i].kind, rules[i].name ?: label, in_framework);
}

static void add_roots(struct importer *importer, const struct marker_vec *markers)
{
	if (!markers->count)
		add_root(importer, importer->file.root, "root", false);
	VEC_FOR_EACH (marker, markers) {
		struct gcdump_node node = gcdump_file_node(&importer->file, marker->node);
		const char *name = name_of(&importer->file, &node);
		bool has_brackets = matches(name, "\\[*]");
		AUTO(drop_memory) char *label = xstrndup(name + has_brackets, strlen(name) - 2 * has_brackets);
		for (uint32_t left = node.child_count; left; left--)
			add_root(importer, gcdump_node_next_child(&node), label, marker->is_per_thread);
	}
}

/**
 * A node of a sampled heap stands for a whole number of objects. So a type whose multiplier is 2.25 becomes two types
 * of one name, with weights 2 and 3, and every fourth node gets the second.
 */
struct type_choice {
	uint32_t lighter; // plus one, or 0 until a node needs it; the heavier one follows it
	double owed;
};

static uint32_t add_type(struct importer *importer, const struct gcdump_type *type, uint32_t weight)
{
	AUTO(buffer_deinit) struct buffer name = { 0 };
	const char *module = matches(type->module, "Module(0x*") ? "" : type->module;
	if (strcmp(importer->file.tool, "heapwhy") == 0)
		buffer_append_text(&name, type->name);
	else
		event_names_append_gcdump_type(&name, *type->name ? type->name : "(unnamed type)", module);
	uint32_t flags = event_names_is_delegate(buffer_text(&name)) ? TYPE_DELEGATE : 0;
	uint32_t index = bare_heap_add_type(&importer->heap, buffer_text(&name), module, flags, 1);
	importer->heap.snapshot->types.items[index].weight = weight;
	return index;
}

static uint32_t choose_type(struct importer *importer, const struct gcdump_type *type, struct type_choice *choice)
{
	uint32_t weight = (uint32_t)type->multiplier;
	double fraction = (double)type->multiplier - weight;
	if (!choice->lighter) {
		*choice = (struct type_choice){ add_type(importer, type, weight) + 1, 0.5 };
		if (fraction > 0)
			add_type(importer, type, weight + 1);
	}
	choice->owed += fraction;
	bool is_heavier = choice->owed >= 1;
	choice->owed -= is_heavier;
	return choice->lighter - 1 + is_heavier;
}

static void add_objects(struct importer *importer)
{
	const struct gcdump_file *file = &importer->file;
	struct bare_heap *heap = &importer->heap;
	AUTO(drop_memory) struct type_choice *choices = xcalloc(file->types.count, sizeof(*choices));
	uint32_t edge = 0, undefined = 0;
	for (uint32_t index = 0; index < file->node_count; index++) {
		struct gcdump_node node = gcdump_file_node(file, index);
		heap->address[index] = gcdump_file_address(file, index);
		heap->length[index] = node.size;
		heap->type[index] = TYPE_NONE;
		if (!node.is_undefined && !bitset_has(importer->is_marker, index))
			heap->type[index] = choose_type(importer, &file->types.items[node.type], &choices[node.type]);
		undefined += node.is_undefined && heap->address[index];
		for (uint32_t left = node.child_count; left; left--)
			heap->edge_target[edge++] = gcdump_node_next_child(&node);
		heap->edge_start[index + 1] = edge;
	}
	if (undefined)
		snapshot_warn(heap->snapshot, "the .gcdump refers to %u objects that it does not describe%s", undefined,
			      importer->from_events ? ": string literals and types on .NET 8 and later, or else "
						      "dotnet-gcdump lost events or stopped at 10 million objects"
						    : "");
}

static int compare_ranges(const void *left, const void *right)
{
	// Where one segment ends and the next begins, the beginning has to come last.
	const struct generation_range *a = left, *b = right;
	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(b->generation, a->generation);
}

static void add_generations(struct importer *importer)
{
	struct generation_range_vec *ranges = &importer->heap.generations;
	VEC_FOR_EACH (segment, &importer->file.segments) {
		uint64_t start = segment->start;
		for (unsigned generation = GCDUMP_GENERATIONS; generation--;) {
			uint64_t end = MIN(segment->generation_end[generation], segment->end);
			if (end > start)
				generation_range_vec_push(ranges, (struct generation_range){ start, generation });
			start = MAX(start, end);
		}
		generation_range_vec_push(ranges, (struct generation_range){ start, GENERATION_UNKNOWN });
	}
	generation_range_vec_sort(ranges, compare_ranges);
}

static void add_facts(struct importer *importer)
{
	const struct gcdump_file *file = &importer->file;
	struct snapshot *snapshot = importer->heap.snapshot;
	snapshot->mode = SNAPSHOT_GCDUMP;
	snapshot->process.pid = file->pid;
	snapshot->process.name = string_pool_add(&snapshot->strings, file->process);
	snapshot->taken_at = file->taken_at;
	snapshot->resident_bytes = file->resident_bytes;
	snapshot->estimated = gcdump_file_is_sampled(file);
	if (snapshot->estimated)
		snapshot_warn(snapshot, "the .gcdump holds a sample of the heap, so counts and sizes are estimates: "
					"each object is counted for those of its type that were left out");
	if (strcmp(file->tool, "heapwhy") == 0 && *file->log)
		snapshot_warn(snapshot, "the .gcdump was written with these notes: %s", file->log);
}

struct error *gcdump_send(struct reader bytes, const char *name, struct block_sink *sink, struct snapshot **ret)
{
	AUTO(importer_deinit) struct importer importer = { 0 };
	AUTO(marker_vec_deinit) struct marker_vec markers = { 0 };
	const struct gcdump_file *file = &importer.file;
	TRY(gcdump_file_init(&importer.file, bytes, name));
	TRY(bare_heap_init(&importer.heap, file->node_count, file->reference_count));
	TRY(BIG_ARRAY_CREATE(&importer.is_marker, bitset_words(file->node_count)));
	importer.heap.all_live = importer.from_events = strcmp(file->tool, "dotnet-gcdump") == 0;

	add_facts(&importer);
	find_markers(&importer, &markers);
	add_objects(&importer);
	add_roots(&importer, &markers);
	add_generations(&importer);
	TRY(bare_heap_sort(&importer.heap));
	return bare_heap_send(&importer.heap, sink, ret);
}

struct error *gcdump_send_file(int fd, const char *name, struct block_sink *sink, struct snapshot **ret)
{
	AUTO(mapped_file_deinit) struct mapped_file file = { 0 };
	TRY(mapped_file_init(&file, fd, name));
	return gcdump_send(reader_over(file.data, file.size), name, sink, ret);
}
