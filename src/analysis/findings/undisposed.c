// Dead objects that were left to their finalizers. They, and all that they refer to, outlive the GC that finds them.
#include "analysis/findings/counting.h"
#include "analysis/findings/waste.h"
#include "analysis/stack_vote.h"
#include "base/big_array.h"

#define KIND "undisposed"
#define MANY_OBJECTS 10000
#define MANY_HANDLES 500 // half of the usual limit on descriptors

/** What the undisposed objects of one type keep. */
struct remains {
	uint64_t count, bytes, handles;
};

struct search {
	struct inspection *inspection;
	uint8_t *disposal; // by type: a known_disposal
	struct remains *by_type;
	uint64_t *claimed, *owners; // bitsets, by node
	uint32_t *pending;
};

static void search_deinit(struct search *search)
{
	free(search->disposal);
	free(search->by_type);
	drop_big_array(&search->claimed);
	drop_big_array(&search->owners);
	drop_big_array(&search->pending);
}

static void claim(struct search *search, uint32_t owner)
{
	const struct snapshot *snapshot = search->inspection->snapshot;
	const struct graph *graph = &snapshot->graph;
	struct remains *remains = &search->by_type[graph->type[owner]];
	remains->count++;
	bitset_add(search->owners, owner);
	bitset_add(search->claimed, owner);
	search->pending[0] = owner;
	for (size_t depth = 1; depth;) {
		uint32_t node = search->pending[--depth];
		remains->bytes += snapshot_size_of(snapshot, node);
		remains->handles += search->disposal[graph->type[node]] == DISPOSAL_HANDLE;
		for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++) {
			uint32_t target = graph->edge_target[edge];
			if (bitset_has(search->claimed, target) || !object_is_abandoned(search->inspection, target))
				continue;
			bitset_add(search->claimed, target);
			search->pending[depth++] = target;
		}
	}
}

/** The user's objects claim first, then streams and the like, and then the handles that nothing wraps. */
static unsigned turn_of(const struct search *search, uint32_t type)
{
	if (search->disposal[type] == DISPOSAL_NONE)
		return UINT32_MAX;
	bool is_users = !(search->inspection->snapshot->types.items[type].flags & TYPE_FRAMEWORK);
	return search->disposal[type] == DISPOSAL_HANDLE ? 2 : !is_users;
}

static uint32_t find_stack(const struct search *search, uint32_t type)
{
	const struct snapshot *snapshot = search->inspection->snapshot;
	const struct origins *origins = &snapshot->origins;
	if (!origins->stacks)
		return STACK_NONE;
	AUTO(drop_memory) char *constructor = xasprintf("%s..ctor", snapshot->types.items[type].name);
	AUTO(stack_vote_deinit) struct stack_vote vote = { .profile = origins->stacks };
	VEC_FOR_EACH (origin, &origins->list) {
		if (bitset_has(search->owners, origin->node) && snapshot->graph.type[origin->node] == type) {
			stack_vote_add(&vote, origin->stack, 0, (int64_t)origin->bytes);
			continue;
		}
		// A small object is seldom sampled, but what its constructor allocates may be.
		uint32_t stack = bitset_has(search->claimed, origin->node) ? origin->stack : STACK_NONE;
		while (stack != STACK_NONE &&
		       strcmp(profile_innermost(origins->stacks, stack)->place.function, constructor) != 0)
			stack = origins->stacks->stacks.items[stack].caller;
		if (stack != STACK_NONE && origins->stacks->stacks.items[stack].caller != STACK_NONE)
			stack_vote_add(&vote, origins->stacks->stacks.items[stack].caller, 0, (int64_t)origin->bytes);
	}
	return inspection_copy_stack(search->inspection, origins->stacks, stack_vote_winner(&vote));
}

static void report(const struct search *search, uint32_t type)
{
	struct inspection *inspection = search->inspection;
	const struct remains *remains = &search->by_type[type];
	struct finding *finding = inspection_report(inspection, KIND, CLASS_WASTE, remains->bytes);
	finding->name = finding->type = inspection_text(inspection, "%s", inspection->snapshot->types.items[type].name);
	finding->title = inspection_text(inspection, "%s dead %s objects were left to their finalizers",
					 text_count(remains->count).text, finding->type);
	finding->advice = "Dispose each, best with `using`. If the class is yours, its Dispose() must call "
			  "GC.SuppressFinalize(this), and it needs a finalizer only if it owns native resources.";
	finding->stack = find_stack(search, type);
	inspection_add_evidence(inspection, finding,
				"They keep %s through at least one more GC, and one thread must finalize them all.",
				text_bytes(remains->bytes).text);
	if (remains->handles)
		inspection_add_evidence(inspection, finding, "Their %s handles stay open until then.",
					text_count(remains->handles).text);
	finding_add_text(finding, "type", finding->type);
	finding_add_integer(finding, "count", (int64_t)remains->count);
	FINDING_SET_NEXT(finding, "heap", "--dead", "--type", finding->type);
}

static struct error *inspect(struct inspection *inspection)
{
	const struct snapshot *snapshot = inspection->snapshot;
	const struct type_vec *types = &snapshot->types;
	AUTO(search_deinit) struct search search = { .inspection = inspection };
	search.disposal = xcalloc(types->count + 1, sizeof(*search.disposal));
	search.by_type = xcalloc(types->count + 1, sizeof(*search.by_type));
	TRY(BIG_ARRAY_CREATE(&search.claimed, bitset_words(snapshot->graph.node_count)));
	TRY(BIG_ARRAY_CREATE(&search.owners, bitset_words(snapshot->graph.node_count)));
	TRY(BIG_ARRAY_CREATE(&search.pending, snapshot->graph.node_count));
	for (size_t type = 0; type < types->count; type++)
		search.disposal[type] = known_disposal_of(types, &types->items[type]);
	for (unsigned turn = 0; turn < 3; turn++)
		VEC_FOR_EACH (node, &snapshot->unsuppressed)
			if (turn_of(&search, snapshot->graph.type[*node]) == turn &&
			    object_is_abandoned(inspection, *node) && !bitset_has(search.claimed, *node))
				claim(&search, *node);

	uint64_t threshold = waste_threshold(inspection);
	for (uint32_t type = 0; type < types->count; type++) {
		const struct remains *remains = &search.by_type[type];
		if (remains->bytes >= threshold || remains->count >= MANY_OBJECTS || remains->handles >= MANY_HANDLES)
			report(&search, type);
	}
	return NULL;
}

/** Whether @other is about the same objects, or about a finalizer thread that cannot keep up with any. */
static bool explains(const struct inspection *inspection, const struct finding *other, const struct finding *waste)
{
	const struct holder_tree *tree = &inspection->history->tree;
	if (other->class != CLASS_LEAK && other->class != CLASS_CAUSE)
		return false;
	// The owner of native memory may be named by its wrapper or by its handle.
	if (finding_is(other, "undisposed-native"))
		return true;
	if (other->holders.count)
		return holder_root_kind(tree, other->holders.items[0].index) == ROOT_FINALIZATION_QUEUE;
	if (finding_is(other, "sockets"))
		return strstr(waste->type, "Socket") || strstr(waste->type, "NetworkStream");
	return other->type && strcmp(other->type, waste->type) == 0;
}

static void conclude(struct inspection *inspection)
{
	struct finding_vec *observations = &inspection->diagnosis->observations;
	for (size_t i = observations->count; i-- > 0;) {
		struct finding *waste = &observations->items[i];
		if (!finding_is(waste, KIND))
			continue;
		bool is_explained = waste_line_leaks(inspection, waste->stack);
		VEC_FOR_EACH (other, observations)
			is_explained |= explains(inspection, other, waste);
		VEC_FOR_EACH (other, &inspection->diagnosis->findings)
			is_explained |= explains(inspection, other, waste);
		if (is_explained)
			inspection_drop(inspection, waste);
	}
}

const struct inspector undisposed_inspector = {
	.subject = "undisposed objects",
	.needs = NEED_VALUES | NEED_FINALIZERS,
	.is_costly = true,
	.inspect = inspect,
	.conclude = conclude,
};
