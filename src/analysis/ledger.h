// The ledger: every resident byte of a process in exactly one row.
#pragma once

#include "model/snapshot.h"

#define LEDGER_PARTS (PART_MEMORY | PART_ADDRESSES)

enum ledger_row {
	LEDGER_GC_LIVE,
	LEDGER_GC_DEAD,
	LEDGER_GC_FREE,   // between objects
	LEDGER_GC_UNUSED, // committed, after the last object of a region or in an empty one
	LEDGER_GC_BOOKKEEPING,
	LEDGER_LOADER_HEAPS,
	LEDGER_JIT_CODE,
	LEDGER_STACKS,
	LEDGER_MALLOC_IN_USE,
	LEDGER_MALLOC_FREE,
	LEDGER_ASSEMBLIES,
	LEDGER_LIBRARIES,
	LEDGER_FILES,
	LEDGER_SHARED_MEMORY,
	LEDGER_AGENT,
	LEDGER_UNEXPLAINED,
	LEDGER_ROW_COUNT,
};
/** The first rows are also kept by generation. */
#define LEDGER_GC_ROWS (LEDGER_GC_UNUSED + 1)

extern const char *const ledger_row_names[LEDGER_ROW_COUNT];

struct ledger_generation {
	uint64_t rows[LEDGER_GC_ROWS];
	uint64_t committed; // resident or not
};

struct ledger_arena {
	uint64_t in_use, free;
};

/** All in resident bytes. */
struct ledger {
	uint64_t rows[LEDGER_ROW_COUNT];                        // they add up to the memory map's `resident`
	struct ledger_generation generations[GENERATION_COUNT]; // GENERATION_UNKNOWN has the empty regions
	struct ledger_arena *arenas;                            // one for each of the memory map's
	uint64_t malloc_mapped;                                 // in use, and in no arena
	uint64_t absent_objects;                                // bytes of objects that are not resident
};

/** @snapshot needs LEDGER_PARTS and a memory map. @ledger may be deinitialised whether or not this succeeds. */
MUST_USE struct error *ledger_init(struct ledger *ledger, const struct snapshot *snapshot);
/** The same, where the @live objects are known. */
void ledger_init_marked(struct ledger *ledger, const struct snapshot *snapshot, const uint64_t *live);
void ledger_deinit(struct ledger *ledger);

/** The row that a region starts out in. Part of the GC's free space is then objects, and part of an arena is free. */
enum ledger_row ledger_row_of(enum memory_use use);

/** For ranges that come in order of address. *@next is the first hole that may still matter. */
uint64_t bytes_in_holes(const struct address_range_vec *holes, size_t *next, uint64_t start, uint64_t end);
