// The process ended for lack of memory. This says when and at which limit, and points at what had taken that memory:
// another finding if one explains enough of it, or else the line whose allocations were live at the end.
#include "analysis/findings/inspection.h"
#include "analysis/findings/site_finding.h"
#include "analysis/stack_vote.h"

#define LEAST_FRACTION 8 // of the memory at the end, for something to be named as its cause

static uint64_t size_of(const struct finding *finding)
{
	return finding_bytes(finding) + (uint64_t)MAX(finding->native_growth, 0);
}

/** A leak goes before a larger holder that may always have been there, and growth that is in doubt comes last. */
static const struct finding *find_culprit(const struct diagnosis *diagnosis, const struct fate *fate, uint64_t least)
{
	const struct finding_vec *lists[] = { &diagnosis->findings, &diagnosis->observations,
					      &diagnosis->other_growth };
	const struct finding *best = NULL;
	int best_rank = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
		VEC_FOR_EACH (finding, lists[i]) {
			if (finding->class == CLASS_WASTE || finding->harm == HARM_KILLED || size_of(finding) < least ||
			    (fate->kind != FATE_OOM_KILLED && finding->account != ACCOUNT_MANAGED))
				continue;
			int rank = lists[i] == &diagnosis->other_growth ? finding->holders.count > 0
									: 1 + (finding->class == CLASS_LEAK);
			if (best && (COMPARE(rank, best_rank) ?: COMPARE(size_of(finding), size_of(best))) <= 0)
				continue;
			best = finding;
			best_rank = rank;
		}
	}
	return best;
}

/** What the sites of one line held in the last tick. */
struct line_total {
	uint64_t bytes, of_heaviest;
	uint32_t heaviest; // a site
};
DEFINE_VEC(line_total_vec, struct line_total);

/** Mappings are left out, since the GC's and malloc's own hold the same bytes again. */
static struct line_total find_heaviest_line(const struct inspection *inspection, const struct fate *fate)
{
	const struct activity *activity = inspection->activity;
	const struct checkpoint *last = &inspection->sites->latest;
	AUTO(line_total_vec_deinit) struct line_total_vec totals = { 0 };
	AUTO(map_deinit) struct map ids = { 0 };
	struct line_total best = { 0 };
	for (uint32_t index = 0; index < last->sites.count; index++) {
		const struct site *site = &activity->sites.items[index];
		int64_t held = checkpoint_state(last, index).held;
		if (held <= 0 || site->account == ACCOUNT_MMAP || !activity->accounts[site->account].has_lifetimes ||
		    (fate->kind != FATE_OOM_KILLED && site->account != ACCOUNT_MANAGED) ||
		    stack_has_function(activity->stacks, site->stack, (const char *[]){ FRAME_UNTRACKED, NULL }))
			continue;
		uint32_t line = stack_own_line(activity->stacks, site->stack);
		uint32_t *id = map_entry(&ids, line == FRAME_NONE ? (uint64_t)site->stack << 32 | FRAME_NONE : line);
		if (*id >= totals.count) { // absent
			*id = (uint32_t)totals.count;
			line_total_vec_push(&totals, (struct line_total){ 0 });
		}
		struct line_total *total = &totals.items[*id];
		total->bytes += (uint64_t)held;
		if ((uint64_t)held > total->of_heaviest)
			*total = (struct line_total){ total->bytes, (uint64_t)held, index };
		best = total->bytes > best.bytes ? *total : best;
	}
	return best;
}

static const char *line_of(struct inspection *inspection, uint32_t stack)
{
	return describe_own_frame(&inspection->diagnosis->strings, inspection->diagnosis->stacks, stack);
}

static void suggest_stacks(struct finding *finding)
{
	FINDING_SET_NEXT(finding, "stacks", "--kind", account_name(finding->account));
}

/** So that the first finding has the field and the line, for a script that reads no other. */
static void copy_place(struct finding *finding, const struct finding *culprit)
{
	finding->repeats_another = true;
	finding->name = culprit->name;
	finding->type = culprit->type;
	finding->is_users_type = culprit->is_users_type;
	finding->account = culprit->account;
	finding->stack = culprit->stack;
	finding->stack_is_guessed = culprit->stack_is_guessed;
	finding->stack_heading = culprit->stack_heading;
	memcpy(finding->next, culprit->next, sizeof(finding->next));
	if (!*finding->next && !culprit->holders.count)
		suggest_stacks(finding);
	VEC_FOR_EACH (holder, &culprit->holders) {
		struct path *copy = &named_path_vec_push(&finding->holders, *holder)->path;
		copy->steps = (struct path_step_vec){ 0 };
		VEC_FOR_EACH (step, &holder->path.steps)
			path_step_vec_push(&copy->steps, *step);
	}
}

static void blame_finding(struct inspection *inspection, struct finding *finding, const struct finding *culprit)
{
	const char *size = inspection_text(inspection, "%s%s", culprit->sample_interval ? "about " : "",
					   text_bytes(size_of(culprit)).text);
	if (!culprit->holders.count)
		inspection_add_evidence(inspection, finding, "Why: %s. That took %s.", culprit->title, size);
	else if (culprit->stack == STACK_NONE || culprit->stack_heading || !culprit->objects)
		inspection_add_evidence(inspection, finding, "Why: %s held %s.", culprit->name, size);
	else
		inspection_add_evidence(inspection, finding, "Why: %s held %s of %s, %sallocated by %s.", culprit->name,
					size, culprit->objects, culprit->stack_is_guessed ? "probably " : "",
					line_of(inspection, culprit->stack));
	finding_add_text(finding, "explained_by", culprit->kind);
	copy_place(finding, culprit);
	finding->advice = "A higher limit helps only if the program needs that much.";
}

static void blame_line(struct inspection *inspection, struct finding *finding, const struct line_total *line)
{
	const struct site *site = &inspection->activity->sites.items[line->heaviest];
	finding->account = site->account;
	finding->stack = inspection_copy_stack(inspection, inspection->activity->stacks, site->stack);
	inspection_add_evidence(inspection, finding, "Why: %s had allocated about %s of %s that was not freed.",
				line_of(inspection, finding->stack), text_bytes(line->bytes).text,
				*site->type ? site->type : "native memory");
	finding->advice = "Find what keeps that memory, or do the work in smaller pieces.";
	suggest_stacks(finding);
}

/** Tells whether something else in the container was larger than the process. */
static bool blame_container(struct inspection *inspection, struct finding *finding, const struct fate_readings *last)
{
	const struct {
		uint64_t bytes;
		const char *what;
	} parts[] = { { last->others, "other processes" },
		      { last->tmpfs, "files on a tmpfs" },
		      { last->kernel, "the kernel's own memory" },
		      { last->sockets, "socket buffers" } };
	size_t largest = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
		largest = parts[i].bytes > parts[largest].bytes ? i : largest;
	if (parts[largest].bytes <= last->anonymous)
		return false;
	inspection_add_evidence(inspection, finding,
				"Why: %s took %s of the container, which is more than the process did.",
				parts[largest].what, text_bytes(parts[largest].bytes).text);
	finding->advice = "The limit is for the whole container. Shrink that part, or allow for it.";
	FINDING_SET_NEXT(finding, "memory");
	return true;
}

/** The last snapshot may be long before the end, and show only what was large then. */
static bool is_outdated(struct inspection *inspection, const struct finding *culprit, const struct line_total *line)
{
	if (culprit->class == CLASS_LEAK || line->bytes <= 2 * size_of(culprit))
		return false;
	const struct activity *activity = inspection->activity;
	uint32_t stack =
		inspection_copy_stack(inspection, activity->stacks, activity->sites.items[line->heaviest].stack);
	return culprit->stack == STACK_NONE ||
	       strcmp(line_of(inspection, culprit->stack), line_of(inspection, stack)) != 0;
}

static void explain(struct inspection *inspection, struct finding *finding, const struct fate *fate)
{
	if (fate->kind == FATE_OOM_KILLED && blame_container(inspection, finding, &fate->last))
		return;
	uint64_t least = MAX(finding->bytes, fate->limit) / LEAST_FRACTION;
	const struct finding *culprit = find_culprit(inspection->diagnosis, fate, least);
	struct line_total line = find_heaviest_line(inspection, fate);
	if (culprit && !is_outdated(inspection, culprit, &line)) {
		blame_finding(inspection, finding, culprit);
	} else if (line.bytes && line.bytes >= least) {
		blame_line(inspection, finding, &line);
	} else {
		inspection_add_evidence(inspection, finding,
					"The recording does not show what took that memory. It may have been taken "
					"before the recording began, or in its last second.");
		finding->advice = "Record the process from its start, with `heapwhy watch --snapshot-at 85%`.";
		FINDING_SET_NEXT(finding, "timeline");
		return;
	}
	// What ends in a kill has not levelled off, whatever it did before.
	if (inspection->diagnosis->verdict == VERDICT_NO_LEAK && (!culprit || culprit->class != CLASS_CAUSE))
		inspection->diagnosis->verdict = VERDICT_UNKNOWN;
	if (!inspection->history->count && finding->account == ACCOUNT_MANAGED)
		inspection_add_evidence(
			inspection, finding,
			"It takes a snapshot to name the field that holds it: record with --snapshot-at 85%%.");
}

static void describe_last_readings(struct inspection *inspection, struct finding *finding, const struct fate *fate)
{
	const struct fate_readings *last = &fate->last;
	struct short_text time = text_duration(fate->time), resident = text_bytes(last->resident);
	if (*fate->doubt)
		inspection_add_evidence(inspection, finding, "That is not certain: %s.", fate->doubt);
	if (fate->kind != FATE_OOM_KILLED)
		inspection_add_evidence(inspection, finding,
					"That was %s into the recording. Its heap was about %s by then.", time.text,
					text_bytes(fate->heap).text);
	else if (last->container)
		inspection_add_evidence(
			inspection, finding,
			"That was %s into the recording. It was last read at %s resident, and its container at %s.",
			time.text, resident.text, text_bytes(last->container).text);
	else
		inspection_add_evidence(inspection, finding,
					"That was %s into the recording. It was last read at %s resident.", time.text,
					resident.text);
}

/** A collection that doubles needs three times its size, and the runtime dies before it has told of that. */
static void consider_crash(struct inspection *inspection, const struct fate *fate)
{
	const struct process_identity *process = &inspection->activity->process;
	uint64_t limit = fate->last.heap_limit;
	if (!fate_is_crash(fate) || !limit || fate->heap < limit / 3)
		return;
	struct finding *finding = inspection_report(inspection, "crash", CLASS_CAUSE, fate->heap);
	AUTO(drop_memory) char *phrase = fate_describe(fate);
	finding->harm = HARM_KILLED;
	finding->title = inspection_text(inspection, "%s (pid %u) %s, as on an unhandled exception", process->name,
					 process->pid, phrase);
	finding_add_integer(finding, "limit", (int64_t)limit);
	inspection_add_evidence(inspection, finding, "Its heap was about %s, and the GC's hard limit is %s.",
				text_bytes(fate->heap).text, text_bytes(limit).text);
	finding->advice = "Read its last output. \"Out of memory.\" means that one large array did not fit, as when a "
			  "collection doubles.";
	FINDING_SET_NEXT(finding, "stacks");
}

static void conclude(struct inspection *inspection)
{
	if (!inspection->activity)
		return;
	const struct process_identity *process = &inspection->activity->process;
	struct fate fate = fate_of(&inspection->sites->fate, inspection->activity);
	if (!fate_is_out_of_memory(&fate)) {
		consider_crash(inspection, &fate);
		return;
	}
	uint64_t bytes = fate.kind == FATE_HEAP_EXHAUSTED ? fate.limit : MAX(fate.last.container, fate.last.resident);
	struct finding *finding = inspection_report(inspection, fate_kind_name(fate.kind), CLASS_CAUSE, bytes);
	AUTO(drop_memory) char *phrase = fate_describe(&fate);
	finding->harm = HARM_KILLED;
	finding->title = inspection_text(inspection, "%s (pid %u) %s", process->name, process->pid, phrase);
	finding_add_text(finding, "certainty", *fate.doubt ? "probable" : "certain");
	finding_add_real(finding, "seconds", (double)fate.time / SECOND);
	finding_add_real(finding, "time", (double)fate.wall_time / SECOND);
	if (fate.limit)
		finding_add_integer(finding, "limit", (int64_t)fate.limit);
	describe_last_readings(inspection, finding, &fate);
	explain(inspection, finding, &fate);
}

// It needs nothing, since a source without a recording has no end that could go unreported.
const struct inspector out_of_memory_inspector = { .subject = "an OOM kill", .conclude = conclude };
