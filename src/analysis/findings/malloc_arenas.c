// Memory that the program has freed, and that malloc keeps.
#include "analysis/findings/significance.h"

static struct error *measure(struct inspection *inspection, uint64_t notes[INSPECTOR_NOTES])
{
	notes[0] = inspection->ledger->rows[LEDGER_MALLOC_FREE];
	return NULL;
}

/** malloc_trim() gives back the gaps of every arena, but the end of only the first. The threshold acts on ends alone.
 */
static const char *advise(struct inspection *inspection, bool is_at_ends, bool is_spread)
{
	const char *trimming =
		is_at_ends
			? "Set MALLOC_TRIM_THRESHOLD_=131072 in its environment, so that glibc gives it back at once."
			: "Call malloc_trim(0) in libc after a burst, or from a timer, to give it back.";
	return inspection_text(inspection, "%s%s", trimming,
			       is_spread ? " With MALLOC_ARENA_MAX=2, threads reuse what others have freed." : "");
}

static bool is_on_musl(const struct memory_map *map)
{
	VEC_FOR_EACH (region, &map->regions)
		if (region->use == USE_LIBRARY &&
		    (strstr(region->path, "/ld-musl-") || strstr(region->path, "-musl/libc.so")))
			return true;
	return false;
}

static struct error *inspect(struct inspection *inspection)
{
	if (!memory_matters(inspection, lasting_note(inspection)))
		return NULL;
	const struct ledger *ledger = inspection->ledger;
	const struct malloc_arena_vec *arenas = &inspection->snapshot->memory.arenas;
	uint64_t kept = ledger->rows[LEDGER_MALLOC_FREE], at_ends = 0, most = 0;
	for (size_t i = 0; i < arenas->count; i++) {
		at_ends += MIN(arenas->items[i].top_resident, ledger->arenas[i].free);
		most = MAX(most, ledger->arenas[i].free);
	}
	struct finding *finding = inspection_report(inspection, "malloc-arenas", CLASS_CAUSE, kept);
	finding->account = ACCOUNT_MALLOC;
	finding->title = inspection_text(inspection, "glibc's malloc keeps %s of freed memory in %zu arena%s",
					 text_bytes(kept).text, arenas->count, text_plural(arenas->count));
	finding->advice = advise(inspection, at_ends > kept / 2, most < kept / 2);
	if (is_on_musl(&inspection->snapshot->memory)) {
		finding->title =
			inspection_text(inspection, "musl's malloc keeps %s of freed memory", text_bytes(kept).text);
		finding->advice =
			"It gives a group of blocks back only once all are free. Keep blocks that live long apart "
			"from those of a burst, as with a pool, or preload another allocator.";
	}
	add_share_as_evidence(inspection, finding);
	inspection_add_evidence(
		inspection, finding,
		"%s from malloc is in use. Of what is free, %s is at the ends of arenas and %s in gaps.",
		text_bytes(ledger->rows[LEDGER_MALLOC_IN_USE]).text, text_bytes(at_ends).text,
		text_bytes(kept - MIN(at_ends, kept)).text);
	finding_add_integer(finding, "arenas", (int64_t)arenas->count);
	return NULL;
}

const struct inspector malloc_arenas_inspector = { "free space in malloc", NEED_LEDGER, .measure = measure,
						   .inspect = inspect };
