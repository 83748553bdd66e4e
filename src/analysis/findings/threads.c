// A thread that never ends keeps its locals and its thread statics.
#include "analysis/findings/finding.h"

#define MOST_ROOTS_PER_THREAD 8
#define MOST_THREADS_PER_ROOT 4 // new threads may run different code

/** The objects that a root of the holder's name points straight at. */
static uint32_t rooted_holder(const struct holder_tree *tree, uint32_t holder)
{
	while (tree->holders[holder].depth > 1)
		holder = tree->holders[holder].parent;
	return holder;
}

bool explain_threads(const struct evidence *evidence, const struct suspect *suspect, struct finding *finding)
{
	const struct holder_tree *tree = evidence->growth->tree;
	const struct hold *lead = &suspect->holds.items[0];
	uint32_t rooted = rooted_holder(tree, lead->subject);
	enum root_kind kind = holder_root_kind(tree, rooted);
	bool is_per_thread = kind == ROOT_LOCAL || kind == ROOT_CONSERVATIVE || kind == ROOT_THREAD_STATIC ||
			     strcmp(holder_type_of(tree, rooted)->name, "System.Threading.Thread") == 0;
	if (!is_per_thread || lead->holder > rooted || !growth_multiplies(evidence->growth, rooted) ||
	    evidence->threads_now < evidence->threads_before + 2)
		return false;
	// A list or a recursion that grows on one thread is not explained by others that happen to start.
	uint64_t new_threads = evidence->threads_now - evidence->threads_before;
	uint64_t gained = evidence->last->own[rooted].count - census_count_of(evidence->first, rooted);
	if (gained > MOST_ROOTS_PER_THREAD * new_threads || gained * MOST_THREADS_PER_ROOT < new_threads)
		return false;

	finding->kind = "threads";
	finding->title = string_pool_format(
		evidence->strings, "The number of threads grew from %u to %u, and they hold %s (%s)",
		evidence->threads_before, evidence->threads_now, finding->objects, finding->holders.items[0].holder);
	finding->advice =
		"A thread keeps its variables until it ends, and its stack takes native memory too. Find where "
		"these threads are started and what they wait for.";
	return true;
}
