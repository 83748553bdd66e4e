// One process of a watch, from the start of its recording to the end.
//
// The recorder is a child process. It offers itself to the OOM killer as any heapwhy does, while the watch, which needs
// next to no memory, stays to see what becomes of the target and adds that to the file. A snapshot or a crash of one
// recorder also holds up no other.
#pragma once

#include "cli/record_loop.h"
#include "cli/watch_totals.h"
#include "model/fate.h"
#include "process/child.h"
#include "process/oom_witness.h"

struct watch_shift {
	struct process *process;
	char *path;
	bool is_visit; // it records nothing but one snapshot
	bool is_stopping;
	// For totals_read(), while it is recording:
	struct totals_turn *turn;
	int totals;

	// Once it is over:
	bool has_recording;
	struct fate fate;
	struct error *failure; // or NULL

	// Private:
	struct child recorder;
	struct shift_report *report;
	struct oom_witness *witness;
	int64_t next_look, orphaned_at;
	unsigned snapshots_awaited, snapshots_told;
};

/** Takes over @process and @path. A failure shows as a shift that is over. */
NEVER_NULL struct watch_shift *watch_shift_begin(const struct record_plan *plan, struct process *process, char *path);
/** The same for one snapshot, with nothing loaded into the process. */
NEVER_NULL struct watch_shift *watch_shift_visit(const struct record_plan *plan, struct process *process, char *path);
/** Accepts NULL. */
void watch_shift_destroy(struct watch_shift *shift);

/** Call it often, until it tells that the shift is over. It does not wait for the recorder. */
bool watch_shift_step(struct watch_shift *shift);

/** What its recorder reports meanwhile. */
NEVER_NULL const struct record_progress *watch_shift_progress(const struct watch_shift *shift);

/** Whether its recorder has begun, and neither ended nor been told to. */
bool watch_shift_is_recording(const struct watch_shift *shift);

void watch_shift_ask_snapshot(struct watch_shift *shift);
/** Whether a snapshot has begun since the last asking, and whether one is under way. */
bool watch_shift_has_answered(const struct watch_shift *shift);
bool watch_shift_is_in_snapshot(const struct watch_shift *shift);
/** Whether one has been stored since the last call. */
bool watch_shift_take_snapshot_news(struct watch_shift *shift);

void watch_shift_stop(struct watch_shift *shift);
