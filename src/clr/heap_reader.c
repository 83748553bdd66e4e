#include "clr/heap_reader.h"

#include <inttypes.h>

#include "base/big_array.h"
#include "base/bitset.h"
#include "clr/graph_walk.h"
#include "clr/tags.h"
#include "model/graph_builder.h"

// Less than this can be put down to threads in the middle of an allocation.
#define NOTABLE_UNKNOWN_BYTES MIB

static void heap_deinit(struct heap *heap)
{
	object_index_deinit(&heap->index);
	method_tables_deinit(&heap->tables);
	module_vec_deinit(&heap->modules);
	edge_edit_vec_deinit(&heap->edits);
	map_deinit(&heap->runtime_arrays);
	symbols_destroy(heap->symbols);
}

static void drop_graph_and_roots(struct snapshot *borrowed)
{
	graph_deinit(&borrowed->graph);
	root_vec_deinit(&borrowed->roots);
}

/**
 * Dead objects may point anywhere, live ones may not; and a conservative root may hold a dead one. The sink need not
 * have kept the graph, so it is built again.
 */
static struct error *count_live_dangling(struct heap *heap, uint64_t *ret)
{
	AUTO(drop_graph_and_roots) struct snapshot borrowed = { .types = heap->snapshot->types };
	VEC_FOR_EACH (root, &heap->snapshot->roots)
		if (root->kind != ROOT_CONSERVATIVE)
			root_vec_push(&borrowed.roots, *root);
	AUTO(graph_builder_deinit) struct graph_builder builder = graph_builder_make(0);
	AUTO(graph_walk_result_deinit) struct graph_walk_result result = { 0 };
	AUTO(drop_big_array) uint64_t *live = NULL;
	TRY(graph_walk(heap, &borrowed, &builder.sink, &result));
	TRY(graph_builder_finish(&builder));
	TRY(snapshot_mark_live(&borrowed, &live));
	for (size_t i = 0; i < bitset_words(heap->index.node_count); i++)
		*ret += (uint64_t)__builtin_popcountll(live[i] & result.dangling[i]);
	return NULL;
}

static void warn_of_gaps(const struct heap *heap)
{
	struct snapshot *snapshot = heap->snapshot;
	if (heap->runtime->major > RUNTIME_NEWEST_MAJOR)
		snapshot_warn(snapshot, "this heapwhy was tested up to .NET %d, and the target runs %s",
			      RUNTIME_NEWEST_MAJOR, heap->runtime->version);
	if (snapshot->dangling_references)
		snapshot_warn(snapshot,
			      "the heap was not consistent: %" PRIu64
			      " live objects or roots refer to something that is "
			      "no object, so some live objects are missing or look dead",
			      snapshot->dangling_references);
	VEC_FOR_EACH (warning, symbols_warnings(heap->symbols))
		snapshot_warn(snapshot, "%s", *warning);
	if (heap->index.unknown_bytes >= NOTABLE_UNKNOWN_BYTES)
		snapshot_warn(snapshot,
			      "%" PRIu64 " bytes of the heap hold no recognisable object, and are not counted",
			      heap->index.unknown_bytes);
}

static int compare_origins(const void *a, const void *b)
{
	return COMPARE(((const struct origin *)a)->node, ((const struct origin *)b)->node);
}

static void list_origins(const struct heap *heap, struct object_tags *tags)
{
	struct origin_vec *origins = &heap->snapshot->origins.list;
	tags->strays = 0;
	for (const struct object_tag *tag = tags->list; tag < tags->list + tags->count; tag++) {
		uint32_t node = object_index_node(&heap->index, (uint64_t)tag->word * WORD_SIZE);
		if (node != NODE_NONE)
			origin_vec_push(origins, (struct origin){ node, tag->stack, tag->bytes });
		else
			tags->strays += tag->word != 0;
	}
	origin_vec_sort(origins, compare_origins);
	size_t kept = 0;
	VEC_FOR_EACH (origin, origins)
		if (!kept || origins->items[kept - 1].node != origin->node)
			origins->items[kept++] = *origin;
	tags->strays += origins->count - kept;
	origins->count = kept;
}

static int open_target_file(void *files, const char *path)
{
	return target_files_open(files, path);
}

/** All but the graph. */
static struct error *read_tables(struct heap *heap)
{
	struct image *image = heap->image;
	TRY(modules_read(heap));
	if (heap->state->threads_only) {
		TRY(dac_look_at(heap->dac, &image->memory, &image->threads));
	} else {
		TRY(types_read(heap));
		TRY(statics_read(heap));
		handles_read(heap);
	}
	return stacks_read(heap);
}

struct error *heap_read(const struct heap_input *input, struct block_sink *sink, struct snapshot *snapshot)
{
	struct image *image = input->image;
	struct target_files files = input->files;
	AUTO(image_deinit) struct image running = image_make(image->rest);
	AUTO(heap_deinit)
	struct heap heap = {
		.runtime = input->runtime,
		.state = input->state,
		.dac = input->dac,
		.image = image,
		.snapshot = snapshot,
		.wants_threads = sink->parts & PART_THREADS || input->state->threads_only,
		.symbols = symbols_create(open_target_file, &files, input->symbols),
		.present = image->rest_is_running ? &running.memory : &image->memory,
		.tables = method_tables_make(&image->memory, &input->state->types),
	};
	TRY(object_index_init(&heap.index, heap.state, image, &heap.tables));
	snapshot->object_count = heap.index.node_count;
	snapshot->object_bytes = heap.index.object_bytes;
	TRY(read_tables(&heap));
	if (input->tags && input->tags->list)
		list_origins(&heap, input->tags);

	AUTO(graph_walk_result_deinit) struct graph_walk_result result = { 0 };
	TRY(graph_walk(&heap, snapshot, sink, &result));
	TRY(methods_name_code(&heap, &result.code_pointers));
	snapshot->unsuppressed = result.unsuppressed;
	result.unsuppressed = (struct u32_vec){ 0 };
	snapshot->knows_unsuppressed = true;
	snapshot->dangling_references = heap.dangling_roots;
	if (result.any_dangling)
		TRY(count_live_dangling(&heap, &snapshot->dangling_references));
	warn_of_gaps(&heap);
	return NULL;
}

struct error *heap_check_runtime(const struct runtime *runtime)
{
	if (!runtime->major || runtime->major >= RUNTIME_OLDEST_MAJOR)
		return NULL;
	return error_hint(error_unsupported("the target runs .NET %s, and heapwhy reads %d and later", runtime->version,
					    RUNTIME_OLDEST_MAJOR),
			  "Run it on a newer runtime, for example with DOTNET_ROLL_FORWARD=LatestMajor.");
}

struct error *heap_check_pointer_size(void)
{
	if (sizeof(void *) == WORD_SIZE)
		return NULL;
	return error_hint(
		error_opaque_heap("the heap of a 32-bit process cannot be read from outside"),
		"`heapwhy stack report` gives its threads' stacks, and `heapwhy run` and `attach` what is resident.");
}
