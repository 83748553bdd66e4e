// Collections that use little of their arrays, and arrays of references that are nearly all null.
#include "analysis/findings/waste.h"
#include "analysis/gauges.h"
#include "analysis/holder_names.h"

#define KIND "sparse-collections"
#define SPARSE_PART 4 // one that doubles as it grows is at least half full

static bool is_array(const struct holder_type *type)
{
	return type->shape == SHAPE_ARRAY;
}

static bool count_elements(const struct inspection *inspection, struct gauges *gauges, uint32_t array, uint32_t *ret)
{
	const struct assigned_heap *heap = inspection->heap;
	const struct graph *graph = &inspection->snapshot->graph;
	if (inspection->history->tree.holders[heap->holder_of[array]].inside &&
	    heap->spanning.parent[array] != NODE_NONE && gauges_read(gauges, heap->spanning.parent[array], ret))
		return true;
	// Nothing tells which elements of numbers or of larger structs are in use.
	const struct type *type = snapshot_type_of(inspection->snapshot, array);
	*ret = graph->edge_start[array + 1] - graph->edge_start[array];
	return type->component_size == WORD_SIZE && type->references.count == 1;
}

static uint64_t spare_bytes(const struct census *census, uint32_t holder)
{
	return census->own[holder].bytes - census->own[holder].used;
}

/** A buffer that is filled and cleared in turns is only empty for the moment. */
static bool was_fuller(const struct history *history, uint32_t holder)
{
	const struct census *last = &history->samples[history->count - 1].census;
	for (const struct sample *sample = history->samples; &sample->census != last; sample++)
		if (census_count_of(&sample->census, holder) &&
		    sample->census.own[holder].used > last->own[holder].used + spare_bytes(last, holder) / SPARSE_PART)
			return true;
	return false;
}

static void keep_those_to_mend(struct waste *waste)
{
	const struct history *history = waste->inspection->history;
	for (uint32_t holder = 0; holder < waste->inspection->census->holder_count; holder++)
		if (waste->by_holder[holder].bytes &&
		    (!holder_is_users(&history->tree, holder) || was_fuller(history, holder)))
			waste->by_holder[holder] = (struct saving){ 0 };
}

static void charge_arrays(struct waste *waste, struct gauges *gauges)
{
	const struct snapshot *snapshot = waste->inspection->snapshot;
	for (uint32_t node = 0; node < snapshot->graph.node_count; node++) {
		uint32_t length = snapshot->graph.length[node], used = 0;
		if (length < SPARSE_PART || snapshot_type_of(snapshot, node)->shape != SHAPE_ARRAY)
			continue;
		// Most arrays show by their references alone that they are in use.
		uint64_t edges = snapshot->graph.edge_start[node + 1] - snapshot->graph.edge_start[node];
		if (edges &&
		    edges * SPARSE_PART >= (uint64_t)length * snapshot_type_of(snapshot, node)->references.count)
			continue;
		uint32_t holder = waste_holder_of(waste, node);
		if (holder == HOLDER_NONE || !count_elements(waste->inspection, gauges, node, &used) ||
		    (uint64_t)used * SPARSE_PART >= length)
			continue;
		const struct type *type = snapshot_type_of(snapshot, node);
		waste_charge(waste, holder, type_object_size(type, length) - type_object_size(type, used));
		struct saving *saving = &waste->by_holder[holder];
		if (saving->count == 1 || length > snapshot->graph.length[saving->example])
			saving->example = node;
	}
}

static struct error *inspect(struct inspection *inspection)
{
	AUTO(waste_deinit) struct waste waste = { 0 };
	TRY(waste_init(&waste, inspection));
	if (waste_sum(&waste, is_array).bytes < waste.threshold)
		return NULL;
	AUTO(gauges_deinit) struct gauges gauges = gauges_make(inspection->snapshot);
	charge_arrays(&waste, &gauges);
	keep_those_to_mend(&waste);
	struct finding *finding = waste_report(&waste, KIND, "arrays");
	if (!finding)
		return NULL;

	uint32_t holder = waste.places.items[0].holder, largest = waste.by_holder[holder].example, used = 0;
	bool is_collection = inspection->history->tree.holders[holder].inside;
	count_elements(inspection, &gauges, largest, &used);
	finding->title = inspection_text(inspection, "%s %s that are mostly empty", waste_say_who_holds(&waste),
					 is_collection ? "collections" : "arrays");
	if (waste.places.count == 1 && inspection->census->own[holder].count == 1)
		finding->title = inspection_text(inspection, "%s is mostly empty", finding->name);
	inspection_add_evidence(inspection, finding, "The largest in %s uses %s of its %s elements.", finding->name,
				text_count(used).text, text_count(inspection->snapshot->graph.length[largest]).text);
	finding->advice = is_collection
				  ? "Start with a smaller capacity. Removing elements gives nothing back: call "
				    "TrimExcess() afterwards, or make a new collection."
				  : "Make the array only as long as it needs to be, or keep its few elements in a "
				    "List or a Dictionary.";
	FINDING_SET_NEXT(finding, "objects", "--type", finding->type);
	return NULL;
}

static void conclude(struct inspection *inspection)
{
	waste_drop_if_leaked(inspection, KIND);
}

const struct inspector sparse_collections_inspector = {
	.subject = "mostly empty collections",
	.needs = NEED_VALUES,
	.is_costly = true,
	.inspect = inspect,
	.conclude = conclude,
};
