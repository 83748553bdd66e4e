// An event keeps the object behind each of its handlers alive.
#include "analysis/findings/finding.h"

bool explain_event(const struct evidence *evidence, const struct suspect *suspect, struct finding *finding)
{
	const struct holder_tree *tree = evidence->growth->tree;
	uint32_t event = suspect->holds.items[0].holder;
	if (holder_is_root(tree, event) || !holder_type_of(tree, event)->is_delegate ||
	    !growth_multiplies(evidence->growth, event))
		return false;
	const struct holder *owner = &tree->holders[tree->holders[event].parent];
	if (owner->parent == HOLDER_NONE && owner->root_kind > ROOT_THREAD_STATIC)
		return false;

	const char *name = finding->holders.items[0].holder, *prefix = "static ";
	bool is_static = starts_with(name, prefix) &&
			 (owner->parent == HOLDER_NONE || strcmp(name, holder_field_of(tree, event)) == 0);
	if (is_static)
		name += strlen(prefix);
	finding->kind = is_static ? "static-event" : "event";
	finding->title = string_pool_format(evidence->strings, "The %sevent %s holds subscriptions of %s",
					    is_static ? prefix : "", name, finding->handler ?: finding->objects);
	finding->advice = string_pool_format(evidence->strings,
					     "An event keeps each subscriber alive. Remove %s from it with -= when the "
					     "subscriber is done, usually in Dispose.",
					     finding->handler ?: "the handler");
	return true;
}
