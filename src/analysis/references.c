#include "analysis/references.h"

#include "analysis/holders.h"
#include "analysis/members.h"
#include "base/big_array.h"
#include "base/budget_guard.h"

// A set with more than one in this many of all objects is put in order of address, which is how their data lies.
#define LARGE_SET_FRACTION 256
#define SMALLEST_LARGE_SET 4096

void branches_deinit(struct branches *branches)
{
	branch_vec_deinit(&branches->list);
	drop_big_array(&branches->nodes);
}

static struct error *index_referrers(void *value, const struct snapshot *snapshot, const void *argument)
{
	(void)argument;
	struct referrers *referrers = value;
	const struct graph *graph = &snapshot->graph;
	TRY(BIG_ARRAY_CREATE(&referrers->start, graph->node_count + 1));
	TRY(BIG_ARRAY_CREATE(&referrers->nodes, graph->edge_count));
	uint32_t *start = referrers->start;
	for (uint32_t edge = 0; edge < graph->edge_count; edge++)
		start[graph->edge_target[edge]]++;
	for (uint32_t node = 1; node <= graph->node_count; node++)
		start[node] += start[node - 1];
	for (uint32_t node = 0; node < graph->node_count; node++)
		for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++)
			referrers->nodes[--start[graph->edge_target[edge]]] = node;
	return NULL;
}

static void release_referrers(void *value)
{
	struct referrers *referrers = value;
	big_array_destroy(referrers->start);
	big_array_destroy(referrers->nodes);
}

static const struct derivation derivation = {
	"Finding what refers to each object", sizeof(struct referrers), 0, index_referrers, release_referrers,
};

struct error *referrers_init(struct referrers *referrers, const struct snapshot *snapshot)
{
	return derived_init(referrers, &derivation, snapshot, 0, NULL);
}

void referrers_deinit(struct referrers *referrers)
{
	derived_deinit(referrers, &derivation);
}

static uint32_t *name_types(const struct snapshot *snapshot, struct string_pool *names)
{
	uint32_t *name_of_type = xcalloc(snapshot->types.count, sizeof(*name_of_type));
	VEC_FOR_EACH (type, &snapshot->types)
		name_of_type[type - snapshot->types.items] = string_pool_id(names, type->name, strlen(type->name));
	return name_of_type;
}

static struct error *find_chain_types(void *value, const struct snapshot *snapshot, const void *argument)
{
	(void)argument;
	const struct graph *graph = &snapshot->graph;
	bool *forms_chains = ((struct chain_types *)value)->forms_chains = xcalloc(snapshot->types.count, sizeof(bool));
	AUTO(string_pool_deinit) struct string_pool names = { 0 };
	AUTO(drop_memory) uint32_t *name_of_type = name_types(snapshot, &names);
	for (uint32_t node = 0; node < graph->node_count; node++) {
		for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++) {
			uint32_t from = graph->type[node], to = graph->type[graph->edge_target[edge]];
			if (name_of_type[from] == name_of_type[to])
				forms_chains[from] = forms_chains[to] = true;
		}
	}
	return NULL;
}

static void release_chain_types(void *value)
{
	free(((struct chain_types *)value)->forms_chains);
}

static const struct derivation chain_derivation = {
	"Finding linked lists", sizeof(struct chain_types), 0, find_chain_types, release_chain_types,
};

struct error *chain_types_init(struct chain_types *types, const struct snapshot *snapshot)
{
	return derived_init(types, &chain_derivation, snapshot, 0, NULL);
}

void chain_types_deinit(struct chain_types *types)
{
	derived_deinit(types, &chain_derivation);
}

struct error *reference_walk_init(struct reference_walk *walk, const struct snapshot *snapshot,
				  struct string_pool *names, bool incoming)
{
	*walk = (struct reference_walk){ .snapshot = snapshot, .names = names, .incoming = incoming };
	walk->name_of_type = name_types(snapshot, names);
	walk->branch_of_name = xcalloc(names->strings.count, sizeof(*walk->branch_of_name));
	TRY(chain_types_init(&walk->chains, snapshot));
	TRY(snapshot_mark_live(snapshot, &walk->live));
	TRY(BIG_ARRAY_CREATE(&walk->seen, bitset_words(snapshot->graph.node_count)));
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
	chain_types_deinit(&walk->chains);
	big_array_destroy(walk->live);
	big_array_destroy(walk->seen);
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

/** Empties a bitset that holds @nodes and no others. */
static void clear_bits(uint64_t *set, const uint32_t *nodes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		set[nodes[i] / 64] = 0;
}

/** One step from a set of objects. */
struct step {
	const uint32_t *start, *neighbours; // sparse rows, in either direction
	const uint64_t *within;             // the objects that it may come to
	uint32_t *found;
	uint32_t count;
};

static inline void visit_neighbours(const struct reference_walk *walk, struct step *step, uint32_t node,
				    bool same_type_only)
{
	uint64_t *seen = walk->seen;
	for (uint32_t i = step->start[node], end = step->start[node + 1]; i < end; i++) {
		uint32_t next = step->neighbours[i];
		if (bitset_has(seen, next) || !bitset_has(step->within, next) ||
		    (same_type_only && name_of(walk, next) != name_of(walk, node)))
			continue;
		bitset_add(seen, next);
		step->found[step->count++] = next;
	}
}

static void take_step(const struct reference_walk *walk, struct step *ret, const uint32_t *from, size_t count,
		      bool with_chains)
{
	const struct graph *graph = &walk->snapshot->graph;
	struct step step = *ret; // a copy, which the stores to `found` cannot change
	for (size_t i = 0; i < count; i++)
		visit_neighbours(walk, &step, from[i], false);
	bool is_large = step.count > MAX(graph->node_count / LARGE_SET_FRACTION, SMALLEST_LARGE_SET);
	if (is_large) {
		step.count = 0;
		FOR_EACH_MEMBER (node, walk->seen, graph->node_count)
			step.found[step.count++] = node;
	}
	for (uint32_t i = 0; with_chains && i < step.count; i++)
		if (walk->chains.forms_chains[graph->type[step.found[i]]])
			visit_neighbours(walk, &step, step.found[i], true);
	if (is_large)
		memset(walk->seen, 0, bitset_words(graph->node_count) * sizeof(*walk->seen));
	else
		clear_bits(walk->seen, step.found, step.count);
	*ret = step;
}

static struct step forward_step(const struct reference_walk *walk, const uint64_t *within, uint32_t *found)
{
	const struct graph *graph = &walk->snapshot->graph;
	return (struct step){ graph->edge_start, graph->edge_target, within, found, 0 };
}

/** The branches stay in `branch_of_name` until forget_branches(). */
static struct error *sort_into_branches(const struct reference_walk *walk, const uint32_t *nodes, uint32_t count,
					struct branches *ret)
{
	const struct snapshot *snapshot = walk->snapshot;
	TRY(BIG_ARRAY_CREATE(&ret->nodes, count));
	branch_vec_reserve(&ret->list, 1);
	for (uint32_t i = 0; i < count;) {
		uint32_t type = snapshot->graph.type[nodes[i]], name = walk->name_of_type[type], first = i;
		if (!walk->branch_of_name[name]) {
			branch_vec_push(&ret->list, (struct branch){ .name = name, .type = type });
			walk->branch_of_name[name] = (uint32_t)ret->list.count;
		}
		uint64_t bytes = 0;
		for (; i < count && snapshot->graph.type[nodes[i]] == type; i++)
			bytes += type_object_size(&snapshot->types.items[type], snapshot->graph.length[nodes[i]]);
		struct branch *branch = &ret->list.items[walk->branch_of_name[name] - 1];
		branch->node_count += i - first;
		branch->count += (uint64_t)(i - first) * snapshot_weight_of(snapshot, nodes[first]);
		branch->bytes += bytes;
	}
	if (ret->list.count == 1) {
		memcpy(ret->nodes, nodes, count * sizeof(*nodes));
		return NULL;
	}
	uint32_t end = 0;
	VEC_FOR_EACH (branch, &ret->list)
		branch->start = end += branch->node_count;
	while (count--)
		ret->nodes[--ret->list.items[walk->branch_of_name[name_of(walk, nodes[count])] - 1].start] =
			nodes[count];
	return NULL;
}

static void forget_branches(const struct reference_walk *walk, const struct branches *branches)
{
	VEC_FOR_EACH (branch, &branches->list)
		walk->branch_of_name[branch->name] = 0;
}

struct error *reference_walk_start(struct reference_walk *walk, const uint64_t *members, struct branches *ret)
{
	const struct graph *graph = &walk->snapshot->graph;
	uint32_t count = 0;
	FOR_EACH_MEMBER (node, members, graph->node_count)
		if (bitset_has(walk->live, node))
			walk->found[0][count++] = node;
	TRY(sort_into_branches(walk, walk->found[0], count, ret));
	forget_branches(walk, ret);
	VEC_FOR_EACH (branch, &ret->list)
		branch->referenced = branch->bytes;
	return NULL;
}

static inline void note_field(struct branch *branch, const struct snapshot *snapshot, uint32_t node, uint32_t edge)
{
	if (branch->field_count > BRANCH_FIELDS)
		return;
	uint64_t field = (uint64_t)snapshot->graph.type[node] << 32 | holder_slot_of(snapshot, node, edge);
	for (uint32_t i = 0; i < branch->field_count; i++)
		if (branch->fields[i] == field)
			return;
	if (branch->field_count < BRANCH_FIELDS)
		branch->fields[branch->field_count] = field;
	branch->field_count++;
}

static struct error *list_referenced(struct reference_walk *walk, const struct walk_level *level, struct branches *ret)
{
	const struct graph *graph = &walk->snapshot->graph;
	struct step step = forward_step(walk, walk->live, walk->found[0]);
	take_step(walk, &step, level->nodes, level->count, true);
	TRY(sort_into_branches(walk, step.found, step.count, ret));
	for (const uint32_t *node = level->nodes; node < level->nodes + level->count; node++) {
		for (uint32_t edge = graph->edge_start[*node]; edge < graph->edge_start[*node + 1]; edge++) {
			uint32_t at = walk->branch_of_name[name_of(walk, graph->edge_target[edge])] - 1;
			note_field(&ret->list.items[at], walk->snapshot, *node, edge);
		}
	}
	forget_branches(walk, ret);
	return NULL;
}

/** Follows @nodes, which refer to the level below @depth, back down the walk, and sums what they come to at its start.
 */
static uint64_t bytes_at_start(struct reference_walk *walk, const uint32_t *nodes, uint32_t count, unsigned depth)
{
	while (depth--) {
		struct step step =
			forward_step(walk, walk->levels[depth].members, walk->found[nodes == walk->found[0]]);
		take_step(walk, &step, nodes, count, depth > 0);
		nodes = step.found;
		count = step.count;
		if (count == walk->levels[depth].count)
			return walk->levels[depth].referenced;
	}
	uint64_t bytes = 0;
	for (uint32_t i = 0; i < count; i++)
		bytes += snapshot_size_of(walk->snapshot, nodes[i]);
	return bytes;
}

struct named_root {
	uint64_t name;
	uint32_t node;
};
DEFINE_VEC(named_root_vec, struct named_root);

static void list_roots(struct reference_walk *walk, const struct walk_level *level, struct branches *ret)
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
		for (; end < roots.count && roots.items[end].name == roots.items[first].name; end++) {
			if (!bitset_has(walk->seen, roots.items[end].node))
				step.found[step.count++] = roots.items[end].node;
			bitset_add(walk->seen, roots.items[end].node);
		}
		take_step(walk, &step, NULL, 0, walk->depth > 1);
		struct branch branch = { .name = roots.items[first].name, .is_root = true, .count = end - first };
		branch.referenced = bytes_at_start(walk, step.found, step.count, walk->depth - 1);
		branch_vec_push(&ret->list, branch);
	}
}

static struct error *list_referrers(struct reference_walk *walk, struct walk_level *level, struct branches *ret)
{
	const struct graph *graph = &walk->snapshot->graph;
	if (!level->members)
		TRY(BIG_ARRAY_CREATE(&level->members, bitset_words(graph->node_count)));
	for (uint32_t i = 0; i < level->count; i++)
		bitset_add(level->members, level->nodes[i]);
	struct step step = { walk->referrers.start, walk->referrers.nodes, walk->live, walk->found[0], 0 };
	take_step(walk, &step, level->nodes, level->count, true);
	TRY(sort_into_branches(walk, step.found, step.count, ret));
	forget_branches(walk, ret);

	size_t type_count = ret->list.count;
	list_roots(walk, level, ret);
	for (struct branch *branch = ret->list.items; branch < ret->list.items + type_count; branch++) {
		const uint32_t *nodes = ret->nodes + branch->start;
		// Something refers to each live object, so a lone branch leads to them all.
		branch->referenced = ret->list.count == 1
					     ? level->referenced
					     : bytes_at_start(walk, nodes, branch->node_count, walk->depth);
		for (const uint32_t *node = nodes; node < nodes + branch->node_count; node++)
			for (uint32_t edge = graph->edge_start[*node]; edge < graph->edge_start[*node + 1]; edge++)
				if (bitset_has(level->members, graph->edge_target[edge]))
					note_field(branch, walk->snapshot, *node, edge);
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
	level->referenced = branch->referenced;
	return walk->incoming ? list_referrers(walk, level, ret) : list_referenced(walk, level, ret);
}

void reference_walk_leave(struct reference_walk *walk)
{
	const struct walk_level *level = &walk->levels[--walk->depth];
	if (level->members)
		clear_bits(level->members, level->nodes, level->count);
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
