#include "process/mappings.h"

#include <fnmatch.h>
#include <sys/mman.h>

#include "base/file_name.h"

#define DELETED_SUFFIX " (deleted)"

static const char *keep_path(struct mappings *mappings, const char *path, bool *is_deleted)
{
	size_t length = strlen(path);
	size_t suffix = strlen(DELETED_SUFFIX);
	*is_deleted = length > suffix && strcmp(path + length - suffix, DELETED_SUFFIX) == 0;
	uint32_t id = string_pool_id(&mappings->paths, path, *is_deleted ? length - suffix : length);
	return mappings->paths.strings.items[id];
}

void mappings_add(struct mappings *mappings, struct mapping mapping, const char *path)
{
	mapping.path = keep_path(mappings, path, &mapping.deleted);
	mapping_vec_push(&mappings->list, mapping);
}

void mappings_set_program(struct mappings *mappings, const char *path)
{
	bool is_deleted;
	mappings->program = keep_path(mappings, path, &is_deleted);
}

const struct mapping *mappings_find_program(const struct mappings *mappings)
{
	// A single-file app's host maps its whole file once more, in one piece, while it reads the bundle.
	const struct mapping *first = NULL;
	VEC_FOR_EACH (mapping, &mappings->list) {
		if (mapping->path != mappings->program)
			continue;
		if (!mapping->offset)
			first = mapping;
		else if (first)
			break;
	}
	return first;
}

static char *skip_column(char *text)
{
	text += strspn(text, " ");
	return text + strcspn(text, " ");
}

/** @text begins like " r-xp". */
static void parse_permissions(struct mapping *mapping, const char *text)
{
	if (strnlen(text, 5) < 5)
		return;
	mapping->protection =
		(text[1] == 'r' ? PROT_READ : 0) | (text[2] == 'w' ? PROT_WRITE : 0) | (text[3] == 'x' ? PROT_EXEC : 0);
	mapping->is_shared = text[4] == 's';
}

void mappings_parse(struct mappings *mappings, char *text)
{
	// The paths stay, since others point into the pool.
	mappings->list.count = 0;
	for (char *line; (line = strsep(&text, "\n"));) {
		// start-end permissions offset device inode path
		struct mapping mapping = { .start = strtoull(line, &line, 16) };
		if (*line != '-')
			continue;
		mapping.end = strtoull(line + 1, &line, 16);
		parse_permissions(&mapping, line);
		mapping.offset = strtoull(skip_column(line), &line, 16);
		mapping.inode = strtoull(skip_column(line), &line, 10);
		mappings_add(mappings, mapping, line + strspn(line, " "));
	}
}

const struct mapping *mappings_at(const struct mappings *mappings, uint64_t address)
{
	const struct mapping *mapping = VEC_FLOOR(&mappings->list, address);
	return mapping && address < mapping->end ? mapping : NULL;
}

const struct mapping *mappings_find_file(const struct mappings *mappings, const char *pattern)
{
	VEC_FOR_EACH (mapping, &mappings->list)
		if (*mapping->path == '/' && fnmatch(pattern, path_file_name(mapping->path), 0) == 0)
			return mapping;
	return NULL;
}

void mappings_deinit(struct mappings *mappings)
{
	mapping_vec_deinit(&mappings->list);
	string_pool_deinit(&mappings->paths);
	mappings->program = NULL;
}
