#include "analysis/census.h"

#include "analysis/gauges.h"
#include "analysis/members.h"
#include "base/big_array.h"
#include "model/known_resources.h"

#define SMALLEST_MEASURED_ARRAY 256
#define SMALLEST_MOVE (4 * KIB)
#define MOST_ARRIVALS_COMPARED 64

struct error *assigned_heap_init(struct assigned_heap *heap, const struct snapshot *snapshot)
{
	*heap = (struct assigned_heap){ .snapshot = snapshot };
	TRY(spanning_tree_init(&heap->spanning, snapshot));
	return BIG_ARRAY_CREATE(&heap->holder_of, snapshot->graph.node_count);
}

void assigned_heap_deinit(struct assigned_heap *heap)
{
	spanning_tree_deinit(&heap->spanning);
	drop_big_array(&heap->holder_of);
}

struct error *census_take(struct holder_tree *tree, struct assigned_heap *heap, uint64_t *wanted, struct census *ret)
{
	const struct snapshot *snapshot = heap->snapshot;
	const struct graph *graph = &snapshot->graph;
	TRY(holder_tree_assign(tree, snapshot, &heap->spanning, wanted, heap->holder_of));
	TRY(BIG_ARRAY_CREATE(&ret->own, tree->count));
	ret->holder_count = tree->count;

	bool has_fields = graph->parts & PART_VALUES && graph->parts & PART_SLOTS;
	AUTO(gauges_deinit) struct gauges gauges = gauges_make(snapshot);
	FOR_EACH_MEMBER (node, wanted ?: heap->spanning.live, graph->node_count) {
		if (!bitset_has(heap->spanning.live, node))
			continue;
		uint32_t holder = heap->holder_of[node], elements = 0;
		uint64_t size = snapshot_size_of(snapshot, node);
		uint32_t weight = snapshot_weight_of(snapshot, node);
		struct tally object = { .count = weight, .bytes = size, .used = size, .items = weight };
		if (size >= SMALLEST_MEASURED_ARRAY && graph->length[node] && graph->parts & PART_VALUES &&
		    tree->holders[holder].inside && gauges_read(&gauges, heap->spanning.parent[node], &elements)) {
			elements = MIN(elements, graph->length[node]);
			object.used = type_object_size(snapshot_type_of(snapshot, node), elements);
			object.items += elements;
		}
		if (has_fields && UNLIKELY(holder_type_of(tree, holder)->known->mechanism == MECHANISM_SOCKET))
			object.sockets = known_resource_is_open(snapshot, node, RESOURCE_SOCKET);
		tally_add(&ret->own[holder], &object);
	}
	return NULL;
}

/** By holder of @tree: the bytes at and below it. */
static struct error *sum_bytes(const struct holder_tree *tree, const struct census *census, uint64_t **ret)
{
	TRY(BIG_ARRAY_CREATE(ret, tree->count));
	uint64_t *bytes = *ret;
	for (uint32_t holder = census->holder_count; holder-- > 0;) {
		bytes[holder] += census->own[holder].bytes;
		if (!holder_is_root(tree, holder))
			bytes[tree->holders[holder].parent] += bytes[holder];
	}
	return NULL;
}

struct alignment {
	const struct holder_tree *tree;
	const struct census *earlier, *later;
	uint64_t *earlier_bytes, *later_bytes;
	uint32_t *first_arrival; // by type: a list of the holders that only the later census has
	uint32_t *next_arrival;  // by holder
	uint32_t *destination;   // by holder
	uint64_t *filled;        // a bitset of the holders that something has moved to
};

static void alignment_deinit(struct alignment *alignment)
{
	big_array_destroy(alignment->earlier_bytes);
	big_array_destroy(alignment->later_bytes);
	free(alignment->first_arrival);
	big_array_destroy(alignment->next_arrival);
	big_array_destroy(alignment->destination);
	big_array_destroy(alignment->filled);
}

/** Whether the objects of @holder are in @here but not in @there, and can be told by their type. */
static bool is_only_in(const struct holder_tree *tree, uint32_t holder, const struct census *here,
		       const struct census *there)
{
	return census_count_of(here, holder) && !census_count_of(there, holder) && !tree->holders[holder].inside &&
	       holder_type_of(tree, holder)->shape == SHAPE_OBJECT;
}

static void list_arrivals(struct alignment *alignment)
{
	const struct holder_tree *tree = alignment->tree;
	memset(alignment->first_arrival, 0xff, tree->types.count * sizeof(uint32_t));
	for (uint32_t holder = tree->count; holder-- > 0;) {
		if (alignment->later_bytes[holder] < SMALLEST_MOVE ||
		    !is_only_in(tree, holder, alignment->later, alignment->earlier))
			continue;
		uint32_t *first = &alignment->first_arrival[tree->holders[holder].type];
		alignment->next_arrival[holder] = *first;
		*first = holder;
	}
}

/** The arrival that is most like what has left @holder, or else @holder. */
static uint32_t match_arrival(const struct alignment *alignment, uint32_t holder)
{
	uint64_t bytes = alignment->earlier_bytes[holder], least_difference = UINT64_MAX;
	uint32_t best = holder;
	uint32_t arrival = alignment->first_arrival[alignment->tree->holders[holder].type];
	for (unsigned i = 0; i < MOST_ARRIVALS_COMPARED && arrival != HOLDER_NONE; i++) {
		uint64_t other = alignment->later_bytes[arrival];
		uint64_t difference = MAX(bytes, other) - MIN(bytes, other);
		if (!bitset_has(alignment->filled, arrival) && difference < least_difference && other >= bytes / 2 &&
		    census_count_of(alignment->later, arrival) == census_count_of(alignment->earlier, holder)) {
			best = arrival;
			least_difference = difference;
		}
		arrival = alignment->next_arrival[arrival];
	}
	return best;
}

static uint32_t choose_destination(const struct alignment *alignment, uint32_t holder)
{
	const struct holder_tree *tree = alignment->tree;
	uint32_t parent = tree->holders[holder].parent;
	if (parent == HOLDER_NONE)
		return holder;
	uint32_t like = HOLDER_NONE;
	if (alignment->destination[parent] != parent)
		like = holder_tree_find_like(tree, alignment->destination[parent], &tree->holders[holder]);
	if (like != HOLDER_NONE && census_count_of(alignment->later, like))
		return like;
	if (alignment->earlier_bytes[holder] >= SMALLEST_MOVE &&
	    is_only_in(tree, holder, alignment->earlier, alignment->later))
		return match_arrival(alignment, holder);
	return holder;
}

struct error *census_align(const struct holder_tree *tree, const struct census *earlier, const struct census *later,
			   struct census *ret)
{
	AUTO(alignment_deinit) struct alignment alignment = { .tree = tree, .earlier = earlier, .later = later };
	TRY(sum_bytes(tree, earlier, &alignment.earlier_bytes));
	TRY(sum_bytes(tree, later, &alignment.later_bytes));
	TRY(BIG_ARRAY_CREATE(&alignment.next_arrival, tree->count));
	TRY(BIG_ARRAY_CREATE(&alignment.destination, tree->count));
	TRY(BIG_ARRAY_CREATE(&alignment.filled, bitset_words(tree->count)));
	TRY(BIG_ARRAY_CREATE(&ret->own, tree->count));
	ret->holder_count = tree->count;
	alignment.first_arrival = xcalloc(tree->types.count + 1, sizeof(uint32_t));

	list_arrivals(&alignment);
	for (uint32_t holder = 0; holder < earlier->holder_count; holder++) {
		uint32_t destination = choose_destination(&alignment, holder);
		alignment.destination[holder] = destination;
		if (destination != holder && census_count_of(earlier, holder))
			bitset_add(alignment.filled, destination);
		tally_add(&ret->own[destination], &earlier->own[holder]);
	}
	return NULL;
}

void census_deinit(struct census *census)
{
	drop_big_array(&census->own);
	census->holder_count = 0;
}
