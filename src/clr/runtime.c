#include "clr/runtime.h"

#include <ctype.h>
#include <stdio.h>

#define RUNTIME_FILE "libcoreclr.so"
#define BUILD_PREFIX "@(#)Version "
// The stamp is among the library's variables, which take up less than this at the end of its last mapping.
#define SEARCHED_BYTES (1 * MIB)
// Builds that are not Microsoft's own can be stamped 42.42.42.42424.
#define PLACEHOLDER_MAJOR 42

bool runtime_is_loaded(const struct mappings *mappings)
{
	return mappings_find_file(mappings, RUNTIME_FILE);
}

bool runtime_find_build(const void *bytes, size_t size, char *build, size_t capacity)
{
	const char *found = size ? memmem(bytes, size, BUILD_PREFIX, strlen(BUILD_PREFIX)) : NULL;
	if (!found)
		return false;
	size_t left = size - (size_t)(found - (const char *)bytes);
	snprintf(build, capacity, "%.*s", (int)strnlen(found, MIN(left, capacity - 1)), found);
	return true;
}

static void read_build(const struct mappings *mappings, struct memory *memory, struct runtime *runtime)
{
	AUTO(drop_memory) uint8_t *bytes = xcalloc(1, SEARCHED_BYTES);
	for (size_t i = mappings->list.count; i--;) {
		const struct mapping *mapping = &mappings->list.items[i];
		if (mapping->path != runtime->path || mapping->end - mapping->start > SEARCHED_BYTES)
			continue;
		size_t size = memory->read(memory, mapping->start, bytes, mapping->end - mapping->start);
		if (runtime_find_build(bytes, size, runtime->build, sizeof(runtime->build)))
			return;
	}
}

/** A shared framework's folder is named after its version. */
static void version_from_folder(struct runtime *runtime)
{
	AUTO(drop_memory) char *folder = path_folder(runtime->path);
	AUTO(drop_memory) char *parent = path_folder(folder);
	const char *name = path_file_name(folder);
	if (strcmp(path_file_name(parent), "Microsoft.NETCore.App") == 0 && isdigit((unsigned char)*name))
		snprintf(runtime->version, sizeof(runtime->version), "%s", name);
}

/** In 8.0.1525.16413, the third number is the patch followed by the year. */
static void version_from_build(struct runtime *runtime)
{
	char *at = runtime->build + strlen(BUILD_PREFIX);
	unsigned long numbers[3];
	for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++) {
		numbers[i] = strtoul(at, &at, 10);
		if (*at++ != '.')
			return;
	}
	if (numbers[0] < PLACEHOLDER_MAJOR)
		snprintf(runtime->version, sizeof(runtime->version), "%u.%u.%u", (unsigned)numbers[0],
			 (unsigned)numbers[1], (unsigned)numbers[2] / 100);
}

bool runtime_identify(const struct mappings *mappings, struct memory *memory, struct runtime *ret)
{
	const struct mapping *library = mappings_find_file(mappings, RUNTIME_FILE);
	if (!library)
		return false;
	*ret = (struct runtime){ .path = library->path, .base = library->start };
	if (memory)
		read_build(mappings, memory, ret);
	version_from_folder(ret);
	if (!*ret->version && *ret->build)
		version_from_build(ret);
	ret->major = (unsigned)strtoul(ret->version, NULL, 10);
	return true;
}
