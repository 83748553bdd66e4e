#include "analysis/path_index.h"

#include "analysis/members.h"
#include "base/big_array.h"
#include "base/parallel.h"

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

/** The workers share nothing that they write, so one may pass objects that another has. */
struct climb {
	const struct path_index *index;
	const struct snapshot *snapshot;
	const struct spanning_tree *spanning;
	const uint64_t *members;
	uint64_t *passed;    // a bitset by node
	uint32_t *untaken;   // by holder: how many of its detours
	struct step *recent; // nearly every object takes a step that another has just taken
	uint64_t *taken;
};

static struct error *climb_start(struct climb *climb)
{
	const struct holder_tree *tree = &climb->index->tree;
	TRY(BIG_ARRAY_CREATE(&climb->passed, bitset_words(climb->snapshot->graph.node_count)));
	TRY(BIG_ARRAY_CREATE(&climb->untaken, tree->count));
	TRY(BIG_ARRAY_CREATE(&climb->taken, bitset_words(tree->link_count)));
	climb->recent = xcalloc(1 << RECENT_BITS, sizeof(*climb->recent));
	for (uint32_t holder = 0; holder < tree->count; holder++)
		for (uint32_t i = tree->holders[holder].first_detour; i != LINK_NONE; i = tree->links[i].next_detour)
			climb->untaken[holder]++;
	return NULL;
}

static void climb_deinit(struct climb *climb)
{
	big_array_destroy(climb->passed);
	big_array_destroy(climb->untaken);
	big_array_destroy(climb->taken);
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
	uint32_t slot = holder_slot_of(climb->snapshot, parent, climb->spanning->edge[node]);
	struct step step = { holder_of[parent], type[parent], slot, type[node] };
	struct step *recent =
		&climb->recent[((step.from * 31 + slot) * 31 + step.type) * 0x9E3779B9u >> (32 - RECENT_BITS)];
	if (memcmp(recent, &step, sizeof(step)) == 0)
		return;
	*recent = step;
	take_detour(climb, step, holder_of[node]);
}

static struct error *climb_from_part(void *context, unsigned worker, size_t task)
{
	struct climb *climb = (struct climb *)context + worker;
	if (!climb->recent)
		TRY(climb_start(climb));
	const uint32_t *parent = climb->spanning->parent, *holder_of = climb->index->now.holder_of;
	const uint64_t *live = climb->spanning->live;
	uint64_t *passed = climb->passed;
	FOR_EACH_MEMBER_OF_TASK (member, climb->members, climb->snapshot->graph.node_count, task) {
		if (!bitset_has(live, member))
			continue;
		for (uint32_t node = member; !bitset_has(passed, node) && parent[node] != NODE_NONE;
		     node = parent[node]) {
			bitset_add(passed, node);
			if (climb->untaken[holder_of[node]])
				look_at_step(climb, parent[node], node);
		}
	}
	return NULL;
}

struct error *path_index_find_detours(const struct path_index *index, const struct snapshot *snapshot,
				      const uint64_t *members, uint64_t **ret)
{
	size_t words = bitset_words(index->tree.link_count);
	AUTO(spanning_tree_deinit) struct spanning_tree spanning = { 0 };
	TRY(spanning_tree_init(&spanning, snapshot));
	TRY(BIG_ARRAY_CREATE(ret, words));
	struct climb climbs[PARALLEL_MAX_WORKERS];
	for (unsigned worker = 0; worker < PARALLEL_MAX_WORKERS; worker++)
		climbs[worker] = (struct climb){ index, snapshot, &spanning, .members = members };
	struct error *error = parallel_for(members_task_count(snapshot), climb_from_part, climbs);
	for (unsigned worker = 0; worker < PARALLEL_MAX_WORKERS; worker++) {
		for (size_t word = 0; climbs[worker].taken && word < words; word++)
			(*ret)[word] |= climbs[worker].taken[word];
		climb_deinit(&climbs[worker]);
	}
	return error;
}
