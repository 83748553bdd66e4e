#include "clr/gc_limit.h"

#include <jansson.h>

#include "base/file.h"
#include "process/file_root.h"

#define CONTAINER_PERCENT 75
#define LEAST_IN_CONTAINER (20 * MIB)
#define MOST_CONFIG_SIZE MIB

struct settings {
	struct buffer environment;
	json_t *config;
	enum gc_limit_source source; // of the last setting that was not 0
};

static void settings_deinit(struct settings *settings)
{
	buffer_deinit(&settings->environment);
	json_decref(settings->config);
}

static json_t *read_config(const struct process *process)
{
	AUTO(drop_memory) char *file = xasprintf("%s.dll", process->name);
	VEC_FOR_EACH (mapping, &process->mappings.list) {
		if (strcmp(path_file_name(mapping->path), file) != 0)
			continue;
		AUTO(drop_memory) char *folder = path_folder(mapping->path);
		AUTO(drop_memory) char *path = xasprintf("%s/%s.runtimeconfig.json", folder, process->name);
		AUTO(drop_fd) int fd = file_root_open(process->root, path);
		AUTO(drop_memory) char *text = xcalloc(1, MOST_CONFIG_SIZE + 1);
		file_read_at(fd, text, MOST_CONFIG_SIZE, 0);
		// A byte order mark may come first.
		return json_loads(strchrnul(text, '{'), 0, NULL);
	}
	return NULL;
}

static const char *find_variable(struct settings *settings, const char *prefix, const char *name)
{
	AUTO(drop_memory) char *key = xasprintf("%sGC%s=", prefix, name);
	const char *all = buffer_text(&settings->environment);
	for (const char *at = all; at < all + settings->environment.size; at += strlen(at) + 1)
		if (strncmp(at, key, strlen(key)) == 0)
			return at + strlen(key);
	return NULL;
}

/** A variable is hexadecimal, and comes before runtimeconfig.json. */
static uint64_t setting(struct settings *settings, const char *heap, const char *unit)
{
	AUTO(drop_memory) char *name = xasprintf("HeapHardLimit%s%s", heap, unit);
	AUTO(drop_memory) char *key = xasprintf("System.GC.%s", name);
	const char *variable = find_variable(settings, "DOTNET_", name) ?: find_variable(settings, "COMPlus_", name);
	json_t *properties = json_object_get(json_object_get(settings->config, "runtimeOptions"), "configProperties");
	json_t *property = json_object_get(properties, key);
	uint64_t value = variable                   ? strtoull(variable, NULL, 16)
			 : json_is_string(property) ? strtoull(json_string_value(property), NULL, 0)
						    : (uint64_t)json_integer_value(property);
	if (value)
		settings->source = variable ? GC_LIMIT_ENVIRONMENT : GC_LIMIT_RUNTIMECONFIG;
	return MIN(value, MEMORY_MAP_MOST_BYTES);
}

static uint64_t share_of(uint64_t bytes, uint64_t percent)
{
	return percent < 100 ? bytes * percent / 100 : 0;
}

static uint64_t configured_limit(struct settings *settings, uint64_t memory)
{
	static const char *const heaps[] = { "SOH", "LOH", "POH" };
	uint64_t bytes = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(heaps); i++)
		bytes += setting(settings, heaps[i], "");
	if (bytes)
		return bytes;
	for (size_t i = 0; i < ARRAY_LENGTH(heaps); i++)
		bytes += share_of(memory, setting(settings, heaps[i], "Percent"));
	return bytes ?: setting(settings, "", "") ?: share_of(memory, setting(settings, "", "Percent"));
}

struct gc_limit gc_limit_of(const struct process *process, uint64_t container_limit)
{
	AUTO(settings_deinit) struct settings settings = { .config = read_config(process) };
	error_discard(process_read_file(process, "environ", &settings.environment));
	uint64_t machine = machine_memory();
	uint64_t memory = container_limit ? MIN(container_limit, machine) : machine;
	uint64_t bytes = configured_limit(&settings, memory);
	if (bytes)
		return (struct gc_limit){ bytes, settings.source };
	if (!container_limit)
		return (struct gc_limit){ 0 };
	bytes = share_of(memory, CONTAINER_PERCENT);
	return (struct gc_limit){ MAX(bytes, LEAST_IN_CONTAINER), GC_LIMIT_CONTAINER };
}
