#include "clr/heap.h"
#include "symbols/names.h"

#define MOST_TRIES 40

// Within a Module, and within its DacEnumerableHashTable (NgenHashTable on .NET 6) of instantiated types.
#define MODULE_SIZE_SEARCHED 2048
#define TABLE_BUCKETS_AT 16
#define TABLE_BUCKET_COUNT_AT 24
#define ENTRY_NEXT_AT 8
#define SPECIAL_BUCKETS 3
#define MOST_BUCKETS ((uint64_t)1 << 22)
#define MOST_CHAIN 1024
#define TYPE_HANDLE_IS_NO_METHOD_TABLE 2

/** In a running process, the DAC can meet an assembly that is being unloaded, and fail or crash. */
static struct error *ask_for_modules(struct heap *heap, struct buffer *answer)
{
	for (unsigned tries = 1;; tries++) {
		TRY(dac_look_at(heap->dac, heap->present, &heap->image->threads));
		struct error *error = dac_ask(heap->dac, DAC_MODULES, "the list of assemblies", answer);
		if (!error || !heap->image->rest_is_running || error->kind == ERROR_TIMEOUT || tries == MOST_TRIES)
			return error;
		error_destroy(error);
	}
}

static void take_modules(void *context, size_t index, struct reader *answer, bool succeeded)
{
	(void)index, (void)succeeded;
	struct heap *heap = context;
	struct snapshot *snapshot = heap->snapshot;
	AUTO(buffer_deinit) struct buffer text = { 0 };
	for (struct dac_module record; DAC_NEXT(answer, &record);) {
		const char *name = dac_read_name(answer, &text);
		name = string_pool_add(&snapshot->strings, *name ? name : "(unnamed assembly)");
		const char *path = string_pool_add(&snapshot->strings, dac_read_name(answer, &text));
		bool in_framework = names_is_framework(name);
		module_vec_push(&heap->modules,
				(struct module){ record.address, record.index, name, path, in_framework });
		// A core does not say which program `dotnet` was running, but that is the first to be loaded.
		if (!in_framework && strcmp(snapshot->process.name, "dotnet") == 0)
			snapshot->process.name = name;
	}
}

struct error *modules_read(struct heap *heap)
{
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	TRY(ask_for_modules(heap, &bytes));
	struct reader answer = reader_over(bytes.data, bytes.size);
	take_modules(heap, 0, &answer, true);
	module_vec_sort(&heap->modules, compare_leading_u64);
	return NULL;
}

struct error *modules_read_unlisted(struct heap *heap)
{
	struct u64_vec *addresses = heap->unlisted_modules;
	if (!addresses || !addresses->count)
		return NULL;
	AUTO(map_deinit) struct map asked = { 0 };
	AUTO(question_vec_deinit) struct question_vec questions = { 0 };
	VEC_FOR_EACH (address, addresses)
		if (map_add(&asked, *address))
			question_vec_push(&questions, (struct dac_question){ *address, 0 });
	addresses->count = 0;
	struct error *error = dac_ask_each(heap->dac, DAC_MODULES, &questions, take_modules, heap);
	module_vec_sort(&heap->modules, compare_leading_u64);
	return error;
}

/** Gives false, and adds nothing, if the entries are something other than types. */
static bool list_entries(struct memory *memory, uint64_t buckets, uint64_t count, struct u64_vec *method_tables)
{
	size_t before = method_tables->count;
	size_t strangers = 0;
	for (uint64_t i = 0; i < count; i++) {
		// A chain ends in 0, or in a number with its lowest bit set.
		uint64_t entry = memory_u64(memory, buckets + i * WORD_SIZE);
		for (unsigned links = 0; looks_like_pointer(entry) && links < MOST_CHAIN; links++) {
			uint64_t type = memory_u64(memory, entry) & ~(uint64_t)1;
			if (method_table_is_plausible(memory, type))
				u64_vec_push(method_tables, type);
			else
				strangers += !(type & TYPE_HANDLE_IS_NO_METHOD_TABLE);
			entry = memory_u64(memory, entry + ENTRY_NEXT_AT);
		}
		if (strangers > method_tables->count - before + 2) {
			method_tables->count = before;
			return false;
		}
	}
	return method_tables->count > before;
}

void modules_list_instantiations(struct memory *memory, const struct module *module, struct u64_vec *method_tables)
{
	// The table's place in a Module differs between builds, but it begins with a pointer back to the module.
	for (uint64_t offset = 0; offset < MODULE_SIZE_SEARCHED; offset += WORD_SIZE) {
		uint64_t table = memory_u64(memory, module->address + offset);
		if (!looks_like_pointer(table) || memory_u64(memory, table) != module->address)
			continue;
		uint64_t buckets = memory_u64(memory, table + TABLE_BUCKETS_AT);
		if (!looks_like_pointer(buckets))
			continue;
		// From .NET 7 on, the buckets begin with their own count.
		uint64_t count = memory_u64(memory, buckets);
		if (count && count < MOST_BUCKETS)
			buckets += SPECIAL_BUCKETS * WORD_SIZE;
		else
			count = memory_u32(memory, table + TABLE_BUCKET_COUNT_AT);
		if (count < MOST_BUCKETS && list_entries(memory, buckets, count, method_tables))
			return;
	}
}
