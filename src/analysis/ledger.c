#include "analysis/ledger.h"

#include "base/big_array.h"
#include "base/bitset.h"

const char *const ledger_row_names[LEDGER_ROW_COUNT] = {
	[LEDGER_GC_LIVE] = "GC heap: live",
	[LEDGER_GC_DEAD] = "GC heap: dead",
	[LEDGER_GC_FREE] = "GC heap: free",
	[LEDGER_GC_UNUSED] = "GC heap: committed but unused",
	[LEDGER_GC_BOOKKEEPING] = "GC bookkeeping",
	[LEDGER_LOADER_HEAPS] = "loader heaps",
	[LEDGER_JIT_CODE] = "JIT code",
	[LEDGER_STACKS] = "thread stacks",
	[LEDGER_MALLOC_IN_USE] = "malloc: in use",
	[LEDGER_MALLOC_FREE] = "malloc: free but kept",
	[LEDGER_ASSEMBLIES] = "assemblies",
	[LEDGER_LIBRARIES] = "native libraries",
	[LEDGER_FILES] = "mapped files",
	[LEDGER_SHARED_MEMORY] = "shared memory",
	[LEDGER_AGENT] = "heapwhy agent",
	[LEDGER_UNEXPLAINED] = "unexplained",
};

enum ledger_row ledger_row_of(enum memory_use use)
{
	static const enum ledger_row rows[USE_COUNT] = {
		[USE_UNKNOWN] = LEDGER_UNEXPLAINED,
		[USE_GC_OBJECTS] = LEDGER_GC_FREE,
		[USE_GC_UNUSED] = LEDGER_GC_UNUSED,
		[USE_GC_BOOKKEEPING] = LEDGER_GC_BOOKKEEPING,
		[USE_LOADER_HEAP] = LEDGER_LOADER_HEAPS,
		[USE_JIT_CODE] = LEDGER_JIT_CODE,
		[USE_STACK] = LEDGER_STACKS,
		[USE_MALLOC_ARENA] = LEDGER_MALLOC_IN_USE,
		[USE_MALLOC_MAPPED] = LEDGER_MALLOC_IN_USE,
		[USE_ASSEMBLY] = LEDGER_ASSEMBLIES,
		[USE_LIBRARY] = LEDGER_LIBRARIES,
		[USE_FILE] = LEDGER_FILES,
		[USE_SHARED_MEMORY] = LEDGER_SHARED_MEMORY,
		[USE_AGENT] = LEDGER_AGENT,
	};
	return rows[use];
}

static void add_regions(struct ledger *ledger, const struct memory_map *map)
{
	uint64_t unseen = map->resident;
	VEC_FOR_EACH (region, &map->regions) {
		enum ledger_row row = ledger_row_of(region->use);
		unseen -= region->resident;
		if (row < LEDGER_GC_ROWS) {
			ledger->generations[region->detail].rows[row] += region->resident;
			ledger->generations[region->detail].committed += region->end - region->start;
			continue;
		}
		ledger->rows[row] += region->resident;
		if (region->use == USE_MALLOC_ARENA)
			ledger->arenas[region->detail].in_use += region->resident;
		else if (region->use == USE_MALLOC_MAPPED)
			ledger->malloc_mapped += region->resident;
	}
	ledger->rows[LEDGER_UNEXPLAINED] += unseen;
}

/** Returns how many there were to move. */
static uint64_t move_bytes(uint64_t *from, uint64_t *to, uint64_t bytes)
{
	bytes = MIN(bytes, *from);
	*from -= bytes;
	*to += bytes;
	return bytes;
}

uint64_t bytes_in_holes(const struct address_range_vec *holes, size_t *next, uint64_t start, uint64_t end)
{
	while (*next < holes->count && holes->items[*next].end <= start)
		++*next;
	uint64_t bytes = 0;
	for (size_t i = *next; i < holes->count && holes->items[i].start < end; i++)
		bytes += MIN(holes->items[i].end, end) - MAX(holes->items[i].start, start);
	return bytes;
}

static void add_objects(struct ledger *ledger, const struct snapshot *snapshot, const uint64_t *live)
{
	const struct graph *graph = &snapshot->graph;
	size_t next_hole = 0;
	VEC_FOR_EACH (span, &graph->spans) {
		uint64_t *rows = ledger->generations[span->generation].rows;
		for (uint32_t node = span->first_node; node < span->first_node + span->node_count; node++) {
			uint64_t start = span->address + (uint64_t)graph->word_offset[node] * sizeof(uint64_t);
			uint64_t size = snapshot_size_of(snapshot, node);
			uint64_t absent = bytes_in_holes(&snapshot->memory.holes, &next_hole, start, start + size);
			ledger->absent_objects += absent;
			move_bytes(&rows[LEDGER_GC_FREE],
				   &rows[bitset_has(live, node) ? LEDGER_GC_LIVE : LEDGER_GC_DEAD], size - absent);
		}
	}
}

void ledger_init_marked(struct ledger *ledger, const struct snapshot *snapshot, const uint64_t *live)
{
	const struct memory_map *map = &snapshot->memory;
	*ledger = (struct ledger){ .arenas = xcalloc(map->arenas.count + 1, sizeof(*ledger->arenas)) };
	add_regions(ledger, map);
	add_objects(ledger, snapshot, live);
	for (size_t generation = 0; generation < GENERATION_COUNT; generation++)
		for (size_t row = 0; row < LEDGER_GC_ROWS; row++)
			ledger->rows[row] += ledger->generations[generation].rows[row];
	for (size_t i = 0; i < map->arenas.count; i++) {
		struct ledger_arena *arena = &ledger->arenas[i];
		uint64_t kept = move_bytes(&arena->in_use, &arena->free, map->arenas.items[i].free_resident);
		move_bytes(&ledger->rows[LEDGER_MALLOC_IN_USE], &ledger->rows[LEDGER_MALLOC_FREE], kept);
	}
}

struct error *ledger_init(struct ledger *ledger, const struct snapshot *snapshot)
{
	*ledger = (struct ledger){ 0 };
	AUTO(drop_big_array) uint64_t *live = NULL;
	TRY(snapshot_mark_live(snapshot, &live));
	ledger_init_marked(ledger, snapshot, live);
	return NULL;
}

void ledger_deinit(struct ledger *ledger)
{
	free(TAKE(ledger->arenas));
}
