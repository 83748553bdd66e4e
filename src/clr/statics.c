// Static fields, by name.
// The runtime keeps their values in object[]s of its own. Such an array means nothing to a user, so it loses its edges
// and each element becomes a root. The statics of a collectible type keep nothing alive by themselves: they stay edges.
#include "clr/static_bases.h"

struct static_field {
	const char *name; // as a root's
	uint32_t offset;
	bool per_thread;
};
DEFINE_VEC(static_field_vec, struct static_field);

/** A type that has static fields which hold references. */
struct static_owner {
	size_t first_field, field_count;
	bool in_framework;
};
DEFINE_VEC(static_owner_vec, struct static_owner);
DEFINE_VEC(heap_object_vec, struct heap_object);

struct statics {
	struct heap *heap;
	struct map seen; // method tables
	struct question_vec types;
	struct static_owner_vec owners;
	struct static_field_vec fields;
	struct static_base_vec bases;
	size_t failures;

	struct map held_by_handle; // addresses of objects
	struct map named;          // addresses of elements
	struct heap_object_vec arrays;
};

static void statics_deinit(struct statics *statics)
{
	map_deinit(&statics->seen);
	question_vec_deinit(&statics->types);
	static_owner_vec_deinit(&statics->owners);
	static_field_vec_deinit(&statics->fields);
	static_base_vec_deinit(&statics->bases);
	map_deinit(&statics->held_by_handle);
	map_deinit(&statics->named);
	heap_object_vec_deinit(&statics->arrays);
}

static void add_type(struct statics *statics, uint64_t method_table)
{
	if (map_add(&statics->seen, method_table))
		question_vec_push(&statics->types, (struct dac_question){ method_table, 0 });
}

static void take_module_types(void *context, size_t index, struct reader *answer, bool succeeded)
{
	(void)index;
	struct statics *statics = context;
	statics->failures += !succeeded;
	for (uint64_t method_table; DAC_NEXT(answer, &method_table);)
		add_type(statics, method_table);
}

static struct error *list_types(struct statics *statics)
{
	struct heap *heap = statics->heap;
	AUTO(question_vec_deinit) struct question_vec modules = { 0 };
	AUTO(u64_vec_deinit) struct u64_vec instantiations = { 0 };
	VEC_FOR_EACH (module, &heap->modules) {
		question_vec_push(&modules, (struct dac_question){ module->address, 0 });
		modules_list_instantiations(heap->present, module, &instantiations);
	}
	if (!instantiations.count)
		snapshot_warn(heap->snapshot,
			      "the runtime's list of generic types was not found, so some of their statics "
			      "are shown as runtime data");
	VEC_FOR_EACH (method_table, &instantiations)
		add_type(statics, *method_table);
	VEC_FOR_EACH (table, &heap->tables.all)
		if ((*table)->type != TYPE_NONE)
			add_type(statics, (*table)->address);
	TRY(dac_ask_each(heap->dac, DAC_MODULE_TYPES, &modules, take_module_types, statics));
	// Neighbours share pages, and the order of roots then depends on nothing but the target.
	question_vec_sort(&statics->types, compare_leading_u64);
	return NULL;
}

static void take_fields(void *context, size_t index, struct reader *answer, bool succeeded)
{
	struct statics *statics = context;
	struct heap *heap = statics->heap;
	struct static_base base = { .method_table = statics->types.items[index].subject,
				    .owner = (uint32_t)statics->owners.count };
	statics->failures += !succeeded;
	if (!succeeded || !DAC_NEXT(answer, &base.type))
		return;
	AUTO(buffer_deinit) struct buffer raw = { 0 };
	AUTO(buffer_deinit) struct buffer text = { 0 };
	const char *type_name = types_name(heap, &base.type, dac_read_name(answer, &raw));
	struct static_owner owner = { statics->fields.count, 0, heap_module(heap, base.type.module)->in_framework };
	bool has_shared = false;
	bool has_per_thread = false;
	for (struct dac_field field; DAC_NEXT(answer, &field); owner.field_count++) {
		text.size = 0;
		buffer_printf(&text, "%sstatic %s.", field.per_thread ? "thread " : "", type_name);
		types_append_field_name(&text, &field, dac_read_name(answer, &raw));
		const char *name = string_pool_add(&heap->snapshot->strings, buffer_text(&text));
		static_field_vec_push(&statics->fields, (struct static_field){ name, field.offset, field.per_thread });
		has_shared |= !field.per_thread;
		has_per_thread |= field.per_thread != 0;
	}
	static_owner_vec_push(&statics->owners, owner);
	if (has_shared)
		static_base_vec_push(&statics->bases, base);
	for (size_t i = 0; has_per_thread && i < heap->state->threads.count; i++) {
		base.thread = &heap->state->threads.items[i];
		if (base.thread->id)
			static_base_vec_push(&statics->bases, base);
	}
}

static void add_label(struct heap *heap, const struct heap_object *array, uint64_t element, const char *name)
{
	struct text_vec *labels = &heap->snapshot->labels;
	struct edge_edit edit = { array->node, EDIT_LABEL, (uint32_t)((element - array->address) / WORD_SIZE),
				  SLOT_FIRST_LABEL + (uint32_t)labels->count };
	edge_edit_vec_push(&heap->edits, edit);
	text_vec_push(labels, name);
}

/** A base that was read after the pause can be stale, and must not strip a user's array of its edges. */
static bool is_runtime_array(const struct statics *statics, const struct static_base *base, uint64_t array)
{
	return map_get(&statics->held_by_handle, array) != MAP_ABSENT ||
	       (base->thread && dac_has_statics_by_type(statics->heap->dac));
}

static void name_fields(struct statics *statics, const struct static_base *base)
{
	struct heap *heap = statics->heap;
	const struct static_owner *owner = &statics->owners.items[base->owner];
	for (size_t i = 0; i < owner->field_count; i++) {
		const struct static_field *field = &statics->fields.items[owner->first_field + i];
		uint64_t element = base->address + field->offset;
		struct heap_object array;
		if (field->per_thread != (base->thread != NULL) || element % WORD_SIZE ||
		    !object_index_find(&heap->index, element, &array) ||
		    array.table->address != heap->state->types.object_array ||
		    (element - array.address - OBJECT_ARRAY_DATA_AT) / WORD_SIZE >= array.length ||
		    !map_add(&statics->named, element))
			continue;
		uint64_t value = load_u64(array.data + (element - array.address));
		if (base->type.loader_handle || !is_runtime_array(statics, base, array.address)) {
			if (value)
				add_label(heap, &array, element, field->name);
			continue;
		}
		heap_object_vec_push(&statics->arrays, array);
		heap_add_root(heap, value,
			      (struct root){ .name = field->name,
					     .thread_id = base->thread ? base->thread->id : 0,
					     .kind = base->thread ? ROOT_THREAD_STATIC : ROOT_STATIC,
					     .in_framework = owner->in_framework });
	}
}

static void list_arrays_held_by_handles(struct statics *statics)
{
	const struct heap *heap = statics->heap;
	VEC_FOR_EACH (handle, &heap->state->handles)
		if (handle->type != DAC_HANDLE_DEPENDENT &&
		    object_index_node(&heap->index, handle->object) != NODE_NONE &&
		    METHOD_TABLE_OF(memory_u64(&heap->image->memory, handle->object)) ==
			    heap->state->types.object_array)
			map_add(&statics->held_by_handle, handle->object);
}

struct error *statics_read(struct heap *heap)
{
	AUTO(statics_deinit) struct statics statics = { .heap = heap };
	size_t lost_before = dac_lost_answers(heap->dac);
	TRY(list_types(&statics));
	TRY(dac_ask_each(heap->dac, DAC_STATIC_FIELDS, &statics.types, take_fields, &statics));
	if (heap->present != &heap->image->memory)
		TRY(dac_look_at(heap->dac, &heap->image->memory, &heap->image->threads));
	TRY(static_bases_locate(heap, &statics.bases));
	// In a running process, a type that is being loaded or unloaded fails too, and has no statics to miss.
	size_t unread = dac_lost_answers(heap->dac) - lost_before;
	if (!heap->image->rest_is_running)
		unread = MAX(unread, statics.failures);
	if (unread)
		snapshot_warn(heap->snapshot,
			      "the statics of %zu types or assemblies could not be read, and are shown as runtime data",
			      unread);
	list_arrays_held_by_handles(&statics);
	VEC_FOR_EACH (base, &statics.bases)
		if (base->address)
			name_fields(&statics, base);
	VEC_FOR_EACH (array, &statics.arrays)
		heap_dissolve_array(heap, array, &statics.named);
	return NULL;
}
