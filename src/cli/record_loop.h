// Drives a recorder from its start to its end: the file, the snapshots that are due or asked for, the lines on standard
// error and the live summary. record_attached() and record_launch.h are the two ways to run it.
#pragma once

#include "cli/record_file.h"
#include "cli/record_options.h"
#include "cli/record_screen.h"

/** How long a caller sleeps between steps. */
#define RECORD_STEP (50 * MILLISECOND)

/** For whoever started a recorder, which may be another process. */
struct record_progress {
	_Atomic bool has_file;  // that is readable
	_Atomic bool has_begun; // and has been announced
	_Atomic unsigned snapshots_begun, snapshots_ended;
	char failure[512]; // of the last snapshot that ended, or ""
};

/** A zeroed loop holds nothing. */
struct record_loop {
	const struct record_plan *plan;
	struct record_file *file;
	struct tally *tally;
	struct recorder_options options;  // the plan's, and what the file adds
	struct recorder *recorder;        // the caller makes it, with tally_sink()
	struct record_progress *progress; // the caller may point it at its own
	struct recorder_status status;    // as of the last step
	struct string_pool warnings;      // all that were printed
	struct error *failure;            // what ended the recording early
	size_t snapshots_taken;

	// Private:
	struct triggers triggers;
	int64_t counted_from; // the duration
	int64_t bare_until;   // the time of the last tick without a runtime
	pid_t announced;
	bool is_snapshot_asked;
};

/** From now on SIGUSR1 is noted. The second tells whether one has come since it was last asked. */
void record_catch_snapshot_signal(void);
bool record_take_snapshot_signal(void);

/** Opens the output, so that a mistake there costs the target nothing. From now on SIGUSR1 asks for a snapshot. */
MUST_USE struct error *record_loop_init(struct record_loop *loop, const struct record_plan *plan);
void record_loop_deinit(struct record_loop *loop);

/** It is taken in a later step, once the process has its runtime. */
void record_loop_ask_snapshot(struct record_loop *loop);

/** Does what is due, and tells whether the recording can go on. @hint is for the live summary. */
bool record_loop_step(struct record_loop *loop, const char *hint);

/** Whether the plan's duration has passed: since the recording began, or in waiting for that, a minute too. */
bool record_loop_is_overdue(const struct record_loop *loop);

/** Ends the recording. @exit_code is as for recorder_finish(). Returns what ended it early. */
MUST_USE struct error *record_loop_finish(struct record_loop *loop, int exit_code);

/** Records @process until it ends, the duration has passed, or q or a signal of stop.h says so. */
MUST_USE struct error *record_attached(struct record_loop *loop, struct process *process, bool with_keys);
