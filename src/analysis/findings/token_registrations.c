// A cancellation token keeps every callback that is registered with it. A linked source is such a callback.
#include "analysis/findings/finding.h"

/** Objects that register with the token of one of their own type are folded into it, as the nodes of a tree are. */
static bool loops_through_token(const struct growth *growth, uint32_t holder)
{
	const struct holder_tree *tree = growth->tree;
	if (!growth_multiplies(growth, holder))
		return false;
	for (uint32_t i = tree->holders[holder].first_detour; i != LINK_NONE; i = tree->links[i].next_detour) {
		struct hold loop = { .holder = holder, .subject = tree->links[i].from };
		if (tree->links[i].pass == tree->pass && growth_multiplies(growth, loop.subject) &&
		    hold_find_mechanism(tree, &loop, MECHANISM_TOKEN_SOURCE) != HOLDER_NONE)
			return true;
	}
	return false;
}

bool explain_token_registrations(const struct evidence *evidence, const struct suspect *suspect,
				 struct finding *finding)
{
	const struct holder_tree *tree = evidence->growth->tree;
	const struct hold *lead = &suspect->holds.items[0];
	bool is_source = hold_find_mechanism(tree, lead, MECHANISM_TOKEN_SOURCE) == lead->holder;
	uint32_t linked = hold_find_mechanism(tree, lead, MECHANISM_LINKED_TOKEN_SOURCE);
	if (!is_source && linked != lead->holder && !loops_through_token(evidence->growth, lead->holder))
		return false;

	const char *source = finding->holders.items[0].holder;
	bool subject_is_linked = holder_type_of(tree, lead->subject)->known->mechanism == MECHANISM_LINKED_TOKEN_SOURCE;
	if (subject_is_linked || growth_multiplies(evidence->growth, linked)) {
		finding->kind = "linked-tokens";
		finding->title = string_pool_format(
			evidence->strings, "The registrations of %s hold linked token sources that were not disposed",
			source);
		finding->advice =
			"CreateLinkedTokenSource registers the new source with its parent, which keeps it until "
			"it is disposed. Declare each linked source with `using`.";
		return true;
	}
	finding->kind = "token-registrations";
	finding->title =
		string_pool_format(evidence->strings, "The registrations of %s hold %s%s", source,
				   finding->handler ? "callbacks to " : "", finding->handler ?: finding->objects);
	finding->advice =
		"A token keeps each callback until it is cancelled. Dispose the registration that Register "
		"or OnChange returns, or the object that made it, and let each operation that was given the token end.";
	return true;
}
