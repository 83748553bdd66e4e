#include "analysis/path_index.h"

#include "analysis/members.h"
#include "base/big_array.h"

#define MOST_KEPT 3 // one without a baseline, and two with
#define RECENT_BITS 12

static struct error *index_heap(struct holder_tree *tree, const struct snapshot *snapshot, struct indexed_heap *ret)
{
	AUTO(assigned_heap_deinit) struct assigned_heap heap = { 0 };
	TRY(assigned_heap_init(&heap, snapshot));
	TRY(census_take(tree, &heap, NULL, &ret->census));
	ret->holder_of = TAKE(heap.holder_of);
	return NULL;
}

static struct error *build(void *value, const struct snapshot *snapshot, const void *baseline)
{
	struct path_index *index = value;
	if (baseline)
		TRY(index_heap(&index->tree, baseline, &index->baseline));
	return index_heap(&index->tree, snapshot, &index->now);
}

static void release(void *value)
{
	struct path_index *index = value;
	holder_tree_deinit(&index->tree);
	big_array_destroy(index->now.holder_of);
	big_array_destroy(index->baseline.holder_of);
	census_deinit(&index->now.census);
	census_deinit(&index->baseline.census);
}

static const struct derivation derivation = {
	"Merging the paths from roots", sizeof(struct path_index), MOST_KEPT, build, release,
};

struct error *path_index_init(struct path_index *index, const struct snapshot *snapshot,
			      const struct snapshot *baseline)
{
	return derived_init(index, &derivation, snapshot, baseline ? memo_number(baseline->memo) : 0, baseline);
}

void path_index_deinit(struct path_index *index)
{
	derived_deinit(index, &derivation);
}

struct step {
	uint32_t from; // a holder, and never 0, which is a root's
	uint32_t from_type, slot, type;
};

struct climb {
	const struct path_index *index;
	const struct snapshot *snapshot;
	struct spanning_tree spanning;
	uint64_t *passed;    // a bitset by node
	uint32_t *untaken;   // by holder: how many of its detours
	struct step *recent; // nearly every object takes a step that another has just taken
	uint64_t *taken;
};

static void climb_deinit(struct climb *climb)
{
	spanning_tree_deinit(&climb->spanning);
	big_array_destroy(climb->passed);
	big_array_destroy(climb->untaken);
	free(climb->recent);
}

static void take_detour(struct climb *climb, struct step step, uint32_t holder)
{
	const struct holder_tree *tree = &climb->index->tree;
	const struct type *types = climb->snapshot->types.items;
	AUTO(buffer_deinit) struct buffer field = { 0 };
	if (climb->snapshot->graph.edge_slot)
		snapshot_describe_slot(climb->snapshot, &types[step.from_type], step.slot, false, &field);
	for (uint32_t i = tree->holders[holder].first_detour; i != LINK_NONE; i = tree->links[i].next_detour) {
		const struct holder_link *link = &tree->links[i];
		if (link->from != step.from || bitset_has(climb->taken, i) ||
		    strcmp(tree->names.strings.items[link->field], buffer_text(&field)) != 0 ||
		    strcmp(tree->types.items[link->type].name, types[step.type].name) != 0)
			continue;
		bitset_add(climb->taken, i);
		climb->untaken[holder]--;
	}
}

static void look_at_step(struct climb *climb, uint32_t parent, uint32_t node)
{
	const uint32_t *holder_of = climb->index->now.holder_of, *type = climb->snapshot->graph.type;
	uint32_t slot = holder_slot_of(climb->snapshot, parent, climb->spanning.edge[node]);
	struct step step = { holder_of[parent], type[parent], slot, type[node] };
	struct step *recent =
		&climb->recent[((step.from * 31 + slot) * 31 + step.type) * 0x9E3779B9u >> (32 - RECENT_BITS)];
	if (memcmp(recent, &step, sizeof(step)) == 0)
		return;
	*recent = step;
	take_detour(climb, step, holder_of[node]);
}

struct error *path_index_find_detours(const struct path_index *index, const struct snapshot *snapshot,
				      const uint64_t *members, uint64_t **ret)
{
	const struct holder_tree *tree = &index->tree;
	AUTO(climb_deinit) struct climb climb = { .index = index, .snapshot = snapshot };
	TRY(spanning_tree_init(&climb.spanning, snapshot));
	TRY(BIG_ARRAY_CREATE(&climb.passed, bitset_words(snapshot->graph.node_count)));
	TRY(BIG_ARRAY_CREATE(&climb.untaken, tree->count));
	TRY(BIG_ARRAY_CREATE(ret, bitset_words(tree->link_count)));
	climb.taken = *ret;
	climb.recent = xcalloc(1 << RECENT_BITS, sizeof(*climb.recent));
	for (uint32_t holder = 0; holder < tree->count; holder++)
		for (uint32_t i = tree->holders[holder].first_detour; i != LINK_NONE; i = tree->links[i].next_detour)
			climb.untaken[holder]++;

	const uint32_t *parent = climb.spanning.parent, *holder_of = index->now.holder_of;
	FOR_EACH_MEMBER (member, members, snapshot->graph.node_count) {
		if (!bitset_has(climb.spanning.live, member))
			continue;
		for (uint32_t node = member; !bitset_has(climb.passed, node) && parent[node] != NODE_NONE;
		     node = parent[node]) {
			bitset_add(climb.passed, node);
			if (climb.untaken[holder_of[node]])
				look_at_step(&climb, parent[node], node);
		}
	}
	return NULL;
}
