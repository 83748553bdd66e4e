#include "symbols/symbols.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/hash.h"
#include "symbols/awaits.h"
#include "symbols/folder.h"
#include "symbols/nesting.h"
#include "symbols/other_lines.h"
#include "symbols/ready_to_run.h"

struct assembly_symbols {
	struct symbols *owner;
	const char *path;        // in the target
	struct mapped_file file; // empty if only the PDB is at hand
	struct pe_file pe;
	struct ready_to_run code; // see code_of()
	struct metadata metadata;
	struct mapped_file pdb_file;
	struct buffer embedded_pdb;
	struct pdb pdb;
};
DEFINE_VEC(assembly_vec, struct assembly_symbols *);

/** A file with the precompiled code of many assemblies. */
struct composite {
	const char *path; // in `strings`
	bool is_in_target;
	struct mapped_file file;
	struct pe_file pe;
};
DEFINE_VEC(composite_vec, struct composite *);

struct symbols {
	symbols_opener *open;
	void *context;
	struct symbol_folder folder;
	struct string_pool strings;
	struct text_vec warnings;
	struct string_pool requests;    // each path, with the id that was expected of it
	struct assembly_vec assemblies; // by request; NULL for those without symbols
	struct composite_vec composites;
};

/** The search for one assembly's PDB. */
struct search {
	struct assembly_symbols *assembly;
	const char *path;
	struct pdb_reference wanted;
	bool knows_wanted;
	char *problem; // why the first file that was found is of no use
};

struct symbols *symbols_create(symbols_opener *open, void *context, const char *folder)
{
	struct symbols *symbols = xcalloc(1, sizeof(*symbols));
	symbols->open = open;
	symbols->context = context;
	symbol_folder_init(&symbols->folder, folder, SYMBOL_FILES_MANAGED, &symbols->warnings);
	return symbols;
}

static void destroy_assembly(struct assembly_symbols *assembly)
{
	if (!assembly)
		return;
	mapped_file_deinit(&assembly->file);
	mapped_file_deinit(&assembly->pdb_file);
	buffer_deinit(&assembly->embedded_pdb);
	free(assembly);
}

void symbols_destroy(struct symbols *symbols)
{
	if (!symbols)
		return;
	VEC_FOR_EACH (assembly, &symbols->assemblies)
		destroy_assembly(*assembly);
	assembly_vec_deinit(&symbols->assemblies);
	VEC_FOR_EACH (composite, &symbols->composites) {
		mapped_file_deinit(&(*composite)->file);
		free(*composite);
	}
	composite_vec_deinit(&symbols->composites);
	string_pool_deinit(&symbols->requests);
	text_vec_deinit(&symbols->warnings);
	string_pool_deinit(&symbols->strings);
	symbol_folder_deinit(&symbols->folder);
	free(symbols);
}

const struct text_vec *symbols_warnings(const struct symbols *symbols)
{
	return &symbols->warnings;
}

static int open_in_target(const struct symbols *symbols, const char *path)
{
	return symbols->open ? symbols->open(symbols->context, path) : -1;
}

static int open_in_folder(const char *path)
{
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

/** Tells whether @error, which it frees, is none. */
static bool accept_file(struct search *search, const char *name, struct error *error)
{
	if (error && !search->problem) {
		const char *advice = error->kind == ERROR_UNSUPPORTED ? "Build with <DebugType>portable</DebugType>"
								      : "Pass the build's own files with --symbols DIR";
		search->problem = xasprintf("%s %s: %s. %s.", name,
					    error->kind == ERROR_CORRUPT ? "is damaged" : "cannot be used",
					    error->message, advice);
	}
	return !error_discard(error);
}

static struct error *check_guid(const struct search *search, const uint8_t *guid)
{
	if (guid && memcmp(guid, search->wanted.guid, PDB_GUID_SIZE) == 0)
		return NULL;
	return error_not_found("it is from another build");
}

static struct error *load_assembly(struct search *search, int fd, const char *path)
{
	struct assembly_symbols *assembly = search->assembly;
	TRY(mapped_file_init(&assembly->file, fd, path));
	TRY(pe_init(&assembly->pe, reader_over(assembly->file.data, assembly->file.size)));
	if (search->knows_wanted)
		TRY(check_guid(search, assembly->pe.pdb_guid));
	return metadata_init(&assembly->metadata, assembly->pe.metadata);
}

static bool try_assembly(struct search *search, int opened, const char *path)
{
	AUTO(drop_fd) int fd = opened;
	if (fd >= 0 && accept_file(search, path, load_assembly(search, fd, path)))
		return true;
	mapped_file_deinit(&search->assembly->file);
	search->assembly->pe = (struct pe_file){ 0 };
	return false;
}

static void find_assembly(struct search *search)
{
	struct symbols *symbols = search->assembly->owner;
	search->assembly->path = string_pool_add(&symbols->strings, search->path);
	// Without an id, nothing says that a file of the same name elsewhere is the same build.
	if (try_assembly(search, open_in_target(symbols, search->path), search->path) || !search->knows_wanted)
		return;
	AUTO(text_vec_deinit) struct text_vec paths = { 0 };
	symbol_folder_find(&symbols->folder, symbol_file_name(search->path), &paths);
	VEC_FOR_EACH (path, &paths)
		if (try_assembly(search, open_in_folder(*path), *path))
			return;
}

static struct error *load_pdb(const struct search *search, const uint8_t *data, size_t size)
{
	struct assembly_symbols *assembly = search->assembly;
	TRY(pdb_init(&assembly->pdb, reader_over(data, size)));
	TRY(check_guid(search, assembly->pdb.metadata.pdb_id));
	return pdb_verify(&assembly->pdb, assembly->pe.pdb_checksum);
}

static bool try_embedded_pdb(struct search *search)
{
	const struct pe_file *pe = &search->assembly->pe;
	struct buffer *bytes = &search->assembly->embedded_pdb;
	if (!pe->embedded_pdb.size)
		return false;
	struct error *error = pe_unpack_embedded_pdb(pe, bytes);
	return accept_file(search, "its embedded PDB", error ? error : load_pdb(search, bytes->data, bytes->size));
}

static bool try_pdb(struct search *search, int opened, const char *path)
{
	AUTO(drop_fd) int fd = opened;
	struct mapped_file *file = &search->assembly->pdb_file;
	if (fd < 0)
		return false;
	mapped_file_deinit(file);
	struct error *error = mapped_file_init(file, fd, path);
	return accept_file(search, path, error ? error : load_pdb(search, file->data, file->size));
}

static bool find_pdb_named(struct search *search, const char *name)
{
	const struct symbols *symbols = search->assembly->owner;
	int folder_length = (int)(symbol_file_name(search->path) - search->path);
	AUTO(drop_memory) char *beside = xasprintf("%.*s%s", folder_length, search->path, name);
	if (try_pdb(search, open_in_target(symbols, beside), beside))
		return true;
	AUTO(text_vec_deinit) struct text_vec paths = { 0 };
	symbol_folder_find(&symbols->folder, name, &paths);
	VEC_FOR_EACH (path, &paths)
		if (try_pdb(search, open_in_folder(*path), *path))
			return true;
	return false;
}

static bool find_pdb(struct search *search)
{
	const char *built_name = symbol_file_name(search->wanted.path);
	if (try_embedded_pdb(search) || (*built_name && find_pdb_named(search, built_name)))
		return true;
	// The two may have been renamed together.
	const char *name = symbol_file_name(search->path);
	const char *suffix = strrchr(name, '.');
	AUTO(drop_memory)
	char *own_name = xasprintf("%.*s.pdb", (int)(suffix ? (size_t)(suffix - name) : strlen(name)), name);
	return strcmp(own_name, built_name) != 0 && find_pdb_named(search, own_name);
}

static struct assembly_symbols *load(struct symbols *symbols, const char *path, const struct pdb_reference *expected)
{
	struct assembly_symbols *assembly = xcalloc(1, sizeof(*assembly));
	assembly->owner = symbols;
	struct search search = { .assembly = assembly, .path = path, .knows_wanted = expected != NULL };
	if (expected)
		search.wanted = *expected;
	find_assembly(&search);
	if (assembly->pe.pdb_guid) {
		memcpy(search.wanted.guid, assembly->pe.pdb_guid, PDB_GUID_SIZE);
		search.wanted.path = assembly->pe.pdb_path;
		search.knows_wanted = true;
	}

	bool found = search.knows_wanted && find_pdb(&search);
	if (!found && search.problem)
		text_vec_push(&symbols->warnings, string_pool_format(&symbols->strings, "No source lines for %s: %s",
								     symbol_file_name(path), search.problem));
	free(search.problem);
	if (!found)
		destroy_assembly(TAKE(assembly));
	return assembly;
}

static struct assembly_symbols *load_image(struct symbols *symbols, const char *path,
					   const struct pdb_reference *expected)
{
	struct assembly_symbols *assembly = xcalloc(1, sizeof(*assembly));
	assembly->owner = symbols;
	struct search search = { .assembly = assembly, .path = path, .wanted = *expected, .knows_wanted = true };
	find_assembly(&search);
	free(search.problem);
	if (!assembly->file.data)
		destroy_assembly(TAKE(assembly));
	return assembly;
}

static struct assembly_symbols *load_once(struct symbols *symbols, const char *path,
					  const struct pdb_reference *expected, bool only_image)
{
	// A trace has zeros for an assembly that was built without symbols.
	static const uint8_t no_guid[PDB_GUID_SIZE];
	if (expected && memcmp(expected->guid, no_guid, PDB_GUID_SIZE) == 0)
		return NULL;

	AUTO(buffer_deinit) struct buffer request = { 0 };
	buffer_printf(&request, "%d %jx %s", only_image,
		      (uintmax_t)(expected ? hash_bytes(expected->guid, PDB_GUID_SIZE) : 0), path);
	uint32_t id = string_pool_id(&symbols->requests, buffer_text(&request), request.size);
	if (id == symbols->assemblies.count)
		assembly_vec_push(&symbols->assemblies, (only_image ? load_image : load)(symbols, path, expected));
	return symbols->assemblies.items[id];
}

struct assembly_symbols *symbols_of_assembly(struct symbols *symbols, const char *path,
					     const struct pdb_reference *expected)
{
	return load_once(symbols, path, expected, false);
}

struct assembly_symbols *symbols_of_image(struct symbols *symbols, const char *path,
					  const struct pdb_reference *expected)
{
	return expected ? load_once(symbols, path, expected, true) : NULL;
}

static bool describe_point(struct assembly_symbols *assembly, struct sequence_point point, struct source_line *ret)
{
	AUTO(buffer_deinit) struct buffer name = { 0 };
	if (!point.line || !pdb_append_document_name(&assembly->pdb, point.document, &name))
		return false;
	*ret = (struct source_line){ string_pool_add(&assembly->owner->strings, buffer_text(&name)), point.line };
	return true;
}

static bool find_line(struct assembly_symbols *assembly, uint32_t method, uint32_t il_offset, struct source_line *ret)
{
	struct sequence_point best = { 0 };
	struct sequence_cursor cursor = pdb_sequence_points(&assembly->pdb, method);
	while (sequence_cursor_next(&cursor) && cursor.point.il_offset <= il_offset)
		if (cursor.point.line)
			best = cursor.point;
	return !cursor.blob.failed && describe_point(assembly, best, ret);
}

/** Each path is tried once. The result is empty if the file is of no use. */
static const struct pe_file *load_composite(struct symbols *symbols, const char *path, bool is_in_target)
{
	path = string_pool_add(&symbols->strings, path);
	VEC_FOR_EACH (known, &symbols->composites)
		if ((*known)->path == path && (*known)->is_in_target == is_in_target)
			return &(*known)->pe;
	struct composite *composite = *composite_vec_push(&symbols->composites, xcalloc(1, sizeof(*composite)));
	*composite = (struct composite){ .path = path, .is_in_target = is_in_target };
	AUTO(drop_fd) int fd = is_in_target ? open_in_target(symbols, path) : open_in_folder(path);
	if (fd < 0 || error_discard(mapped_file_init(&composite->file, fd, path)) ||
	    error_discard(pe_init(&composite->pe, reader_over(composite->file.data, composite->file.size))))
		composite->pe = (struct pe_file){ 0 };
	return &composite->pe;
}

/** It is looked for late, since only events need it, and a composite image is large. */
static const struct ready_to_run *code_of(struct assembly_symbols *assembly)
{
	struct ready_to_run *code = &assembly->code;
	if (code->pe)
		return code;
	*code = ready_to_run_of(&assembly->pe);
	const char *name = ready_to_run_composite_name(&assembly->pe);
	if (!name)
		return code;
	int folder_length = (int)(symbol_file_name(assembly->path) - assembly->path);
	AUTO(drop_memory) char *beside = xasprintf("%.*s%s", folder_length, assembly->path, name);
	*code = ready_to_run_part_of(load_composite(assembly->owner, beside, true), &assembly->metadata);
	AUTO(text_vec_deinit) struct text_vec paths = { 0 };
	symbol_folder_find(&assembly->owner->folder, name, &paths);
	VEC_FOR_EACH (path, &paths)
		if (code->entry_points.failed)
			*code = ready_to_run_part_of(load_composite(assembly->owner, *path, false),
						     &assembly->metadata);
	return code;
}

uint64_t symbols_image_base(struct assembly_symbols *assembly, uint32_t method_token, uint64_t start, uint64_t size)
{
	uint32_t row = metadata_row_of(method_token, TABLE_METHOD_DEF);
	return assembly ? ready_to_run_base(code_of(assembly), row, start, size) : 0;
}

bool symbols_precompiled_position(struct assembly_symbols *assembly, uint64_t rva, uint32_t offset,
				  struct code_position *ret)
{
	return assembly && ready_to_run_position(code_of(assembly), rva, offset, ret);
}

bool symbols_precompiled_method_at(struct assembly_symbols *assembly, uint64_t rva, struct precompiled_method *ret)
{
	struct precompiled_code code;
	if (!assembly ||
	    !ready_to_run_code_at(code_of(assembly), assembly->metadata.tables[TABLE_METHOD_DEF].row_count, rva, &code))
		return false;
	AUTO(buffer_deinit) struct buffer type = { 0 };
	*ret = (struct precompiled_method){ .token = metadata_token(TABLE_METHOD_DEF, code.row),
					    .rva = code.rva,
					    .size = code.size };
	ret->name = nesting_append_type_of_method(&assembly->metadata, code.row, &type);
	ret->type = string_pool_add(&assembly->owner->strings, buffer_text(&type));
	return true;
}

bool symbols_line_at(struct assembly_symbols *assembly, uint32_t method_token, uint32_t il_offset,
		     struct source_line *ret)
{
	// The runtime has negative offsets for a prolog, an epilog and code without a mapping.
	return assembly && il_offset <= INT32_MAX &&
	       find_line(assembly, metadata_row_of(method_token, TABLE_METHOD_DEF), il_offset, ret);
}

const char *symbols_other_lines(struct assembly_symbols *assembly, uint32_t method_token, struct code_position position)
{
	if (!assembly || !assembly->file.data)
		return NULL;
	AUTO(buffer_deinit) struct buffer text = { 0 };
	other_lines_append(&assembly->pe, &assembly->metadata, &assembly->pdb,
			   metadata_row_of(method_token, TABLE_METHOD_DEF), position, &text);
	return text.size ? string_pool_add(&assembly->owner->strings, buffer_text(&text)) : NULL;
}

bool symbols_first_line(struct assembly_symbols *assembly, uint32_t method_token, struct source_line *ret)
{
	if (!assembly)
		return false;
	uint32_t method = metadata_row_of(method_token, TABLE_METHOD_DEF);
	for (struct sequence_cursor cursor = pdb_sequence_points(&assembly->pdb, method);
	     sequence_cursor_next(&cursor);)
		if (cursor.point.line)
			return describe_point(assembly, cursor.point, ret);
	return false;
}

void symbols_list_awaits(struct assembly_symbols *assembly, uint32_t type_token, struct await_line_vec *awaits)
{
	if (!assembly || !assembly->file.data)
		return;
	AUTO(await_point_vec_deinit) struct await_point_vec points = { 0 };
	awaits_list(&assembly->pe, &assembly->metadata, &assembly->pdb, metadata_row_of(type_token, TABLE_TYPE_DEF),
		    &points);
	VEC_FOR_EACH (point, &points) {
		struct await_line await = { .state = point->state };
		if (find_line(assembly, point->method, point->il_offset, &await.source))
			await_line_vec_push(awaits, await);
	}
}
