#include "clr/static_bases.h"

// Before .NET 9, a module has one block for the statics of its ordinary types. Generic, collectible and emitted types
// have an entry each in a table that the DAC does not follow. These are the offsets on the way, from the runtime's
// methodtable.h, class.h, appdomain.hpp and threadstatics.h.
#define GENERIC_STATICS_FLAG 0x4
#define VIRTUALS_PER_CHUNK 8
#define MOST_OPTIONAL_WORDS 8
#define CLASS_OPTIONAL_FIELDS_AT 8
#define OPTIONAL_STATICS_ID_AT 16
#define TABLE_ENTRY_SIZE 16
#define NO_ID UINT64_MAX

static void take_type_statics(void *context, size_t index, struct reader *answer, bool succeeded)
{
	struct static_base_vec *bases = context;
	struct dac_statics statics;
	if (succeeded && DAC_NEXT(answer, &statics))
		bases->items[index].address = statics.references;
}

/** The DAC does not find these. Their index is in the ThreadStaticsInfo that lies before the type's auxiliary data. */
static uint64_t collectible_thread_statics(struct heap *heap, const struct static_base *base)
{
	enum {
		AUXILIARY_AT = 32,
		INDEX_BELOW = 36,
		KIND_SHIFT = 24,
		KIND_COLLECTIBLE = 1
	};
	struct memory *memory = &heap->image->memory;
	uint32_t index = memory_u32(memory, memory_u64(memory, base->method_table + AUXILIARY_AT) - INDEX_BELOW);
	if (index >> KIND_SHIFT != KIND_COLLECTIBLE)
		return 0;
	// On these runtimes, the offset of a thread static counts from the start of its array, not of the elements.
	return runtime_collectible_thread_storage(heap->state, memory, base->thread, index % (1 << KIND_SHIFT));
}

static struct error *locate_by_type(struct heap *heap, struct static_base_vec *bases)
{
	AUTO(question_vec_deinit) struct question_vec questions = { 0 };
	// The DAC of .NET 10 crashes on the thread statics of a collectible type, and refuses a type of 0.
	VEC_FOR_EACH (base, bases)
		question_vec_push(&questions, (struct dac_question){
						      base->thread && base->type.loader_handle ? 0 : base->method_table,
						      base->thread ? base->thread->address : 0 });
	TRY(dac_ask_each(heap->dac, DAC_TYPE_STATICS, &questions, take_type_statics, bases));
	VEC_FOR_EACH (base, bases)
		if (base->thread && base->type.loader_handle)
			base->address = collectible_thread_statics(heap, base);
	return NULL;
}

static uint64_t statics_id(struct memory *memory, uint64_t method_table)
{
	if (!(memory_u32(memory, method_table) & GENERIC_STATICS_FLAG)) {
		uint64_t class = memory_u64(memory, method_table + METHOD_TABLE_CLASS_AT);
		uint64_t optional = memory_u64(memory, class + CLASS_OPTIONAL_FIELDS_AT);
		return optional ? memory_u32(memory, optional + OPTIONAL_STATICS_ID_AT) : NO_ID;
	}
	// Some words after the vtable comes a pointer to field descriptions, which point back here, and then the id.
	uint64_t virtuals = (uint16_t)memory_u32(memory, method_table + METHOD_TABLE_VIRTUAL_COUNT_AT);
	uint64_t chunks = (virtuals + VIRTUALS_PER_CHUNK - 1) / VIRTUALS_PER_CHUNK;
	for (uint64_t i = chunks; i < chunks + MOST_OPTIONAL_WORDS; i++) {
		uint64_t place = method_table + METHOD_TABLE_SIZE + i * WORD_SIZE;
		uint64_t fields = memory_u64(memory, place);
		uint64_t id = memory_u64(memory, place + WORD_SIZE);
		if (looks_like_pointer(fields) && memory_u64(memory, fields) == method_table && id <= UINT32_MAX)
			return id;
	}
	return NO_ID;
}

/** The table's length follows the pointer to it, which is the first or second word of its owner. */
static uint64_t table_length(struct memory *memory, const struct dac_statics *statics)
{
	for (uint64_t offset = 0; statics->by_class && offset <= WORD_SIZE; offset += WORD_SIZE)
		if (memory_u64(memory, statics->owner + offset) == statics->by_class)
			return memory_u64(memory, statics->owner + offset + WORD_SIZE);
	return 0;
}

/** A LOADERHANDLE: an index into the LoaderAllocator's array of objects. */
static uint64_t follow_loader_handle(struct heap *heap, const struct dac_type *type, uint64_t handle)
{
	struct memory *memory = &heap->image->memory;
	struct heap_object loader;
	struct heap_object slots;
	if (!handle || handle & 1 || !heap_object_at(heap, memory_u64(memory, type->loader_handle), &loader))
		return 0;
	const struct field *field = type_find_field(&heap->snapshot->types.items[loader.table->type], "m_slots");
	uint64_t index = handle / 2 - 1;
	if (!field || !heap_object_at(heap, memory_u64(memory, loader.address + field->offset), &slots) ||
	    index >= slots.length)
		return 0;
	return memory_u64(memory, slots.address + OBJECT_ARRAY_DATA_AT + index * WORD_SIZE);
}

static uint64_t own_statics(struct heap *heap, const struct static_base *base, const struct dac_statics *statics)
{
	struct memory *memory = &heap->image->memory;
	uint64_t id = statics_id(memory, base->method_table);
	if (id >= table_length(memory, statics))
		return 0;
	uint64_t entry = memory_u64(memory, statics->by_class + id * TABLE_ENTRY_SIZE);
	uint64_t place = entry ? memory_u64(memory, entry) : 0;
	if (!place || (!base->type.loader_handle && !base->thread))
		return place;
	// These can move, so the entry holds a handle to their array.
	uint64_t array =
		base->type.loader_handle ? follow_loader_handle(heap, &base->type, place) : memory_u64(memory, place);
	return array ? array + OBJECT_ARRAY_DATA_AT : 0;
}

static void take_module_statics(void *context, size_t index, struct reader *answer, bool succeeded)
{
	struct dac_statics *blocks = context;
	if (succeeded)
		reader_copy(answer, &blocks[index], sizeof(*blocks));
}

static struct error *locate_by_module(struct heap *heap, struct static_base_vec *bases)
{
	AUTO(question_vec_deinit) struct question_vec questions = { 0 };
	AUTO(u32_vec_deinit) struct u32_vec block_of = { 0 };
	AUTO(map_deinit) struct map asked = { 0 };
	VEC_FOR_EACH (base, bases) {
		uint64_t address = memory_u64(&heap->image->memory, base->method_table + METHOD_TABLE_LOADER_MODULE_AT);
		const struct module *module = heap_module(heap, address);
		uint32_t *block = map_entry(&asked, module->index << 32 | (base->thread ? base->thread->id : 0));
		if (module->address && *block == MAP_ABSENT) {
			*block = (uint32_t)questions.count;
			question_vec_push(&questions,
					  base->thread ? (struct dac_question){ module->index, base->thread->address }
						       : (struct dac_question){ module->address, 0 });
		}
		u32_vec_push(&block_of, module->address ? *block : MAP_ABSENT);
	}
	AUTO(drop_memory) struct dac_statics *blocks = xcalloc(questions.count + 1, sizeof(*blocks));
	TRY(dac_ask_each(heap->dac, DAC_MODULE_STATICS, &questions, take_module_statics, blocks));
	for (size_t i = 0; i < block_of.count; i++) {
		struct static_base *base = &bases->items[i];
		if (block_of.items[i] == MAP_ABSENT)
			continue;
		const struct dac_statics *block = &blocks[block_of.items[i]];
		base->address = base->type.has_own_statics ? own_statics(heap, base, block) : block->references;
	}
	return NULL;
}

struct error *static_bases_locate(struct heap *heap, struct static_base_vec *bases)
{
	return dac_has_statics_by_type(heap->dac) ? locate_by_type(heap, bases) : locate_by_module(heap, bases);
}
