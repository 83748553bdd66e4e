// Any other holder: a collection, a linked list, or a kind of root.
#include "analysis/findings/finding.h"

static const char *advise_on_root(enum root_kind kind)
{
	if (kind == ROOT_HANDLE)
		return "A GCHandle keeps its object until Free is called, and a pinned Memory until its handle is "
		       "disposed. Find where these objects get their handles.";
	if (kind == ROOT_FINALIZATION_QUEUE)
		return "These objects are dead, and wait for the one finalizer thread, which is blocked or too slow. "
		       "Dispose them, so that they need no finalizer.";
	return NULL;
}

static const char *advise(const struct evidence *evidence, uint32_t holder)
{
	const struct holder_tree *tree = evidence->growth->tree;
	uint32_t root = holder_root_of(tree, holder);
	const char *advice = tree->holders[holder].depth <= 1 ? advise_on_root(tree->holders[root].root_kind) : NULL;
	if (evidence->test == GROWTH_SIZE)
		return "Being large is no leak. Compare a later snapshot to see whether it grows.";
	if (advice)
		return advice;
	if (holder_is_users(tree, holder))
		return "Find the code that adds to it. Remove what is no longer needed, or give it a limit.";
	return "This holder belongs to a library. Look for the call that hands it these objects, and for a missing "
	       "Dispose or limit.";
}

bool explain_growing_holder(const struct evidence *evidence, const struct suspect *suspect, struct finding *finding)
{
	static const char *const verbs[] = {
		[GROWTH_STEADY] = "keeps filling with",
		[GROWTH_NET] = "has gained",
		[GROWTH_SIZE] = "holds",
	};
	const struct hold *lead = &suspect->holds.items[0];
	const char *name = finding->holders.items[0].holder;
	const struct growth *growth = evidence->growth;
	// A co-holder's subject has no objects of its own to multiply.
	bool are_many = growth_multiplies(growth, lead->subject) || (suspect->holds.count > 1 && lead->count > 1);
	if (are_many)
		finding->title = string_pool_format(evidence->strings, "%s %s %s objects", name, verbs[evidence->test],
						    finding->type);
	else if (evidence->test == GROWTH_SIZE)
		finding->title = string_pool_format(evidence->strings, "%s is large", name);
	else
		finding->title = string_pool_format(evidence->strings, "%s %s", name,
						    evidence->test == GROWTH_STEADY ? "keeps growing" : "has grown");
	finding->kind = evidence->test == GROWTH_SIZE ? "large-holder" : "growing-holder";
	finding->advice = advise(evidence, lead->holder);
	return true;
}
