// Findings that do not begin with a growing holder. An inspector is a file in this folder and a line in inspectors.h.
//
// `why` lets go of each snapshot before it takes the next, and has the activity only at the end. So an inspector has up
// to three steps: it measures every snapshot, inspects the latest while that is loaded, and concludes once all is in.
// What it reported of one snapshot is forgotten at the next. Text from the target's data, such as a string's contents
// or an exception's message, may be used only under `shows_values`.
#pragma once

#include "analysis/diagnosis.h"
#include "analysis/site_history.h"
#include "analysis/waits/wait_graph.h"
#include "base/short_text.h"

/** An inspector that lacks one of these is not run, and the answer says so. */
enum need {
	NEED_SNAPSHOT = 1 << 0,
	NEED_VALUES = 1 << 1, // field names, fields and dead objects, which a .gcdump lacks
	NEED_THREADS = 1 << 2,
	NEED_LEDGER = 1 << 3,      // which a core lacks
	NEED_ACTIVITY = 1 << 4,    // readings and GCs
	NEED_ALLOCATIONS = 1 << 5, // managed allocation stacks
	NEED_NATIVE = 1 << 6,      // those of malloc
	NEED_CONTENTS = 1 << 7,    // all values, which --redact blanks
	NEED_FINALIZERS = 1 << 8,  // which of them are suppressed
	NEED_RESOURCES = 1 << 9,   // descriptors and native threads
};

struct inspection {
	struct history *history;     // its moments and holder tree. It may have no snapshots
	struct diagnosis *diagnosis; // its `findings` are those of holders, and when concluding those of stacks too
	bool shows_values;

	// While measuring and inspecting, and else NULL.
	const struct snapshot *snapshot;
	const struct assigned_heap *heap;
	const struct census *census;
	const struct ledger *ledger; // NULL if the snapshot has no memory map

	// While concluding, if there was a recorder; and else NULL.
	const struct activity *activity;
	const struct site_history *sites;

	// Private:
	unsigned inspector;
	struct wait_graph waits;
	bool has_waits;
};

struct inspector {
	const char *subject; // what it looks for: "fragmentation"
	unsigned needs;
	bool is_costly; // it inspects only the last snapshot of a watch, and none if the watch is cut short

	// Each may be NULL.
	struct error *(*measure)(struct inspection *inspection, uint64_t notes[INSPECTOR_NOTES]);
	struct error *(*inspect)(struct inspection *inspection);
	void (*conclude)(struct inspection *inspection);
};

#define DECLARE_INSPECTOR(name) extern const struct inspector name##_inspector;
FOR_EACH_INSPECTOR(DECLARE_INSPECTOR)

/** What the running inspector measured of snapshot @index of the history. */
const uint64_t *inspection_notes(const struct inspection *inspection, unsigned index);

/** The snapshot's wait graph, which is built once for all inspectors. */
MUST_USE struct error *inspection_waits(struct inspection *inspection, const struct wait_graph **ret);

/** Adds a finding, whose title (without a full stop) and advice the caller sets. It moves when the next is added. */
NEVER_NULL struct finding *inspection_report(struct inspection *inspection, const char *kind, enum finding_class class,
					     uint64_t bytes);

/** The first finding of @kind so far, whoever made it; or NULL. */
struct finding *inspection_find(const struct inspection *inspection, const char *kind);

/** Withdraws a finding of the diagnosis, which another explains better. Those after it move. */
void inspection_drop(struct inspection *inspection, struct finding *finding);

/** Text that lasts as long as the findings, which that of a snapshot or an activity does not. */
PRINTF_LIKE(2) const char *inspection_text(struct inspection *inspection, const char *format, ...);

/** Adds a sentence, with its full stop. */
PRINTF_LIKE(3)
void inspection_add_evidence(struct inspection *inspection, struct finding *finding, const char *format, ...);

/** Gives @finding the name of @holder, and the path to @subject, which is that holder or one below it. */
void inspection_add_holder(struct inspection *inspection, struct finding *finding, uint32_t holder, uint32_t subject);

/** These give a stack for a finding: one of @from, or @count @frames, innermost first. */
uint32_t inspection_copy_stack(struct inspection *inspection, const struct profile *from, uint32_t stack);
uint32_t inspection_make_stack(struct inspection *inspection, const struct frame *frames, size_t count);

static inline void finding_add_integer(struct finding *finding, const char *key, int64_t value)
{
	figure_vec_push(&finding->figures, (struct figure){ .key = key, .kind = FIGURE_INTEGER, .integer = value });
}

static inline void finding_add_real(struct finding *finding, const char *key, double value)
{
	figure_vec_push(&finding->figures, (struct figure){ .key = key, .kind = FIGURE_REAL, .real = value });
}

static inline void finding_add_truth(struct finding *finding, const char *key, bool value)
{
	figure_vec_push(&finding->figures, (struct figure){ .key = key, .kind = FIGURE_TRUTH, .integer = value });
}

/** @text must last: see inspection_text(). */
static inline void finding_add_text(struct finding *finding, const char *key, const char *text)
{
	figure_vec_push(&finding->figures, (struct figure){ .key = key, .kind = FIGURE_TEXT, .text = text });
}

/** These two set @key in object @row of the array @list. */
static inline void finding_add_row_integer(struct finding *finding, const char *list, unsigned row, const char *key,
					   int64_t value)
{
	figure_vec_push(&finding->figures, (struct figure){ key, list, row, FIGURE_INTEGER, .integer = value });
}

static inline void finding_add_row_text(struct finding *finding, const char *list, unsigned row, const char *key,
					const char *text)
{
	figure_vec_push(&finding->figures, (struct figure){ key, list, row, FIGURE_TEXT, .text = text });
}

// For the diagnosis.
MUST_USE struct error *inspection_measure(struct inspection *inspection);
MUST_USE struct error *inspection_inspect(struct inspection *inspection, bool is_last);
void inspection_conclude(struct inspection *inspection);
void inspection_deinit(struct inspection *inspection);
