#include "analysis/paths.h"

#include "analysis/members.h"
#include "analysis/stack_vote.h"
#include "base/big_array.h"

struct path_writer {
	const struct holder_tree *tree;
	struct path *path;
	const uint64_t *taken;  // a bitset of links, or NULL for those of the tree's last pass
	struct map seen;        // the types and fields of its steps
	struct u32_vec to_scan; // holders whose detours are still to be written
};

static bool is_new_step(struct path_writer *writer, uint32_t holder, uint32_t field)
{
	return map_add(&writer->seen, (uint64_t)writer->tree->holders[holder].type << 32 | field);
}

/** Writes the steps that lead from where @link leaves the path to @anchor, back to it. */
static void write_detour(struct path_writer *writer, const struct holder_link *link, uint32_t anchor)
{
	const struct holder_tree *tree = writer->tree;
	struct path_step_vec *steps = &writer->path->steps;
	size_t first = steps->count;
	uint32_t holder = link->from, field = link->field, next = link->to;
	uint32_t fork = tree->holders[link->to].parent;
	do {
		if (is_new_step(writer, holder, field)) {
			bool inside = tree->holders[holder].inside || tree->holders[next].inside;
			struct path_step step = {
				.type = holder_type_of(tree, holder)->name,
				.field = tree->names.strings.items[field],
				.kind = inside ? STEP_INSIDE_DETOUR : STEP_LOOP,
			};
			path_step_vec_push(steps, step);
			if (tree->holders[holder].inside && holder > anchor)
				u32_vec_push(&writer->to_scan, holder);
		}
		next = holder;
		field = tree->holders[holder].field;
		holder = tree->holders[holder].parent;
	} while (holder > fork);

	for (size_t low = first, high = steps->count; low + 1 < high; low++, high--) {
		struct path_step step = steps->items[low];
		steps->items[low] = steps->items[high - 1];
		steps->items[high - 1] = step;
	}
}

static void write_detours(struct path_writer *writer, uint32_t anchor)
{
	const struct holder_tree *tree = writer->tree;
	u32_vec_push(&writer->to_scan, anchor);
	while (writer->to_scan.count) {
		uint32_t holder = writer->to_scan.items[--writer->to_scan.count];
		for (uint32_t i = tree->holders[holder].first_detour; i != LINK_NONE; i = tree->links[i].next_detour)
			if (writer->taken ? bitset_has(writer->taken, i) : tree->links[i].pass == tree->pass)
				write_detour(writer, &tree->links[i], anchor);
	}
}

static struct path write_path(const struct holder_tree *tree, uint32_t holder, const uint64_t *taken)
{
	uint32_t depth = tree->holders[holder].depth;
	AUTO(drop_memory) uint32_t *chain = xcalloc((size_t)depth + 1, sizeof(*chain));
	for (; holder != HOLDER_NONE; holder = tree->holders[holder].parent)
		chain[tree->holders[holder].depth] = holder;

	struct path path = { .root = holder_field_of(tree, chain[0]) };
	struct path_writer writer = { .tree = tree, .path = &path, .taken = taken };
	for (uint32_t i = 1; i < depth; i++)
		is_new_step(&writer, chain[i], tree->holders[chain[i + 1]].field);
	for (uint32_t i = 1; i <= depth; i++) {
		write_detours(&writer, chain[i]);
		struct path_step step = {
			.type = holder_type_of(tree, chain[i])->name,
			.field = i < depth ? holder_field_of(tree, chain[i + 1]) : NULL,
			.kind = tree->holders[chain[i]].inside && i < depth ? STEP_INSIDE : STEP_PLAIN,
			.is_users = holder_type_of(tree, chain[i])->rank == RANK_USER,
		};
		path_step_vec_push(&path.steps, step);
	}
	map_deinit(&writer.seen);
	u32_vec_deinit(&writer.to_scan);
	return path;
}

struct path path_to_holder(const struct holder_tree *tree, uint32_t holder)
{
	return write_path(tree, holder, NULL);
}

void path_deinit(struct path *path)
{
	path_step_vec_deinit(&path->steps);
}

static const struct holder_tree *tree_of(const struct path_search *search)
{
	return search->taken ? &search->index.tree : &search->tree;
}

/**
 * Puts the count and bytes of the live @members, or for NULL of all, in `items` and `used`. census_align() moves those
 * along, and still judges by all objects.
 */
static void count_members(struct census *census, const struct snapshot *snapshot, const uint64_t *live,
			  const uint32_t *holder_of, const uint64_t *members)
{
	for (struct tally *tally = census->own; tally < census->own + census->holder_count; tally++) {
		tally->items = members ? 0 : tally->count;
		tally->used = members ? 0 : tally->bytes;
	}
	if (!members)
		return;
	FOR_EACH_MEMBER (node, members, snapshot->graph.node_count) {
		if (!bitset_has(live, node))
			continue;
		census->own[holder_of[node]].items += snapshot_weight_of(snapshot, node);
		census->own[holder_of[node]].used += snapshot_size_of(snapshot, node);
	}
}

struct error *path_search_set_baseline(struct path_search *search, const struct snapshot *snapshot,
				       const uint64_t *members)
{
	AUTO(assigned_heap_deinit) struct assigned_heap heap = { 0 };
	TRY(assigned_heap_init(&heap, snapshot));
	TRY(census_take(&search->tree, &heap, NULL, &search->baseline));
	count_members(&search->baseline, snapshot, heap.spanning.live, heap.holder_of, members);
	return NULL;
}

static int compare_ends(const void *left, const void *right)
{
	const struct path_end *a = left, *b = right;
	return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a->holder, b->holder);
}

static struct error *list_ends(struct path_search *search, const bool *is_wanted_name, const struct census *before,
			       const struct census *now)
{
	const struct holder_tree *tree = tree_of(search);
	search->is_growth = before->own;
	drop_big_array(&search->ends);
	search->count = search->bytes = search->fallen_bytes = search->end_count = 0;
	TRY(BIG_ARRAY_CREATE(&search->ends, tree->count));
	for (uint32_t holder = 0; holder < now->holder_count; holder++) {
		if (holder_is_root(tree, holder) || !is_wanted_name[tree->holders[holder].type])
			continue;
		struct path_end end = { (int64_t)now->own[holder].items, (int64_t)now->own[holder].used, holder,
					STACK_NONE };
		if (before->own) {
			end.count -= (int64_t)before->own[holder].items;
			end.bytes -= (int64_t)before->own[holder].used;
		}
		if (end.bytes <= 0) {
			search->fallen_bytes -= end.bytes;
			continue;
		}
		search->ends[search->end_count++] = end;
		search->count += end.count;
		search->bytes += end.bytes;
	}
	qsort(search->ends, search->end_count, sizeof(*search->ends), compare_ends);
	return NULL;
}

/** By type of @tree. */
static bool *want_by_name(const struct holder_tree *tree, const struct snapshot *snapshot, const bool *is_wanted)
{
	AUTO(string_pool_deinit) struct string_pool names = { 0 };
	for (size_t i = 0; i < snapshot->types.count; i++)
		if (is_wanted[i])
			string_pool_add(&names, snapshot->types.items[i].name);
	size_t wanted_count = names.strings.count;
	bool *is_wanted_name = xcalloc(tree->types.count + 1, sizeof(*is_wanted_name));
	for (size_t i = 0; i < tree->types.count; i++)
		is_wanted_name[i] = string_pool_id(&names, tree->types.items[i].name, SIZE_MAX) < wanted_count;
	return is_wanted_name;
}

uint32_t holder_find_stack(const struct assigned_heap *heap, uint32_t holder)
{
	const struct origins *origins = &heap->snapshot->origins;
	if (!origins->stacks)
		return STACK_NONE;
	AUTO(stack_vote_deinit) struct stack_vote vote = { .profile = origins->stacks };
	VEC_FOR_EACH (origin, &origins->list)
		if (bitset_has(heap->spanning.live, origin->node) && heap->holder_of[origin->node] == holder)
			stack_vote_add(&vote, origin->stack, 0, (int64_t)origin->bytes);
	return stack_vote_deepest(&vote);
}

static struct error *find_wanted(const struct snapshot *snapshot, const bool *is_wanted, const uint64_t *members,
				 uint64_t **ret)
{
	TRY(members_create(snapshot, is_wanted, ret));
	if (members)
		members_keep(*ret, snapshot, members, true);
	return NULL;
}

struct error *path_search_run(struct path_search *search, const struct snapshot *snapshot, const bool *is_wanted,
			      const uint64_t *members)
{
	AUTO(assigned_heap_deinit) struct assigned_heap heap = { 0 };
	AUTO(drop_big_array) uint64_t *wanted = NULL;
	TRY(assigned_heap_init(&heap, snapshot));
	TRY(find_wanted(snapshot, is_wanted, members, &wanted));

	AUTO(census_deinit) struct census before = { 0 };
	AUTO(census_deinit) struct census now = { 0 };
	if (search->baseline.own) {
		TRY(census_take(&search->tree, &heap, NULL, &now));
		TRY(census_align(&search->tree, &search->baseline, &now, &before));
		census_deinit(&now);
	}
	TRY(census_take(&search->tree, &heap, wanted, &now));
	// The ancestors were added, and may be of a wanted type.
	if (members)
		members_keep(wanted, snapshot, members, true);
	count_members(&now, snapshot, heap.spanning.live, heap.holder_of, members ? wanted : NULL);
	AUTO(drop_memory) bool *is_wanted_name = want_by_name(&search->tree, snapshot, is_wanted);
	TRY(list_ends(search, is_wanted_name, &before, &now));
	for (uint32_t i = 0; i < MIN(search->stack_count, search->end_count); i++)
		search->ends[i].stack = holder_find_stack(&heap, search->ends[i].holder);
	return NULL;
}

/** A census of @side that the caller owns, with its members counted. */
static struct error *recount(const struct indexed_heap *heap, struct path_side side, struct census *ret)
{
	TRY(BIG_ARRAY_CREATE(&ret->own, heap->census.holder_count));
	ret->holder_count = heap->census.holder_count;
	memcpy(ret->own, heap->census.own, ret->holder_count * sizeof(*ret->own));
	AUTO(drop_big_array) uint64_t *live = NULL;
	if (side.members)
		TRY(snapshot_mark_live(side.snapshot, &live));
	count_members(ret, side.snapshot, live, heap->holder_of, side.members);
	return NULL;
}

struct error *path_search_look_up(struct path_search *search, struct path_side now, struct path_side baseline,
				  const bool *is_wanted)
{
	const struct path_index *index = &search->index;
	TRY(path_index_init(&search->index, now.snapshot, baseline.snapshot));
	AUTO(census_deinit) struct census counted = { 0 }, earlier = { 0 }, before = { 0 };
	TRY(recount(&index->now, now, &counted));
	if (baseline.snapshot) {
		TRY(recount(&index->baseline, baseline, &earlier));
		TRY(census_align(&index->tree, &earlier, &counted, &before));
	}
	AUTO(drop_big_array) uint64_t *wanted = NULL;
	TRY(find_wanted(now.snapshot, is_wanted, now.members, &wanted));
	TRY(path_index_find_detours(index, now.snapshot, wanted, &search->taken));
	AUTO(drop_memory) bool *is_wanted_name = want_by_name(&index->tree, now.snapshot, is_wanted);
	return list_ends(search, is_wanted_name, &before, &counted);
}

struct path path_search_get(const struct path_search *search, uint32_t index)
{
	const struct path_end *end = &search->ends[index];
	struct path path = write_path(tree_of(search), end->holder, search->taken);
	path.count = end->count;
	path.bytes = end->bytes;
	return path;
}

void path_search_deinit(struct path_search *search)
{
	holder_tree_deinit(&search->tree);
	census_deinit(&search->baseline);
	big_array_destroy(search->ends);
	big_array_destroy(search->taken);
	path_index_deinit(&search->index);
	*search = (struct path_search){ 0 };
}
