// Memory from malloc that dead objects own. The GC sees only the small objects, so it is in no hurry to finalize them.
//
// A snapshot shows the dead objects that were not disposed, and where they point. It does not show the sizes of their
// blocks: those come from the stacks of malloc, or else from the distances between the pointers.
#include "analysis/findings/significance.h"
#include "analysis/findings/site_finding.h"
#include "analysis/stack_vote.h"
#include "base/bitset.h"
#include "model/values.h"

#define KIND "undisposed-native"
#define PARTS "parts"
#define LEAST_POINTERS 32
#define MOST_POINTERS (1 << 16)
#define NEIGHBOURS 256 // an object and its parts are allocated together
#define MOST_WRAPPERS 4

/** The undisposed objects of one type. */
struct owners {
	uint64_t dead, live;
	uint64_t bytes; // an estimate for the dead ones, or 0
	uint32_t example;
	struct u64_vec pointers; // of the dead ones
};
DEFINE_VEC(owners_vec, struct owners);

static void all_owners_deinit(struct owners_vec *all)
{
	VEC_FOR_EACH (owners, all)
		u64_vec_deinit(&owners->pointers);
	owners_vec_deinit(all);
}

/** Whether @node may own a block. Unless the snapshot is redacted, it then gives the pointer. */
static bool find_block(const struct snapshot *snapshot, uint32_t node, uint64_t *pointer)
{
	VEC_FOR_EACH (field, &snapshot_type_of(snapshot, node)->fields) {
		if (snapshot->redacted && field->kind == VALUE_POINTER)
			return true;
		if ((field->kind != VALUE_POINTER && field->kind != VALUE_I64 && field->kind != VALUE_U64) ||
		    !values_read_field(snapshot, node, field, 0, pointer))
			continue;
		const struct memory_region *region = VEC_FLOOR(&snapshot->memory.regions, *pointer);
		if (region && *pointer < region->end && ledger_row_of(region->use) == LEDGER_MALLOC_IN_USE)
			return true;
	}
	return false;
}

/** Other blocks may lie between theirs, so a low distance stands for all. That errs on the small side. */
static uint64_t estimate_block_size(struct u64_vec *pointers)
{
	if (pointers->count < LEAST_POINTERS)
		return 0;
	u64_vec_sort(pointers, compare_leading_u64);
	pointers->count--;
	for (size_t i = 0; i < pointers->count; i++)
		pointers->items[i] = pointers->items[i + 1] - pointers->items[i];
	u64_vec_sort(pointers, compare_leading_u64);
	return pointers->items[pointers->count / 10];
}

static void list_owners(const struct inspection *inspection, struct owners_vec *all)
{
	const struct snapshot *snapshot = inspection->snapshot;
	AUTO(map_deinit) struct map by_type = { 0 };
	VEC_FOR_EACH (node, &snapshot->unsuppressed) {
		uint64_t pointer = 0;
		if (!find_block(snapshot, *node, &pointer))
			continue;
		uint32_t *index = map_entry(&by_type, snapshot->graph.type[*node]);
		if (*index == MAP_ABSENT) {
			*index = (uint32_t)all->count;
			owners_vec_push(all, (struct owners){ 0 });
		}
		struct owners *owners = &all->items[*index];
		if (bitset_has(inspection->heap->spanning.live, *node)) {
			owners->live++;
			continue;
		}
		owners->dead++;
		owners->example = *node;
		if (pointer && owners->pointers.count < MOST_POINTERS)
			u64_vec_push(&owners->pointers, pointer);
	}
	VEC_FOR_EACH (owners, all) {
		uint64_t size = estimate_block_size(&owners->pointers);
		owners->bytes =
			size ? MIN(size, inspection->ledger->rows[LEDGER_MALLOC_IN_USE] / owners->dead) * owners->dead
			     : 0;
	}
}

static uint32_t find_wrapper(const struct snapshot *snapshot, uint32_t part)
{
	const struct graph *graph = &snapshot->graph;
	uint32_t end = (uint32_t)MIN((uint64_t)part + NEIGHBOURS, graph->node_count);
	for (uint32_t node = part - MIN(part, NEIGHBOURS); node < end; node++) {
		const struct type *type = snapshot_type_of(snapshot, node);
		if (node == part || type->shape != SHAPE_OBJECT ||
		    strcmp(type->assembly, snapshot_type_of(snapshot, part)->assembly) != 0)
			continue;
		FOR_EACH_EDGE (edge, graph, node)
			if (graph->edge_target[edge] == part)
				return node;
	}
	return NODE_NONE;
}

/** The user knows a DeflateStream, and not the handle inside its Deflater. Lists all, and gives @finding the outermost.
 */
static void name_types(struct inspection *inspection, uint32_t node, struct finding *finding)
{
	const struct snapshot *snapshot = inspection->snapshot;
	for (unsigned row = 0; node != NODE_NONE && row <= MOST_WRAPPERS; row++) {
		const struct type *type = snapshot_type_of(snapshot, node);
		const char *name = inspection_text(inspection, "%s", type->name);
		// A part may refer back to its wrapper.
		VEC_FOR_EACH (part, &finding->figures)
			if (part->text == name)
				return;
		finding_add_row_text(finding, PARTS, row, "type", name);
		finding->type = name;
		finding->is_users_type = !(type->flags & TYPE_FRAMEWORK);
		node = finding->is_users_type ? NODE_NONE : find_wrapper(snapshot, node);
	}
}

static struct error *measure(struct inspection *inspection, uint64_t notes[INSPECTOR_NOTES])
{
	AUTO(all_owners_deinit) struct owners_vec all = { 0 };
	list_owners(inspection, &all);
	VEC_FOR_EACH (owners, &all)
		notes[0] = MAX(notes[0], owners->bytes);
	return NULL;
}

/** Each type with more dead than live objects gets a finding for now, which conclude() completes or withdraws. */
static struct error *inspect(struct inspection *inspection)
{
	AUTO(all_owners_deinit) struct owners_vec all = { 0 };
	list_owners(inspection, &all);
	VEC_FOR_EACH (owners, &all) {
		if (owners->dead <= owners->live)
			continue;
		struct finding *finding = inspection_report(inspection, KIND, CLASS_CAUSE, owners->bytes);
		name_types(inspection, owners->example, finding);
		finding->account = ACCOUNT_MALLOC;
		// Without a name, these are not shown.
		finding->counted = (struct counted){ .before = owners->live, .now = owners->live + owners->dead };
	}
	return NULL;
}

static uint64_t dead_count(const struct finding *finding)
{
	return finding->counted.now - finding->counted.before;
}

/** Other methods of the user's may leak by themselves. The framework's may allocate for their object later on. */
static bool allocates_for(const struct profile *stacks, uint32_t stack, const struct finding *owners)
{
	VEC_FOR_EACH (part, &owners->figures) {
		if (!part->list)
			continue;
		AUTO(drop_memory) char *prefix = xasprintf("%s.%s", part->text, owners->is_users_type ? ".ctor" : "");
		if (stack_has_function(stacks, stack, (const char *[]){ prefix, NULL }))
			return true;
	}
	return false;
}

/** Takes the bytes and the stack of the sites that allocate for its objects. */
static void add_sites(struct inspection *inspection, struct finding *finding)
{
	const struct activity *activity = inspection->activity;
	const struct site_state_vec *states = &inspection->sites->latest.sites;
	AUTO(stack_vote_deinit) struct stack_vote vote = { .profile = activity->stacks };
	int64_t held = 0;
	for (uint32_t i = 0; i < states->count; i++) {
		const struct site *site = &activity->sites.items[i];
		if (site->account != ACCOUNT_MALLOC || states->items[i].held <= 0 ||
		    !allocates_for(activity->stacks, site->stack, finding))
			continue;
		held += states->items[i].held;
		stack_vote_add(&vote, site->stack, 0, states->items[i].held);
	}
	double dead_share = (double)dead_count(finding) / (double)finding->counted.now;
	uint64_t resident = inspection_now(inspection)->rows[LEDGER_MALLOC_IN_USE];
	finding->bytes = MAX(finding->bytes, MIN((uint64_t)((double)held * dead_share), resident));
	finding->stack = inspection_copy_stack(inspection, activity->stacks, stack_vote_winner(&vote));
}

/** Whether @grower has no more blocks than there are @owners, and blocks of their size, as when a P/Invoke returns
 * them. */
static bool looks_like_theirs(const struct finding *grower, const struct finding *owners)
{
	const struct tally *held = &grower->trend.held[grower->trend.count - 1];
	uint64_t size = held->bytes / MAX(held->count, 1), their_size = owners->bytes / dead_count(owners);
	return 3 * held->count <= 4 * owners->counted.now && 3 * size <= 4 * their_size && 3 * their_size <= 4 * size;
}

/** Takes over the growth of the stacks that allocate their blocks. Tells whether any is only likely to be theirs. */
static bool absorb_growers(struct inspection *inspection, struct finding_vec *growers, bool only_leaks,
			   struct finding *finding)
{
	bool is_inferred = false;
	for (size_t i = growers->count; i-- > 0;) {
		struct finding *grower = &growers->items[i];
		if (!finding_is(grower, "native-leak") || grower->account != ACCOUNT_MALLOC)
			continue;
		bool is_certain = allocates_for(inspection->diagnosis->stacks, grower->stack, finding);
		// Blocks that are only partly written are doubted, since a free may escape the hooks. Owners dispel
		// that.
		bool is_borne_out = grower->doubt && is_certain && dead_count(finding) >= LEAST_POINTERS &&
				    note_keeps_growing(&grower->trend);
		bool leaks = is_borne_out || (!grower->is_undecided && growers == &inspection->diagnosis->findings);
		if ((only_leaks && !leaks) ||
		    (!is_certain && (finding->stack != STACK_NONE || !looks_like_theirs(grower, finding))))
			continue;
		is_inferred |= !is_certain;
		finding->stack = is_certain ? finding->stack : grower->stack;
		if (leaks) {

			finding->sample_interval = grower->sample_interval;
			for (unsigned at = 0; at < finding->trend.count; at++)
				tally_add(&grower->trend.held[at], &finding->trend.held[at]);
			finding_make_leak(finding, &grower->trend);
		}
		finding_vec_drop(growers, grower);
	}
	return is_inferred;
}

static void describe(struct inspection *inspection, struct finding *finding, bool is_inferred)
{
	const struct profile *stacks = inspection->diagnosis->stacks;
	uint32_t caller = stack_from_own(stacks, finding->stack);
	while (caller != STACK_NONE && (allocates_for(stacks, caller, finding) ||
					frame_is_in_library(&profile_innermost(stacks, caller)->place)))
		caller = stack_from_own(stacks, stacks->stacks.items[caller].caller);
	const char *maker = caller == STACK_NONE
				    ? ""
				    : inspection_text(inspection, " from %s",
						      describe_frame(&inspection->diagnosis->strings, stacks, caller));
	const char *amount = finding->class == CLASS_LEAK
				     ? "more and more"
				     : inspection_text(inspection, "about %s of", text_bytes(finding->bytes).text);
	finding->name = inspection_text(inspection, "undisposed %s objects", finding->type);
	finding->title = inspection_text(inspection, "Undisposed %s objects%s %shold %s native memory", finding->type,
					 maker, is_inferred || finding->stack == STACK_NONE ? "probably " : "", amount);
	finding->advice = "Dispose each one when it is done with, as by `using`.";
	if (finding->class != CLASS_LEAK)
		add_share_as_evidence(inspection, finding);
	uint64_t resident = inspection_now(inspection)->rows[LEDGER_MALLOC_IN_USE];
	if (finding_bytes(finding) > resident + resident / 4)
		inspection_add_evidence(inspection, finding,
					"Their blocks are only partly written: %s from malloc is resident.",
					text_bytes(resident).text);
	inspection_add_evidence(inspection, finding,
				"%s of them are dead, and await a GC and their finalizer. The GC does not see their "
				"blocks, so it is in no hurry.",
				text_count(dead_count(finding)).text);
	finding_add_text(finding, "owner_type", finding->type);
	finding_add_integer(finding, "dead_objects", (int64_t)dead_count(finding));
	FINDING_SET_NEXT(finding, "heap", "--dead");
}

/** False if it does not matter. */
static bool complete(struct inspection *inspection, struct finding *finding)
{
	struct diagnosis *diagnosis = inspection->diagnosis;
	struct trend trend = trend_of_note(inspection);
	bool has_trend = trend.count && trend.held[trend.count - 1].bytes == finding->bytes;
	if (inspection->activity)
		add_sites(inspection, finding);
	bool matters = memory_matters(inspection, finding->bytes);
	bool is_inferred = absorb_growers(inspection, &diagnosis->findings, !matters, finding);
	is_inferred |=
		absorb_growers(inspection, &diagnosis->other_growth, !matters && finding->class != CLASS_LEAK, finding);
	if (!matters && finding->class != CLASS_LEAK)
		return false;
	if (finding->class != CLASS_LEAK && has_trend && note_keeps_growing(&trend))
		finding_make_leak(finding, &trend);
	describe(inspection, finding, is_inferred);
	return true;
}

static void conclude(struct inspection *inspection)
{
	struct finding_vec *observations = &inspection->diagnosis->observations;
	for (size_t i = observations->count; i-- > 0;)
		if (finding_is(&observations->items[i], KIND) && !complete(inspection, &observations->items[i]))
			finding_vec_drop(observations, &observations->items[i]);
}

const struct inspector undisposed_native_inspector = { "native memory of dead objects",
						       NEED_VALUES | NEED_LEDGER | NEED_FINALIZERS, .measure = measure,
						       .inspect = inspect, .conclude = conclude };
