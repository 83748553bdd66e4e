#include "formats/heap_walk_types.h"

#include "base/file.h"
#include "eventpipe/nettrace_fields.h"
#include "symbols/event_names.h"
#include "symbols/nesting.h"
#include "symbols/pe.h"

#define FLAG_DELEGATE 1
#define FLAG_FINALIZABLE 2
#define FLAG_ARRAY 8
#define MOST_ARRAY_NESTING 32

struct walk_module {
	const char *path;
	uint8_t pdb_guid[PDB_GUID_SIZE];
	bool was_tried, has_metadata;
	struct mapped_file file;
	struct metadata metadata;
};

void walk_types_deinit(struct walk_types *types)
{
	VEC_FOR_EACH (module, &types->modules) {
		mapped_file_deinit(&(*module)->file);
		free(*module);
	}
	walk_module_vec_deinit(&types->modules);
	walk_type_vec_deinit(&types->types);
	map_deinit(&types->type_by_id);
	map_deinit(&types->module_by_id);
	map_deinit(&types->index_by_id);
	string_pool_deinit(&types->strings);
}

static const char *read_text(struct walk_types *types, struct reader *r)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	nettrace_read_string(r, &text);
	return string_pool_add(&types->strings, buffer_text(&text));
}

void walk_types_read_types(struct walk_types *types, struct reader *r)
{
	uint32_t count = reader_u32(r);
	reader_u16(r); // the runtime's instance
	for (; count && !r->failed; count--) {
		uint64_t id = reader_u64(r);
		struct walk_type type = { .module = reader_u64(r) };
		type.token = reader_u32(r);
		type.flags = reader_u32(r);
		reader_u8(r); // its CorElementType
		type.name = read_text(types, r);
		size_t parameters = reader_checked_count(r, reader_u32(r), sizeof(uint64_t));
		if (parameters) {
			type.first_parameter = reader_u64(r);
			reader_bytes(r, (parameters - 1) * sizeof(uint64_t));
		}
		if (!r->failed && *type.name && map_get(&types->type_by_id, id) == MAP_ABSENT) {
			map_put(&types->type_by_id, id, (uint32_t)types->types.count);
			walk_type_vec_push(&types->types, type);
		}
	}
}

void walk_types_read_module(struct walk_types *types, struct reader *r)
{
	uint64_t id = reader_u64(r);
	reader_bytes(r, 16); // its assembly and flags
	const char *path = read_text(types, r);
	if (r->failed || map_get(&types->module_by_id, id) != MAP_ABSENT)
		return;
	struct walk_module *module = xcalloc(1, sizeof(*module));
	module->path = path;
	map_put(&types->module_by_id, id, (uint32_t)types->modules.count);
	walk_module_vec_push(&types->modules, module);

	struct reader newer = *r; // old versions of the event end sooner
	nettrace_read_string(&newer, NULL);
	reader_u16(&newer);
	reader_copy(&newer, module->pdb_guid, PDB_GUID_SIZE);
}

static const struct walk_type *find_type(const struct walk_types *types, uint64_t id)
{
	uint32_t index = map_get(&types->type_by_id, id);
	return index == MAP_ABSENT ? NULL : &types->types.items[index];
}

/** Only of the very build that was loaded. */
static bool load_metadata(const struct heap_walk_input *input, struct walk_module *module)
{
	static const uint8_t no_guid[PDB_GUID_SIZE];
	AUTO(drop_fd) int fd = input->open && *module->path ? input->open(input->context, module->path) : -1;
	struct pe_file pe;
	return fd >= 0 && !error_discard(mapped_file_init(&module->file, fd, module->path)) &&
	       !error_discard(pe_init(&pe, reader_over(module->file.data, module->file.size))) &&
	       memcmp(pe.pdb_guid ? pe.pdb_guid : no_guid, module->pdb_guid, PDB_GUID_SIZE) == 0 &&
	       !error_discard(metadata_init(&module->metadata, pe.metadata));
}

static void append_outer_types(struct walk_types *types, const struct walk_type *type, struct walk_module *module,
			       struct buffer *text)
{
	if (!module->was_tried)
		module->has_metadata = load_metadata(types->input, module);
	module->was_tried = true;
	const struct walk_type *element = type;
	for (unsigned depth = 0; element && element->flags & FLAG_ARRAY && depth < MOST_ARRAY_NESTING; depth++)
		element = find_type(types, element->first_parameter);
	if (module->has_metadata && element)
		nesting_append_outer_types(&module->metadata, element->token, type->name, text);
}

static uint32_t add_type(struct walk_types *types, uint64_t id, uint32_t unit, struct bare_heap *heap)
{
	AUTO(buffer_deinit) struct buffer full = { 0 }, name = { 0 };
	const struct walk_type *type = find_type(types, id);
	const struct heap_walk_input *input = types->input;
	bool is_framework = false;
	const char *given = !type && input->name_type ? input->name_type(input->namer, id, &is_framework) : NULL;
	if (given)
		return bare_heap_add_type(heap, given, is_framework ? "System" : "", 0, unit);
	if (!type) {
		types->unnamed++;
		buffer_printf(&name, "(type 0x%jx)", (uintmax_t)id);
		return bare_heap_add_type(heap, buffer_text(&name), "", 0, unit);
	}
	uint32_t module = map_get(&types->module_by_id, type->module);
	const char *path = module == MAP_ABSENT ? "" : types->modules.items[module]->path;
	if (module != MAP_ABSENT)
		append_outer_types(types, type, types->modules.items[module], &full);
	buffer_append_text(&full, type->name);
	event_names_append_type(&name, buffer_text(&full), path);
	uint32_t flags = (type->flags & FLAG_DELEGATE ? TYPE_DELEGATE : 0) |
			 (type->flags & FLAG_FINALIZABLE ? TYPE_FINALIZABLE : 0);
	return bare_heap_add_type(heap, buffer_text(&name), path, flags, unit);
}

uint32_t walk_types_index(struct walk_types *types, uint64_t id, uint32_t unit, struct bare_heap *heap)
{
	uint32_t index = map_get(&types->index_by_id, id);
	if (index == MAP_ABSENT) {
		index = add_type(types, id, unit, heap);
		map_put(&types->index_by_id, id, index);
	}
	return index;
}
