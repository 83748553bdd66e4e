#include "analysis/groups.h"

#include "analysis/members.h"
#include "base/big_array.h"
#include "base/parallel.h"

struct counting {
	const struct snapshot *snapshot;
	const struct group_request *request;
	const uint64_t *members; // or NULL for all
	struct grouping grouping;
	struct groups *groups; // its list is by group, until the end
};

static void counting_deinit(struct counting *counting)
{
	grouping_deinit(&counting->grouping);
}

static struct error *start_groups(struct counting *counting)
{
	struct groups *groups = counting->groups;
	TRY(grouping_init(&counting->grouping, counting->snapshot, counting->request->by));
	group_vec_reserve(&groups->list, counting->grouping.names.strings.count);
	VEC_FOR_EACH (name, &counting->grouping.names.strings)
		group_vec_push(&groups->list, (struct group){ .name = *name });
	return NULL;
}

static inline void count_node(const struct counting *counting, struct group *group, uint32_t node, uint64_t size)
{
	uint32_t weight = snapshot_weight_of(counting->snapshot, node);
	group->count += weight;
	group->bytes += size;
	if (counting->request->marked && bitset_has(counting->request->marked, node)) {
		group->marked_count += weight;
		group->marked_bytes += size;
	}
}

/** Counts on all cores, into a list for each. */
struct sweep {
	const struct counting *counting;
	const uint64_t *counted;           // this,
	const struct dominator_tree *tree; // or this
	struct group *lists[PARALLEL_MAX_WORKERS];
};

static struct error *run_sweep(struct sweep sweep, size_t tasks, parallel_task *task)
{
	struct group_vec *list = &sweep.counting->groups->list;
	for (unsigned worker = 0; worker < parallel_workers(); worker++)
		sweep.lists[worker] = xcalloc(list->count, sizeof(struct group));
	struct error *error = parallel_for(tasks, task, &sweep);
	for (unsigned worker = 0; worker < parallel_workers(); worker++) {
		for (size_t id = 0; id < list->count; id++) {
			const struct group *part = &sweep.lists[worker][id];
			list->items[id].count += part->count;
			list->items[id].bytes += part->bytes;
			list->items[id].marked_count += part->marked_count;
			list->items[id].marked_bytes += part->marked_bytes;
			list->items[id].retained += part->retained;
		}
		free(sweep.lists[worker]);
	}
	return error;
}

static inline bool is_member(const struct counting *counting, uint32_t node)
{
	return !counting->members || bitset_has(counting->members, node);
}

/** What the dominators of @start retain is counted where they are. */
static void skip_what_is_retained(const struct sweep *sweep, uint32_t start, struct retained_union *retained)
{
	const struct dominator_tree *tree = sweep->tree;
	for (uint32_t position = 1; position < start;) {
		uint32_t end = tree->end[position], node = tree->node[position];
		if (end > start && is_member(sweep->counting, node)) {
			struct retained_union *set = &retained[grouping_group_of(&sweep->counting->grouping, node)];
			set->end = MAX(set->end, end);
		}
		position = end > start ? position + 1 : end;
	}
}

static struct error *count_part_of_tree(void *context, unsigned worker, size_t task)
{
	const struct sweep *sweep = context;
	const struct counting *counting = sweep->counting;
	const struct dominator_tree *tree = sweep->tree;
	struct group *list = sweep->lists[worker];
	uint32_t start = (uint32_t)MAX((uint64_t)tree->count * task / parallel_workers(), 1);
	uint32_t end = (uint32_t)((uint64_t)tree->count * (task + 1) / parallel_workers());
	AUTO(drop_memory) struct retained_union *retained = xcalloc(counting->groups->list.count, sizeof(*retained));
	skip_what_is_retained(sweep, start, retained);
	for (uint32_t position = start; position < end; position++) {
		uint32_t node = tree->node[position];
		if (!is_member(counting, node))
			continue;
		dominator_tree_prefetch(tree, position, counting->grouping.key);
		uint32_t id = grouping_group_of(&counting->grouping, node);
		count_node(counting, &list[id], node, dominator_tree_size(tree, position));
		retained_union_add(&retained[id], tree, position);
	}
	for (size_t id = 0; id < counting->groups->list.count; id++)
		list[id].retained += retained[id].bytes;
	return NULL;
}

static struct error *count_with_tree(const struct counting *counting, const struct dominator_tree *tree)
{
	struct groups *groups = counting->groups;
	groups->live_count = tree->count - 1;
	for (uint32_t position = 1; counting->snapshot->estimated && position < tree->count; position++)
		groups->live_count += snapshot_weight_of(counting->snapshot, tree->node[position]) - 1;
	groups->live_bytes = dominator_tree_retained(tree, 0);
	return run_sweep((struct sweep){ counting, .tree = tree }, parallel_workers(), count_part_of_tree);
}

static struct error *count_part(void *context, unsigned worker, size_t task)
{
	const struct sweep *sweep = context;
	const struct counting *counting = sweep->counting;
	struct group *list = sweep->lists[worker];
	FOR_EACH_MEMBER_OF_TASK (node, sweep->counted, counting->snapshot->graph.node_count, task)
		count_node(counting, &list[grouping_group_of(&counting->grouping, node)], node,
			   snapshot_size_of(counting->snapshot, node));
	return NULL;
}

struct live_total {
	struct memo_entry *loan;
	uint64_t count, bytes;
};

static struct error *sum_live(void *value, const struct snapshot *snapshot, const void *live)
{
	struct live_total total = { 0 };
	FOR_EACH_MEMBER (node, live, snapshot->graph.node_count) {
		total.count += snapshot_weight_of(snapshot, node);
		total.bytes += snapshot_size_of(snapshot, node);
	}
	*(struct live_total *)value = total;
	return NULL;
}

static void release_nothing(void *value)
{
	(void)value;
}

/** The members that are in @live, or for dead objects those that are not. */
static struct error *find_counted(const struct counting *counting, const uint64_t *live, uint64_t **ret)
{
	TRY(members_create(counting->snapshot, NULL, ret));
	members_keep(*ret, counting->snapshot, live, !counting->request->dead);
	if (counting->members)
		members_keep(*ret, counting->snapshot, counting->members, true);
	return NULL;
}

static struct error *count_with_marks(const struct counting *counting, const uint64_t *live)
{
	static const struct derivation summing = {
		"Counting the live objects", sizeof(struct live_total), 0, sum_live, release_nothing,
	};
	struct live_total total;
	TRY(derived_init(&total, &summing, counting->snapshot, 0, live));
	counting->groups->live_count = total.count;
	counting->groups->live_bytes = total.bytes;
	derived_deinit(&total, &summing);

	AUTO(drop_big_array) uint64_t *counted = NULL;
	TRY(find_counted(counting, live, &counted));
	return run_sweep((struct sweep){ counting, .counted = counted }, members_task_count(counting->snapshot),
			 count_part);
}

/** The live objects that the roots of more than one name reach. */
struct sharing {
	struct memo_entry *loan;
	uint64_t *shared;
};

/** A growing set of nodes, with those whose references are still to be followed. */
struct marking {
	uint64_t *marked;
	uint32_t *pending;
	size_t pending_count;
};

static inline void mark(struct marking *marking, uint32_t node)
{
	if (!bitset_has(marking->marked, node))
		marking->pending[marking->pending_count++] = node;
	bitset_add(marking->marked, node);
}

/** Those that are referred to from another group, and all that such an object reaches. */
static struct error *find_shared(void *value, const struct snapshot *snapshot, const void *argument)
{
	struct sharing *sharing = value;
	const struct grouping *by_root = argument;
	const struct graph *graph = &snapshot->graph;
	AUTO(drop_big_array) uint32_t *pending = NULL;
	TRY(BIG_ARRAY_CREATE(&sharing->shared, bitset_words(graph->node_count)));
	TRY(BIG_ARRAY_CREATE(&pending, graph->node_count));
	struct marking shared = { sharing->shared, pending, 0 };
	for (size_t i = 0; i < snapshot->roots.count; i++)
		if (by_root->group_of_key.items[i] != grouping_group_of(by_root, snapshot->roots.items[i].node))
			mark(&shared, snapshot->roots.items[i].node);
	FOR_EACH_MEMBER (node, by_root->spanning.live, graph->node_count)
		for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++)
			if (grouping_group_of(by_root, graph->edge_target[edge]) != grouping_group_of(by_root, node))
				mark(&shared, graph->edge_target[edge]);
	while (shared.pending_count) {
		uint32_t node = shared.pending[--shared.pending_count];
		for (uint32_t edge = graph->edge_start[node]; edge < graph->edge_start[node + 1]; edge++)
			mark(&shared, graph->edge_target[edge]);
	}
	return NULL;
}

static void release_sharing(void *value)
{
	big_array_destroy(((struct sharing *)value)->shared);
}

static const struct derivation sharing_derivation = {
	"Finding what roots share", sizeof(struct sharing), 0, find_shared, release_sharing,
};

static void sharing_deinit(struct sharing *sharing)
{
	derived_deinit(sharing, &sharing_derivation);
}

static struct error *count_by_root(struct counting *counting)
{
	const struct snapshot *snapshot = counting->snapshot;
	TRY(start_groups(counting));
	TRY(count_with_marks(counting, counting->grouping.spanning.live));
	if (!counting->request->with_retained)
		return NULL;
	AUTO(sharing_deinit) struct sharing sharing = { 0 };
	TRY(derived_init(&sharing, &sharing_derivation, snapshot, 0, &counting->grouping));
	struct group_vec *list = &counting->groups->list;
	VEC_FOR_EACH (group, list)
		group->retained = group->bytes;
	FOR_EACH_MEMBER (node, sharing.shared, snapshot->graph.node_count)
		if (is_member(counting, node))
			list->items[grouping_group_of(&counting->grouping, node)].retained -=
				snapshot_size_of(snapshot, node);
	return NULL;
}

static struct error *count_groups(struct counting *counting)
{
	const struct group_request *request = counting->request;
	const struct snapshot *snapshot = counting->snapshot;
	if (request->by == GROUP_BY_ROOT)
		return count_by_root(counting);
	// Without a memo, the tree that this grouping comes with is the cheapest way to the live objects.
	if (request->by == GROUP_BY_DOMINATOR && (request->with_retained || !snapshot->memo)) {
		TRY(start_groups(counting));
		return count_with_tree(counting, &counting->grouping.dominators);
	}
	if (request->with_retained && !request->dead) {
		AUTO(dominator_tree_deinit) struct dominator_tree tree = { 0 };
		TRY(dominator_tree_init(&tree, snapshot));
		TRY(start_groups(counting));
		return count_with_tree(counting, &tree);
	}
	AUTO(drop_big_array) uint64_t *live = NULL;
	TRY(snapshot_mark_live(snapshot, &live));
	TRY(start_groups(counting));
	return count_with_marks(counting, live);
}

struct error *group_request_check(const struct group_request *request)
{
	if (request->dead && (request->by == GROUP_BY_DOMINATOR || request->by == GROUP_BY_ROOT))
		return error_hint(error_usage("dead objects have no %s", group_by_names[request->by]),
				  "With --dead, group by type, namespace, assembly or generation.");
	return NULL;
}

/** Makes @groups the owner of those in @list that are not empty. @list may be its own. */
static void keep_groups(struct groups *groups, const struct group_vec *list)
{
	struct group_vec kept = { 0 };
	VEC_FOR_EACH (group, list) {
		groups->count += group->count;
		groups->bytes += group->bytes;
		if (group->count)
			group_vec_push(&kept, *group)->name = string_pool_add(&groups->names, group->name);
	}
	group_vec_deinit(&groups->list);
	groups->list = kept;
}

static struct error *build(void *value, const struct snapshot *snapshot, const void *argument)
{
	const struct group_request *request = argument;
	AUTO(drop_big_array) uint64_t *of_types = NULL;
	if (request->types)
		TRY(members_create(snapshot, request->types, &of_types));
	AUTO(counting_deinit)
	struct counting counting = { snapshot, request, of_types ?: request->members, .groups = value };
	TRY(count_groups(&counting));
	keep_groups(counting.groups, &counting.groups->list);
	return NULL;
}

static void release(void *value)
{
	groups_deinit(value);
}

struct error *groups_init(struct groups *groups, const struct snapshot *snapshot, const struct group_request *request)
{
	static const struct derivation derivation = { "Counting the groups", sizeof(struct groups), 0, build, release };
	*groups = (struct groups){ 0 };
	TRY(group_request_check(request));
	if (!snapshot->memo || request->types || request->members || request->marked)
		return build(groups, snapshot, request);

	struct group_request whole = { .by = request->by, .dead = request->dead, .with_retained = true };
	struct groups kept;
	TRY(derived_init(&kept, &derivation, snapshot, 2 * whole.by + whole.dead, &whole));
	*groups = (struct groups){ .live_count = kept.live_count, .live_bytes = kept.live_bytes };
	keep_groups(groups, &kept.list);
	derived_deinit(&kept, &derivation);
	return NULL;
}

void groups_deinit(struct groups *groups)
{
	group_vec_deinit(&groups->list);
	string_pool_deinit(&groups->names);
}
