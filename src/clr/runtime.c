#include "clr/runtime.h"

#include <ctype.h>
#include <stdio.h>

#include "base/file_name.h"
#include "base/reader.h"
#include "process/elf_image.h"

#define INFO_NAME "DotNetRuntimeInfo"
#define INFO_DAC_ID_AT 48
#define BUILD_PREFIX "@(#)Version "
// The stamp is among the library's variables, which take up less than this at the end of its last mapping.
#define SEARCHED_BYTES (1 * MIB)
// Builds that are not Microsoft's own can be stamped 42.42.42.42424.
#define PLACEHOLDER_MAJOR 42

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

/** Each kind exports a structure for debuggers. */
static enum runtime_form form_of_program(const struct elf_image *program)
{
	if (elf_image_has_symbol(program, INFO_NAME))
		return RUNTIME_IN_PROGRAM;
	return elf_image_has_symbol(program, "DotNetRuntimeDebugHeader") ? RUNTIME_NATIVE_AOT : RUNTIME_ABSENT;
}

enum runtime_form runtime_form_of(const struct process *process)
{
	if (mappings_find_file(&process->mappings, RUNTIME_FILE))
		return RUNTIME_LIBRARY;
	AUTO(drop_fd) int fd = mappings_find_program(&process->mappings) ? process_open_program(process) : -1;
	struct elf_image program;
	return elf_image_of_file(fd, &program) ? form_of_program(&program) : RUNTIME_ABSENT;
}

/** RuntimeInfo, of the runtime's debug/inc/runtimeinfo.h, begins with its own name. Each id follows its length. */
static void read_dac_id(const struct buffer *data, struct runtime *runtime)
{
	const uint8_t *info = data->size ? memmem(data->data, data->size, INFO_NAME, sizeof(INFO_NAME)) : NULL;
	if (!info)
		return;
	struct reader r = reader_over(data->data, data->size);
	reader_seek(&r, (size_t)(info - data->data) + INFO_DAC_ID_AT);
	size_t length = reader_u8(&r);
	reader_copy(&r, runtime->dac_id, sizeof(runtime->dac_id));
	runtime->knows_dac_id = !r.failed && length == sizeof(runtime->dac_id);
}

/** @program is NULL if it cannot be read, and @memory if it must not be. */
static bool identify(const struct mappings *mappings, const struct elf_image *program, struct memory *memory,
		     struct runtime *ret)
{
	const struct mapping *library = mappings_find_file(mappings, RUNTIME_FILE);
	const struct mapping *home = library ?: mappings_find_program(mappings);
	enum runtime_form form = library ? RUNTIME_LIBRARY : program ? form_of_program(program) : RUNTIME_ABSENT;
	if (!home || form == RUNTIME_ABSENT)
		return false;
	// The loader is the C library too. Debian keeps it in a folder that says which.
	const struct mapping *libc = mappings_find_file(mappings, "libc.so");
	bool on_musl = mappings_find_file(mappings, "ld-musl-*") || (libc && strstr(libc->path, "musl"));
	*ret = (struct runtime){ form, on_musl, home->path, home->start, .major = 0 };
	if (form == RUNTIME_IN_PROGRAM) {
		AUTO(buffer_deinit) struct buffer data = { 0 };
		elf_image_read_data(program, &data);
		runtime_find_build(data.data, data.size, ret->build, sizeof(ret->build));
		read_dac_id(&data, ret);
	} else if (library) {
		if (memory)
			read_build(mappings, memory, ret);
		version_from_folder(ret);
	}
	if (!*ret->version && *ret->build)
		version_from_build(ret);
	ret->major = (unsigned)strtoul(ret->version, NULL, 10);
	return true;
}

bool runtime_identify(const struct mappings *mappings, struct memory *memory, struct runtime *ret)
{
	// A core's program is left alone where possible, since its absence is warned of.
	const struct mapping *first =
		mappings_find_file(mappings, RUNTIME_FILE) ? NULL : mappings_find_program(mappings);
	struct elf_image program;
	return identify(mappings, first && elf_image_at(memory, first->start, &program) ? &program : NULL, memory, ret);
}

bool runtime_identify_by_files(const struct process *process, struct runtime *ret)
{
	AUTO(drop_fd) int fd = process_open_program(process);
	struct elf_image program;
	return identify(&process->mappings, elf_image_of_file(fd, &program) ? &program : NULL, NULL, ret);
}
