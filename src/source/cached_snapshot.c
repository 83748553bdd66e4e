#include "source/cached_snapshot.h"

#include "base/array_cache.h"
#include "base/big_array.h"
#include "base/file.h"
#include "base/hash.h"
#include "model/graph_builder.h"
#include "process/cgroup.h"

#define FEWEST_OBJECTS 1000000 // any question about fewer takes a blink
#define MOST_BYTES (4 * GIB)
#define MOST_SETS 3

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
static size_t list_sets(struct graph *graph, struct array_set sets[MOST_SETS])
{
	size_t count = 0;
	sets[count++] = (struct array_set){ "graph",
					    &graph->edge_count,
					    { &graph->type, &graph->length, &graph->edge_start, &graph->edge_target } };
	if (graph->parts & PART_SLOTS)
		sets[count++] = (struct array_set){ "slots", NULL, { &graph->edge_slot } };
	if (graph->parts & PART_ADDRESSES)
		sets[count++] = (struct array_set){ "addresses", NULL, { &graph->word_offset } };
	return count;
}

static bool load_spans(const struct array_cache *cache, struct graph *graph)
{
	AUTO(drop_big_array) struct span *spans = NULL;
	if (!array_cache_load(cache, &(struct array_set){ "spans", NULL, { &spans } }))
		return false;
	for (size_t i = 0; i < big_array_size(spans) / sizeof(*spans); i++)
		span_vec_push(&graph->spans, spans[i]);
	return true;
}

static void store_spans(const struct array_cache *cache, const struct graph *graph)
{
	AUTO(drop_big_array) struct span *spans = NULL;
	if (error_discard(BIG_ARRAY_CREATE(&spans, graph->spans.count)))
		return;
	memcpy(spans, graph->spans.items, graph->spans.count * sizeof(*spans));
	array_cache_store(cache, &(struct array_set){ "spans", NULL, { &spans } });
}

static bool has_sound_tables(const struct snapshot *snapshot)
{
	return !error_discard(snapshot_check_types(snapshot)) && !error_discard(snapshot_check_roots(snapshot));
}

static struct error *load_and_store(const struct recording *recording, size_t index, unsigned parts, size_t present,
				    struct array_cache **cache, struct snapshot **ret)
{
	AUTO(graph_builder_deinit) struct graph_builder builder = graph_builder_make(parts);
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	TRY(recording_send(recording, index, &builder.sink, &snapshot));
	if (error_discard(graph_builder_finish(&builder)))
		return NULL; // the plain way explains it
	snapshot->cache = TAKE(*cache);
	struct array_set sets[MOST_SETS];
	size_t count = list_sets(&snapshot->graph, sets);
	if (!(parts & PART_VALUES)) {
		store_spans(snapshot->cache, &snapshot->graph);
		array_cache_store_in_background(snapshot->cache, sets + present, count - present);
	}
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

	struct array_set sets[MOST_SETS];
	size_t count = list_sets(&snapshot->graph, sets), present = 0;
	while (!(parts & PART_VALUES) && present < count && array_cache_load(cache, &sets[present]))
		present++;
	if (present < count || !load_spans(cache, &snapshot->graph) || !has_sound_tables(snapshot)) {
		snapshot_destroy(TAKE(snapshot));
		return load_and_store(recording, index, parts, present, &cache, ret);
	}
	snapshot->cache = TAKE(cache);
	*ret = TAKE(snapshot);
	return NULL;
}
