#include "source/cached_snapshot.h"

#include "base/array_cache.h"
#include "base/big_array.h"
#include "base/file.h"
#include "base/file_name.h"
#include "base/hash.h"
#include "model/graph_builder.h"
#include "process/cgroup.h"

#define FEWEST_OBJECTS 1000000 // any question about fewer takes a blink
#define MOST_BYTES (4 * GIB)

/** Not in a container with a limit: dirty pages would count against that, and its disk may have a quota too. */
static char *find_folder(void)
{
	const char *setting = getenv("HEAPWHY_CACHE");
	AUTO(drop_memory) char *cache = setting && strcmp(setting, "off") == 0 ? NULL : cache_folder();
	return cache && !cgroup_memory_limit(CGROUP_OF_SELF) ? xasprintf("%s/analysis", cache) : NULL;
}

/** Another build may work things out differently. The counts bound what the arrays hold, whatever a file claims. */
static uint64_t key_of(const struct recording *recording, size_t index, const struct snapshot *tables)
{
	struct stat program = { 0 };
	(void)stat("/proc/self/exe", &program);
	const uint64_t facts[] = {
		recording_fingerprint(recording, index),
		tables->graph.node_count,
		tables->types.count,
		tables->roots.count,
		(uint64_t)program.st_size,
		(uint64_t)file_modified_at(&program),
	};
	return hash_bytes(facts, sizeof(facts));
}

/** Values are left out: what a process held belongs in no file that the user has not named. */
static struct array_set graph_set(struct graph *graph)
{
	return (struct array_set){ "graph",
				   &graph->edge_count,
				   { &graph->type, &graph->length, &graph->edge_start, &graph->edge_target } };
}

/** How a graph was divided in its recording. */
struct outline {
	struct span *spans;
	struct block_size *blocks;
};

static struct array_set outline_set(struct outline *outline)
{
	return (struct array_set){ "outline", NULL, { &outline->spans, &outline->blocks } };
}

static void outline_deinit(struct outline *outline)
{
	big_array_destroy(outline->spans);
	big_array_destroy(outline->blocks);
}

static struct error *store_outline(const struct array_cache *cache, const struct span_vec *spans,
				   const struct block_size_vec *blocks)
{
	AUTO(outline_deinit) struct outline outline = { 0 };
	TRY(BIG_ARRAY_CREATE(&outline.spans, spans->count));
	TRY(BIG_ARRAY_CREATE(&outline.blocks, blocks->count));
	for (size_t i = 0; i < spans->count; i++)
		outline.spans[i] = spans->items[i];
	for (size_t i = 0; i < blocks->count; i++)
		outline.blocks[i] = blocks->items[i];
	const struct array_set set = outline_set(&outline);
	array_cache_store(cache, &set);
	return NULL;
}

/** Slots and addresses are not stored either: unpacking them takes little longer than checking them would. */
static struct error *load_from_cache(const struct recording *recording, size_t index, const struct array_cache *cache,
				     struct snapshot *snapshot)
{
	struct graph *graph = &snapshot->graph;
	AUTO(outline_deinit) struct outline outline = { 0 };
	const struct array_set sets[] = { outline_set(&outline), graph_set(graph) };
	if (graph->parts & PART_VALUES || !array_cache_load(cache, &sets[0]) || !array_cache_load(cache, &sets[1]))
		return error_not_found("its graph is not in the cache");
	TRY(snapshot_check_types(snapshot));
	TRY(snapshot_check_roots(snapshot));
	for (size_t i = 0; i < big_array_size(outline.spans) / sizeof(*outline.spans); i++)
		span_vec_push(&graph->spans, outline.spans[i]);
	size_t count = big_array_size(outline.blocks) / sizeof(*outline.blocks);
	if (graph->parts & PART_SLOTS)
		TRY(recording_load_column(recording, index, PART_SLOTS, outline.blocks, count, &graph->edge_slot));
	if (graph->parts & PART_ADDRESSES)
		TRY(recording_load_column(recording, index, PART_ADDRESSES, outline.blocks, count,
					  &graph->word_offset));
	return NULL;
}

static struct error *load_and_store(const struct recording *recording, size_t index, unsigned parts,
				    struct array_cache **cache, struct snapshot **ret)
{
	AUTO(graph_builder_deinit) struct graph_builder builder = graph_builder_make(parts);
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	TRY(recording_send(recording, index, &builder.sink, &snapshot));
	if (error_discard(graph_builder_finish(&builder)))
		return NULL; // the plain way explains it
	snapshot->cache = TAKE(*cache);
	const struct array_set set = graph_set(&snapshot->graph);
	if (!(parts & PART_VALUES) &&
	    !error_discard(store_outline(snapshot->cache, &snapshot->graph.spans, &builder.block_sizes)))
		array_cache_store_in_background(snapshot->cache, &set);
	*ret = TAKE(snapshot);
	return NULL;
}

static void drop_array_cache(struct array_cache **cache)
{
	array_cache_close(*cache);
}

struct error *cached_snapshot_load(const struct recording *recording, size_t index, unsigned parts,
				   struct snapshot **ret)
{
	*ret = NULL;
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	if (error_discard(recording_load_facts(recording, index, &snapshot)) || snapshot->object_count < FEWEST_OBJECTS)
		return NULL;
	AUTO(drop_memory) char *folder = find_folder();
	if (!folder)
		return NULL;
	snapshot_destroy(TAKE(snapshot));
	TRY(recording_load_tables(recording, index, parts, &snapshot));
	AUTO(drop_array_cache)
	struct array_cache *cache = array_cache_open(folder, key_of(recording, index, snapshot), MOST_BYTES);
	if (!cache)
		return NULL;

	if (error_discard(load_from_cache(recording, index, cache, snapshot))) {
		snapshot_destroy(TAKE(snapshot));
		return load_and_store(recording, index, parts, &cache, ret);
	}
	snapshot->cache = TAKE(cache);
	*ret = TAKE(snapshot);
	return NULL;
}
