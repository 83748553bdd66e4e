#include "analysis/activity_diagnosis.h"

#include "analysis/findings/site_finding.h"
#include "analysis/stack_vote.h"

struct joining {
	struct diagnosis *diagnosis;
	struct site_evidence evidence;
	unsigned snapshot_count;
	const struct moment *first; // of the snapshots, if there are any
	struct finding_vec leaks;
	struct finding_vec unproved; // the findings of snapshots that gave no verdict
	bool has_assemblies;
};

static void drop_those_of_assemblies(struct finding_vec *findings, const struct profile *stacks)
{
	for (size_t i = findings->count; i-- > 0;)
		if (finding_is_of_assemblies(&findings->items[i], stacks))
			finding_vec_drop(findings, &findings->items[i]);
}

static void add_assemblies(struct joining *joining)
{
	struct finding found;
	joining->has_assemblies = find_dynamic_assemblies(&joining->evidence, &found);
	if (!joining->has_assemblies)
		return;
	VEC_FOR_EACH (leak, &joining->leaks) {
		if (strcmp(leak->kind, "load-contexts") != 0)
			continue;
		leak->counted = found.counted;
		leak->native_growth = MAX(trend_growth(&found.trend), 0);
		return;
	}
	drop_those_of_assemblies(&joining->leaks, joining->diagnosis->stacks);
	drop_those_of_assemblies(&joining->diagnosis->other_growth, joining->diagnosis->stacks);
	finding_vec_push(&joining->leaks, found);
}

/** Snapshots that are too few for a verdict may still name the holder of what the ticks have proved. */
static void promote(struct joining *joining, struct finding *unproved)
{
	finding_vec_push(&joining->leaks, finding_vec_take(&joining->unproved, unproved))->is_undecided = false;
}

static bool is_from_constructor(const struct profile *stacks, const struct finding *found, const struct finding *owner)
{
	AUTO(drop_memory) char *constructor = xasprintf("%s..ctor", owner->type);
	return stack_has_function(stacks, found->stack, (const char *[]){ constructor, NULL });
}

/** Whether the memory of @found is allocated for the objects of @owner, as by their constructor. */
static bool belongs_to(const struct profile *stacks, const struct finding *found, const struct finding *owner)
{
	if (owner->account != ACCOUNT_MANAGED || !owner->type)
		return false;
	if (is_from_constructor(stacks, found, owner))
		return true;
	if (owner->stack_is_guessed)
		return false;
	uint32_t line = stack_own_line(stacks, owner->stack);
	if (line != FRAME_NONE && line == stack_own_line(stacks, found->stack))
		return true;
	if (!found->type)
		return false;
	AUTO(drop_memory) char *own_constructor = xasprintf("%s..ctor", found->type);
	return stack_has_function(stacks, owner->stack, (const char *[]){ own_constructor, NULL });
}

static struct finding *find_owner(const struct joining *joining, const struct finding_vec *findings,
				  const struct finding *found)
{
	VEC_FOR_EACH (owner, findings)
		if (belongs_to(joining->diagnosis->stacks, found, owner))
			return owner;
	return NULL;
}

/** Large arrays can fill a container without a GC. But a late snapshot would have found garbage dead. */
static bool is_shown_alive(const struct joining *joining, const struct finding *holder, const struct trend *trend)
{
	int64_t time = joining->first->taken_at - joining->evidence.activity->started_at, growth = trend_growth(trend);
	return time >= trend->times[trend->count * 2 / 3] && (int64_t)finding_bytes(holder) >= growth / 2 &&
	       (int64_t)joining->first->dead_bytes <= growth / 8;
}

/** One snapshot shows who holds the objects, and two show that they are alive and more than before. */
static bool name_holder(struct joining *joining, const struct site_grower *grower, struct finding *found)
{
	struct finding *holder = find_owner(joining, &joining->unproved, found);
	if (!holder || grower->verdict == SITE_UNDECIDED)
		return false;
	if (joining->snapshot_count > 1) {
		promote(joining, holder);
		return true;
	}
	if (grower->verdict != SITE_LEAKS && !is_shown_alive(joining, holder, &found->trend))
		return false;
	holder->kind = "growing-holder";
	holder->title = string_pool_format(joining->evidence.strings, "%s keeps filling with %s", holder->name,
					   holder->objects);
	holder->advice = ADVICE_FOR_USERS_HOLDER;
	holder->trend = found->trend;
	holder->window = found->window;
	holder->sample_interval = found->sample_interval;
	promote(joining, holder);
	return true;
}

static void add_grower(struct joining *joining, const struct site_grower *grower)
{
	struct finding found = explain_site_grower(&joining->evidence, grower);
	if (joining->has_assemblies &&
	    (grower->is_runtimes || finding_is_of_assemblies(&found, joining->diagnosis->stacks)))
		return;
	struct finding *owner = find_owner(joining, &joining->leaks, &found);
	if (owner && found.account != ACCOUNT_MANAGED && grower->verdict != SITE_NOT_RESIDENT) {
		// They may only share a line, as when the JIT has inlined two methods into it.
		if (!owner->native_growth && !is_from_constructor(joining->diagnosis->stacks, &found, owner))
			text_vec_push(&owner->evidence,
				      string_pool_format(&joining->diagnosis->strings, "%s.", found.title));
		owner->native_growth += trend_growth(&found.trend);
	} else if (owner && found.account == ACCOUNT_MANAGED) {
		for (unsigned i = 0; owner->sample_interval && i < found.trend.count; i++)
			tally_add(&owner->trend.held[i], &found.trend.held[i]);
	} else if (found.account != ACCOUNT_MANAGED || !name_holder(joining, grower, &found)) {
		// Where snapshots show no growth, it is garbage.
		if (grower->verdict != SITE_MAY_BE_GARBAGE || joining->snapshot_count < 2)
			finding_vec_push(found.is_undecided ? &joining->diagnosis->other_growth : &joining->leaks,
					 found);
	}
}

static void add_growers(struct joining *joining)
{
	AUTO(site_grower_vec_deinit) struct site_grower_vec growers = { 0 };
	const struct activity *activity = joining->evidence.activity;
	site_growers_find(joining->evidence.history, activity, joining->snapshot_count < TREND_LEAST_SAMPLES, &growers);
	// Objects come first, since native memory may be theirs.
	for (int are_objects = true; are_objects >= false; are_objects--)
		VEC_FOR_EACH (grower, &growers)
			if ((activity->sites.items[grower->site].account == ACCOUNT_MANAGED) == are_objects)
				add_grower(joining, grower);
}

static void add_sockets(struct joining *joining)
{
	struct finding found;
	if (!find_unowned_sockets(&joining->evidence, &found))
		return;
	uint64_t owned = 0;
	for (size_t i = joining->unproved.count; joining->snapshot_count > 1 && i-- > 0;)
		if (finding_sockets_gained(&joining->unproved.items[i]))
			promote(joining, &joining->unproved.items[i]);
	VEC_FOR_EACH (leak, &joining->leaks)
		owned += finding_sockets_gained(leak);
	// The snapshots have judged these too, and found no leak.
	if (joining->evidence.has_snapshots)
		VEC_FOR_EACH (other, &joining->diagnosis->other_growth)
			owned += finding_sockets_gained(other);
	// The snapshots may span less time than the ticks.
	double share = (double)joining->diagnosis->window / (double)found.window;
	if (owned && 2.0 * (double)owned >= MIN(share, 1) * (double)finding_sockets_gained(&found))
		return;
	struct finding *owner = owned ? NULL : find_owner(joining, &joining->leaks, &found);
	if (owner && !joining->evidence.has_snapshots)
		owner->counted = found.counted;
	else
		finding_vec_push(&joining->leaks, found);
}

static int compare_findings(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;
	return COMPARE(b->is_undecided, a->is_undecided)
		       ?: COMPARE(finding_growth(b), finding_growth(a)) ?: strcmp(a->title, b->title);
}

static void keep_worst(struct finding_vec *findings, size_t top, size_t *omitted)
{
	finding_vec_sort(findings, compare_findings);
	for (; top && findings->count > top; ++*omitted)
		finding_deinit(&findings->items[--findings->count]);
}

static void give_leaks(struct joining *joining)
{
	struct diagnosis *diagnosis = joining->diagnosis;
	VEC_FOR_EACH (finding, &joining->unproved) {
		if (diagnosis->test == GROWTH_SIZE)
			finding_deinit(finding);
		else
			finding_vec_push(&diagnosis->other_growth, *finding);
	}
	finding_vec_deinit(&joining->unproved);
	if (diagnosis->verdict != VERDICT_LEAK) {
		diagnosis->others_omitted += diagnosis->test == GROWTH_SIZE ? 0 : diagnosis->omitted;
		diagnosis->omitted = 0;
	}
	diagnosis->verdict = VERDICT_LEAK;
	diagnosis->test = GROWTH_STEADY;
	diagnosis->findings = joining->leaks;
	VEC_FOR_EACH (leak, &diagnosis->findings)
		leak->class = CLASS_LEAK;
}

static void note_ticks(struct diagnosis *diagnosis, const struct site_history *sites, const struct activity *activity)
{
	struct activity_summary *summary = &diagnosis->activity;
	const struct account_facts *managed = &activity->accounts[ACCOUNT_MANAGED];
	*summary = (struct activity_summary){
		.process = activity->process,
		.duration = sites->end - sites->start,
		.has_trend = site_history_choose(sites, LEVEL_RESIDENT).count >= TREND_LEAST_SAMPLES,
		.has_native = activity->accounts[ACCOUNT_MALLOC].recorded,
		.has_lifetimes = managed->recorded && managed->has_lifetimes,
		.resident_before = sites->stored->levels[LEVEL_RESIDENT],
		.resident_now = sites->latest.levels[LEVEL_RESIDENT],
		.limit = sites->latest.levels[LEVEL_LIMIT],
	};
	summary->process.name = string_pool_add(&diagnosis->strings, activity->process.name);
	summary->process.runtime = string_pool_add(&diagnosis->strings, activity->process.runtime);
	summary->sees_all = *activity->process.runtime ? summary->has_lifetimes : summary->has_native;
}

void diagnosis_add_activity(struct diagnosis *diagnosis, const struct history *history,
			    const struct site_history *sites, const struct activity *activity, size_t top)
{
	note_ticks(diagnosis, sites, activity);
	AUTO(stack_copier_deinit)
	struct stack_copier copier = { .from = activity->stacks, .to = diagnosis_stacks(diagnosis) };
	struct joining joining = {
		.diagnosis = diagnosis,
		.evidence = { sites, activity, history->count >= TREND_LEAST_SAMPLES, &copier, &diagnosis->strings },
		.snapshot_count = history->count,
		.first = history->moments,
	};
	VEC_FOR_EACH (finding, &diagnosis->findings)
		finding_guess_stack(&joining.evidence, finding);
	VEC_FOR_EACH (finding, &diagnosis->other_growth)
		finding_guess_stack(&joining.evidence, finding);
	*(diagnosis->verdict == VERDICT_LEAK ? &joining.leaks : &joining.unproved) = diagnosis->findings;

	add_assemblies(&joining);
	add_growers(&joining);
	add_sockets(&joining);
	if (joining.leaks.count)
		give_leaks(&joining);
	if (!history->count) {
		diagnosis->window = diagnosis->activity.duration;
		if (!joining.leaks.count && diagnosis->activity.has_trend && diagnosis->activity.sees_all &&
		    diagnosis->window >= TREND_LEAST_WINDOW)
			diagnosis->verdict = VERDICT_NO_LEAK;
	}
	if (diagnosis->verdict == VERDICT_LEAK)
		keep_worst(&diagnosis->findings, top, &diagnosis->omitted);
	keep_worst(&diagnosis->other_growth, top, &diagnosis->others_omitted);
}
