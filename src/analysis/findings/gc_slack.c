// Garbage that the GC has not collected, and memory that it keeps for later. Each collection turns the one into the
// other, so they are judged together.
#include "analysis/findings/significance.h"
#include "base/bitset.h"

// A healthy GC takes tens of megabytes for each of its heaps, however little is alive. So it takes more than usual.
#define LEAST_WITHOUT_LIMIT (256 * MIB)
#define LIMIT_FRACTION 4

static uint64_t garbage_of(const struct inspection *inspection)
{
	return inspection->ledger ? inspection->ledger->rows[LEDGER_GC_DEAD] : inspection_now(inspection)->dead_bytes;
}

static struct error *measure(struct inspection *inspection, uint64_t notes[INSPECTOR_NOTES])
{
	notes[0] = garbage_of(inspection) + inspection_now(inspection)->rows[LEDGER_GC_UNUSED];
	return NULL;
}

static bool matters(const struct inspection *inspection, uint64_t slack)
{
	const struct moment *now = inspection_now(inspection);
	return memory_matters(inspection, slack) && ((slack >= LEAST_WITHOUT_LIMIT && slack >= now->live_bytes) ||
						     (now->limit_bytes && slack >= now->limit_bytes / LIMIT_FRACTION));
}

/** That which only a full GC frees. */
static uint64_t count_old_garbage(const struct inspection *inspection)
{
	const struct snapshot *snapshot = inspection->snapshot;
	uint64_t bytes = 0;
	VEC_FOR_EACH (span, &snapshot->graph.spans) {
		if (span->generation < GENERATION_2)
			continue;
		for (uint32_t node = span->first_node; node < span->first_node + span->node_count; node++)
			bytes += bitset_has(inspection->heap->spanning.live, node) ? 0
										   : snapshot_size_of(snapshot, node);
	}
	return bytes;
}

static struct error *inspect(struct inspection *inspection)
{
	if (!matters(inspection, lasting_note(inspection)))
		return NULL;
	const struct moment *now = inspection_now(inspection);
	uint64_t garbage = garbage_of(inspection), unused = now->rows[LEDGER_GC_UNUSED];
	uint64_t old = count_old_garbage(inspection);
	old = MIN(old, garbage); // some may not be resident
	struct finding *finding = inspection_report(inspection, "gc-slack", CLASS_CAUSE, garbage + unused);
	finding->title =
		inspection_text(inspection, "The GC keeps %s beside %s of live objects, most of it %s",
				text_bytes(finding->bytes).text, text_bytes(now->live_bytes).text,
				garbage > unused ? "garbage that it has not yet collected" : "committed but unused");
	add_share_as_evidence(inspection, finding);
	inspection_add_evidence(inspection, finding, "Of the garbage, %s is young and %s waits for a full GC%s.",
				text_bytes(garbage - old).text, text_bytes(old).text,
				unused ? inspection_text(inspection, "; %s holds no objects", text_bytes(unused).text)
				       : "");
	if (old > finding->bytes / 2)
		finding->advice = "The GC puts off a full collection while it has room. To give it less, set "
				  "DOTNET_GCHeapHardLimit (bytes, in hexadecimal) well above the live heap.";
	else
		finding->advice = "The GC trades memory for fewer collections. To have it take less, set "
				  "DOTNET_GCGen0MaxBudget=1000000 (16 MiB, in hexadecimal). "
				  "Server GC takes that for each core; DOTNET_gcServer=0 turns it off.";
	if (garbage > unused)
		FINDING_SET_NEXT(finding, "heap", "--dead");
	finding_add_integer(finding, "dead_bytes", (int64_t)garbage);
	finding_add_integer(finding, "unused_bytes", (int64_t)unused);
	return NULL;
}

const struct inspector gc_slack_inspector = { "uncollected garbage", NEED_VALUES, .measure = measure,
					      .inspect = inspect };
