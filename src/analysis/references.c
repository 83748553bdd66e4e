#include "analysis/references.h"

#include "analysis/holders.h"
#include "base/big_array.h"
#include "base/budget_guard.h"

struct error *reference_walk_init(struct reference_walk *walk, const struct snapshot *snapshot,
				  struct string_pool *names, bool incoming)
{
	*walk = (struct reference_walk){ .snapshot = snapshot, .names = names, .incoming = incoming };
	walk->name_of_type = snapshot_name_types(snapshot, names);
	walk->branch_of_name = xcalloc(names->strings.count, sizeof(*walk->branch_of_name));
	for (unsigned worker = 0; worker < parallel_workers(); worker++)
		walk->tally_of_name[worker] = xcalloc(names->strings.count, sizeof(uint32_t));
	TRY(snapshot_mark_live(snapshot, &walk->live));
	TRY(type_links_init(&walk->links, snapshot, walk->live));
	TRY(stepper_init(&walk->stepper, snapshot->graph.node_count));
	TRY(BIG_ARRAY_CREATE(&walk->found[0], snapshot->graph.node_count));
	if (!incoming)
		return NULL;
	TRY(BIG_ARRAY_CREATE(&walk->found[1], snapshot->graph.node_count));
	return referrers_init(&walk->referrers, snapshot);
}

void reference_walk_deinit(struct reference_walk *walk)
{
	free(walk->name_of_type);
	free(walk->branch_of_name);
	for (size_t i = 0; i < PARALLEL_MAX_WORKERS; i++)
		free(walk->tally_of_name[i]);
	type_links_deinit(&walk->links);
	stepper_deinit(&walk->stepper);
	big_array_destroy(walk->live);
	big_array_destroy(walk->found[0]);
	big_array_destroy(walk->found[1]);
	referrers_deinit(&walk->referrers);
	for (size_t i = 0; i < WALK_MAX_DEPTH; i++)
		big_array_destroy(walk->levels[i].members);
	*walk = (struct reference_walk){ 0 };
}

static inline uint32_t name_of(const struct reference_walk *walk, uint32_t node)
{
	return walk->name_of_type[walk->snapshot->graph.type[node]];
}

/** Adds the chains that begin at what @step has found, if @type has @flag, and ends the step. */
static void end_with_chains(const struct reference_walk *walk, struct step *step, uint32_t type, enum link_flag flag)
{
	const uint8_t *flags = walk->links.flags;
	for (uint32_t i = 0; flags[type] & flag && i < step->count; i++) {
		uint32_t node = step->found[i];
		if (!(flags[walk->snapshot->graph.type[node]] & LINK_CHAIN))
			continue;
		for (uint32_t edge = step->start[node], end = step->start[node + 1]; edge < end; edge++) {
			uint32_t next = step->neighbours[edge];
			if (step_is_open_to(&walk->stepper, step, next) && name_of(walk, next) == name_of(walk, node))
				step_add(&walk->stepper, step, next);
		}
	}
	step_end(&walk->stepper, step);
}

/** Ends a step onto the level at @depth. The top of a walk is just what it was given, so no chain leads on there. */
static void end_at_level(const struct reference_walk *walk, struct step *step, unsigned depth)
{
	if (depth)
		end_with_chains(walk, step, walk->levels[depth].type, LINK_CHAIN);
	else
		step_end(&walk->stepper, step);
}

static struct step forward_step(const struct reference_walk *walk, const uint64_t *within, uint32_t *found)
{
	const struct graph *graph = &walk->snapshot->graph;
	return (struct step){ graph->edge_start, graph->edge_target, within, found, .count = 0 };
}

static struct step next_step(const struct reference_walk *walk)
{
	if (!walk->incoming)
		return forward_step(walk, walk->live, walk->found[0]);
	return (struct step){ walk->referrers.start, walk->referrers.nodes, walk->live, walk->found[0], .count = 0 };
}

/** A counting sort by name. Each piece of the list has branches of its own, its tallies, which are then added up. */
struct sorting {
	const struct reference_walk *walk;
	const uint32_t *nodes;
	uint32_t count;
	size_t piece_count;
	struct branches *sorted;
	struct branch_vec tallies[STEP_PIECES];
};

static void sorting_deinit(struct sorting *sorting)
{
	for (size_t piece = 0; piece < sorting->piece_count; piece++)
		branch_vec_deinit(&sorting->tallies[piece]);
}

/** @index is by name, and holds one more than a place in @list. */
static inline struct branch *branch_named(struct branch_vec *list, uint32_t *index, uint32_t name, uint32_t type)
{
	if (!index[name]) {
		branch_vec_push(list, (struct branch){ .name = name, .type = type });
		index[name] = (uint32_t)list->count;
	}
	return &list->items[index[name] - 1];
}

static struct error *tally_piece(void *context, unsigned worker, size_t piece)
{
	struct sorting *sorting = context;
	const struct reference_walk *walk = sorting->walk;
	const struct graph *graph = &walk->snapshot->graph;
	const uint32_t *node = sorting->nodes + piece_start(sorting->count, piece, sorting->piece_count);
	const uint32_t *end = sorting->nodes + piece_start(sorting->count, piece + 1, sorting->piece_count);
	struct branch_vec tallies = { 0 };
	branch_vec_reserve(&tallies, 1);
	while (node < end) {
		const uint32_t *first = node;
		uint32_t index = graph->type[*first];
		const struct type *type = &walk->snapshot->types.items[index];
		while (node < end && graph->type[*node] == index)
			node++;
		struct branch *tally =
			branch_named(&tallies, walk->tally_of_name[worker], walk->name_of_type[index], index);
		tally->node_count += (uint32_t)(node - first);
		tally->count += (uint64_t)(node - first) * snapshot_weight_of(walk->snapshot, *first);
		uint64_t bytes = type->component_size ? 0 : (uint64_t)(node - first) * type_object_size(type, 0);
		for (; type->component_size && first < node; first++)
			bytes += type_object_size(type, graph->length[*first]);
		tally->bytes += bytes;
	}
	VEC_FOR_EACH (tally, &tallies)
		walk->tally_of_name[worker][tally->name] = 0;
	sorting->tallies[piece] = tallies;
	return NULL;
}

static struct error *place_piece(void *context, unsigned worker, size_t piece)
{
	const struct sorting *sorting = context;
	const struct reference_walk *walk = sorting->walk;
	const struct branch_vec *tallies = &sorting->tallies[piece];
	uint32_t first = piece_start(sorting->count, piece, sorting->piece_count);
	uint32_t end = piece_start(sorting->count, piece + 1, sorting->piece_count);
	uint32_t *next_of_name = walk->tally_of_name[worker], *sorted = sorting->sorted->nodes;
	VEC_FOR_EACH (tally, tallies)
		next_of_name[tally->name] =
			sorting->sorted->list.items[walk->branch_of_name[tally->name] - 1].start + tally->start;
	if (tallies->count == 1)
		memcpy(sorted + next_of_name[tallies->items[0].name], sorting->nodes + first,
		       (end - first) * sizeof(*sorted));
	for (uint32_t i = first; tallies->count > 1 && i < end; i++)
		sorted[next_of_name[name_of(walk, sorting->nodes[i])]++] = sorting->nodes[i];
	VEC_FOR_EACH (tally, tallies)
		next_of_name[tally->name] = 0;
	return NULL;
}

/** The branches stay in `branch_of_name` until forget_branches(). */
static struct error *sort_into_branches(const struct reference_walk *walk, const struct step *step,
					struct branches *ret)
{
	AUTO(sorting_deinit)
	struct sorting sorting = {
		.walk = walk,
		.nodes = step->found,
		.count = step->count,
		.piece_count = stepper_count_pieces(&walk->stepper, step->count),
		.sorted = ret,
	};
	ret->is_by_address = step->is_by_address;
	TRY(BIG_ARRAY_CREATE(&ret->nodes, step->count));
	TRY(parallel_for(sorting.piece_count, tally_piece, &sorting));
	branch_vec_reserve(&ret->list, 1);
	for (size_t piece = 0; piece < sorting.piece_count; piece++) {
		VEC_FOR_EACH (tally, &sorting.tallies[piece]) {
			struct branch *branch =
				branch_named(&ret->list, walk->branch_of_name, tally->name, tally->type);
			tally->start = branch->node_count;
			branch->node_count += tally->node_count;
			branch->count += tally->count;
			branch->bytes += tally->bytes;
		}
	}
	uint32_t start = 0;
	VEC_FOR_EACH (branch, &ret->list) {
		branch->is_leaf = !(walk->links.flags[branch->type] & LINK_TO_ANY);
		branch->start = start;
		start += branch->node_count;
	}
	return parallel_for(sorting.piece_count, place_piece, &sorting);
}

static void forget_branches(const struct reference_walk *walk, const struct branches *branches)
{
	VEC_FOR_EACH (branch, &branches->list)
		walk->branch_of_name[branch->name] = 0;
}

struct error *reference_walk_start(struct reference_walk *walk, const uint64_t *members, struct branches *ret)
{
	struct step step = forward_step(walk, walk->live, walk->found[0]);
	TRY(step_onto(&walk->stepper, &step, members));
	step_end(&walk->stepper, &step);
	TRY(sort_into_branches(walk, &step, ret));
	forget_branches(walk, ret);
	VEC_FOR_EACH (branch, &ret->list)
		branch->referenced = branch->bytes;
	return NULL;
}

/** Tells whether `field_count` rose. */
static inline bool note_field(struct branch *branch, const struct snapshot *snapshot, uint32_t node, uint32_t edge)
{
	if (branch->field_count > BRANCH_FIELDS)
		return false;
	uint64_t field = (uint64_t)snapshot->graph.type[node] << 32 | holder_slot_of(snapshot, node, edge);
	for (uint32_t i = 0; i < branch->field_count; i++)
		if (branch->fields[i] == field)
			return false;
	if (branch->field_count < BRANCH_FIELDS)
		branch->fields[branch->field_count] = field;
	branch->field_count++;
	return true;
}

/** The highest `field_count` that a branch between these types can have. The search for fields ends there. */
static uint32_t most_fields(const struct reference_walk *walk, uint32_t from, uint32_t to)
{
	uint32_t count = type_links_count_fields(&walk->links, from, to);
	return MIN(count, BRANCH_FIELDS + 1);
}

static void note_fields_below(const struct reference_walk *walk, const struct walk_level *level, struct branches *ret)
{
	const struct graph *graph = &walk->snapshot->graph;
	size_t unseen = 0;
	VEC_FOR_EACH (branch, &ret->list)
		unseen += most_fields(walk, level->type, branch->type);
	for (const uint32_t *node = level->nodes; unseen && node < level->nodes + level->count; node++) {
		for (uint32_t edge = graph->edge_start[*node]; unseen && edge < graph->edge_start[*node + 1]; edge++) {
			uint32_t at = walk->branch_of_name[name_of(walk, graph->edge_target[edge])] - 1;
			unseen -= note_field(&ret->list.items[at], walk->snapshot, *node, edge);
		}
	}
}

static void note_fields_above(const struct reference_walk *walk, const struct walk_level *level, const uint32_t *nodes,
			      struct branch *branch)
{
	const struct graph *graph = &walk->snapshot->graph;
	uint32_t unseen = most_fields(walk, branch->type, level->type);
	for (const uint32_t *node = nodes; unseen && node < nodes + branch->node_count; node++)
		for (uint32_t edge = graph->edge_start[*node]; unseen && edge < graph->edge_start[*node + 1]; edge++)
			if (bitset_has(level->members, graph->edge_target[edge]))
				unseen -= note_field(branch, walk->snapshot, *node, edge);
}

/** Lists the branches of the level that the walk @argument stands on, without roots and without `referenced`. */
static struct error *find_branches(void *value, const struct snapshot *snapshot, const void *argument)
{
	(void)snapshot;
	struct branches *ret = value;
	struct reference_walk *walk = *(struct reference_walk *const *)argument;
	const struct walk_level *level = &walk->levels[walk->depth - 1];
	struct step step = next_step(walk);
	TRY(step_take(&walk->stepper, &step, level->nodes, level->count));
	end_with_chains(walk, &step, level->type, walk->incoming ? LINK_FROM_CHAIN : LINK_TO_CHAIN);
	TRY(sort_into_branches(walk, &step, ret));
	if (walk->incoming) {
		VEC_FOR_EACH (branch, &ret->list)
			note_fields_above(walk, level, ret->nodes + branch->start, branch);
	} else {
		note_fields_below(walk, level, ret);
	}
	forget_branches(walk, ret);
	return NULL;
}

static void release_branches(void *value)
{
	struct branches *branches = value;
	branch_vec_deinit(&branches->list);
	big_array_destroy(branches->nodes);
}

static const struct derivation step_derivation = {
	"Following references", sizeof(struct branches), 0, find_branches, release_branches,
};

void branches_deinit(struct branches *branches)
{
	if (branches->loan)
		branch_vec_deinit(&branches->list);
	derived_deinit(branches, &step_derivation);
}

/** As find_branches(), but from the memo if the step is one to keep. The fields depend on the order of @level. */
static struct error *recall_branches(struct reference_walk *walk, const struct walk_level *level, bool is_by_address,
				     struct branches *ret)
{
	uint32_t namesake = walk->links.namesake[level->type];
	struct step step = next_step(walk);
	if (!walk->snapshot->memo || !is_by_address || level->count != walk->links.live_count[namesake] ||
	    !step_is_long(&walk->stepper, &step, level->nodes, level->count))
		return find_branches(ret, walk->snapshot, &walk);
	TRY(derived_init(ret, &step_derivation, walk->snapshot, (uint64_t)namesake << 1 | walk->incoming, &walk));
	// The list becomes this walk's own, since names are ids in its pool.
	const struct branch_vec kept = ret->list;
	ret->list = (struct branch_vec){ 0 };
	branch_vec_reserve(&ret->list, kept.count);
	VEC_FOR_EACH (branch, &kept)
		branch_vec_push(&ret->list, *branch)->name = walk->name_of_type[branch->type];
	return NULL;
}

/** Follows @nodes, which refer to the level below @depth, back down the walk, and sums what they reach at its start. */
static struct error *bytes_at_start(struct reference_walk *walk, const uint32_t *nodes, uint32_t count, unsigned depth,
				    uint64_t *ret)
{
	while (depth--) {
		struct step step =
			forward_step(walk, walk->levels[depth].members, walk->found[nodes == walk->found[0]]);
		TRY(step_take(&walk->stepper, &step, nodes, count));
		end_at_level(walk, &step, depth);
		nodes = step.found;
		count = step.count;
		if (count == walk->levels[depth].count) {
			*ret = walk->levels[depth].referenced;
			return NULL;
		}
	}
	uint64_t bytes = 0;
	for (uint32_t i = 0; i < count; i++)
		bytes += snapshot_size_of(walk->snapshot, nodes[i]);
	*ret = bytes;
	return NULL;
}

struct named_root {
	uint64_t name;
	uint32_t node;
};
DEFINE_VEC(named_root_vec, struct named_root);

static struct error *list_roots(struct reference_walk *walk, const struct walk_level *level, struct branches *ret)
{
	AUTO(named_root_vec_deinit) struct named_root_vec roots = { 0 };
	VEC_FOR_EACH (root, &walk->snapshot->roots)
		if (bitset_has(level->members, root->node))
			named_root_vec_push(&roots, (struct named_root){
							    string_pool_id(walk->names, root->name, strlen(root->name)),
							    root->node });
	named_root_vec_sort(&roots, compare_leading_u64);
	for (size_t first = 0, end = 0; first < roots.count; first = end) {
		struct step step = forward_step(walk, level->members, walk->found[0]);
		for (; end < roots.count && roots.items[end].name == roots.items[first].name; end++)
			if (step_is_open_to(&walk->stepper, &step, roots.items[end].node))
				step_add(&walk->stepper, &step, roots.items[end].node);
		end_at_level(walk, &step, walk->depth - 1);
		struct branch branch = { .name = roots.items[first].name, .is_root = true, .count = end - first };
		TRY(bytes_at_start(walk, step.found, step.count, walk->depth - 1, &branch.referenced));
		branch_vec_push(&ret->list, branch);
	}
	return NULL;
}

static struct error *list_referrers(struct reference_walk *walk, struct walk_level *level, bool is_by_address,
				    struct branches *ret)
{
	if (!level->members)
		TRY(BIG_ARRAY_CREATE(&level->members, bitset_words(walk->snapshot->graph.node_count)));
	TRY(stepper_fill(&walk->stepper, level->members, level->nodes, level->count));
	TRY(recall_branches(walk, level, is_by_address, ret));
	size_t type_count = ret->list.count;
	TRY(list_roots(walk, level, ret));
	for (struct branch *branch = ret->list.items; branch < ret->list.items + type_count; branch++) {
		const uint32_t *nodes = ret->nodes + branch->start;
		// Something refers to each live object, so a lone branch leads to them all.
		if (ret->list.count == 1)
			branch->referenced = level->referenced;
		else
			TRY(bytes_at_start(walk, nodes, branch->node_count, walk->depth, &branch->referenced));
	}
	return NULL;
}

struct error *reference_walk_enter(struct reference_walk *walk, const struct branches *from,
				   const struct branch *branch, struct branches *ret)
{
	TRY(budget_guard_check(budget_guard_current()));
	struct walk_level *level = &walk->levels[walk->depth++];
	level->nodes = from->nodes + branch->start;
	level->count = branch->node_count;
	level->type = branch->type;
	level->referenced = branch->referenced;
	if (walk->incoming)
		return list_referrers(walk, level, from->is_by_address, ret);
	return branch->is_leaf ? NULL : recall_branches(walk, level, from->is_by_address, ret);
}

void reference_walk_leave(struct reference_walk *walk)
{
	const struct walk_level *level = &walk->levels[--walk->depth];
	if (level->members)
		stepper_clear(&walk->stepper, level->members, level->nodes, level->count);
}

void branch_append_fields(const struct branch *branch, const struct snapshot *snapshot, struct buffer *text)
{
	for (uint32_t i = 0; i < MIN(branch->field_count, BRANCH_FIELDS); i++) {
		buffer_append_text(text, i && text->size ? ", " : "");
		const struct type *type = &snapshot->types.items[branch->fields[i] >> 32];
		snapshot_describe_slot(snapshot, type, (uint32_t)branch->fields[i], false, text);
	}
	if (branch->field_count > BRANCH_FIELDS && text->size)
		buffer_append_text(text, ", ...");
}
