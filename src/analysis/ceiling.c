#include "analysis/ceiling.h"

#include <math.h>

#include "analysis/findings/inspection.h"
#include "base/bitset.h"
#include "model/values.h"

#define HARMLESS_BYTES (256 * MIB)
#define HARMLESS_PART_OF_LIMIT 4
#define ENTRIES_PER_EXCEPTION 20 // a cache may have a few entries that never expire
#define SCAN_SECONDS 60          // by default, a MemoryCache looks for expired entries this often
#define TICKS_PER_SECOND 1e7
#define TICKS_OF_DATE (((int64_t)1 << 62) - 1) // the other bits of a DateTime are its kind
#define LONGEST_SECONDS (100 * 365 * 24 * 3600.0)

#define CACHE_ENTRY "Microsoft.Extensions.Caching.Memory.CacheEntry"

struct ceiling {
	double bytes; // or INFINITY
	const char *reason;
};

/** The first of @fields that @node has, or 0. */
static int64_t read_number(const struct snapshot *snapshot, uint32_t node, const char *fields)
{
	const struct field *field =
		node == NODE_NONE ? NULL : known_list_find(fields, snapshot_type_of(snapshot, node));
	uint64_t value = 0;
	return field && values_read_field(snapshot, node, field, 0, &value) ? (int64_t)value : 0;
}

/** From its last use until it expires, or INFINITY. The second spellings are those of .NET 6. */
static double seconds_to_live(const struct snapshot *snapshot, uint32_t entry)
{
	int64_t sliding = read_number(snapshot, entry, "_slidingExpiration._ticks _slidingExpiration.value._ticks");
	int64_t end =
		read_number(snapshot, entry, "_absoluteExpirationTicks AbsoluteExpiration.value._dateTime._dateData");
	int64_t used =
		read_number(snapshot, entry, "LastAccessed._dateData LastAccessed._dateTime._dateData") & TICKS_OF_DATE;
	double ticks =
		fmin(sliding > 0 ? (double)sliding : INFINITY, end > 0 && used ? (double)MAX(end - used, 0) : INFINITY);
	return ticks / TICKS_PER_SECOND < LONGEST_SECONDS ? ticks / TICKS_PER_SECOND : INFINITY;
}

struct entries {
	uint64_t count, lasting;
	double longest_life, size, size_limit;
};

static struct entries survey_entries(const struct evidence *evidence, uint32_t holder)
{
	const struct assigned_heap *heap = evidence->heap;
	const struct snapshot *snapshot = heap->snapshot;
	struct entries entries = { 0 };
	for (uint32_t node = 0; node < snapshot->graph.node_count; node++) {
		if (heap->holder_of[node] != holder || !bitset_has(heap->spanning.live, node))
			continue;
		double life = seconds_to_live(snapshot, node);
		entries.count++;
		entries.lasting += isinf(life) != 0;
		entries.longest_life = fmax(entries.longest_life, isinf(life) ? 0 : life);
		entries.size += (double)MAX(read_number(snapshot, node, "_size _size.value"), 0);
		if (entries.count == 1)
			entries.size_limit = (double)read_number(
				snapshot,
				values_follow_named(snapshot, values_follow_named(snapshot, node, "_cache"),
						    "_options"),
				"_sizeLimit _sizeLimit.value");
	}
	return entries;
}

/** The holder of the entries of the MemoryCache's table @table, or HOLDER_NONE. */
static uint32_t find_entries(const struct evidence *evidence, uint32_t table)
{
	const struct holder_tree *tree = evidence->growth->tree;
	for (uint32_t holder = table + 1; holder < evidence->last->holder_count; holder++)
		if (!holder_is_root(tree, holder) && evidence->last->own[holder].count &&
		    holder_outside_of(tree, tree->holders[holder].parent) == table &&
		    strcmp(holder_type_of(tree, holder)->name, CACHE_ENTRY) == 0)
			return holder;
	return HOLDER_NONE;
}

static struct ceiling ceiling_of_cache(const struct evidence *evidence, uint32_t table, const struct trend *trend)
{
	struct ceiling ceiling = { INFINITY, NULL };
	uint32_t holder = find_entries(evidence, table);
	if (holder == HOLDER_NONE)
		return ceiling;
	struct entries entries = survey_entries(evidence, holder);
	double now = (double)trend->held[trend->count - 1].bytes;
	if (entries.size_limit > 0 && entries.size > 0)
		ceiling = (struct ceiling){ now * entries.size_limit / entries.size, "it has a SizeLimit" };
	double seconds = (double)(trend->times[trend->count - 1] - trend->times[0]) / SECOND;
	double gained = (double)trend_growth(trend) / seconds * (entries.longest_life + SCAN_SECONDS);
	if (entries.lasting <= entries.count / ENTRIES_PER_EXCEPTION && gained < ceiling.bytes)
		ceiling = (struct ceiling){
			gained, string_pool_format(evidence->strings, "its entries expire within %s",
						   text_duration((int64_t)(entries.longest_life * SECOND)).text)
		};
	return ceiling;
}

/** Of a bounded Channel or BlockingCollection. */
static struct ceiling ceiling_of_queue(const struct evidence *evidence, uint32_t holder, const struct trend *trend)
{
	const struct assigned_heap *heap = evidence->heap;
	const struct snapshot *snapshot = heap->snapshot;
	uint32_t node = 0;
	while (node < snapshot->graph.node_count &&
	       (heap->holder_of[node] != holder || !bitset_has(heap->spanning.live, node)))
		node++;
	node = node < snapshot->graph.node_count ? node : NODE_NONE;
	int64_t capacity = read_number(snapshot, node, "_bufferedCapacity _boundedCapacity");
	int64_t count = read_number(snapshot, values_follow_named(snapshot, node, "_items"), "_size")
				?: read_number(snapshot, values_follow_named(snapshot, node, "_occupiedNodes"),
					       "m_currentCount");
	// What grows in a full queue is not the number of its items.
	if (count <= 0 || capacity <= count)
		return (struct ceiling){ INFINITY, NULL };
	return (struct ceiling){ (double)trend->held[trend->count - 1].bytes * (double)capacity / (double)count,
				 string_pool_format(evidence->strings, "it is bounded at %s items",
						    text_count(capacity).text) };
}

static double harmless_bytes(const struct snapshot *snapshot)
{
	uint64_t limit = MIN(snapshot->limit_bytes ?: UINT64_MAX, snapshot->memory.gc_limit.bytes ?: UINT64_MAX);
	return (double)MIN(HARMLESS_BYTES, limit / HARMLESS_PART_OF_LIMIT);
}

static struct ceiling ceiling_of(const struct evidence *evidence, const struct suspect *suspect)
{
	const struct holder_tree *tree = evidence->growth->tree;
	const struct trend *trend = &suspect->trend;
	uint32_t holder = suspect->holds.items[0].holder;
	unsigned needed = PART_VALUES | PART_SLOTS;
	if (evidence->test != GROWTH_STEADY || suspect->holds.count > 1 || holder_is_root(tree, holder) ||
	    census_count_of(evidence->last, holder) != 1 ||
	    (evidence->heap->snapshot->graph.parts & needed) != needed ||
	    trend->times[trend->count - 1] <= trend->times[0])
		return (struct ceiling){ INFINITY, NULL };
	struct ceiling ceiling = holder_type_of(tree, holder)->known->mechanism == MECHANISM_QUEUE
					 ? ceiling_of_queue(evidence, holder, trend)
					 : ceiling_of_cache(evidence, holder, trend);
	ceiling.bytes = fmax(ceiling.bytes, (double)trend->held[trend->count - 1].bytes);
	return ceiling;
}

bool ceiling_is_harmless(const struct evidence *evidence, const struct suspect *suspect)
{
	return ceiling_of(evidence, suspect).bytes < harmless_bytes(evidence->heap->snapshot);
}

void ceiling_note(const struct evidence *evidence, const struct suspect *suspect, struct finding *finding)
{
	struct ceiling ceiling = ceiling_of(evidence, suspect);
	if (ceiling.bytes >= (double)MEMORY_MAP_MOST_BYTES)
		return;
	struct short_text bytes = text_bytes((uint64_t)ceiling.bytes);
	finding_add_integer(finding, "ceiling_bytes", (int64_t)ceiling.bytes);
	if (ceiling.bytes < harmless_bytes(evidence->heap->snapshot))
		finding->doubt = string_pool_format(evidence->strings, "%s, so it should stop at about %s",
						    ceiling.reason, bytes.text);
	else
		text_vec_push(&finding->evidence,
			      string_pool_format(evidence->strings, "Though %s, it will not stop before about %s.",
						 ceiling.reason, bytes.text));
}
