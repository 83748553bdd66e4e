#include "analysis/site_growth.h"

#include <math.h>

#include "analysis/stack_vote.h"

#define LEAST_GROWTH (256 * (int64_t)KIB)
#define LEAST_SAMPLES 5       // of a cause that was never seen to free; twice as many of one that was
#define MOST_MISSED_SAMPLES 5 // a leak has none where this many are due less than once in a hundred times
#define RUNTIME_ALLOWANCE (16 * (int64_t)MIB) // as code runs for the first time, the runtime loads its types
#define LEAST_DEVIATIONS 2.5
#define MOST_COMPARED 1024 // causes, each with each
#define SMALLEST_LARGE_OBJECT 85000
// The part of its growth that must be resident. A block of 128 KiB that is never written has one page.
#define RESIDENT_FRACTION_FROM_START 32
#define RESIDENT_FRACTION 2

enum owner {
	OWNER_PROGRAM,
	OWNER_RUNTIME,
	OWNER_NONE, // nothing is known of it, or its memory is counted at other sites too, or it is the JIT's
};

struct cause {
	struct site_state states[TREND_MOST_SAMPLES];
	struct u32_vec sites; // none, once it has been joined to another
	uint32_t site;        // that stands for them
	enum account account;
	enum owner owner;
};
DEFINE_VEC(cause_vec, struct cause);

struct survey {
	const struct site_history *history;
	const struct activity *activity;
	struct checkpoints chosen;
	struct cause_vec causes;
	struct map cause_ids;
	int64_t native[TREND_MOST_SAMPLES]; // resident memory outside the GC heap
};

static void survey_deinit(struct survey *survey)
{
	VEC_FOR_EACH (cause, &survey->causes)
		u32_vec_deinit(&cause->sites);
	cause_vec_deinit(&survey->causes);
	map_deinit(&survey->cause_ids);
}

static bool is_in(const struct frame *frame, const char *library)
{
	return starts_with(frame->assembly, library);
}

/** By the native frames at the inner end of its stack. */
static enum owner owner_of(const struct activity *activity, const struct site *site)
{
	const struct profile *profile = activity->stacks;
	if (site->account == ACCOUNT_MANAGED)
		return stack_has_function(profile, site->stack, (const char *[]){ FRAME_UNTRACKED, NULL })
			       ? OWNER_NONE
			       : OWNER_PROGRAM;
	if (stack_has_function(profile, site->stack, (const char *[]){ FRAME_UNTRACKED, "<files>", "[", NULL }))
		return OWNER_NONE;
	const struct frame *innermost = &profile_innermost(profile, site->stack)->place;
	if (site->account == ACCOUNT_MMAP &&
	    (is_in(innermost, "libjemalloc") || is_in(innermost, "libtcmalloc") || is_in(innermost, "libmimalloc")))
		return OWNER_NONE;
	enum owner owner = OWNER_PROGRAM;
	for (uint32_t at = site->stack; at != STACK_NONE; at = profile->stacks.items[at].caller) {
		const struct frame *frame = &profile_innermost(profile, at)->place;
		if (is_in(frame, "libclrjit") && site->account == ACCOUNT_MALLOC)
			return OWNER_NONE;
		if (is_in(frame, "libcoreclr") || is_in(frame, "libclr"))
			owner = OWNER_RUNTIME;
		else if (!frame_is_in_library(frame) || !frame->in_framework)
			break;
	}
	return owner;
}

/** The user's innermost frame, or its caller in the same library if it only wraps the allocator. */
static uint32_t blame(const struct profile *profile, const struct site *site)
{
	uint32_t own = stack_from_own(profile, site->stack);
	if (own == STACK_NONE)
		return site->stack;
	while (site->account != ACCOUNT_MANAGED) {
		uint32_t caller = stack_from_own(profile, profile->stacks.items[own].caller);
		const struct frame *frame = &profile_innermost(profile, own)->place;
		bool wraps = strcasestr(frame->function, "alloc") && !strchr(frame->function, '.');
		if (!wraps || caller == STACK_NONE ||
		    strcmp(profile_innermost(profile, caller)->place.assembly, frame->assembly) != 0)
			break;
		own = caller;
	}
	return own;
}

static void count_site(const struct survey *survey, struct cause *cause, uint32_t index)
{
	u32_vec_push(&cause->sites, index);
	for (unsigned i = 0; i < survey->chosen.count; i++) {
		struct site_state state = checkpoint_state(survey->chosen.at[i], index);
		cause->states[i].held += state.held;
		cause->states[i].count += state.count;
		cause->states[i].allocated += state.allocated;
		cause->states[i].dirty += state.dirty;
	}
}

static void add_site(struct survey *survey, uint32_t index, enum owner owner)
{
	const struct profile *profile = survey->activity->stacks;
	const struct site *site = &survey->activity->sites.items[index];
	// Stacks that are all the framework's have too little in common to be one cause.
	bool has_own = stack_from_own(profile, site->stack) != STACK_NONE;
	uint32_t place = has_own ? profile->stacks.items[blame(profile, site)].frame : site->stack;
	uint32_t *id = map_entry(&survey->cause_ids, (uint64_t)place << 8 | site->account << 4 | owner << 1 | has_own);
	if (*id == MAP_ABSENT) {
		*id = (uint32_t)survey->causes.count;
		cause_vec_push(&survey->causes, (struct cause){ .account = site->account, .owner = owner });
	}
	count_site(survey, &survey->causes.items[*id], index);
}

/** The GC uses what it commits at once, so that counts as resident until the pages are read again. */
static void leave_out_of_native(struct survey *survey, uint32_t site)
{
	for (unsigned i = 0; i < survey->chosen.count; i++) {
		struct site_state state = checkpoint_state(survey->chosen.at[i], site);
		survey->native[i] -= MAX(state.dirty + state.unread, 0);
	}
}

static void list_causes(struct survey *survey, bool with_managed)
{
	const struct checkpoint *last = survey->chosen.at[survey->chosen.count - 1];
	for (unsigned i = 0; i < survey->chosen.count; i++)
		survey->native[i] =
			(int64_t)MIN(survey->chosen.at[i]->levels[LEVEL_ANONYMOUS], (uint64_t)INT64_MAX / 4);
	for (uint32_t index = 0; index < last->sites.count; index++) {
		const struct site *site = &survey->activity->sites.items[index];
		if (!survey->activity->accounts[site->account].has_lifetimes ||
		    (site->account == ACCOUNT_MANAGED && !with_managed))
			continue;
		enum owner owner = owner_of(survey->activity, site);
		// The GC commits its heap under whichever stack happens to need more.
		if (owner == OWNER_RUNTIME && site->account == ACCOUNT_MMAP)
			leave_out_of_native(survey, index);
		else if (owner != OWNER_NONE)
			add_site(survey, index, owner);
	}
}

static int64_t allocated_in(const struct cause *cause, unsigned from, unsigned to)
{
	return cause->states[to].allocated - cause->states[from].allocated;
}

/** Whether @outer is what @inner looks like once the JIT has inlined the user's innermost methods into a caller. */
static bool is_inlined_form(const struct activity *activity, const struct site *outer, const struct site *inner)
{
	const struct profile *profile = activity->stacks;
	uint32_t line = stack_own_line(profile, outer->stack), own = stack_from_own(profile, inner->stack);
	if (!stack_may_inline_into(profile, own, line) || frame_is_in_library(&profile_innermost(profile, own)->place))
		return false;
	if (outer->account == ACCOUNT_MANAGED)
		return strcmp(outer->type, inner->type) == 0;
	// A call to malloc itself leaves no frame below the user's.
	if (own == inner->stack)
		return stack_from_own(profile, outer->stack) == outer->stack;
	return profile->stacks.items[outer->stack].frame == profile->stacks.items[inner->stack].frame;
}

/** Whether @later took over from @earlier: they allocated in one interval together at most. */
static bool takes_over(const struct cause *later, const struct cause *earlier, unsigned last)
{
	unsigned stop = last;
	while (stop && !allocated_in(earlier, stop - 1, stop))
		stop--;
	return stop && !allocated_in(later, 0, stop - 1) && allocated_in(later, stop - 1, last) > 0;
}

static uint32_t heaviest_site(const struct survey *survey, const struct cause *cause)
{
	const struct checkpoint *first = survey->chosen.at[0], *last = survey->chosen.at[survey->chosen.count - 1];
	uint32_t heaviest = 0;
	int64_t most = INT64_MIN;
	VEC_FOR_EACH (site, &cause->sites) {
		int64_t growth = checkpoint_state(last, *site).held - checkpoint_state(first, *site).held;
		heaviest = growth > most ? *site : heaviest;
		most = MAX(most, growth);
	}
	return heaviest;
}

/** When the JIT inlines a method that leaks, its line seems to level off, and that of its caller to begin. */
static void join_inlined(struct survey *survey)
{
	const struct site *sites = survey->activity->sites.items;
	unsigned last = survey->chosen.count - 1;
	AUTO(u32_vec_deinit) struct u32_vec grown = { 0 };
	VEC_FOR_EACH (cause, &survey->causes) {
		cause->site = heaviest_site(survey, cause);
		if (cause->owner == OWNER_PROGRAM && cause->states[last].held > cause->states[0].held &&
		    grown.count < MOST_COMPARED)
			u32_vec_push(&grown, (uint32_t)(cause - survey->causes.items));
	}
	// Sites are numbered as they first allocate, so each cause comes after the one that it takes over from.
	for (size_t i = 0; i < grown.count; i++) {
		struct cause *inner = &survey->causes.items[grown.items[i]];
		for (size_t j = i + 1; j < grown.count && inner->sites.count; j++) {
			struct cause *outer = &survey->causes.items[grown.items[j]];
			if (!outer->sites.count || outer->account != inner->account ||
			    !takes_over(outer, inner, last) ||
			    !is_inlined_form(survey->activity, &sites[outer->site], &sites[inner->site]))
				continue;
			VEC_FOR_EACH (site, &outer->sites)
				count_site(survey, inner, *site);
			outer->sites.count = 0;
		}
	}
}

static struct trend trend_of(const struct checkpoints *chosen, const struct cause *cause)
{
	// The pages of a mapped file that is being read are no leak, unless there are ever more such files.
	bool is_dirty_only =
		cause->account == ACCOUNT_MMAP && cause->states[chosen->count - 1].count <= cause->states[0].count;
	struct trend trend = { .count = chosen->count };
	for (unsigned i = 0; i < trend.count; i++) {
		uint64_t bytes = (uint64_t)MAX(is_dirty_only ? cause->states[i].dirty : cause->states[i].held, 0);
		uint64_t count = (uint64_t)MAX(cause->states[i].count, 0) / COUNT_ONE;
		trend.times[i] = chosen->at[i]->time;
		trend.held[i] = (struct tally){ .count = count, .bytes = bytes, .used = bytes, .items = count };
	}
	return trend;
}

/** A slow leak gets few samples, and its last intervals may have none by chance. */
static bool only_lacks_samples(const struct trend *trend, uint64_t interval)
{
	unsigned last = trend->count - 1, rise = last;
	while (rise && trend->held[rise].used == trend->held[rise - 1].used)
		rise--;
	int64_t growth = trend_growth(trend), lately = (int64_t)(trend->held[last].used - trend->held[last / 2].used);
	double missed = (double)growth * (double)(trend->times[last] - trend->times[rise]) /
			(double)(trend->times[last] - trend->times[0]);
	return !trend_largest_fall(trend) && trend_count_rises(trend) > 2 && 3 * lately >= growth &&
	       missed < (double)(MOST_MISSED_SAMPLES * interval);
}

/** Which of a cause's blocks are sampled is chance, so what it holds seems to wander if they come and go. */
static bool may_be_turnover(const struct cause *cause, unsigned count, int64_t interval)
{
	const struct site_state *middle = &cause->states[(count - 1) / 2], *last = &cause->states[count - 1];
	int64_t growth = last->held - middle->held, allocated = last->allocated - middle->allocated;
	double replaced = (double)MIN(2 * allocated - growth, middle->held + last->held);
	return interval && allocated > growth &&
	       (double)growth < LEAST_DEVIATIONS * sqrt(fmax(replaced, 0) * (double)interval);
}

/** Whether a good part of what @cause has gained was there before the GC at @time, and is there still. */
static bool has_survived(const struct survey *survey, const struct cause *cause, int64_t time)
{
	const struct checkpoint *before = site_history_before(survey->history, time);
	if (!time || !before)
		return false;
	const struct site_state *first = cause->states, *last = &cause->states[survey->chosen.count - 1];
	int64_t growth = last->held - first->held, allocated_since = last->allocated;
	VEC_FOR_EACH (site, &cause->sites)
		allocated_since -= checkpoint_state(before, *site).allocated;
	return growth - allocated_since >= growth / 4;
}

/** Short of a full GC, small objects pass if they survive the others and hardly any of them die. */
static bool is_alive(const struct survey *survey, const struct cause *cause)
{
	const struct site_state *first = cause->states, *last = &cause->states[survey->chosen.count - 1];
	int64_t growth = last->held - first->held, freed = last->allocated - first->allocated - growth;
	bool are_small = last->held / MAX(last->count / COUNT_ONE, 1) < SMALLEST_LARGE_OBJECT;
	return has_survived(survey, cause, survey->history->gcs.full) ||
	       (are_small && freed <= growth / 8 && has_survived(survey, cause, survey->history->gcs.any));
}

/** The last reading may come after the recorder has given back its own memory in the target, which hides growth. */
static bool is_borne_out(const struct survey *survey, const struct trend *trend, bool from_start)
{
	int64_t fraction = from_start ? RESIDENT_FRACTION_FROM_START : RESIDENT_FRACTION;
	for (unsigned end = trend->count - 2; end < trend->count; end++) {
		int64_t growth = (int64_t)(trend->held[end].used - trend->held[0].used);
		if (2 * growth >= trend_growth(trend) && survey->native[end] - survey->native[0] >= growth / fraction)
			return true;
	}
	return false;
}

/** False if there is nothing to say of it. */
static bool judge(const struct survey *survey, const struct cause *cause, struct site_grower *grower)
{
	const struct account_facts *facts = &survey->activity->accounts[cause->account];
	const struct trend *trend = &grower->trend;
	int64_t growth = trend_growth(trend), interval = (int64_t)MIN(facts->sample_interval, GIB);
	int64_t least = MAX(LEAST_GROWTH, LEAST_SAMPLES * interval * (trend_largest_fall(trend) ? 2 : 1));
	if (growth < (cause->owner == OWNER_RUNTIME ? RUNTIME_ALLOWANCE : least))
		return false;
	enum trend_shape shape = trend_shape_of(trend);
	if (may_be_turnover(cause, trend->count, interval))
		shape = MIN(shape, TREND_UNDECIDED);
	bool leaks = shape >= TREND_STEPS || only_lacks_samples(trend, (uint64_t)interval);
	if (cause->account == ACCOUNT_MANAGED) {
		grower->verdict = !is_alive(survey, cause) ? SITE_MAY_BE_GARBAGE : leaks ? SITE_LEAKS : SITE_UNDECIDED;
		return leaks || (shape == TREND_UNDECIDED && grower->verdict == SITE_UNDECIDED);
	}
	bool is_resident = cause->account == ACCOUNT_MMAP || is_borne_out(survey, trend, facts->from_start);
	grower->verdict = !is_resident ? SITE_NOT_RESIDENT : leaks ? SITE_LEAKS : SITE_UNDECIDED;
	return leaks || (shape == TREND_UNDECIDED && is_resident);
}

static int compare_growers(const void *left, const void *right)
{
	const struct site_grower *a = left, *b = right;
	return COMPARE(trend_growth(&b->trend), trend_growth(&a->trend)) ?: COMPARE(a->site, b->site);
}

void site_growers_find(const struct site_history *history, const struct activity *activity, bool with_managed,
		       struct site_grower_vec *ret)
{
	AUTO(survey_deinit)
	struct survey survey = { history, activity, .chosen = site_history_choose(history, LEVEL_RESIDENT) };
	if (survey.chosen.count < TREND_LEAST_SAMPLES)
		return;
	list_causes(&survey, with_managed);
	join_inlined(&survey);
	VEC_FOR_EACH (cause, &survey.causes) {
		struct site_grower grower = { .is_runtimes = cause->owner == OWNER_RUNTIME,
					      .trend = trend_of(&survey.chosen, cause) };
		if (!cause->sites.count || !judge(&survey, cause, &grower))
			continue;
		grower.site = cause->site;
		grower.cause = blame(activity->stacks, &activity->sites.items[grower.site]);
		site_grower_vec_push(ret, grower);
	}
	site_grower_vec_sort(ret, compare_growers);
}

struct trend site_growth_of_runtime(const struct site_history *history, const struct activity *activity)
{
	struct checkpoints chosen = site_history_choose(history, LEVEL_RESIDENT);
	struct cause all = { .account = ACCOUNT_MALLOC };
	for (uint32_t index = 0; index < history->latest.sites.count; index++) {
		const struct site *site = &activity->sites.items[index];
		if (site->account == ACCOUNT_MALLOC && owner_of(activity, site) == OWNER_RUNTIME)
			for (unsigned i = 0; i < chosen.count; i++)
				all.states[i].held += checkpoint_state(chosen.at[i], index).held;
	}
	return trend_of(&chosen, &all);
}
