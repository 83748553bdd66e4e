// A keeper (keepers.h) fills. The user knows it by its public name and by their own field, not by its private tables.
#include "analysis/findings/finding.h"
#include "analysis/holder_names.h"
#include "analysis/keepers.h"
#include "base/bitset.h"

#define MOST_FIELDS 3

/** Adds the names of the user's fields that refer to the objects of @keeper, up to one more than are told. */
static void find_users_fields(const struct evidence *evidence, uint32_t keeper, struct string_pool *names)
{
	const struct assigned_heap *heap = evidence->heap;
	const struct holder_tree *tree = evidence->growth->tree;
	const struct graph *graph = &heap->snapshot->graph;
	AUTO(map_deinit) struct map seen = { 0 };
	for (uint32_t node = 0; graph->edge_slot && node < graph->node_count; node++) {
		if (!bitset_has(heap->spanning.live, node) ||
		    holder_type_of(tree, heap->holder_of[node])->rank != RANK_USER ||
		    tree->holders[heap->holder_of[node]].type == tree->holders[keeper].type)
			continue;
		for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++) {
			uint32_t slot = graph->edge_slot[edge];
			if (heap->holder_of[graph->edge_target[edge]] != keeper ||
			    !map_add(&seen, (uint64_t)graph->type[node] << 32 | slot))
				continue;
			AUTO(buffer_deinit) struct buffer field = { 0 };
			AUTO(buffer_deinit) struct buffer name = { 0 };
			snapshot_describe_slot(heap->snapshot, snapshot_type_of(heap->snapshot, node), slot, false,
					       &field);
			holder_append_field(tree, heap->holder_of[node], buffer_text(&field), &name);
			string_pool_add(names, buffer_text(&name));
			if (names->strings.count > MOST_FIELDS)
				return;
		}
	}
}

static const char *say_fields(const struct evidence *evidence, const struct string_pool *names)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	for (size_t i = 0; i < MIN(names->strings.count, MOST_FIELDS); i++)
		buffer_printf(&text, "%s%s", i ? ", " : "", names->strings.items[i]);
	return string_pool_format(evidence->strings, "Your code refers to it in %s%s.", buffer_text(&text),
				  names->strings.count > MOST_FIELDS ? " and more" : "");
}

/** Where the user's code has the keeper, as " in Shop.Store._cache", or "". */
static const char *locate(const struct evidence *evidence, uint32_t keeper, struct finding *finding)
{
	const struct holder_tree *tree = evidence->growth->tree;
	if (holder_is_root(tree, keeper))
		return "";
	// A field far above it is only where the search happened to come through.
	uint32_t field = holder_find_users_field(tree, keeper);
	if (field != HOLDER_NONE && tree->holders[keeper].depth - tree->holders[field].depth <= 1) {
		AUTO(buffer_deinit) struct buffer name = { 0 };
		holder_append_name(tree, field, &name);
		return string_pool_format(evidence->strings, " in %s", buffer_text(&name));
	}
	AUTO(string_pool_deinit) struct string_pool names = { 0 };
	find_users_fields(evidence, keeper, &names);
	if (names.strings.count > 1)
		text_vec_push(&finding->evidence, say_fields(evidence, &names));
	if (names.strings.count != 1)
		return "";
	struct named_path *lead = finding->holders.items;
	if (field == HOLDER_NONE)
		lead->holder =
			string_pool_format(evidence->strings, "%s (under %s)", lead->holder, names.strings.items[0]);
	return string_pool_format(evidence->strings, " in %s", names.strings.items[0]);
}

bool explain_keeper(const struct evidence *evidence, const struct suspect *suspect, struct finding *finding)
{
	struct kept_by kept = keeper_find(evidence->growth->tree, suspect->holds.items[0].holder);
	if (!kept.keeper || evidence->test == GROWTH_SIZE)
		return false;
	const char *place = locate(evidence, kept.owner, finding);
	finding->kind = "growing-holder";
	finding->title = string_pool_format(evidence->strings, "The %s%s %s %s", kept.keeper->words, place,
					    finding_verb(evidence), finding->objects);
	finding->advice = kept.keeper->advice;
	return true;
}
