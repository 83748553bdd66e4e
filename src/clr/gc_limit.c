#include "clr/gc_limit.h"

#include "clr/app_config.h"

#define CONTAINER_PERCENT 75
#define LEAST_IN_CONTAINER (20 * MIB)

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

static const char *find_variable(struct settings *settings, const char *prefix, const char *name)
{
	AUTO(drop_memory) char *key = xasprintf("%sGC%s=", prefix, name);
	const char *all = buffer_text(&settings->environment);
	for (const char *at = all; at < all + settings->environment.size; at += strlen(at) + 1)
		if (starts_with(at, key))
			return at + strlen(key);
	return NULL;
}

/** A variable is hexadecimal, and comes before runtimeconfig.json. */
static uint64_t setting(struct settings *settings, const char *heap, const char *unit)
{
	AUTO(drop_memory) char *name = xasprintf("HeapHardLimit%s%s", heap, unit);
	AUTO(drop_memory) char *key = xasprintf("System.GC.%s", name);
	const char *variable = find_variable(settings, "DOTNET_", name) ?: find_variable(settings, "COMPlus_", name);
	json_t *property = json_object_get(settings->config, key);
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
	AUTO(settings_deinit) struct settings settings = { .config = app_config_read(process) };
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
