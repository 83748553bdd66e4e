// Gaps between objects that the GC has not closed. Each is blamed on the live object after it, which did not move.
#include "analysis/findings/significance.h"
#include "analysis/stack_vote.h"
#include "base/big_array.h"
#include "base/bitset.h"

// The GC's regions start at multiples of this, unless the heap's hard limit is small.
#define REGION_UNIT (4 * MIB)

enum obstacle {
	OBSTACLE_LARGE,
	OBSTACLE_PINNED,
	OBSTACLE_SWEPT,
	OBSTACLE_COUNT,
	OBSTACLE_NONE, // the next GC of a young generation closes its gaps
};

static const struct {
	const char *name, *where, *advice;
} obstacles[OBSTACLE_COUNT] = {
	[OBSTACLE_LARGE] = { "large", "large objects, which the GC does not move",
			     "Rent the short-lived large buffers from ArrayPool, or keep the survivors under 85,000 "
			     "bytes. To close the gaps, set GCSettings.LargeObjectHeapCompactionMode before a full "
			     "GC." },
	[OBSTACLE_PINNED] = { "pinned", "pinned objects, which the GC cannot move",
			      "Unpin them sooner, or allocate them apart from other objects, with "
			      "GC.AllocateArray(length, pinned: true)." },
	[OBSTACLE_SWEPT] = { "old", "old objects, which the GC has not moved together",
			     "A background GC leaves such gaps, until a blocking one compacts the heap. If they stay, "
			     "ask for one with GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: "
			     "true), or try DOTNET_GCConserveMemory=7." },
};

struct survey {
	const struct inspection *inspection;
	uint64_t *pinned; // by node
	uint64_t *gaps;   // by holder, for each obstacle in turn
	uint32_t holder_count;
	uint64_t bytes[OBSTACLE_COUNT], count[OBSTACLE_COUNT];
	uint64_t on_pinned_heap;
	size_t next_hole;
};

static void survey_deinit(struct survey *survey)
{
	drop_big_array(&survey->pinned);
	drop_big_array(&survey->gaps);
}

/** A core does not say which gaps are resident, nor where regions end. Of the gaps that may span two, none counts. */
static uint64_t gap_before(struct survey *survey, uint64_t address, uint64_t last_end)
{
	const struct memory_map *map = &survey->inspection->snapshot->memory;
	if (address <= last_end)
		return 0;
	if (!map->known)
		return last_end / REGION_UNIT == address / REGION_UNIT ? address - last_end : 0;
	const struct memory_region *region = VEC_FLOOR(&map->regions, address);
	if (!region || region->use != USE_GC_OBJECTS || address >= region->end)
		return 0;
	uint64_t start = MAX(last_end, region->start);
	return address - start - bytes_in_holes(&map->holes, &survey->next_hole, start, address);
}

/** Neighbours stay in place together if one of them is pinned. Returns that one, or NODE_NONE. */
static uint32_t find_pin(const struct survey *survey, const struct span *span, uint32_t node)
{
	const struct snapshot *snapshot = survey->inspection->snapshot;
	const uint32_t *offset = snapshot->graph.word_offset;
	for (; !bitset_has(survey->pinned, node); node++)
		if (node + 1 == span->first_node + span->node_count ||
		    (uint64_t)(offset[node + 1] - offset[node]) * WORD_SIZE != snapshot_size_of(snapshot, node))
			return NODE_NONE;
	return node;
}

static void blame(struct survey *survey, const struct span *span, uint32_t node, uint64_t gap)
{
	uint32_t pin = span->generation <= GENERATION_2 ? find_pin(survey, span, node) : NODE_NONE;
	enum obstacle obstacle = span->generation == GENERATION_LARGE                        ? OBSTACLE_LARGE
				 : span->generation == GENERATION_PINNED || pin != NODE_NONE ? OBSTACLE_PINNED
				 : span->generation == GENERATION_2                          ? OBSTACLE_SWEPT
											     : OBSTACLE_NONE;
	if (obstacle == OBSTACLE_NONE)
		return;
	uint32_t holder = survey->inspection->heap->holder_of[pin == NODE_NONE ? node : pin];
	survey->gaps[(size_t)obstacle * survey->holder_count + holder] += gap;
	survey->bytes[obstacle] += gap;
	survey->count[obstacle]++;
	survey->on_pinned_heap += span->generation == GENERATION_PINNED ? gap : 0;
}

static void mark_pinned(struct survey *survey)
{
	const struct graph *graph = &survey->inspection->snapshot->graph;
	VEC_FOR_EACH (root, &survey->inspection->snapshot->roots)
		if (root->kind == ROOT_HANDLE && strstr(root->name, "pinned") && root->node < graph->node_count)
			bitset_add(survey->pinned, root->node);
}

static struct error *survey_init(struct survey *survey, const struct inspection *inspection)
{
	const struct snapshot *snapshot = inspection->snapshot;
	*survey = (struct survey){ inspection, .holder_count = inspection->history->tree.count };
	TRY(BIG_ARRAY_CREATE(&survey->pinned, bitset_words(snapshot->graph.node_count)));
	TRY(BIG_ARRAY_CREATE(&survey->gaps, (uint64_t)OBSTACLE_COUNT * survey->holder_count));
	mark_pinned(survey);
	uint64_t last_end = 0, gap = 0;
	enum generation generation = GENERATION_UNKNOWN;
	VEC_FOR_EACH (span, &snapshot->graph.spans) {
		gap = span->generation == generation ? gap : 0;
		generation = span->generation;
		for (uint32_t node = span->first_node; node < span->first_node + span->node_count; node++) {
			uint64_t address = span->address + (uint64_t)snapshot->graph.word_offset[node] * WORD_SIZE;
			gap += gap_before(survey, address, last_end);
			last_end = address + snapshot_size_of(snapshot, node);
			if (gap && bitset_has(inspection->heap->spanning.live, node)) {
				blame(survey, span, node, gap);
				gap = 0;
			}
		}
	}
	return NULL;
}

static struct error *measure(struct inspection *inspection, uint64_t notes[INSPECTOR_NOTES])
{
	notes[0] = inspection->ledger ? inspection->ledger->rows[LEDGER_GC_FREE] : UINT64_MAX;
	return NULL;
}

/** The stack that allocated the objects of @holder, or STACK_NONE. */
static uint32_t find_stack(struct inspection *inspection, uint32_t holder)
{
	const struct origins *origins = &inspection->snapshot->origins;
	if (!origins->stacks)
		return STACK_NONE;
	AUTO(stack_vote_deinit) struct stack_vote vote = { .profile = origins->stacks };
	VEC_FOR_EACH (origin, &origins->list)
		if (bitset_has(inspection->heap->spanning.live, origin->node) &&
		    inspection->heap->holder_of[origin->node] == holder)
			stack_vote_add(&vote, origin->stack, 0, (int64_t)origin->bytes);
	return inspection_copy_stack(inspection, origins->stacks, stack_vote_winner(&vote));
}

static void report(struct inspection *inspection, const struct survey *survey, enum obstacle obstacle, uint64_t bytes)
{
	const struct holder_tree *tree = &inspection->history->tree;
	const uint64_t *gaps = &survey->gaps[(size_t)obstacle * survey->holder_count];
	uint32_t subject = 0;
	for (uint32_t holder = 0; holder < survey->holder_count; holder++)
		subject = gaps[holder] > gaps[subject] ? holder : subject;
	uint32_t holder = subject;
	while (holder_is_element(tree, holder) || tree->holders[holder].inside)
		holder = tree->holders[holder].parent;

	struct finding *finding = inspection_report(inspection, "fragmentation", CLASS_CAUSE, bytes);
	inspection_add_holder(inspection, finding, holder, subject);
	finding->title = inspection_text(inspection, "The GC heap has %s%s of gaps, most of it between %s",
					 inspection->ledger ? "" : "at least ", text_bytes(bytes).text,
					 obstacles[obstacle].where);
	finding->advice = obstacle == OBSTACLE_PINNED && survey->on_pinned_heap > survey->bytes[obstacle] / 2
				  ? "The pinned heap is never compacted. Allocate its arrays in one size and reuse "
				    "them, or keep short-lived ones off it."
				  : obstacles[obstacle].advice;
	finding->type = holder_type_of(tree, subject)->name;
	finding->is_users_type = holder_type_of(tree, subject)->rank == RANK_USER;
	finding->stack = find_stack(inspection, subject);
	finding->stack_heading = "The objects between the gaps were allocated at:";
	add_share_as_evidence(inspection, finding);
	inspection_add_evidence(inspection, finding,
				"%s of it lies before %s objects that %s holds, which take %s themselves.",
				text_bytes(gaps[subject]).text, finding->type, finding->name,
				text_bytes(inspection->census->own[subject].bytes).text);
	finding_add_text(finding, "between", obstacles[obstacle].name);
	finding_add_integer(finding, "gaps", (int64_t)survey->count[obstacle]);
}

static struct error *inspect(struct inspection *inspection)
{
	if (!memory_matters(inspection, lasting_note(inspection)))
		return NULL;
	AUTO(survey_deinit) struct survey survey = { 0 };
	TRY(survey_init(&survey, inspection));
	uint64_t bytes = 0;
	enum obstacle worst = 0;
	for (enum obstacle obstacle = 0; obstacle < OBSTACLE_COUNT; obstacle++) {
		bytes += survey.bytes[obstacle];
		worst = survey.bytes[obstacle] > survey.bytes[worst] ? obstacle : worst;
	}
	if (memory_matters(inspection, bytes))
		report(inspection, &survey, worst, bytes);
	return NULL;
}

const struct inspector fragmentation_inspector = { "fragmentation", NEED_VALUES, .measure = measure,
						   .inspect = inspect };
