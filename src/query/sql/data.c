#include "query/sql/data.h"

#include "base/big_array.h"
#include "base/bitset.h"
#include "model/values.h"
#include "query/activity_subject.h"

#define FROM_SOURCE (PART_ALL | NEED_HEAP | NEED_LAYOUTS | NEED_STACKS | NEED_TIMELINE)

void sql_data_deinit(struct sql_data *data)
{
	for (size_t i = 0; i < SQL_INDEX_COUNT; i++) {
		big_array_destroy(data->indexes[i].start);
		big_array_destroy(data->indexes[i].items);
	}
	big_array_destroy(data->sampled_referrers);
	timeline_deinit(&data->timeline);
	big_array_destroy(data->whole_stacks);
	big_array_destroy(data->origin_stacks);
	allocations_deinit(&data->allocations);
	big_array_destroy(data->dominator);
	big_array_destroy(data->position);
	dominator_tree_deinit(&data->tree);
	big_array_destroy(data->live);
	big_array_destroy(data->type_totals);
	big_array_destroy(data->type_rank);
	big_array_destroy(data->types_by_name);
	buffer_deinit(&data->text);
	error_destroy(data->failure);
}

static int compare_type_names(const void *left, const void *right, void *context)
{
	const struct type *types = context;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	return strcmp(types[a].name, types[b].name) ?: COMPARE(a, b);
}

static struct error *load_heap(struct sql_data *data)
{
	TRY(data->source->load_heap(data->source, data->planned & PART_ALL, &data->subject));
	data->snapshot = data->subject->snapshot;
	if (data->planned & NEED_LAYOUTS && data->snapshot->bare)
		return error_hint(error_unsupported("%s has no values, so it has no table `strings` or `fields`",
						    data->snapshot->mode == SNAPSHOT_GCDUMP
							    ? "this .gcdump"
							    : "a snapshot from heap events"),
				  "`heapwhy snapshot` of the process or of a core has them.");

	const struct type_vec *types = &data->snapshot->types;
	TRY(BIG_ARRAY_CREATE(&data->type_totals, types->count));
	TRY(BIG_ARRAY_CREATE(&data->types_by_name, types->count));
	TRY(BIG_ARRAY_CREATE(&data->type_rank, types->count));
	for (uint32_t type = 0; type < types->count; type++)
		data->types_by_name[type] = type;
	qsort_r(data->types_by_name, types->count, sizeof(uint32_t), compare_type_names, types->items);
	for (uint32_t rank = 0; rank < types->count; rank++)
		data->type_rank[data->types_by_name[rank]] = rank;
	return NULL;
}

static struct error *load_allocations(struct sql_data *data)
{
	TRY(error_wrap(data->source->load_allocations(data->source, &data->allocations), "no table of stacks"));
	data->stacks = data->allocations.activity->stacks;
	return NULL;
}

/** Origins number their stacks by themselves. They take the recording's numbers, which all tables then share. */
static struct error *join_stacks(struct sql_data *data, const struct origins *origins)
{
	AUTO(stack_copier_deinit) struct stack_copier copier = { .from = origins->stacks, .to = data->stacks };
	TRY(BIG_ARRAY_CREATE(&data->origin_stacks, origins->list.count));
	for (size_t i = 0; i < origins->list.count; i++)
		data->origin_stacks[i] = stack_copier_copy(&copier, origins->list.items[i].stack);
	TRY(BIG_ARRAY_CREATE(&data->whole_stacks, bitset_words(data->stacks->stacks.count)));
	for (size_t i = 0; i < origins->list.count; i++)
		bitset_add(data->whole_stacks, data->origin_stacks[i]);
	VEC_FOR_EACH (site, &data->allocations.activity->sites)
		bitset_add(data->whole_stacks, site->stack);
	return NULL;
}

static void introduce_activity(struct sql_data *data, const struct activity *activity, const struct tick_range *range)
{
	if (!activity)
		return;
	if (!data->answer->passages.count)
		activity_introduce(activity, range, data->answer);
	VEC_FOR_EACH (warning, &activity->stacks->warnings)
		answer_warn(data->answer, "%s", *warning);
}

struct error *sql_data_load(struct sql_data *data)
{
	// The heap comes last, so that no process is paused for a query that it cannot answer.
	if (data->planned & NEED_TIMELINE)
		TRY(error_wrap(data->source->load_timeline(data->source, &data->timeline), "no table of times"));
	if (data->planned & NEED_STACKS)
		TRY(load_allocations(data));
	// Without ticks, only the origins have the stacks of dead objects.
	if (data->stacks && !data->allocations.has_ticks && data->allocations.has_origins)
		data->planned |= NEED_HEAP | PART_ORIGINS;
	if (data->planned & NEED_HEAP)
		TRY(load_heap(data));

	static const struct origins none;
	const struct origins *origins = data->planned & PART_ORIGINS ? &data->snapshot->origins : &none;
	if (origins->stacks && !data->stacks)
		TRY(load_allocations(data));
	if (data->stacks)
		TRY(join_stacks(data, origins));

	if (data->subject)
		subject_introduce(data->subject, data->answer);
	introduce_activity(data, data->timeline.activity, &data->timeline.range);
	introduce_activity(data, data->allocations.activity, &data->allocations.range);
	data->ready = data->planned & FROM_SOURCE & ~(PART_SLOTS | PART_ORIGINS);
	return NULL;
}

static struct error *find_dominators(struct sql_data *data)
{
	const struct dominator_tree *tree = &data->tree;
	uint32_t node_count = data->snapshot->graph.node_count;
	TRY(dominator_tree_init(&data->tree, data->snapshot));
	TRY(BIG_ARRAY_CREATE(&data->position, node_count));
	TRY(BIG_ARRAY_CREATE(&data->dominator, node_count));
	memset(data->dominator, 0xff, (size_t)node_count * sizeof(*data->dominator));
	for (uint32_t position = 1; position < tree->count; position++) {
		data->position[tree->node[position]] = position;
		for (uint32_t child = position + 1; child < tree->end[position]; child = tree->end[child])
			data->dominator[tree->node[child]] = tree->node[position];
	}
	return NULL;
}

static void count_by_type(struct sql_data *data)
{
	const struct snapshot *snapshot = data->snapshot;
	for (uint32_t node = 0; node < snapshot->graph.node_count; node++) {
		struct type_totals *totals = &data->type_totals[snapshot->graph.type[node]];
		bool is_live = bitset_has(data->live, node);
		*(is_live ? &totals->count : &totals->dead_count) += snapshot_weight_of(snapshot, node);
		*(is_live ? &totals->bytes : &totals->dead_bytes) += snapshot_size_of(snapshot, node);
	}
}

static void retain_by_type(struct sql_data *data)
{
	const uint32_t *type = data->snapshot->graph.type;
	for (uint32_t position = 1; position < data->tree.count; position++) {
		dominator_tree_prefetch(&data->tree, position, type);
		retained_union_add(&data->type_totals[type[data->tree.node[position]]].retained, &data->tree, position);
	}
}

static void warn_of_origins(const struct sql_data *data)
{
	const struct origins *origins = &data->snapshot->origins;
	if (!origins->stacks)
		answer_warn(data->answer,
			    "the snapshot has no allocation stacks, so stack_id and allocated_by are NULL; "
			    "those of `heapwhy run` and `heapwhy attach` have them");
	else if (origins->sample_interval)
		answer_warn(data->answer,
			    "only a sample of the objects has a stack; `heapwhy run --exact` records all");
	if (origins->stacks && !origins->from_start)
		answer_warn(data->answer, "the recording began after the process did: earlier objects have no stacks");
}

struct error *sql_data_prepare(struct sql_data *data, unsigned needs)
{
	needs |= (needs & NEED_TYPE_COUNTS ? NEED_LIVE : 0) | (needs & NEED_TYPE_RETAINED ? NEED_DOMINATORS : 0);
	needs &= ~data->ready;
	if (needs & FROM_SOURCE & ~data->planned)
		return error_unsupported("SQLite asked for a column that was not in its plan");
	if (needs & NEED_LIVE)
		TRY(snapshot_mark_live(data->snapshot, &data->live));
	if (needs & NEED_DOMINATORS)
		TRY(find_dominators(data));
	if (needs & NEED_TYPE_COUNTS)
		count_by_type(data);
	if (needs & NEED_TYPE_RETAINED)
		retain_by_type(data);
	if (needs & PART_ORIGINS)
		warn_of_origins(data);
	unsigned missing = (needs & PART_SLOTS ? MISSING_FIELDS : 0) | (needs & NEED_LENGTHS ? MISSING_VALUES : 0) |
			   (needs & NEED_GENERATIONS ? MISSING_GENERATIONS : 0) |
			   (needs & NEED_DEAD ? MISSING_DEAD : 0);
	if (missing)
		answer_warn_of_missing(data->answer, data->snapshot, missing);
	data->ready |= needs;
	return NULL;
}

void sql_data_qualify(struct sql_data *data)
{
	if (data->hid_a_value)
		answer_warn(data->answer,
			    data->snapshot->redacted
				    ? "the snapshot was taken with --redact, so the query met NULL for some values"
				    : "values may be secrets, so without --show-values the query met NULL for some");
	if (data->cut_a_string)
		answer_warn(data->answer, "of longer strings, the query met only the first %d characters",
			    VALUES_KEPT_ELEMENTS);
	if (data->cut_an_array)
		answer_warn(data->answer, "of longer arrays, the query met only the values of the first %d elements",
			    VALUES_KEPT_ELEMENTS);
	const struct activity *activity = data->allocations.activity ?: data->timeline.activity;
	bool is_estimated = data->snapshot && data->snapshot->estimated;
	for (enum account account = 0; account < ACCOUNT_COUNT; account++) {
		if (!(data->accounts_read & 1u << account))
			continue;
		activity_qualify(activity, account, data->answer);
		if (!activity->accounts[account].sample_interval)
			continue;
		is_estimated = true;
		answer_warn(data->answer, "the sizes and counts of %s allocations are estimates from samples",
			    account_name(account));
	}
	if (is_estimated)
		answer_set(data->answer, "estimated", json_true());
}

static int compare_origins(const void *left, const void *right)
{
	const struct origin *a = left, *b = right;
	return COMPARE(a->node, b->node);
}

uint32_t sql_data_origin_of(const struct sql_data *data, uint32_t node)
{
	const struct origin_vec *list = &data->snapshot->origins.list;
	const struct origin wanted = { .node = node }, *found = NULL;
	if (list->count)
		found = bsearch(&wanted, list->items, list->count, sizeof(wanted), compare_origins);
	return found ? (uint32_t)(found - list->items) : KEY_NONE;
}
