// Any other holder: a collection, a linked list, or a kind of root.
#include "analysis/findings/finding.h"
#include "analysis/holder_names.h"

static const char *advise_on_root(enum root_kind kind, const struct holder_type *subject)
{
	if (kind == ROOT_RUNTIME && subject->shape == SHAPE_STRING)
		return "The runtime keeps each string that is passed to string.Intern until the process ends. Intern "
		       "only a fixed set of strings, or use a cache of your own that has a limit.";
	if (kind == ROOT_HANDLE)
		return "A GCHandle keeps its object until Free is called, and a pinned Memory until its handle is "
		       "disposed. Find where these objects get their handles.";
	if (kind == ROOT_FINALIZATION_QUEUE)
		return "These objects are dead, and wait for the one finalizer thread, which is blocked or too slow. "
		       "Dispose them, so that they need no finalizer.";
	return NULL;
}

/** Whether it is a field of a library's object, which the user's code can fill only through that object's methods. */
static bool is_private_to_library(const struct holder_tree *tree, uint32_t holder)
{
	for (uint32_t field = holder_find_users_field(tree, holder); holder != field;) {
		holder = tree->holders[holder].parent;
		if (holder_type_of(tree, holder)->rank == RANK_FRAMEWORK)
			return true;
	}
	return false;
}

static const char *advise(const struct evidence *evidence, const struct hold *hold)
{
	const struct holder_tree *tree = evidence->growth->tree;
	uint32_t holder = hold->holder;
	enum root_kind kind = holder_root_kind(tree, holder);
	const char *advice =
		tree->holders[holder].depth <= 1 ? advise_on_root(kind, holder_type_of(tree, hold->subject)) : NULL;
	if (evidence->test == GROWTH_SIZE)
		return "Being large is no leak. Compare a later snapshot to see whether it grows.";
	if (advice)
		return advice;
	if (!holder_is_root(tree, holder) && holder_type_of(tree, holder)->known->mechanism == MECHANISM_STRING_BUILDER)
		return "A StringBuilder keeps all that is appended to it. Call Clear or start a new one once its text "
		       "is used, or write to a stream instead.";
	if (!holder_is_root(tree, holder) && holder_type_of(tree, holder)->known->mechanism == MECHANISM_QUEUE)
		return "More is put into this queue than is taken out. Check that its consumer still runs and keeps "
		       "up, and give the queue a small capacity, so that producers have to wait.";
	if (holder_is_users(tree, holder) && !is_private_to_library(tree, holder))
		return ADVICE_FOR_USERS_HOLDER;
	return "This holder belongs to a library. Look for the call that hands it these objects, and for a missing "
	       "Dispose or limit.";
}

/** Appends "Shop.Node.Next" if @holder is the head of a chain that grows by a field of the user's. */
static bool describe_users_link(const struct growth *growth, uint32_t holder, struct buffer *text)
{
	const struct holder_tree *tree = growth->tree;
	if (holder_is_root(tree, holder) || !growth_multiplies(growth, holder))
		return false;
	const struct holder_link *link = NULL;
	for (uint32_t i = tree->holders[holder].first_detour; i != LINK_NONE; i = link->next_detour) {
		link = &tree->links[i];
		if (link->pass == tree->pass && holder_type_of(tree, link->from)->rank == RANK_USER) {
			holder_append_field(tree, link->from, tree->names.strings.items[link->field], text);
			return true;
		}
	}
	return false;
}

/** A library that holds the head of the user's chain holds one object. The rest is the user's doing. */
static bool explain_users_chain(const struct evidence *evidence, const struct hold *lead, struct finding *finding)
{
	AUTO(buffer_deinit) struct buffer link = { 0 };
	if (evidence->test == GROWTH_SIZE || holder_is_users(evidence->growth->tree, lead->holder) ||
	    !describe_users_link(evidence->growth, lead->holder, &link))
		return false;
	const char *name = finding->holders.items[0].holder = string_pool_add(evidence->strings, buffer_text(&link));
	finding->title =
		string_pool_format(evidence->strings, "%s links %s chain of %s", name,
				   evidence->test == GROWTH_STEADY ? "an ever longer" : "a longer", finding->objects);
	finding->advice = "Each object keeps the next alive through this field, so holding the first holds them all. "
			  "Clear the field when it is no longer needed, or start a new chain.";
	return true;
}

/** Whether the objects of @holder are the chunks of a collection that is its own next part, as a StringBuilder is. */
static bool is_own_part(const struct holder_tree *tree, uint32_t holder)
{
	const struct holder_link *link = NULL;
	for (uint32_t i = tree->holders[holder].first_detour; i != LINK_NONE; i = link->next_detour) {
		link = &tree->links[i];
		if (link->from == holder &&
		    known_list_has(holder_type_of(tree, holder)->known->inner, tree->names.strings.items[link->field]))
			return true;
	}
	return false;
}

/** A root that is no field or variable is named by its kind, which does not read as the subject of a sentence. */
static const char *describe_holder(const struct evidence *evidence, const struct hold *lead, const char *name)
{
	const struct holder_tree *tree = evidence->growth->tree;
	if (tree->holders[lead->holder].depth > 1 || !growth_multiplies(evidence->growth, lead->subject))
		return name;
	enum root_kind kind = holder_root_kind(tree, lead->holder);
	if (kind == ROOT_RUNTIME && holder_type_of(tree, lead->subject)->shape == SHAPE_STRING &&
	    evidence->test != GROWTH_SIZE)
		return "The runtime's table of interned strings";
	return kind == ROOT_HANDLE ? string_pool_format(evidence->strings, "The table of %ss", name) : name;
}

bool explain_growing_holder(const struct evidence *evidence, const struct suspect *suspect, struct finding *finding)
{
	const struct hold *lead = &suspect->holds.items[0];
	const char *name = describe_holder(evidence, lead, finding->holders.items[0].holder);
	const struct growth *growth = evidence->growth;
	finding->kind = evidence->test == GROWTH_SIZE ? "large-holder" : "growing-holder";
	if (explain_users_chain(evidence, lead, finding))
		return true;
	// A co-holder's subject has no objects of its own to multiply.
	bool are_many = growth_multiplies(growth, lead->subject) || (suspect->holds.count > 1 && lead->count > 1);
	if (are_many && !is_own_part(growth->tree, lead->subject))
		finding->title = string_pool_format(evidence->strings, "%s %s %s", name, finding_verb(evidence),
						    finding->objects);
	else if (evidence->test == GROWTH_SIZE)
		finding->title = string_pool_format(evidence->strings, "%s is large", name);
	else
		finding->title = string_pool_format(evidence->strings, "%s %s", name,
						    evidence->test == GROWTH_STEADY ? "keeps growing" : "has grown");
	finding->advice = advise(evidence, lead);
	return true;
}
