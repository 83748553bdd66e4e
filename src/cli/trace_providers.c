#include "cli/trace_providers.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "cli/tool.h"
#include "cli/units.h"

#define DEFAULT_PROFILES "dotnet-common,dotnet-sampled-thread-time"
#define COMMON_KEYWORDS 0x100003801D
#define GC_KEYWORD 1

enum level {
	LEVEL_ALWAYS,
	LEVEL_INFORMATIONAL = 4,
	LEVEL_VERBOSE
};
static const char *const level_names[] = { "LogAlways", "Critical", "Error", "Warning", "Informational", "Verbose" };

// DiagnosticSource's own language: which events to forward, and which of their properties.
#define CONNECTION_PROPERTIES                                                                            \
	"Command.Connection.ServerVersion;Command.CommandTimeout;Command.CommandType;"                   \
	"Command.Connection.ConnectionString;Command.Connection.Database;Command.Connection.DataSource;" \
	"Command.Connection.PacketSize"
#define SQL_CLIENT "SqlClientDiagnosticListener/System.Data.SqlClient."
#define ENTITY_FRAMEWORK "Microsoft.EntityFrameworkCore/Microsoft.EntityFrameworkCore.Database.Command."
// clang-format off
#define DATABASE_FILTER "FilterAndPayloadSpecs=\"" \
	SQL_CLIENT "WriteCommandBefore@Activity1Start:-Command;Command.CommandText;ConnectionId;Operation;" \
	CONNECTION_PROPERTIES "\r\n" \
	SQL_CLIENT "WriteCommandAfter@Activity1Stop:\r\n" \
	ENTITY_FRAMEWORK "CommandExecuting@Activity2Start:-Command.CommandText;Command;ConnectionId;IsAsync;" \
	"Command.Connection.ClientConnectionId;" CONNECTION_PROPERTIES "\r\n" \
	ENTITY_FRAMEWORK "CommandExecuted@Activity2Stop:\""

static const struct trace_profile {
	const char *name, *description;
	struct session_provider providers[2];
	uint64_t rundown_keywords;
} profiles[] = {
	{ "dotnet-common", "The runtime's everyday events, at a low cost: GC, loading, JIT, exceptions and threads.",
	  { { PROVIDER_RUNTIME, COMMON_KEYWORDS, LEVEL_INFORMATIONAL, NULL } }, USUAL_RUNDOWN_KEYWORDS },
	{ "dotnet-sampled-thread-time", "The stack of each managed thread about once a millisecond, and its CPU time.",
	  { { PROVIDER_SAMPLER, 0, LEVEL_INFORMATIONAL, NULL } }, USUAL_RUNDOWN_KEYWORDS },
	{ "gc-verbose", "Each GC in detail, handles, exceptions, and a sample of the allocations.",
	  { { PROVIDER_RUNTIME, 0x8003, LEVEL_VERBOSE, NULL } }, USUAL_RUNDOWN_KEYWORDS },
	{ "gc-collect", "Only the GCs, at almost no cost.",
	  { { PROVIDER_RUNTIME, GC_KEYWORD, LEVEL_INFORMATIONAL, NULL },
	    { PROVIDER_RUNTIME "Private", GC_KEYWORD, LEVEL_INFORMATIONAL, NULL } }, GC_KEYWORD },
	{ "database", "The commands of ADO.NET and Entity Framework.",
	  { { "System.Threading.Tasks.TplEventSource", 0x80, LEVEL_INFORMATIONAL, NULL },
	    { "Microsoft-Diagnostics-DiagnosticSource", 3, LEVEL_VERBOSE, DATABASE_FILTER } }, USUAL_RUNDOWN_KEYWORDS },
	{ "cpu-sampling", "dotnet-common and dotnet-sampled-thread-time together, as without a profile.",
	  { { PROVIDER_SAMPLER, 0, LEVEL_INFORMATIONAL, NULL },
	    { PROVIDER_RUNTIME, COMMON_KEYWORDS, LEVEL_INFORMATIONAL, NULL } }, USUAL_RUNDOWN_KEYWORDS },
};

static const struct {
	const char *name;
	unsigned bit;
} clr_keywords[] = {
	{ "gc", 0 }, { "gchandle", 1 }, { "fusion", 2 }, { "assemblyloader", 2 }, { "loader", 3 }, { "jit", 4 },
	{ "ngen", 5 }, { "startenumeration", 6 }, { "endenumeration", 7 }, { "security", 10 },
	{ "appdomainresourcemanagement", 11 }, { "jittracing", 12 }, { "interop", 13 }, { "contention", 14 },
	{ "exception", 15 }, { "threading", 16 }, { "jittedmethodiltonativemap", 17 },
	{ "overrideandsuppressngenevents", 18 }, { "type", 19 }, { "gcheapdump", 20 },
	{ "gcsampledobjectallocationhigh", 21 }, { "gcheapsurvivalandmovement", 22 }, { "gcheapcollect", 23 },
	{ "managedheadcollect", 23 }, { "managedheapcollect", 23 }, { "gcheapandtypenames", 24 },
	{ "gcsampledobjectallocationlow", 25 }, { "perftrack", 29 }, { "stack", 30 }, { "threadtransfer", 31 },
	{ "debugger", 32 }, { "monitoring", 33 }, { "codesymbols", 34 }, { "eventsource", 35 }, { "compilation", 36 },
	{ "compilationdiagnostic", 37 }, { "methoddiagnostic", 38 }, { "typediagnostic", 39 },
	{ "jitinstrumentationdata", 40 }, { "profiler", 41 }, { "waithandle", 42 }, { "allocationsampling", 43 },
};
// clang-format on

void provider_plan_deinit(struct provider_plan *plan)
{
	string_pool_deinit(&plan->strings);
	session_provider_vec_deinit(&plan->providers);
	text_vec_deinit(&plan->origins);
}

/** Cuts the next item off *@rest, without the spaces around it. A separator within double quotes is none. */
static char *next_item(char **rest, char separator)
{
	char *item = *rest, *end = item;
	if (!item)
		return NULL;
	for (bool quoted = false; *end && (quoted || *end != separator); end++)
		quoted ^= *end == '"';
	*rest = *end ? end + 1 : NULL;
	while (end > item && isspace((unsigned char)end[-1]))
		end--;
	*end = '\0';
	return item + strspn(item, " \t\r\n");
}

static struct session_provider *find_provider(const struct provider_plan *plan, const char *name)
{
	VEC_FOR_EACH (provider, &plan->providers)
		if (strcasecmp(provider->name, name) == 0)
			return provider;
	return NULL;
}

/** The first to ask for a provider decides how it is set. */
static bool add_provider(struct provider_plan *plan, struct session_provider provider, const char *origin)
{
	if (find_provider(plan, provider.name))
		return false;
	session_provider_vec_push(&plan->providers, provider);
	text_vec_push(&plan->origins, origin);
	return true;
}

static struct error *parse_level(const char *text, uint32_t *ret)
{
	uint64_t number = 0;
	if (!text || !*text)
		return NULL;
	if (!units_parse_count(text, &number))
		return arguments_choose("a level", text, level_names, ARRAY_LENGTH(level_names), ret);
	*ret = MIN(number, LEVEL_VERBOSE);
	return NULL;
}

/** A filter of several lines is typed with \r and \n. */
static const char *unescape(struct provider_plan *plan, const char *text)
{
	AUTO(buffer_deinit) struct buffer plain = { 0 };
	for (; *text; text++) {
		char letter = *text;
		if (letter == '\\' && text[1]) {
			letter = *++text;
			letter = (char)(letter == 'n' ? '\n' : letter == 'r' ? '\r' : letter == 't' ? '\t' : letter);
		}
		buffer_append_u8(&plain, (uint8_t)letter);
	}
	return string_pool_add(&plan->strings, buffer_text(&plain));
}

static struct error *take_provider(struct provider_plan *plan, char *rest)
{
	struct session_provider provider = { .name = string_pool_add(&plan->strings, next_item(&rest, ':')),
					     .level = LEVEL_INFORMATIONAL };
	const char *keywords = next_item(&rest, ':');
	if (!*provider.name || (keywords && *keywords && !units_parse_address(keywords, &provider.keywords)))
		return error_hint(*provider.name ? error_usage("the keywords '%s' of %s are not hexadecimal", keywords,
							       provider.name)
						 : error_usage("a provider in --providers has no name"),
				  "A provider is Name[:Keywords[:Level[:key=value;key=value]]].");
	TRY(parse_level(next_item(&rest, ':'), &provider.level));
	provider.arguments = rest && *rest ? unescape(plan, rest) : NULL;
	if (add_provider(plan, provider, "--providers"))
		return NULL;

	struct session_provider *earlier = find_provider(plan, provider.name);
	if (earlier->arguments && provider.arguments)
		return error_usage("--providers gives %s arguments twice", provider.name);
	earlier->keywords |= provider.keywords;
	earlier->level = earlier->level && provider.level ? MAX(earlier->level, provider.level) : LEVEL_ALWAYS;
	earlier->arguments = earlier->arguments ? earlier->arguments : provider.arguments;
	return NULL;
}

static struct error *take_profile(struct provider_plan *plan, char *name)
{
	for (const struct trace_profile *profile = profiles; profile < profiles + ARRAY_LENGTH(profiles); profile++) {
		if (strcasecmp(profile->name, name) != 0)
			continue;
		for (size_t i = 0; i < ARRAY_LENGTH(profile->providers) && profile->providers[i].name; i++)
			add_provider(plan, profile->providers[i], "--profile");
		plan->rundown_keywords |= profile->rundown_keywords;
		return NULL;
	}
	return error_hint(error_usage("there is no profile '%s'", name), "`heapwhy trace list-profiles` lists them.");
}

static struct error *take_list(struct provider_plan *plan, const char *list,
			       struct error *(*take)(struct provider_plan *, char *))
{
	AUTO(drop_memory) char *copy = xstrdup(list);
	char *rest = copy;
	for (char *item = next_item(&rest, ','); item; item = next_item(&rest, ','))
		if (*item)
			TRY(take(plan, item));
	return NULL;
}

static struct error *take_clr_events(struct provider_plan *plan, const struct provider_options *options)
{
	const char *names[ARRAY_LENGTH(clr_keywords)];
	for (size_t i = 0; i < ARRAY_LENGTH(clr_keywords); i++)
		names[i] = clr_keywords[i].name;
	struct session_provider provider = { .name = PROVIDER_RUNTIME, .level = LEVEL_INFORMATIONAL };
	AUTO(drop_memory) char *copy = xstrdup(options->clr_events);
	for (char *rest = copy; rest;) {
		unsigned index = 0;
		TRY(arguments_choose("--clrevents", next_item(&rest, '+'), names, ARRAY_LENGTH(names), &index));
		provider.keywords |= (uint64_t)1 << clr_keywords[index].bit;
	}
	TRY(parse_level(options->clr_level, &provider.level));
	plan->ignores_clr_events = !add_provider(plan, provider, "--clrevents");
	return NULL;
}

struct error *provider_plan_init(struct provider_plan *plan, const struct provider_options *options)
{
	plan->is_default = !options->providers.count && !options->profiles.count && !options->clr_events;
	if (plan->is_default)
		return take_list(plan, DEFAULT_PROFILES, take_profile);
	VEC_FOR_EACH (list, &options->providers)
		TRY(take_list(plan, *list, take_provider));
	VEC_FOR_EACH (list, &options->profiles)
		TRY(take_list(plan, *list, take_profile));
	if (options->clr_events)
		TRY(take_clr_events(plan, options));
	return plan->providers.count ? NULL : error_usage("--providers and --profile name nothing to trace");
}

void provider_plan_print(const struct provider_plan *plan, const struct arguments *arguments)
{
	if (plan->is_default)
		tool_say(arguments, "No profile or providers specified, defaulting to trace profiles 'dotnet-common' + "
				    "'dotnet-sampled-thread-time'.");
	tool_say(arguments, "%s", "");
	tool_say(arguments, "%-40s%-20s%-20sEnabled By", "Provider Name", "Keywords", "Level");
	for (size_t i = 0; i < plan->providers.count; i++) {
		const struct session_provider *provider = &plan->providers.items[i];
		AUTO(drop_memory)
		char *level = xasprintf("%s(%" PRIu32 ")", level_names[provider->level], provider->level);
		tool_say(arguments, "%-39s 0x%016" PRIX64 "  %-20s%s", provider->name, provider->keywords, level,
			 plan->origins.items[i]);
	}
	tool_say(arguments, "%s", "");
}

struct error *trace_list_profiles(const struct arguments *arguments)
{
	(void)arguments;
	printf("dotnet-trace profiles:\n");
	for (size_t i = 0; i < ARRAY_LENGTH(profiles); i++)
		printf("\t%-26s - %s\n", profiles[i].name, profiles[i].description);
	return fflush(stdout) == 0 ? NULL : error_os(errno, "writing standard output");
}
