// An execution context keeps the value of each AsyncLocal that was set in it, and hands them on to the work it starts.
#include "analysis/findings/finding.h"

#define DEEPEST_VALUE 3 // below its context: the map, the map's array, the value

/** How far below an execution context @holder is, or 0 if it is neither its map nor one of its values. */
static unsigned depth_in_context(const struct holder_tree *tree, uint32_t holder)
{
	for (unsigned depth = 1; depth <= DEEPEST_VALUE && tree->holders[holder].depth > 1; depth++) {
		holder = tree->holders[holder].parent;
		const struct holder_type *owner = holder_type_of(tree, holder);
		if (owner->known->mechanism == MECHANISM_EXECUTION_CONTEXT)
			return depth;
		// A field of the user's names the leak better, wherever its object is kept.
		if (owner->rank == RANK_USER)
			break;
	}
	return 0;
}

bool explain_async_locals(const struct evidence *evidence, const struct suspect *suspect, struct finding *finding)
{
	unsigned depth = depth_in_context(evidence->growth->tree, suspect->holds.items[0].holder);
	if (evidence->test == GROWTH_SIZE || !depth || !explain_growing_holder(evidence, suspect, finding))
		return false;
	finding->kind = "async-locals";
	if (depth > 1) {
		// Otherwise the title would name a private field of the context's map.
		if (!finding->is_users_type && !finding->is_users_holder)
			finding->title = string_pool_format(evidence->strings,
							    "The value of an AsyncLocal holds more and more %s",
							    finding->objects);
		finding->advice = "This is the value of an AsyncLocal, which lasts as long as the thread or async loop "
				  "that set it. Put the previous value back when a scope ends, or start a new one for "
				  "each piece of work.";
		return true;
	}
	finding->title =
		string_pool_format(evidence->strings, "More and more AsyncLocal instances hold %s", finding->objects);
	finding->advice = "The thread or async loop that sets an AsyncLocal keeps both it and its value. Make the "
			  "AsyncLocal static, or set its Value to null when its owner is done.";
	return true;
}
