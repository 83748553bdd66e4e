#include "formats/trace_code.h"

#include "eventpipe/nettrace_fields.h"
#include "symbols/event_names.h"
#include "symbols/folder.h"
#include "symbols/names.h"

#define METHOD_IS_JITTED 8
// How many methods before an address are tried. More than a few lie there only where code was freed and reused.
#define MOST_CANDIDATES 4096

/** An IL-to-native map: `count` IL offsets in `offsets`, then as many native ones. */
struct il_map {
	size_t first;
	uint32_t count;
};

/** One event's word that a method's code lay at `start`, from `ticks` on or until then. */
struct method {
	uint64_t start, end;
	uint64_t id, module;
	int64_t ticks;
	bool from_now, is_jitted;
	uint32_t token;
	const char *type, *name, *signature;
	struct il_map map;
	uint64_t furthest_end; // of this one and all that start before it
};
DEFINE_VEC(method_vec, struct method);

struct module {
	uint64_t id;
	const char *path, *name;
	struct pdb_reference pdb;
	bool has_pdb, looked_up;
	struct assembly_symbols *symbols;
	struct assembly_symbols *image; // opened only once an address has no method
	uint64_t base;                  // of its precompiled code, or 0
};
DEFINE_VEC(module_vec, struct module);

struct stored_line {
	uint64_t method_id;
	struct source_line source;
	const char *other_lines; // or NULL
};
DEFINE_VEC(stored_line_vec, struct stored_line);

struct trace_code {
	struct symbols *symbols;
	struct string_pool strings;
	struct buffer text;

	struct method_vec methods;
	bool is_sorted;
	struct map latest_method; // by method id: the one that a map may still come for
	struct u32_vec offsets;
	struct il_map next_map;
	uint64_t next_map_method;

	struct module_vec modules;
	struct map module_by_id;
	bool has_images;
	struct method_vec unlisted; // found in the images
	struct stored_line_vec lines;
	struct map line_by_address;
};

struct trace_code *trace_code_create(struct symbols *symbols)
{
	struct trace_code *code = xcalloc(1, sizeof(*code));
	code->symbols = symbols;
	return code;
}

void trace_code_destroy(struct trace_code *code)
{
	if (!code)
		return;
	string_pool_deinit(&code->strings);
	buffer_deinit(&code->text);
	method_vec_deinit(&code->methods);
	map_deinit(&code->latest_method);
	u32_vec_deinit(&code->offsets);
	module_vec_deinit(&code->modules);
	map_deinit(&code->module_by_id);
	method_vec_deinit(&code->unlisted);
	stored_line_vec_deinit(&code->lines);
	map_deinit(&code->line_by_address);
	free(code);
}

static const char *read_string(struct trace_code *code, struct reader *r)
{
	code->text.size = 0;
	nettrace_read_string(r, &code->text);
	return string_pool_add(&code->strings, buffer_text(&code->text));
}

static void add_method(struct trace_code *code, const struct nettrace_event *event, struct reader *r)
{
	struct method method = { .ticks = event->ticks, .from_now = event->kind->tag == TRACE_METHOD_FROM_NOW };
	method.id = reader_u64(r);
	method.module = reader_u64(r);
	method.start = reader_u64(r);
	method.end = method.start + reader_u32(r);
	method.token = reader_u32(r);
	method.is_jitted = reader_u32(r) & METHOD_IS_JITTED;
	method.type = read_string(code, r);
	method.name = read_string(code, r);
	method.signature = read_string(code, r);
	if (r->failed)
		return;
	if (event->kind->tag == TRACE_METHOD_UNTIL_NOW) {
		if (code->next_map_method == method.id)
			method.map = code->next_map;
		code->next_map.count = 0;
	}
	if (method.from_now)
		map_put(&code->latest_method, method.id, (uint32_t)code->methods.count);
	method_vec_push(&code->methods, method);
	code->is_sorted = false;
}

/** A method has code for each tier, and a map does not say which it is for. The two events are neighbours. */
static void add_map(struct trace_code *code, const struct nettrace_event *event, struct reader *r)
{
	uint64_t method_id = reader_u64(r);
	reader_u64(r); // the ReJIT id
	bool is_main_part = reader_u8(r) == 0;
	struct il_map map = { code->offsets.count, reader_checked_count(r, reader_u16(r), 2 * sizeof(uint32_t)) };
	if (r->failed || !is_main_part)
		return;
	for (uint32_t i = 0; i < 2 * map.count; i++)
		u32_vec_push(&code->offsets, reader_u32(r));
	uint32_t latest = map_get(&code->latest_method, method_id);
	if (event->kind->tag == TRACE_MAP_OF_NEXT_METHOD) {
		code->next_map = map;
		code->next_map_method = method_id;
	} else if (latest != MAP_ABSENT && !code->methods.items[latest].map.count) {
		code->methods.items[latest].map = map;
	}
}

static const char *assembly_name(struct trace_code *code, const char *path)
{
	const char *name = symbol_file_name(path);
	size_t length = strlen(name);
	if (length > 4 && (strcasecmp(name + length - 4, ".dll") == 0 || strcasecmp(name + length - 4, ".exe") == 0))
		length -= 4;
	uint32_t id = string_pool_id(&code->strings, name, length);
	return code->strings.strings.items[id];
}

static void add_module(struct trace_code *code, const struct nettrace_event *event, struct reader *r)
{
	uint64_t id = reader_u64(r);
	reader_bytes(r, sizeof(uint64_t) + 2 * sizeof(uint32_t)); // its assembly, flags and a reserved word
	struct module module = { .id = id, .path = read_string(code, r) };
	module.name = assembly_name(code, module.path);
	if (event->version >= 2) {
		nettrace_read_string(r, NULL); // the native image
		reader_u16(r);                 // the runtime's instance
		reader_copy(r, module.pdb.guid, PDB_GUID_SIZE);
		reader_u32(r); // the age
		module.pdb.path = read_string(code, r);
		module.has_pdb = memcmp(module.pdb.guid, (uint8_t[PDB_GUID_SIZE]){ 0 }, PDB_GUID_SIZE) != 0;
	}
	if (r->failed)
		return;
	map_put(&code->module_by_id, id, (uint32_t)code->modules.count);
	module_vec_push(&code->modules, module);
}

static void add_line(struct trace_code *code, struct reader *r)
{
	uint64_t address = reader_u64(r);
	struct stored_line line = { .method_id = reader_u64(r) };
	line.source.line = reader_u32(r);
	line.source.file = read_string(code, r);
	const char *other_lines = reader_left(r) ? read_string(code, r) : "";
	line.other_lines = *other_lines ? other_lines : NULL;
	if (r->failed)
		return;
	map_put(&code->line_by_address, address, (uint32_t)code->lines.count);
	stored_line_vec_push(&code->lines, line);
}

bool trace_code_add(struct trace_code *code, const struct nettrace_event *event)
{
	struct reader r = nettrace_payload(event);
	switch (event->kind->tag) {
	case TRACE_METHOD_FROM_NOW:
	case TRACE_METHOD_UNTIL_NOW:
	case TRACE_METHOD_GONE:
		add_method(code, event, &r);
		break;
	case TRACE_MAP_OF_LAST_METHOD:
	case TRACE_MAP_OF_NEXT_METHOD:
		add_map(code, event, &r);
		break;
	case TRACE_MODULE:
		add_module(code, event, &r);
		break;
	case TRACE_SOURCE_LINE:
		add_line(code, &r);
		break;
	default:
		break;
	}
	return !r.failed;
}

static void sort_methods(struct trace_code *code)
{
	method_vec_sort(&code->methods, compare_leading_u64);
	uint64_t furthest = 0;
	map_deinit(&code->latest_method);
	VEC_FOR_EACH (method, &code->methods) {
		method->furthest_end = furthest = MAX(furthest, method->end);
		if (!method->from_now || method->map.count)
			continue;
		uint32_t *latest = map_entry(&code->latest_method, method->id);
		if (*latest == MAP_ABSENT || code->methods.items[*latest].ticks < method->ticks)
			*latest = (uint32_t)(method - code->methods.items);
	}
	code->is_sorted = true;
}

/** Whether @a is better evidence than @b of what lay at their address at @ticks. */
static bool is_better(const struct method *a, const struct method *b, int64_t ticks)
{
	bool a_holds = a->from_now == (a->ticks <= ticks), b_holds = b->from_now == (b->ticks <= ticks);
	if (a_holds != b_holds)
		return a_holds;
	if (a->from_now != b->from_now)
		return a->from_now;
	return a->from_now ? a->ticks > b->ticks : a->ticks < b->ticks;
}

static bool find_method(const struct trace_code *code, uint64_t address, int64_t ticks, struct method *ret)
{
	const struct method *methods = code->methods.items, *best = NULL;
	size_t end = count_at_or_below(methods, code->methods.count, sizeof(*methods), address), first = end;
	for (; first > 0 && end - first < MOST_CANDIDATES && methods[first - 1].furthest_end > address; first--)
		if (methods[first - 1].end > address && (!best || is_better(&methods[first - 1], best, ticks)))
			best = &methods[first - 1];
	if (!best)
		return false;
	*ret = *best;
	for (size_t i = first; i < end && !ret->map.count; i++)
		if (methods[i].id == best->id && methods[i].start == best->start)
			ret->map = methods[i].map;
	return true;
}

static struct code_position position_in(const struct trace_code *code, struct il_map map, uint32_t native_offset)
{
	const uint32_t *il = &code->offsets.items[map.first], *native = il + map.count;
	struct code_search search = code_search_for(native_offset);
	for (uint32_t i = 0; i < map.count; i++)
		code_search_add(&search, native[i], il[i]);
	return search.position;
}

static void look_up_module(struct trace_code *code, struct module *module, uint64_t id)
{
	module->looked_up = true;
	module->symbols = symbols_of_assembly(code->symbols, module->path, module->has_pdb ? &module->pdb : NULL);
	// No event gives the base, but it follows from any precompiled method that is not generic.
	for (size_t i = 0; i < code->methods.count && module->symbols && !module->base; i++) {
		const struct method *method = &code->methods.items[i];
		if (method->module == id && !method->is_jitted)
			module->base = symbols_image_base(module->symbols, method->token, method->start,
							  method->end - method->start);
	}
}

static void open_images(struct trace_code *code)
{
	code->has_images = true;
	VEC_FOR_EACH (method, &code->methods) {
		uint32_t index = method->is_jitted ? MAP_ABSENT : map_get(&code->module_by_id, method->module);
		struct module *module = index == MAP_ABSENT ? NULL : &code->modules.items[index];
		if (module && !module->image && module->has_pdb)
			module->image = symbols_of_image(code->symbols, module->path, &module->pdb);
		if (module && !module->base)
			module->base = symbols_image_base(module->image, method->token, method->start,
							  method->end - method->start);
	}
}

/** The runtime never lists a precompiled P/Invoke stub, and other precompiled code only once it has been called. */
static bool find_unlisted(struct trace_code *code, uint64_t address, struct method *ret)
{
	VEC_FOR_EACH (method, &code->unlisted) {
		*ret = *method;
		if (address >= method->start && address < method->end)
			return true;
	}
	if (!code->has_images)
		open_images(code);
	struct precompiled_method found;
	VEC_FOR_EACH (module, &code->modules) {
		if (!module->base || !symbols_precompiled_method_at(module->image, address - module->base, &found))
			continue;
		uint64_t start = module->base + found.rva;
		*ret = (struct method){ .start = start,
					.end = start + found.size,
					.id = start,
					.module = module->id,
					.token = found.token,
					.type = found.type,
					.name = found.name,
					.signature = "" };
		method_vec_push(&code->unlisted, *ret);
		return true;
	}
	return false;
}

void trace_code_list_unlisted(const struct trace_code *code, trace_payload_visitor *visit, void *context)
{
	AUTO(buffer_deinit) struct buffer payload = { 0 };
	VEC_FOR_EACH (method, &code->unlisted) {
		payload.size = 0;
		buffer_append_u64(&payload, method->id);
		buffer_append_u64(&payload, method->module);
		buffer_append_u64(&payload, method->start);
		buffer_append_u32(&payload, (uint32_t)(method->end - method->start));
		buffer_append_u32(&payload, method->token);
		buffer_append_u32(&payload, 0); // its flags
		nettrace_append_string(&payload, method->type);
		nettrace_append_string(&payload, method->name);
		nettrace_append_string(&payload, method->signature);
		visit(context, &payload);
	}
}

static bool find_line(struct trace_code *code, struct module *module, const struct method *method, uint32_t offset,
		      struct stored_line *ret)
{
	if (!module->looked_up)
		look_up_module(code, module, method->module);
	struct code_position position;
	if (method->map.count)
		position = position_in(code, method->map, offset);
	else if (!module->base || method->is_jitted ||
		 !symbols_precompiled_position(module->symbols, method->start - module->base, offset, &position))
		return false;
	ret->other_lines = symbols_other_lines(module->symbols, method->token, position);
	return symbols_line_at(module->symbols, method->token, position.il_offset, &ret->source);
}

bool trace_code_find(struct trace_code *code, uint64_t address, int64_t ticks, struct code_place *ret)
{
	if (!code->is_sorted)
		sort_methods(code);
	// A stack has return addresses, which may lie on the next line, or just past a call that never returns.
	struct method method;
	if (!find_method(code, address, ticks, &method) && !find_method(code, address - 1, ticks, &method) &&
	    !find_unlisted(code, address - 1, &method))
		return false;
	uint32_t offset = (uint32_t)(address - method.start) - (address > method.start);

	code->text.size = 0;
	event_names_append_method(&code->text, method.type, method.name);
	const char *parameters = strstr(method.signature, " (");
	*ret = (struct code_place){ { .function = buffer_text(&code->text), .assembly = "" },
				    parameters ? parameters + 1 : "",
				    method.id,
				    NULL };

	uint32_t index = map_get(&code->module_by_id, method.module);
	struct module *module = index == MAP_ABSENT ? NULL : &code->modules.items[index];
	if (module) {
		ret->frame.assembly = module->name;
		ret->frame.in_framework = names_is_framework(module->name);
	}
	struct stored_line line = { 0 };
	uint32_t stored = map_get(&code->line_by_address, address);
	if (stored != MAP_ABSENT && code->lines.items[stored].method_id == method.id)
		line = code->lines.items[stored];
	else if (!module || !find_line(code, module, &method, offset, &line))
		return true;
	ret->frame.file = line.source.file;
	ret->frame.line = line.source.line;
	ret->other_lines = line.other_lines;
	return true;
}
