// Method tables: what an object's first word points to. We read them ourselves, since the walker needs them at every
// object, and since the DAC crashes on a pointer that is none. The offsets are the same from .NET 6 to 10.
#pragma once

#include <pthread.h>

#include "base/map.h"
#include "clr/state.h"
#include "model/type.h"

/** The GC marks an object in the low bits of its first word. */
#define METHOD_TABLE_OF(first_word) ((first_word) & ~(uint64_t)7)
#define OBJECT_LENGTH_AT 8
#define OBJECT_ARRAY_DATA_AT 16

#define METHOD_TABLE_VIRTUAL_COUNT_AT 12
#define METHOD_TABLE_LOADER_MODULE_AT 24 // before .NET 9
#define METHOD_TABLE_CLASS_AT (16 + 3 * sizeof(void *))
#define METHOD_TABLE_SIZE 64

static inline uint64_t object_size(uint32_t base_size, uint32_t component_size, uint32_t length)
{
	return align_up(base_size + (uint64_t)component_size * length, WORD_SIZE);
}

struct method_table {
	uint64_t address;
	uint32_t base_size, component_size;
	enum type_shape shape;
	bool is_free;                 // stands for free space
	bool is_struct, is_primitive; // an enum is both
	bool is_finalizable;
	bool has_instances;
	uint64_t element;          // an array's element type
	struct u32_vec references; // as in struct type
	// Set by types.c:
	uint32_t type;          // in the snapshot, or TYPE_NONE
	uint64_t loader_handle; // see struct dac_type
};
DEFINE_VEC(method_table_vec, struct method_table *);

struct method_tables {
	struct method_table_vec all;
	// Private:
	struct memory *memory;
	struct dac_known_types known;
	struct map by_address;
	pthread_mutex_t lock;
};

struct method_tables method_tables_make(struct memory *memory, const struct dac_known_types *known);
void method_tables_deinit(struct method_tables *tables);

/** NULL unless @address is that of a type that can have instances. Any thread may call it. */
struct method_table *method_tables_get(struct method_tables *tables, uint64_t address);

/** A check without a table, which also passes interfaces and static classes. */
bool method_table_is_plausible(struct memory *memory, uint64_t address);

#define METHOD_TABLE_CACHE_BITS 12

/** One thread's short cut to the shared table. Zeroed, it is empty. */
struct method_table_cache {
	struct cached_method_table {
		uint64_t address;
		uint32_t base_size, component_size;
		struct method_table *table;
	} entries[1 << METHOD_TABLE_CACHE_BITS];
};

/** Fills @entry, and notes that the type has instances. */
bool method_table_cache_fill(struct cached_method_table *entry, struct method_tables *tables, uint64_t address);

/** For the first word of an object. */
static inline const struct cached_method_table *
method_table_cache_get(struct method_table_cache *cache, struct method_tables *tables, uint64_t first_word)
{
	uint64_t address = METHOD_TABLE_OF(first_word);
	struct cached_method_table *entry = &cache->entries[(address >> 5) % ARRAY_LENGTH(cache->entries)];
	if (LIKELY(entry->address == address && address))
		return entry;
	return method_table_cache_fill(entry, tables, address) ? entry : NULL;
}
