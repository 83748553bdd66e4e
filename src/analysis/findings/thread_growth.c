// More and more threads, told apart by the code that they run. The pool's are left out: it adds threads by itself.
#include "analysis/findings/counting.h"
#include "analysis/findings/site_finding.h"
#include "analysis/stack_vote.h"

#define KIND "threads"

enum {
	NOTE_ALL,
	NOTE_COUNTED, // of the managed ones
};

static const char managed_advice[] =
	"Each thread keeps a stack and its variables until it ends. Signal these to end when their work is done, or "
	"use tasks in place of threads.";
static const char native_advice[] =
	"Each thread keeps a stack until it ends and is joined. Find the call that starts these, and close or dispose "
	"what it returns.";

static const struct frame *frames_of(const struct snapshot_threads *threads, const struct managed_thread *thread)
{
	return &threads->frames.items[thread->first_frame];
}

/** The outermost frame of the user's, or else the outermost that says anything. NULL if the thread is not counted. */
static const struct frame *find_purpose(const struct snapshot_threads *threads, const struct managed_thread *thread)
{
	const struct frame *purpose = NULL;
	for (uint32_t i = thread->frame_count; i-- > 0 && !(thread->flags & THREAD_POOL_WORKER);) {
		const struct frame *frame = &frames_of(threads, thread)[i];
		if (known_frame_is_pool_worker(frame))
			return NULL;
		if (known_frame_is_users(frame))
			return frame;
		if (!purpose && !known_frame_is_plumbing(frame))
			purpose = frame;
	}
	return purpose;
}

static char *name_native(const struct native_thread_group *group)
{
	return xasprintf("%s+%llx", group->start.assembly, (unsigned long long)group->offset);
}

static struct error *measure(struct inspection *inspection, uint64_t notes[INSPECTOR_NOTES])
{
	const struct snapshot *snapshot = inspection->snapshot;
	notes[NOTE_ALL] = snapshot->threads.threads.count;
	VEC_FOR_EACH (thread, &snapshot->threads.threads) {
		const struct frame *purpose = find_purpose(&snapshot->threads, thread);
		if (purpose)
			counting_add(inspection, purpose->function, 1);
		notes[NOTE_COUNTED] += purpose != NULL;
	}
	VEC_FOR_EACH (group, &snapshot->memory.resources.native_threads) {
		AUTO(drop_memory) char *name = name_native(group);
		counting_add(inspection, name, group->count);
		notes[NOTE_ALL] += group->count;
	}
	return NULL;
}

/** Their share of the growth of all stacks. */
static int64_t stack_growth(const struct inspection *inspection, const struct count_series *series)
{
	const struct moment *first = inspection->history->moments, *last = &first[series->count - 1];
	struct count_series all = counting_get_note(inspection, NOTE_ALL);
	if (!first->rows[LEDGER_STACKS] || last->rows[LEDGER_STACKS] < first->rows[LEDGER_STACKS])
		return 0;
	double share = (double)series_gain(series) / (double)MAX(series_gain(&all), series_gain(series));
	return (int64_t)(share * (double)(last->rows[LEDGER_STACKS] - first->rows[LEDGER_STACKS]));
}

static struct finding *report(struct inspection *inspection, const struct count_series *series, const char *function)
{
	struct finding *finding = counting_report(inspection, KIND, "threads", series);
	finding->name = inspection_text(inspection, "%s", function);
	finding->native_growth = stack_growth(inspection, series);
	finding->bytes = (uint64_t)finding->native_growth;
	FINDING_SET_NEXT(finding, "threads");
	return finding;
}

static void report_managed(struct inspection *inspection, const struct count_series *series,
			   const struct managed_thread *thread)
{
	const struct snapshot_threads *threads = &inspection->snapshot->threads;
	const struct frame *purpose = find_purpose(threads, thread);
	struct finding *finding = report(inspection, series, purpose->function);
	uint32_t place = inspection_make_stack(inspection, purpose, 1);
	finding->stack = inspection_make_stack(inspection, frames_of(threads, thread), thread->frame_count);
	finding->stack_heading = "One of them is at:";
	finding->title =
		inspection_text(inspection, "More and more threads run %s",
				describe_frame(&inspection->diagnosis->strings, inspection->diagnosis->stacks, place));
	finding->advice =
		purpose->in_framework && !strstr(purpose->function, "System.Threading.")
			? "Each thread keeps a stack until it ends. Look for objects of that library that are "
			  "made anew each time and never disposed."
			: managed_advice;
}

static void inspect_managed(struct inspection *inspection)
{
	const struct snapshot_threads *threads = &inspection->snapshot->threads;
	AUTO(map_deinit) struct map seen = { 0 };
	const struct managed_thread *of_most = NULL;
	uint64_t most = 0;
	bool has_reported = false;
	VEC_FOR_EACH (thread, &threads->threads) {
		const struct frame *purpose = find_purpose(threads, thread);
		if (!purpose || !map_add(&seen, (uintptr_t)purpose->function))
			continue;
		struct count_series series = counting_get(inspection, purpose->function);
		if (series_gain(&series) > most) {
			most = series_gain(&series);
			of_most = thread;
		}
		if (series_grows(inspection, &series)) {
			report_managed(inspection, &series, thread);
			has_reported = true;
		}
	}
	// Frames vanish as the JIT optimises, which splits one leak among several names.
	struct count_series all = counting_get_note(inspection, NOTE_COUNTED);
	if (!has_reported && of_most && series_grows(inspection, &all))
		report_managed(inspection, &all, of_most);
}

static void inspect_native(struct inspection *inspection)
{
	VEC_FOR_EACH (group, &inspection->snapshot->memory.resources.native_threads) {
		AUTO(drop_memory) char *name = name_native(group);
		struct count_series series = counting_get(inspection, name);
		if (group->start.in_framework || !series_grows(inspection, &series))
			continue;
		struct finding *finding = report(inspection, &series, name);
		finding->advice = native_advice;
		finding->title = "More and more threads run native code";
		FINDING_SET_NEXT(finding, "memory");
		if (!*group->start.assembly)
			continue;
		struct frame start = group->start;
		start.function = *start.function ? start.function : FRAME_UNRESOLVED;
		finding->stack = inspection_make_stack(inspection, &start, 1);
		finding->stack_heading = "They began in:";
		finding->title = inspection_text(
			inspection, "More and more native threads run %s",
			describe_frame(&inspection->diagnosis->strings, inspection->diagnosis->stacks, finding->stack));
	}
}

static struct error *inspect(struct inspection *inspection)
{
	if (counting_can_compare(inspection, NEED_THREADS))
		inspect_managed(inspection);
	if (counting_can_compare(inspection, NEED_RESOURCES))
		inspect_native(inspection);
	return NULL;
}

static bool stack_enters(const struct profile *profile, uint32_t stack, const char *assembly)
{
	for (uint32_t own = stack_from_own(profile, stack); stack != own; stack = profile->stacks.items[stack].caller)
		if (strcmp(profile_innermost(profile, stack)->place.assembly, assembly) == 0)
			return true;
	return false;
}

/** Starting a thread allocates too little to be sampled often, but the rest of what its library does may be. */
static void name_caller(struct inspection *inspection, struct finding *finding)
{
	const struct profile *shown = inspection->diagnosis->stacks;
	const struct site_history *sites = inspection->sites;
	uint32_t purpose = finding->stack;
	while (purpose != STACK_NONE && strcmp(profile_innermost(shown, purpose)->place.function, finding->name) != 0)
		purpose = shown->stacks.items[purpose].caller;
	const char *assembly = purpose == STACK_NONE ? NULL : profile_innermost(shown, purpose)->place.assembly;
	// Nearly every line calls the core library.
	if (!sites || !assembly || strcmp(assembly, "System.Private.CoreLib") == 0)
		return;
	const struct profile *profile = inspection->activity->stacks;
	AUTO(stack_vote_deinit) struct stack_vote vote = { .profile = profile };
	for (uint32_t index = 0; index < sites->latest.sites.count; index++) {
		uint32_t stack = inspection->activity->sites.items[index].stack;
		if (stack_enters(profile, stack, assembly))
			stack_vote_add(&vote, stack, 0, site_allocated_lately(sites, index));
	}
	uint32_t caller = stack_from_own(profile, stack_vote_winner(&vote));
	if (caller != STACK_NONE)
		inspection_add_evidence(inspection, finding, "That library is called from %s.",
					describe_frame(&inspection->diagnosis->strings, profile, caller));
}

/** A method that ends in a call has no frame of its own, so the code that starts threads may be all there is to name.
 */
static void name_starter(struct inspection *inspection)
{
	static const char *const starters[] = { "System.Threading.Thread..ctor", "System.Threading.Thread.Start",
						"System.Threading.Thread.UnsafeStart",
						"System.Threading.Thread.Initialize", NULL };
	struct diagnosis *diagnosis = inspection->diagnosis;
	VEC_FOR_EACH (finding, &diagnosis->observations) {
		if (!finding_is(finding, KIND) || finding->stack == STACK_NONE ||
		    !profile_innermost(diagnosis->stacks, finding->stack)->place.in_framework ||
		    stack_from_own(diagnosis->stacks, finding->stack) != STACK_NONE)
			continue;
		uint32_t starter = stack_from_own(diagnosis->stacks, counting_guess_stack(inspection, starters, NULL));
		if (starter != STACK_NONE)
			inspection_add_evidence(inspection, finding,
						"The likeliest source is %s, which starts threads.",
						describe_frame(&diagnosis->strings, diagnosis->stacks, starter));
		else
			name_caller(inspection, finding);
	}
}

/** The readings of a recording stand in for snapshots that are too few. */
static void add_readings(struct inspection *inspection)
{
	const struct site_history *sites = inspection->sites;
	struct counted counted = { .what = "threads" };
	if (!sites || inspection->history->count >= TREND_LEAST_SAMPLES ||
	    !site_history_keeps_rising(sites, LEVEL_THREADS, &counted.before, &counted.now) ||
	    counting_promote(inspection, KIND))
		return;
	// The pool's threads are among them, which two snapshots would have told apart.
	bool has_runtime = *inspection->activity->process.runtime;
	if (has_runtime && (inspection->history->count > 1 || counted.now - counted.before < TREND_MANY_ITEMS))
		return;
	struct finding *finding = inspection_report(inspection, KIND, CLASS_LEAK, 0);
	finding->counted = counted;
	finding->window = sites->latest.time - sites->stored->time;
	finding->title = "The process has more and more threads";
	finding->advice = has_runtime ? "Either threads are started and never end, or the pool's are blocked. It takes "
					"snapshots to show what they run."
				      : native_advice;
}

static void conclude(struct inspection *inspection)
{
	name_starter(inspection);
	add_readings(inspection);
}

const struct inspector thread_growth_inspector = {
	.subject = "growing threads",
	.measure = measure,
	.inspect = inspect,
	.conclude = conclude,
};
