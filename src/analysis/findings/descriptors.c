// More and more open files, pipes and the like. Sockets are in sockets.c, and an assembly's files go with it.
#include "analysis/findings/counting.h"

#define KIND "descriptors"
#define MOST_TARGETS 3

enum {
	NOTE_ALL,
	NOTE_HELD, // by live SafeFileHandles
	NOTE_ABANDONED,
};

static bool is_counted(const struct descriptor_group *group)
{
	return strcmp(group->target, DESCRIPTOR_SOCKET) != 0 && !descriptor_is_assembly(group->target);
}

/** Files are counted by folder, since their names often differ. */
static const char *family_of(struct string_pool *families, const struct descriptor_group *group)
{
	const char *slash = strrchr(group->target, '/');
	return string_pool_format(families, "%.*s", slash ? (int)(slash + 1 - group->target) : INT32_MAX,
				  group->target);
}

static struct error *measure(struct inspection *inspection, uint64_t notes[INSPECTOR_NOTES])
{
	const struct snapshot *snapshot = inspection->snapshot;
	AUTO(string_pool_deinit) struct string_pool families = { 0 };
	VEC_FOR_EACH (group, &snapshot->memory.resources.descriptors) {
		if (!is_counted(group))
			continue;
		counting_add(inspection, family_of(&families, group), group->count);
		notes[NOTE_ALL] += group->count;
	}
	AUTO(drop_memory) uint8_t *kinds = known_resource_kinds(snapshot);
	for (uint32_t node = 0; node < snapshot->graph.node_count; node++)
		if (kinds[snapshot->graph.type[node]] == RESOURCE_FILE &&
		    known_resource_is_open(snapshot, node, RESOURCE_FILE))
			notes[object_is_abandoned(inspection, node) ? NOTE_ABANDONED : NOTE_HELD]++;
	return NULL;
}

struct family {
	uint64_t gain, count;
	const char *name;
	const struct descriptor_group *largest;
	size_t shared; // how much of its target the others of that size have in common
	bool grows;
};
DEFINE_VEC(family_vec, struct family);

static void add_to_family(struct family *family, const struct descriptor_group *group)
{
	if (!family->largest || group->count > family->largest->count) {
		family->largest = group;
		family->shared = strlen(group->target);
	} else if (group->count == family->largest->count) {
		size_t length = 0;
		while (length < family->shared && group->target[length] == family->largest->target[length])
			length++;
		family->shared = length;
	}
}

static int compare_families(const void *left, const void *right)
{
	const struct family *a = left, *b = right;
	return COMPARE(b->grows, a->grows) ?: COMPARE(b->gain, a->gain) ?: COMPARE(b->count, a->count) ?: strcmp(a->name, b->name);
}

/** Those that gained most come first. */
static void list_families(struct inspection *inspection, struct string_pool *names, struct family_vec *families)
{
	VEC_FOR_EACH (group, &inspection->snapshot->memory.resources.descriptors) {
		if (!is_counted(group))
			continue;
		const char *name = family_of(names, group);
		uint32_t id = string_pool_id(names, name, SIZE_MAX);
		if (id == families->count) {
			struct count_series series = counting_get(inspection, name);
			family_vec_push(families, (struct family){ series_gain(&series), series_now(&series), name,
								   .grows = series_grows(inspection, &series) });
		}
		add_to_family(&families->items[id], group);
	}
	family_vec_sort(families, compare_families);
}

/** "/dev/null", "pipe", or "/tmp/export-*" for files of many names. */
static const char *describe_family(struct inspection *inspection, const struct family *family)
{
	const char *target = family->largest->target;
	if (2 * family->largest->count > family->gain && !target[family->shared])
		return inspection_text(inspection, "%s", target);
	size_t length = target[family->shared] ? family->shared : strlen(family->name);
	return inspection_text(inspection, "%.*s*", (int)length, target);
}

static void add_targets(struct inspection *inspection, struct finding *finding, const struct family_vec *families)
{
	for (unsigned row = 0; row < MIN(families->count, MOST_TARGETS); row++) {
		const struct family *family = &families->items[row];
		if (row && !family->grows)
			break;
		const char *target = describe_family(inspection, family);
		finding_add_row_text(finding, "targets", row, "target", target);
		finding_add_row_integer(finding, "targets", row, "count", (int64_t)family->count);
		inspection_add_evidence(inspection, finding,
					*target == '/' ? "%s of them are open on %s."
						       : "%s of them are of the kind %s.",
					text_count(family->count).text, target);
	}
}

static int64_t gain_of(const struct inspection *inspection, uint32_t holder)
{
	return (int64_t)(census_count_of(inspection->census, holder) -
			 census_count_of(&inspection->history->samples[0].census, holder));
}

/** The holder of open handles that has gained most of them. */
static uint32_t find_handles(const struct inspection *inspection)
{
	const struct snapshot *snapshot = inspection->snapshot;
	AUTO(drop_memory) uint8_t *kinds = known_resource_kinds(snapshot);
	AUTO(map_deinit) struct map open = { 0 };
	uint32_t best = HOLDER_NONE;
	int64_t most = 0;
	for (uint32_t node = 0; node < snapshot->graph.node_count; node++) {
		if (kinds[snapshot->graph.type[node]] != RESOURCE_FILE || object_is_abandoned(inspection, node) ||
		    !known_resource_is_open(snapshot, node, RESOURCE_FILE))
			continue;
		uint32_t holder = inspection->heap->holder_of[node], *count = map_entry(&open, holder);
		*count = *count == MAP_ABSENT ? 1 : *count + 1;
		if (MIN(gain_of(inspection, holder), (int64_t)*count) > most) {
			most = MIN(gain_of(inspection, holder), (int64_t)*count);
			best = holder;
		}
	}
	return best;
}

static void name_owners(struct inspection *inspection, struct finding *finding, uint32_t handles)
{
	const struct holder_tree *tree = &inspection->history->tree;
	uint32_t top = handles, subject = handles;
	while (tree->holders[top].depth > 1 &&
	       2 * gain_of(inspection, tree->holders[top].parent) >= gain_of(inspection, handles)) {
		top = tree->holders[top].parent;
		if (!tree->holders[top].inside &&
		    holder_type_of(tree, top)->rank >= holder_type_of(tree, subject)->rank)
			subject = top;
	}
	inspection_add_holder(inspection, finding, holder_owner_of(tree, top), subject);
	finding->type = holder_type_of(tree, subject)->name;
	finding->is_users_type = holder_type_of(tree, subject)->rank == RANK_USER;
	finding->title = inspection_text(inspection, "%s keeps filling with %s objects, whose files are open",
					 finding->name, finding->type);
	finding->advice = "Dispose each when its work is done, also after an error, and then let go of it.";
}

static void blame_finalizers(struct finding *finding)
{
	finding->title = "Files are dropped without Dispose, and stay open until their finalizers run";
	finding->advice = "Dispose each FileStream, StreamReader and StreamWriter, best with `using`. The GC runs when "
			  "memory is short, not when descriptors are.";
	FINDING_SET_NEXT(finding, "heap", "--dead");
}

static void explain_growth(struct inspection *inspection, struct finding *finding)
{
	struct count_series held = counting_get_note(inspection, NOTE_HELD);
	struct count_series abandoned = counting_get_note(inspection, NOTE_ABANDONED);
	uint64_t gain = finding->counted.now - finding->counted.before;
	bool are_owned = 2 * (series_gain(&held) + series_gain(&abandoned)) >= gain;
	uint32_t handles =
		are_owned && series_gain(&held) >= series_gain(&abandoned) ? find_handles(inspection) : HOLDER_NONE;
	if (handles != HOLDER_NONE) {
		name_owners(inspection, finding, handles);
	} else if (are_owned) {
		blame_finalizers(finding);
	} else {
		finding->title =
			"The process has more and more open descriptors that no FileStream or SafeFileHandle owns";
		finding->advice =
			"Native code or a P/Invoke opens them. Close each on every path, best from a SafeHandle.";
	}
}

static struct error *inspect(struct inspection *inspection)
{
	if (!counting_can_compare(inspection, NEED_RESOURCES))
		return NULL;
	AUTO(string_pool_deinit) struct string_pool names = { 0 };
	AUTO(family_vec_deinit) struct family_vec families = { 0 };
	list_families(inspection, &names, &families);
	struct count_series all = counting_get_note(inspection, NOTE_ALL);
	struct count_series abandoned = counting_get_note(inspection, NOTE_ABANDONED);
	// Files in use elsewhere can hide the growth of one folder in the total.
	if (!series_grows(inspection, &all) && families.count && families.items[0].grows)
		all = counting_get(inspection, families.items[0].name);
	if (series_grows(inspection, &all)) {
		struct finding *finding = counting_report(inspection, KIND, "descriptors", &all);
		explain_growth(inspection, finding);
		add_targets(inspection, finding, &families);
	} else if (series_keeps_refilling(&abandoned)) {
		struct finding *finding = inspection_report(inspection, KIND, CLASS_CAUSE, 0);
		blame_finalizers(finding);
		counting_add_peak(inspection, finding, &abandoned);
	}
	return NULL;
}

static void conclude(struct inspection *inspection)
{
	static const char *const openers[] = { "System.IO.FileStream..ctor", "System.IO.File.Open",
					       "System.IO.File.Create", NULL };
	struct finding *finding = inspection_find(inspection, KIND);
	if (!finding || (!finding->holders.count && !*finding->next))
		return;
	AUTO(drop_memory) char *constructor = xasprintf("%s..ctor", finding->type ?: "");
	if (finding->is_users_type)
		finding->stack = counting_guess_stack(inspection, (const char *[]){ constructor, NULL }, NULL);
	if (finding->stack == STACK_NONE)
		finding->stack = counting_guess_stack(inspection, openers, NULL);
	finding->stack_is_guessed = finding->stack != STACK_NONE;
	finding->objects = "file objects";
}

const struct inspector descriptors_inspector = {
	.subject = "open files",
	.needs = NEED_VALUES | NEED_RESOURCES,
	.measure = measure,
	.inspect = inspect,
	.conclude = conclude,
};

/** The readings of a recording stand in for snapshots that are too few. */
static void conclude_from_readings(struct inspection *inspection)
{
	if (!inspection->sites || inspection->history->count >= TREND_LEAST_SAMPLES)
		return;
	struct checkpoints chosen = site_history_choose(inspection->sites, LEVEL_DESCRIPTORS);
	if (chosen.count < TREND_LEAST_SAMPLES)
		return;
	int64_t times[TREND_MOST_SAMPLES];
	struct count_series series = { .count = chosen.count };
	for (unsigned i = 0; i < chosen.count; i++) {
		const uint64_t *levels = chosen.at[i]->levels;
		times[i] = chosen.at[i]->time;
		series.counts[i] = levels[LEVEL_DESCRIPTORS] - MIN(levels[LEVEL_SOCKETS], levels[LEVEL_DESCRIPTORS]);
	}
	// Each assembly that is loaded takes up to three.
	const uint64_t *first = chosen.at[0]->levels, *last = chosen.at[chosen.count - 1]->levels;
	uint64_t assemblies = last[LEVEL_ASSEMBLIES] - MIN(first[LEVEL_ASSEMBLIES], last[LEVEL_ASSEMBLIES]);
	if (!trend_count_keeps_rising(times, series.counts, series.count) || counting_promote(inspection, KIND) ||
	    inspection->history->count > 1 || series_gain(&series) / 4 <= assemblies)
		return;
	struct finding *finding = counting_report(inspection, KIND, "descriptors", &series);
	finding->window = times[chosen.count - 1] - times[0];
	finding->title = "The process has more and more open descriptors";
	finding->advice = "Close each file or pipe when its work is done, also after an error.";
}

const struct inspector descriptor_readings_inspector = { .subject = "descriptors", .conclude = conclude_from_readings };
