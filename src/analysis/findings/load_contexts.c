// The runtime has a handle to each AssemblyLoadContext and to its assemblies, until the context is unloaded.
#include "analysis/findings/finding.h"

bool explain_load_contexts(const struct evidence *evidence, const struct suspect *suspect, struct finding *finding)
{
	const struct holder_tree *tree = evidence->growth->tree;
	const struct hold *lead = &suspect->holds.items[0];
	uint32_t contexts = hold_find_mechanism(tree, lead, MECHANISM_LOAD_CONTEXT);
	if (evidence->test == GROWTH_SIZE || contexts == HOLDER_NONE || tree->holders[contexts].depth != 1 ||
	    holder_root_kind(tree, contexts) != ROOT_HANDLE)
		return false;
	if (lead->holder == contexts && !growth_multiplies(evidence->growth, contexts))
		return false;
	finding->kind = "load-contexts";
	finding->title = "The runtime holds more and more assembly load contexts that are not unloaded";
	finding->advice = "Create each context with isCollectible: true, call AssemblyLoadContext.Unload when it is "
			  "done, and keep none of its objects or types. Its code takes native memory too, which is "
			  "not counted here.";
	return true;
}
