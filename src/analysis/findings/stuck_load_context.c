// Unload only asks. A collectible context stays while anything refers to one of its objects, types or methods, all of
// which refer to its LoaderAllocator. So the path to that is the reference to clear.
#include "analysis/findings/counting.h"
#include "analysis/findings/site_finding.h"

enum {
	NOTE_UNLOADING,
	NOTE_KEPT, // allocators
};

/** Until Unload is called, the runtime has a strong handle to the allocator. */
static void list_kept(const struct inspection *inspection, const uint8_t *kinds, struct u32_vec *kept)
{
	const struct snapshot *snapshot = inspection->snapshot;
	AUTO(map_deinit) struct map in_use = { 0 };
	VEC_FOR_EACH (root, &snapshot->roots)
		if (root->kind == ROOT_HANDLE && kinds[snapshot->graph.type[root->node]] == RESOURCE_LOADER)
			map_add(&in_use, root->node);
	for (uint32_t node = 0; node < snapshot->graph.node_count; node++)
		if (kinds[snapshot->graph.type[node]] == RESOURCE_LOADER && !object_is_abandoned(inspection, node) &&
		    map_get(&in_use, node) == MAP_ABSENT &&
		    holder_root_kind(&inspection->history->tree, inspection->heap->holder_of[node]) !=
			    ROOT_CONSERVATIVE)
			u32_vec_push(kept, node);
}

static struct error *measure(struct inspection *inspection, uint64_t notes[INSPECTOR_NOTES])
{
	const struct snapshot *snapshot = inspection->snapshot;
	AUTO(drop_memory) uint8_t *kinds = known_resource_kinds(snapshot);
	for (uint32_t node = 0; node < snapshot->graph.node_count; node++)
		notes[NOTE_UNLOADING] += kinds[snapshot->graph.type[node]] == RESOURCE_LOAD_CONTEXT &&
					 bitset_has(inspection->heap->spanning.live, node) &&
					 known_resource_is_open(snapshot, node, RESOURCE_LOAD_CONTEXT);
	AUTO(u32_vec_deinit) struct u32_vec kept = { 0 };
	if (notes[NOTE_UNLOADING])
		list_kept(inspection, kinds, &kept);
	notes[NOTE_KEPT] = kept.count;
	return NULL;
}

/** The holder of the first object on the way to @allocator that is the context's. */
static uint32_t find_entry(const struct inspection *inspection, uint32_t allocator)
{
	const uint32_t *parent = inspection->heap->spanning.parent;
	uint32_t entry = parent[allocator] == NODE_NONE ? allocator : parent[allocator];
	for (uint32_t node = entry; node != NODE_NONE; node = parent[node])
		if (snapshot_type_of(inspection->snapshot, node)->flags & TYPE_COLLECTIBLE)
			entry = node;
	return inspection->heap->holder_of[entry];
}

/** The entry that most of the kept allocators share. */
static uint32_t find_commonest_entry(const struct inspection *inspection)
{
	AUTO(drop_memory) uint8_t *kinds = known_resource_kinds(inspection->snapshot);
	AUTO(u32_vec_deinit) struct u32_vec kept = { 0 };
	AUTO(map_deinit) struct map votes = { 0 };
	list_kept(inspection, kinds, &kept);
	uint32_t commonest = HOLDER_NONE, most = 0;
	VEC_FOR_EACH (allocator, &kept) {
		uint32_t entry = find_entry(inspection, *allocator), *count = map_entry(&votes, entry);
		*count = *count == MAP_ABSENT ? 1 : *count + 1;
		if (*count > most) {
			most = *count;
			commonest = entry;
		}
	}
	return commonest;
}

/** A program that reloads all the time may always have one in use, but then the others come and go. */
static bool stays(const struct count_series *stuck, const struct count_series *unloading)
{
	for (unsigned i = stuck->count - 1; i > (stuck->count - 1) / 2; i--)
		if (!stuck->counts[i - 1] || stuck->counts[i] < stuck->counts[i - 1] ||
		    unloading->counts[i] - stuck->counts[i] != unloading->counts[i - 1] - stuck->counts[i - 1])
			return false;
	return series_now(stuck);
}

static struct error *inspect(struct inspection *inspection)
{
	struct count_series unloading = counting_get_note(inspection, NOTE_UNLOADING);
	struct count_series kept = counting_get_note(inspection, NOTE_KEPT), stuck = kept;
	for (unsigned i = 0; i < stuck.count; i++)
		stuck.counts[i] = MIN(kept.counts[i], unloading.counts[i]);
	bool grows = counting_can_compare(inspection, NEED_VALUES) && series_grows(inspection, &stuck);
	if (!grows && !stays(&stuck, &unloading))
		return NULL;

	const char *kind = "stuck-load-context";
	struct finding *finding = grows ? counting_report(inspection, kind, "contexts", &stuck)
					: inspection_report(inspection, kind, CLASS_CAUSE, 0);
	const struct holder_tree *tree = &inspection->history->tree;
	uint32_t entry = find_commonest_entry(inspection);
	inspection_add_holder(inspection, finding, holder_owner_of(tree, entry), entry);
	const char *which = grows                    ? "more and more AssemblyLoadContexts"
			    : series_now(&stuck) > 1 ? inspection_text(inspection, "%s AssemblyLoadContexts",
								       text_count(series_now(&stuck)).text)
						     : "an AssemblyLoadContext";
	finding->title = inspection_text(inspection, "%s keeps %s from unloading", finding->name, which);
	inspection_add_evidence(inspection, finding,
				"Unload was called, but a %s that belongs to the context is still held.",
				holder_type_of(tree, entry)->name);
	// Those of AssemblyBuilderAccess.RunAndCollect look the same.
	if (series_now(&kept) > series_now(&unloading))
		inspection_add_evidence(
			inspection, finding,
			"The process has collectible dynamic assemblies too, so this path may be theirs.");
	finding->advice =
		"Clear that reference before Unload. Any object, Type, MethodInfo or delegate from the context "
		"keeps all of its assemblies.";
	finding_add_integer(finding, "unloading", (int64_t)series_now(&stuck));
	FINDING_SET_NEXT(finding, "paths", "--type", "System.Reflection.LoaderAllocator");
	return NULL;
}

/** Assemblies are no leak if their contexts were unloaded and nothing keeps them: they only wait for full GCs. */
static void conclude(struct inspection *inspection)
{
	struct count_series released = counting_get_note(inspection, NOTE_UNLOADING);
	struct count_series kept = counting_get_note(inspection, NOTE_KEPT);
	for (unsigned i = 0; i < released.count; i++)
		released.counts[i] -= MIN(kept.counts[i], released.counts[i]);
	if (series_gain(&released) <= series_gain(&kept) || !counting_can_compare(inspection, NEED_VALUES))
		return;
	struct diagnosis *diagnosis = inspection->diagnosis;
	for (size_t i = diagnosis->findings.count; i-- > 0;) {
		struct finding *finding = &diagnosis->findings.items[i];
		if (!finding_is_of_loading(finding, diagnosis->stacks))
			continue;
		finding->is_undecided = true;
		finding->doubt = "their contexts were unloaded, and only wait for a full GC";
		finding_vec_push(&diagnosis->other_growth, finding_vec_take(&diagnosis->findings, finding));
	}
}

const struct inspector stuck_load_context_inspector = {
	.subject = "load contexts that do not unload",
	.needs = NEED_VALUES,
	.measure = measure,
	.inspect = inspect,
	.conclude = conclude,
};
