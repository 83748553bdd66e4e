#include "analysis/keepers.h"

#define EXTENSIONS "Microsoft.Extensions."
#define DIAGNOSTICS "System.Diagnostics."

static const struct keeper keepers[] = {
	{ EXTENSIONS "Caching.Memory.MemoryCache", "_coherentState _entries _stringKeyEntries _nonStringKeyEntries", 1,
	  "MemoryCache",
	  "A MemoryCache has no limit of its own. Give each entry a short expiration, or set SizeLimit and give each "
	  "a Size. Check that keys do repeat." },
	{ EXTENSIONS "DependencyInjection.ServiceLookup.ServiceProviderEngineScope", "_disposables", 0,
	  "IServiceProvider",
	  "A provider keeps each disposable service that it makes until its scope ends, even one that you dispose. "
	  "Resolve these from a short scope: using var scope = provider.CreateScope()." },
	{ EXTENSIONS "Options.OptionsMonitor", "_onChange", 0, "IOptionsMonitor",
	  "OnChange keeps each listener until what it returns is disposed. Dispose that, or read CurrentValue "
	  "instead." },
	{ EXTENSIONS "Logging.LoggerFactory", "_loggers", 0, "ILoggerFactory",
	  "It keeps a logger for each name that CreateLogger is given. Use fixed names, and put what varies into the "
	  "message or a scope." },
	{ DIAGNOSTICS "Metrics.Meter", "_instruments _nonObservableInstrumentsCache", 0, "Meter",
	  "A Meter keeps each instrument, and its callback, until it is disposed. Create instruments once, and tell "
	  "their measurements apart by tags." },
	{ NULL, "static " DIAGNOSTICS "Metrics.Meter.s_allMeters", 0, "list of all Meters",
	  "Each Meter is kept until it is disposed. Share a static one, or dispose each." },
	{ NULL, "static " DIAGNOSTICS "ActivitySource.s_allListeners", 1, "list of all ActivityListeners",
	  "AddActivityListener keeps each listener until it is disposed. Add it once, or dispose each." },
	{ NULL, "static " DIAGNOSTICS "ActivitySource.s_activeSources", 1, "list of all ActivitySources",
	  "Each ActivitySource is kept until it is disposed. Share a static one, or dispose each." },
	{ "System.Net.Http.HttpClient", "_defaultRequestHeaders", 5, "HttpClient",
	  "Adding to DefaultRequestHeaders keeps the earlier values too. Put headers that vary on each "
	  "HttpRequestMessage." },
	{ NULL, "m_continuationObject", 0, "unfinished task",
	  "A task keeps all that awaits it or continues from it until it ends. End it, or wait with "
	  "task.WaitAsync(token) and cancel the token when the wait is no longer wanted." },
};

static bool has_type(const struct keeper *keeper, const char *name)
{
	size_t length = strcspn(name, "<");
	return !keeper->type || (strlen(keeper->type) == length && strncmp(name, keeper->type, length) == 0);
}

static bool is_led_to(const struct holder_tree *tree, uint32_t holder, const struct keeper *keeper)
{
	uint32_t owner = tree->holders[holder].parent;
	if (holder_is_root(tree, owner))
		return strcmp(holder_field_of(tree, owner), keeper->fields) == 0;
	return has_type(keeper, holder_type_of(tree, owner)->name) &&
	       known_list_has(keeper->fields, holder_field_of(tree, holder));
}

struct kept_by keeper_find(const struct holder_tree *tree, uint32_t holder)
{
	if (holder_is_root(tree, holder) || holder_type_of(tree, holder)->rank != RANK_COLLECTION)
		return (struct kept_by){ 0 };
	for (const struct keeper *keeper = keepers; keeper < keepers + ARRAY_LENGTH(keepers); keeper++) {
		uint32_t at = holder;
		for (unsigned steps = 0; steps <= keeper->most_steps && !holder_is_root(tree, at) &&
					 holder_type_of(tree, at)->rank != RANK_USER;
		     steps++, at = tree->holders[at].parent)
			if (is_led_to(tree, at, keeper))
				return (struct kept_by){ keeper, tree->holders[at].parent };
	}
	return (struct kept_by){ 0 };
}
