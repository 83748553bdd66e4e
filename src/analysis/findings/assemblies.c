// An assembly stays until its load context is unloaded, and most of what it takes is the runtime's native memory.
#include "analysis/findings/site_finding.h"
#include "analysis/stack_vote.h"

#define EMIT "System.Reflection.Emit."

/** Code that makes assemblies, the most particular first. A DynamicMethod makes none. */
static const struct maker {
	const char *const functions[10];
	const char *name, *advice;
} makers[] = {
	{ { "System.Xml.Serialization.TempAssembly." },
	  "the XmlSerializer constructor",
	  "Only XmlSerializer(Type) and XmlSerializer(Type, string) reuse their assembly. Each call of another "
	  "constructor emits one that never unloads. Cache the serializer: make it once, and keep it in a static "
	  "field." },
	{ { "System.Xml.Xsl.XslCompiledTransform.Load" },
	  "XslCompiledTransform.Load",
	  "Load each stylesheet once, and cache the transform." },
	{ { EMIT "AssemblyBuilder.", EMIT "RuntimeAssemblyBuilder.", EMIT "ModuleBuilder.",
	    EMIT "RuntimeModuleBuilder.", EMIT "TypeBuilder.", EMIT "RuntimeTypeBuilder." },
	  "System.Reflection.Emit",
	  "Emit each type once and cache it, or define the assembly with AssemblyBuilderAccess.RunAndCollect and keep "
	  "none of its objects or types." },
	{ { "System.Runtime.Loader.AssemblyLoadContext.Load", "System.Runtime.Loader.AssemblyLoadContext.InternalLoad",
	    "System.Reflection.Assembly.Load" },
	  "the loading of an assembly",
	  "Load each assembly once and cache it. Or load it into an AssemblyLoadContext with isCollectible: true, call "
	  "Unload when it is done, and keep none of its objects or types." },
};

static const struct maker *maker_on(const struct profile *profile, uint32_t stack)
{
	for (const struct maker *maker = makers; maker < makers + ARRAY_LENGTH(makers); maker++)
		if (stack_has_function(profile, stack, maker->functions))
			return maker;
	return NULL;
}

/** Makers allocate much, in every account. Those that were still at work late in the window count first. */
static uint32_t find_maker(const struct site_evidence *evidence)
{
	const struct site_history *history = evidence->history;
	const struct checkpoint *middle = &history->stored[history->stored_count / 2];
	AUTO(stack_vote_deinit) struct stack_vote vote = { .profile = evidence->activity->stacks };
	for (uint32_t index = 0; index < history->latest.sites.count; index++) {
		const struct site *site = &evidence->activity->sites.items[index];
		if (site->account == ACCOUNT_MMAP || !maker_on(vote.profile, site->stack))
			continue;
		int64_t earlier = checkpoint_state(middle, index).allocated;
		stack_vote_add(&vote, site->stack, 0, earlier);
		stack_vote_add(&vote, site->stack, 1, history->latest.sites.items[index].allocated - earlier);
	}
	return stack_vote_deepest(&vote);
}

bool find_dynamic_assemblies(const struct site_evidence *evidence, struct finding *ret)
{
	struct counted counted = { .what = "assemblies" };
	if (!site_history_keeps_rising(evidence->history, LEVEL_ASSEMBLIES, &counted.before, &counted.now))
		return false;
	const struct profile *profile = evidence->activity->stacks;
	uint32_t stack = find_maker(evidence), own = stack_from_own(profile, stack);
	const struct maker *maker = maker_on(profile, stack);
	// A program that starts slowly loads its own and the framework's assemblies one after another.
	if (!maker && evidence->activity->accounts[ACCOUNT_MANAGED].recorded &&
	    counted.now - counted.before < TREND_MANY_ITEMS)
		return false;

	struct trend trend = site_growth_of_runtime(evidence->history, evidence->activity);
	*ret = site_finding_make(evidence, &trend, stack);
	ret->kind = "dynamic-assemblies";
	ret->name = "assemblies";
	ret->account = ACCOUNT_MALLOC;
	ret->sample_interval = evidence->activity->accounts[ACCOUNT_MALLOC].sample_interval;
	ret->counted = counted;
	AUTO(buffer_deinit) struct buffer title = { 0 };
	buffer_append_text(&title, "Assemblies and the runtime's native memory keep growing");
	if (maker)
		buffer_printf(&title, ", from %s", maker->name);
	if (own != STACK_NONE)
		buffer_printf(&title, " called by %s", describe_frame(evidence->strings, profile, own));
	ret->title = string_pool_add(evidence->strings, buffer_text(&title));
	ret->advice =
		maker ? maker->advice
		      : "Look for code that emits, compiles or loads an assembly each time, and cache its result.";
	return true;
}

bool finding_is_of_assemblies(const struct finding *finding, const struct profile *stacks)
{
	const char *type = finding->type ?: "";
	return !finding->is_users_holder &&
	       (maker_on(stacks, finding->stack) || strcmp(type, "System.RuntimeType") == 0 ||
		starts_with(type, "System.Reflection."));
}

bool finding_is_of_loading(const struct finding *finding, const struct profile *stacks)
{
	if (!finding_is(finding, "dynamic-assemblies"))
		return finding_is(finding, "load-contexts");
	return finding->stack == STACK_NONE ||
	       stack_has_function(stacks, finding->stack, (const char *[]){ "System.Runtime.Loader.", NULL });
}
