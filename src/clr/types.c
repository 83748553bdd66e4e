// From method tables and the DAC's field lists to the snapshot's types.
#include "clr/heap.h"
#include "symbols/names.h"

#define ELEMENT_TYPE_VALUETYPE 0x11
#define TOKEN_ROW_MASK 0xffffff
#define MOST_STRUCT_NESTING 32
#define MOST_FIELDS 65536

/** What the DAC says of one method table. */
struct description {
	uint64_t address;
	struct dac_type type;
	const char *name; // NULL if the DAC could not say
	size_t first_field, field_count;
	bool name_is_made_up;
	bool being_added;
	bool is_open; // its fields are being listed, so none of them can be of this type
};
DEFINE_VEC(description_vec, struct description);

struct described_field {
	struct dac_field field;
	const char *name;
};
DEFINE_VEC(described_field_vec, struct described_field);

struct catalog {
	struct heap *heap;
	struct description_vec descriptions;
	struct described_field_vec fields;
	struct map by_address;
	size_t first_asked; // in the round of questions that is under way
	size_t fields_left; // to look at for the type at hand. Structs within structs multiply, also those of no use
	struct buffer raw, text;
};

static void catalog_deinit(struct catalog *catalog)
{
	description_vec_deinit(&catalog->descriptions);
	described_field_vec_deinit(&catalog->fields);
	map_deinit(&catalog->by_address);
	buffer_deinit(&catalog->raw);
	buffer_deinit(&catalog->text);
}

const char *types_name(struct heap *heap, const struct dac_type *type, const char *runtime_name)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	if (*runtime_name)
		names_append_type(&text, runtime_name);
	else
		buffer_printf(&text, "(type %u of %s)", type->token & TOKEN_ROW_MASK,
			      heap_module(heap, type->module)->name);
	return string_pool_add(&heap->snapshot->strings, buffer_text(&text));
}

void types_append_field_name(struct buffer *text, const struct dac_field *field, const char *runtime_name)
{
	if (*runtime_name)
		names_append_field(text, runtime_name);
	else
		buffer_printf(text, "(field %u)", field->token & TOKEN_ROW_MASK);
}

static struct description *find(const struct catalog *catalog, uint64_t address)
{
	uint32_t index = map_get(&catalog->by_address, address);
	return index == MAP_ABSENT ? NULL : &catalog->descriptions.items[index];
}

static void want(struct catalog *catalog, uint64_t address)
{
	if (find(catalog, address) || !method_tables_get(&catalog->heap->tables, address))
		return;
	map_put(&catalog->by_address, address, (uint32_t)catalog->descriptions.count);
	description_vec_push(&catalog->descriptions, (struct description){ .address = address });
}

static void take_description(void *context, size_t index, struct reader *answer, bool succeeded)
{
	struct catalog *catalog = context;
	struct description *description = &catalog->descriptions.items[catalog->first_asked + index];
	if (!succeeded || !DAC_NEXT(answer, &description->type))
		return;
	description->name = types_name(catalog->heap, &description->type, dac_read_name(answer, &catalog->raw));
	methods_add_await_sites(catalog->heap, &description->type, buffer_text(&catalog->raw));
	description->name_is_made_up = !catalog->raw.size;
	description->first_field = catalog->fields.count;
	for (struct described_field field; DAC_NEXT(answer, &field.field); description->field_count++) {
		catalog->text.size = 0;
		types_append_field_name(&catalog->text, &field.field, dac_read_name(answer, &catalog->raw));
		field.name = string_pool_add(&catalog->heap->snapshot->strings, buffer_text(&catalog->text));
		described_field_vec_push(&catalog->fields, field);
	}
}

static void want_related(struct catalog *catalog, struct description description)
{
	want(catalog, description.type.parent);
	const struct method_table *table = method_tables_get(&catalog->heap->tables, description.address);
	if (table->shape == SHAPE_ARRAY)
		want(catalog, table->element);
	for (size_t i = 0; i < description.field_count; i++) {
		const struct dac_field *field = &catalog->fields.items[description.first_field + i].field;
		if (field->element_type == ELEMENT_TYPE_VALUETYPE)
			want(catalog, field->method_table);
	}
}

/** Each round asks about the base classes and structs that the one before brought up. */
static struct error *describe_all(struct catalog *catalog)
{
	AUTO(question_vec_deinit) struct question_vec questions = { 0 };
	while (catalog->first_asked < catalog->descriptions.count) {
		size_t end = catalog->descriptions.count;
		questions.count = 0;
		for (size_t i = catalog->first_asked; i < end; i++)
			question_vec_push(&questions,
					  (struct dac_question){ catalog->descriptions.items[i].address, 0 });
		TRY(dac_ask_each(catalog->heap->dac, DAC_TYPE, &questions, take_description, catalog));
		for (; catalog->first_asked < end; catalog->first_asked++)
			want_related(catalog, catalog->descriptions.items[catalog->first_asked]);
	}
	return NULL;
}

/** ECMA-335 II.23.1.16. */
static enum value_kind kind_of(uint32_t element_type)
{
	static const enum value_kind primitives[] = { VALUE_BOOL, VALUE_CHAR, VALUE_I8,  VALUE_U8,
						      VALUE_I16,  VALUE_U16,  VALUE_I32, VALUE_U32,
						      VALUE_I64,  VALUE_U64,  VALUE_F32, VALUE_F64 };
	enum {
		BOOLEAN = 0x02,
		PTR = 0x0f,
		BYREF = 0x10,
		TYPEDBYREF = 0x16,
		I = 0x18,
		U = 0x19,
		FNPTR = 0x1b
	};
	if (element_type - BOOLEAN < ARRAY_LENGTH(primitives))
		return primitives[element_type - BOOLEAN];
	if (element_type == PTR || element_type == BYREF || element_type == I || element_type == U ||
	    element_type == FNPTR)
		return VALUE_POINTER;
	return element_type == ELEMENT_TYPE_VALUETYPE || element_type == TYPEDBYREF ? VALUE_OPAQUE : VALUE_REFERENCE;
}

static uint64_t end_of_fields(const struct type *type)
{
	return type->shape == SHAPE_ARRAY ? type->component_size : type->base_size - WORD_SIZE;
}

static void add_field(struct type *type, const char *name, uint64_t offset, enum value_kind kind)
{
	if (offset + value_kind_size(kind) <= end_of_fields(type))
		field_vec_push(&type->fields, (struct field){ name, (uint32_t)offset, kind });
}

/** Adds the fields of @owner, which starts at @start, and in place of each struct its own. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by MOST_STRUCT_NESTING
static void add_fields(struct catalog *catalog, struct type *type, struct description *owner, uint64_t start,
		       const char *prefix, unsigned depth)
{
	owner->is_open = true;
	for (size_t i = 0; i < owner->field_count && catalog->fields_left; i++) {
		catalog->fields_left--;
		const struct described_field *described = &catalog->fields.items[owner->first_field + i];
		const char *name = described->name;
		if (*prefix)
			name = string_pool_format(&catalog->heap->snapshot->strings, "%s.%s", prefix, name);
		uint64_t offset = start + described->field.offset;
		enum value_kind kind = kind_of(described->field.element_type);
		struct description *inner = kind == VALUE_OPAQUE ? find(catalog, described->field.method_table) : NULL;
		if (inner && inner->field_count && !inner->is_open && offset < end_of_fields(type) &&
		    depth < MOST_STRUCT_NESTING)
			add_fields(catalog, type, inner, offset, name, depth + 1);
		else
			add_field(type, name, offset, kind);
	}
	owner->is_open = false;
}

/** An enum has no field of its own on some runtimes, and its size then has to tell. */
static enum value_kind primitive_kind(const struct catalog *catalog, const struct description *element, uint32_t size)
{
	if (element && element->field_count)
		return kind_of(catalog->fields.items[element->first_field].field.element_type);
	return size == 1 ? VALUE_U8 : size == 2 ? VALUE_U16 : size == 4 ? VALUE_U32 : VALUE_U64;
}

static void add_element_fields(struct catalog *catalog, struct type *type, const struct method_table *array)
{
	const char *no_name = string_pool_add(&catalog->heap->snapshot->strings, "");
	const struct method_table *table = method_tables_get(&catalog->heap->tables, array->element);
	struct description *element = find(catalog, array->element);
	if (table && table->is_primitive)
		add_field(type, no_name, 0, primitive_kind(catalog, element, type->component_size));
	else if (table && table->is_struct && element)
		add_fields(catalog, type, element, 0, "", 0);
	else
		add_field(type, no_name, 0, type->references.count ? VALUE_REFERENCE : VALUE_POINTER);
}

static int compare_fields(const void *a, const void *b)
{
	const struct field *left = a;
	const struct field *right = b;
	return left->offset != right->offset ? COMPARE(left->offset, right->offset) : strcmp(left->name, right->name);
}

/** The DAC names no array of an emitted type, so such a name is put together from the element's. */
static const char *name_of(const struct catalog *catalog, const struct description *description)
{
	struct heap *heap = catalog->heap;
	AUTO(buffer_deinit) struct buffer ranks = { 0 };
	while (description->name_is_made_up && ranks.size < DAC_MAX_NAME) {
		const struct method_table *table = method_tables_get(&heap->tables, description->address);
		const struct description *element = table->shape == SHAPE_ARRAY ? find(catalog, table->element) : NULL;
		if (!element)
			break;
		// An array of several dimensions has a length and a lower bound for each, before its elements.
		int dimensions = (int)(table->base_size / WORD_SIZE) - 3;
		buffer_printf(&ranks, "[%.*s]", MAX(dimensions - 1, 0), ",,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,");
		description = element;
	}
	return string_pool_format(&heap->snapshot->strings, "%s%s",
				  description->name ? description->name : "(unknown type)", buffer_text(&ranks));
}

static void add_type(struct catalog *catalog, struct description *description, struct method_table *table)
{
	struct heap *heap = catalog->heap;
	struct snapshot *snapshot = heap->snapshot;
	const struct module *module = heap_module(heap, description->type.module);
	const struct method_table *base = method_tables_get(&heap->tables, description->type.parent);
	struct type type = {
		.name = name_of(catalog, description),
		.assembly = string_pool_add(&snapshot->strings, module->name),
		.parent = base ? base->type : TYPE_NONE,
		.shape = table->shape,
		.flags = (table->is_finalizable ? TYPE_FINALIZABLE : 0) | (module->in_framework ? TYPE_FRAMEWORK : 0) |
			 (description->type.loader_handle ? TYPE_COLLECTIBLE : 0),
		.base_size = table->base_size,
		.component_size = table->component_size,
	};
	VEC_FOR_EACH (offset, &table->references)
		u32_vec_push(&type.references, *offset);

	const struct type *parent = type.parent == TYPE_NONE ? NULL : &snapshot->types.items[type.parent];
	if (parent && strcmp(parent->name, "System.MulticastDelegate") == 0)
		type.flags |= TYPE_DELEGATE;
	catalog->fields_left = MOST_FIELDS - MIN(parent ? parent->fields.count : 0, MOST_FIELDS);
	if (type.shape == SHAPE_ARRAY) {
		add_element_fields(catalog, &type, table);
	} else if (type.shape == SHAPE_OBJECT) {
		for (size_t i = 0; parent && parent->shape == SHAPE_OBJECT && i < parent->fields.count; i++) {
			const struct field *field = &parent->fields.items[i];
			add_field(&type, field->name, field->offset, field->kind);
		}
		add_fields(catalog, &type, description, WORD_SIZE, "", 0);
	}
	field_vec_sort(&type.fields, compare_fields);

	table->type = (uint32_t)snapshot->types.count;
	table->loader_handle = description->type.loader_handle;
	type_vec_push(&snapshot->types, type);
}

/** Base classes first. */
static void add_with_ancestors(struct catalog *catalog, struct description *description)
{
	AUTO(u64_vec_deinit) struct u64_vec line = { 0 };
	for (; description && !description->being_added; description = find(catalog, description->type.parent)) {
		description->being_added = true;
		u64_vec_push(&line, description->address);
	}
	while (line.count) {
		uint64_t address = line.items[--line.count];
		add_type(catalog, find(catalog, address), method_tables_get(&catalog->heap->tables, address));
	}
}

struct error *types_read(struct heap *heap)
{
	// By address, since the order in which the walkers met them is chance.
	AUTO(u64_vec_deinit) struct u64_vec instantiated = { 0 };
	VEC_FOR_EACH (table, &heap->tables.all)
		if ((*table)->has_instances)
			u64_vec_push(&instantiated, (*table)->address);
	u64_vec_sort(&instantiated, compare_leading_u64);

	AUTO(catalog_deinit) struct catalog catalog = { .heap = heap };
	VEC_FOR_EACH (address, &instantiated)
		want(&catalog, *address);
	TRY(describe_all(&catalog));
	size_t unknown = 0;
	VEC_FOR_EACH (address, &instantiated) {
		struct description *description = find(&catalog, *address);
		unknown += !description->name;
		add_with_ancestors(&catalog, description);
	}
	if (unknown)
		snapshot_warn(heap->snapshot, "%zu types are shown as (unknown type): %s", unknown,
			      heap->image->rest_is_running ? "most likely they were unloaded just after the pause"
							   : "the runtime could not describe them");
	return NULL;
}
