#include "analysis/findings/inspection.h"

#include <stdarg.h>

#include "analysis/allocations.h"
#include "analysis/holder_names.h"

#define LIST_INSPECTOR(name) &name##_inspector,
static const struct inspector *const inspectors[] = { FOR_EACH_INSPECTOR(LIST_INSPECTOR) NULL };

#define NEEDS_OF_SNAPSHOT \
	(NEED_SNAPSHOT | NEED_VALUES | NEED_THREADS | NEED_LEDGER | NEED_CONTENTS | NEED_FINALIZERS | NEED_RESOURCES)

static unsigned what_snapshot_has(const struct inspection *inspection)
{
	const struct snapshot *snapshot = inspection->snapshot;
	unsigned parts = PART_SLOTS | PART_VALUES | PART_ADDRESSES;
	bool has_values = !snapshot->bare && (snapshot->graph.parts & parts) == parts;
	return NEED_SNAPSHOT | (has_values ? NEED_VALUES : 0) | (snapshot->threads.known ? NEED_THREADS : 0) |
	       (inspection->ledger ? NEED_LEDGER : 0) | (snapshot->redacted ? 0 : NEED_CONTENTS) |
	       (snapshot->knows_unsuppressed ? NEED_FINALIZERS : 0) |
	       (snapshot->memory.resources.known ? NEED_RESOURCES : 0);
}

static unsigned what_activity_has(const struct activity *activity)
{
	if (!activity)
		return 0;
	return NEED_ACTIVITY | (activity->accounts[ACCOUNT_MANAGED].recorded ? NEED_ALLOCATIONS : 0) |
	       (activity->accounts[ACCOUNT_MALLOC].recorded ? NEED_NATIVE : 0);
}

static struct moment *last_moment(const struct inspection *inspection)
{
	return &inspection->history->moments[inspection->history->count - 1];
}

static bool suits_snapshot(const struct inspection *inspection, const struct inspector *inspector)
{
	return !(inspector->needs & NEEDS_OF_SNAPSHOT & ~last_moment(inspection)->has);
}

struct error *inspection_measure(struct inspection *inspection)
{
	last_moment(inspection)->has = what_snapshot_has(inspection);
	for (unsigned i = 0; inspectors[i]; i++) {
		inspection->inspector = i;
		if (inspectors[i]->measure && suits_snapshot(inspection, inspectors[i]))
			TRY(inspectors[i]->measure(inspection, last_moment(inspection)->notes[i]));
	}
	return NULL;
}

struct error *inspection_inspect(struct inspection *inspection, bool is_last)
{
	inspection->diagnosis->has_costly = is_last;
	for (unsigned i = 0; inspectors[i]; i++) {
		inspection->inspector = i;
		if (inspectors[i]->inspect && suits_snapshot(inspection, inspectors[i]) &&
		    (is_last || !inspectors[i]->is_costly))
			TRY(inspectors[i]->inspect(inspection));
	}
	return NULL;
}

static const char *describe_lack(unsigned lacking)
{
	static const char *const needs[] = {
		"a snapshot",
		"a snapshot with fields",
		"a snapshot with threads",
		"a snapshot of a live process",
		"a recording",
		"allocation stacks",
		"the stacks of malloc",
		"a snapshot without --redact",
		"a snapshot by a newer heapwhy",
		"a snapshot of a live process",
	};
	return needs[__builtin_ctz(lacking)];
}

void inspection_conclude(struct inspection *inspection)
{
	bool has_snapshot = inspection->history->count;
	unsigned has = what_activity_has(inspection->activity) | (has_snapshot ? last_moment(inspection)->has : 0);
	for (unsigned i = 0; inspectors[i]; i++) {
		const struct inspector *inspector = inspectors[i];
		unsigned needs = inspector->needs | (inspector->needs & NEEDS_OF_SNAPSHOT ? NEED_SNAPSHOT : 0);
		const char *lack = needs & ~has ? describe_lack(needs & ~has) : NULL;
		if (!lack && inspector->is_costly && has_snapshot && !inspection->diagnosis->has_costly)
			lack = "a watch that is not cut short";
		inspection->inspector = i;
		if (lack)
			unavailable_vec_push(&inspection->diagnosis->unavailable,
					     (struct unavailable){ inspector->subject, lack });
		else if (inspector->conclude)
			inspector->conclude(inspection);
	}
}

void inspection_deinit(struct inspection *inspection)
{
	if (inspection->has_waits)
		wait_graph_deinit(&inspection->waits);
}

const uint64_t *inspection_notes(const struct inspection *inspection, unsigned index)
{
	return inspection->history->moments[index].notes[inspection->inspector];
}

struct error *inspection_waits(struct inspection *inspection, const struct wait_graph **ret)
{
	*ret = &inspection->waits;
	if (inspection->has_waits)
		return NULL;
	inspection->has_waits = true;
	return wait_graph_init(&inspection->waits, inspection->snapshot, inspection->heap->spanning.live);
}

struct finding *inspection_report(struct inspection *inspection, const char *kind, enum finding_class class,
				  uint64_t bytes)
{
	struct finding finding = { .kind = kind, .class = class, .bytes = bytes, .stack = STACK_NONE };
	return finding_vec_push(&inspection->diagnosis->observations, finding);
}

struct finding *inspection_find(const struct inspection *inspection, const char *kind)
{
	VEC_FOR_EACH (finding, &inspection->diagnosis->observations)
		if (finding_is(finding, kind))
			return finding;
	VEC_FOR_EACH (finding, &inspection->diagnosis->findings)
		if (finding_is(finding, kind))
			return finding;
	return NULL;
}

void inspection_drop(struct inspection *inspection, struct finding *finding)
{
	struct diagnosis *diagnosis = inspection->diagnosis;
	struct finding_vec *lists[] = { &diagnosis->observations, &diagnosis->findings, &diagnosis->other_growth };
	for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
		VEC_FOR_EACH (item, lists[i]) {
			if (item == finding) {
				finding_vec_drop(lists[i], item);
				return;
			}
		}
	}
}

const char *inspection_text(struct inspection *inspection, const char *format, ...)
{
	AUTO(drop_memory) char *text = FORMATTED(format);
	return string_pool_add(&inspection->diagnosis->strings, text);
}

void inspection_add_evidence(struct inspection *inspection, struct finding *finding, const char *format, ...)
{
	AUTO(drop_memory) char *text = FORMATTED(format);
	text_vec_push(&finding->evidence, string_pool_add(&inspection->diagnosis->strings, text));
}

void inspection_add_holder(struct inspection *inspection, struct finding *finding, uint32_t holder, uint32_t subject)
{
	const struct history *history = inspection->history;
	const struct census *census = &history->samples[history->count - 1].census;
	AUTO(buffer_deinit) struct buffer name = { 0 };
	holder_append_name(&history->tree, holder, &name);
	struct named_path named = { inspection_text(inspection, "%s", buffer_text(&name)),
				    path_to_holder(&history->tree, subject), holder };
	if (subject < census->holder_count) {
		named.path.count = (int64_t)census->own[subject].count;
		named.path.bytes = (int64_t)census->own[subject].bytes;
	}
	named_path_vec_push(&finding->holders, named);
	finding->name = finding->holders.items[0].holder;
}

uint32_t inspection_copy_stack(struct inspection *inspection, const struct profile *from, uint32_t stack)
{
	AUTO(stack_copier_deinit)
	struct stack_copier copier = { .from = from, .to = diagnosis_stacks(inspection->diagnosis) };
	return stack_copier_copy(&copier, stack);
}

uint32_t inspection_make_stack(struct inspection *inspection, const struct frame *frames, size_t count)
{
	struct profile *stacks = diagnosis_stacks(inspection->diagnosis);
	uint32_t stack = STACK_NONE;
	while (count--)
		stack = profile_add_stack(stacks, stack, profile_add_frame(stacks, &frames[count], ""));
	return stack;
}
