// A heap as a .gcdump or the runtime's heap events give it: objects in any order, each with a type, a size and
// references, but no fields. The readers of both fill one in, and it becomes blocks. See TYPE_BARE in model/type.h.
#pragma once

#include "model/block.h"

/** The addresses from `start` up to that of the next range. */
struct generation_range {
	uint64_t start;
	enum generation generation;
};
DEFINE_VEC(generation_range_vec, struct generation_range);

/** Entries are numbered as the source has them, and so are the nodes of the snapshot's roots until it is sent. */
struct bare_heap {
	struct snapshot *snapshot;
	uint32_t count;
	uint64_t *address;     // by entry; after bare_heap_sort(), by position instead
	uint32_t *type;        // by entry; TYPE_NONE for one that is no object, and that references to are dropped
	uint32_t *length;      // by entry
	uint32_t *edge_start;  // by entry, and one more
	uint32_t *edge_target; // an entry, or NODE_NONE

	struct u64_vec dependents;               // the key's entry in the high half, and the value's in the low
	struct generation_range_vec generations; // by start; empty if they are unknown
	bool all_live;                           // a GC has just found so, whatever the roots say

	// Set by bare_heap_sort():
	uint32_t object_count;
	uint32_t *entry_at; // by position: the objects in order of address
};

/** Makes the snapshot, and room for @count entries with @edge_count references. */
MUST_USE struct error *bare_heap_init(struct bare_heap *heap, uint64_t count, uint64_t edge_count);
void bare_heap_deinit(struct bare_heap *heap);

/** Adds a type whose objects take @unit bytes for each of their length, and gives its index. */
uint32_t bare_heap_add_type(struct bare_heap *heap, const char *name, const char *module_path, uint32_t flags,
			    uint32_t unit);

/** Does nothing unless @entry is an object. */
void bare_heap_add_root(struct bare_heap *heap, uint32_t entry, enum root_kind kind, const char *name,
			bool in_framework);

/** The runtime's events name a static's @field, but not its class. */
void bare_heap_add_static(struct bare_heap *heap, uint32_t entry, enum root_kind kind, const char *field);

/** Call it once every entry has its address and type. */
MUST_USE struct error *bare_heap_sort(struct bare_heap *heap);

/** After sorting: the entry at @address, or NODE_NONE. The search starts at *@position, and leaves its end there. */
uint32_t bare_heap_find(const struct bare_heap *heap, uint64_t address, uint32_t *position);

/** After sorting: sends the graph to @sink and hands over the snapshot. */
MUST_USE struct error *bare_heap_send(struct bare_heap *heap, struct block_sink *sink, struct snapshot **ret);
