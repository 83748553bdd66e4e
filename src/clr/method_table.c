#include "clr/method_table.h"

#define HAS_COMPONENT_SIZE 0x80000000u
#define HAS_REFERENCES 0x01000000u
#define HAS_FINALIZER 0x00100000u
#define CATEGORY_STRUCT_MASK 0x000c0000u
#define CATEGORY_STRUCT 0x00040000u
#define CATEGORY_PRIMITIVE_MASK 0x000e0000u
#define CATEGORY_PRIMITIVE 0x00060000u

#define ELEMENT_TYPE_AT 48
#define CLASS_METHOD_TABLE_AT (2 * sizeof(void *))
#define MOST_BASE_SIZE (256 * MIB)
#define MOST_SERIES 65536
#define MOST_REFERENCES (1 << 20) // in one instance or element
#define NO_TABLE (MAP_ABSENT - 1)

bool method_table_is_plausible(struct memory *memory, uint64_t address)
{
	if (!looks_like_pointer(address))
		return false;
	// It points to its class, or with a low bit set to the table that it shares the class with. That points back.
	uint64_t class = memory_pointer(memory, address + METHOD_TABLE_CLASS_AT);
	if (class & 3) {
		address = class & ~(uint64_t)3;
		class = looks_like_pointer(address) ? memory_pointer(memory, address + METHOD_TABLE_CLASS_AT) : 0;
	}
	return looks_like_pointer(class) && memory_pointer(memory, class + CLASS_METHOD_TABLE_AT) == address;
}

static bool add_references(struct method_table *table, uint64_t start, uint64_t size, uint64_t limit)
{
	if (start > limit || size > limit - start ||
	    table->references.count + size / WORD_SIZE > MIN(limit / WORD_SIZE, MOST_REFERENCES))
		return false;
	for (uint64_t offset = start; offset < start + size; offset += WORD_SIZE)
		u32_vec_push(&table->references, (uint32_t)offset);
	return true;
}

/** The word @index places below the method table. */
static uint64_t descriptor_word(struct memory *memory, const struct method_table *table, uint64_t index)
{
	return memory_u64(memory, table->address - index * WORD_SIZE);
}

/** An array of structs: where its first reference lies, then pairs of a count of references and bytes to skip. */
static bool read_repeating_series(struct memory *memory, struct method_table *table, uint64_t count)
{
	uint64_t offset = descriptor_word(memory, table, 2) - (table->base_size - WORD_SIZE);
	for (uint64_t i = 0; i < count; i++) {
		uint64_t item = descriptor_word(memory, table, 3 + i);
		uint64_t size = (uint64_t)(uint32_t)item * WORD_SIZE;
		if (!add_references(table, offset, size, table->component_size))
			return false;
		offset += size + (item >> 32);
	}
	return true;
}

/** The GC's own map of references, the GCDesc: a count of series, each an offset and a size less the object's. */
static bool read_references(struct memory *memory, struct method_table *table)
{
	int64_t count = (int64_t)descriptor_word(memory, table, 1);
	if (count < -MOST_SERIES || count > MOST_SERIES)
		return false;
	if (count < 0)
		return table->shape == SHAPE_ARRAY && read_repeating_series(memory, table, (uint64_t)-count);
	if (table->shape == SHAPE_ARRAY)
		return add_references(table, 0, table->component_size, table->component_size);
	for (uint64_t i = 0; i < (uint64_t)count; i++) {
		uint64_t start = descriptor_word(memory, table, 2 + 2 * i);
		uint64_t size = descriptor_word(memory, table, 3 + 2 * i) + table->base_size;
		if (!add_references(table, start, size, table->base_size))
			return false;
	}
	u32_vec_sort(&table->references, compare_u32);
	return true;
}

static bool read_table(const struct method_tables *tables, struct method_table *table)
{
	struct memory *memory = tables->memory;
	table->is_free = table->address == tables->known.free;
	if (!table->is_free && !method_table_is_plausible(memory, table->address))
		return false;
	uint32_t flags = memory_u32(memory, table->address);
	table->base_size = memory_u32(memory, table->address + sizeof(flags));
	table->is_struct = (flags & CATEGORY_STRUCT_MASK) == CATEGORY_STRUCT;
	table->is_primitive = (flags & CATEGORY_PRIMITIVE_MASK) == CATEGORY_PRIMITIVE;
	table->is_finalizable = flags & HAS_FINALIZER;
	if (flags & HAS_COMPONENT_SIZE) {
		table->component_size = (uint16_t)flags;
		table->shape = table->address == tables->known.string ? SHAPE_STRING : SHAPE_ARRAY;
		table->element = memory_u64(memory, table->address + ELEMENT_TYPE_AT);
	}
	if (table->base_size > MOST_BASE_SIZE || (flags & HAS_REFERENCES && !read_references(memory, table)))
		return false;
	const struct type layout = { .shape = table->shape,
				     .base_size = table->base_size,
				     .component_size = table->component_size,
				     .references = table->references };
	return type_is_sound(&layout) && type_object_size(&layout, 0) >= 3 * WORD_SIZE;
}

static void destroy_table(struct method_table *table)
{
	u32_vec_deinit(&table->references);
	free(table);
}

static struct method_table *get_locked(struct method_tables *tables, uint64_t address)
{
	if (!looks_like_pointer(address))
		return NULL;
	uint32_t *index = map_entry(&tables->by_address, address);
	if (*index != MAP_ABSENT)
		return *index == NO_TABLE ? NULL : tables->all.items[*index];
	struct method_table *table = xcalloc(1, sizeof(*table));
	*table = (struct method_table){ .address = address, .type = TYPE_NONE };
	if (!read_table(tables, table)) {
		destroy_table(table);
		*index = NO_TABLE;
		return NULL;
	}
	*index = (uint32_t)tables->all.count;
	method_table_vec_push(&tables->all, table);
	return table;
}

struct method_table *method_tables_get(struct method_tables *tables, uint64_t address)
{
	pthread_mutex_lock(&tables->lock);
	struct method_table *table = get_locked(tables, address);
	pthread_mutex_unlock(&tables->lock);
	return table;
}

bool method_table_cache_fill(struct cached_method_table *entry, struct method_tables *tables, uint64_t address)
{
	pthread_mutex_lock(&tables->lock);
	struct method_table *table = get_locked(tables, address);
	if (table) {
		table->has_instances = !table->is_free;
		*entry = (struct cached_method_table){ address, table->base_size, table->component_size, table };
	}
	pthread_mutex_unlock(&tables->lock);
	return table;
}

struct method_tables method_tables_make(struct memory *memory, const struct dac_known_types *known)
{
	return (struct method_tables){ .memory = memory, .known = *known, .lock = PTHREAD_MUTEX_INITIALIZER };
}

void method_tables_deinit(struct method_tables *tables)
{
	VEC_FOR_EACH (table, &tables->all)
		destroy_table(*table);
	method_table_vec_deinit(&tables->all);
	map_deinit(&tables->by_address);
}
