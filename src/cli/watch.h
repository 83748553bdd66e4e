// Keeps processes under watch until it is told to stop: named targets through their restarts, or the whole machine's.
//
// A named target always has a recorder. The machine's processes, the fleet, each have a meter, which costs next to
// nothing, and take turns with a few recorders. With a listener, named targets have meters too, for the metrics.
#pragma once

#include "capture/fleet/meter.h"
#include "capture/fleet/scout.h"
#include "capture/lineage.h"
#include "cli/watch_ledger.h"
#include "cli/watch_shift.h"
#include "cli/watch_store.h"
#include "server/listener.h"

/** Why a process of the fleet should have a recorder. A later one takes the recorder of an earlier. */
enum claim {
	CLAIM_NONE,
	CLAIM_LINGERING, // it had one of the others not long ago
	CLAIM_ALONE,
	CLAIM_ALL,
	CLAIM_GROWING,
	CLAIM_ASKED,
};

/** What a process has as one of the fleet. */
struct member {
	bool has_asked, was_too_full;
	enum claim claim;
	int64_t claimed_at, grew_at; // or 0
	double seconds_left;         // until its limit, when it last grew
	struct triggers triggers;
	bool is_snapshot_asked;
	int64_t snapshot_awaited_until;
	char *visit_path; // of its last snapshot, if that has a file to itself; or NULL
};

struct watched {
	struct lineage lineage;
	struct watch_shift *shift; // NULL while it has no recorder
	char *name;                // of its last process, or NULL
	bool was_recorded, is_announced;
	pid_t failed; // a process that could not be recorded
	int64_t retry_at;

	// Of its present process:
	struct meter *meter;     // or NULL
	struct text_vec labels;  // keys and values in turn, which say which process it is
	struct string_pool text; // of those
	struct fate fate;        // as a recorder saw it
	uint64_t snapshot_count;
	char *unread_path; // of a snapshot whose ledger is still to be worked out, or NULL
	struct ledger_sheet ledger;
	struct member member;
};
DEFINE_VEC(watched_vec, struct watched);

/** A recording that is complete. */
struct watch_result {
	char *path, *name;
	pid_t pid;
	struct fate fate;
};
DEFINE_VEC(watch_result_vec, struct watch_result);

/** How the processes of one name have ended. */
struct end_count {
	char *name;
	uint64_t counts[FATE_HEAP_EXHAUSTED + 1]; // by fate_kind
	int64_t used_at;
};
DEFINE_VEC(end_count_vec, struct end_count);

struct watch_meters {
	struct tap_guard guard;
	int alarms; // an epoll descriptor, readable when a process has ended
	int64_t next_glance, next_reading;
	struct end_count_vec ends;
	struct ledger_job ledger;
	pid_t ledger_of;
};
#define WATCH_METERS_NONE ((struct watch_meters){ TAP_GUARD_NONE, .alarms = -1 })

/** The caller sets the first part, and `meters` to WATCH_METERS_NONE. */
struct watch {
	struct record_plan plan; // of each recording, but for the duration, which is that of them all
	struct watch_store store;
	bool with_keys;
	int64_t interval; // between two readings of a meter
	bool is_fleet, records_all;
	size_t most_recorders;     // of a fleet
	struct listener *listener; // or NULL
	const char *token;         // that scrapers must send, or NULL

	struct watched_vec targets;
	struct watch_result_vec results; // those whose files are still there, the oldest first
	struct string_pool failures;     // the first of those that left a process unrecorded for a while
	int64_t next_search;
	bool has_warned_of_hidden;
	struct watch_meters meters;
	struct scout scout;
	size_t followed_count; // of all processes that have had a meter
};

/** @argument is a TARGET, which need not be there yet unless it is a pid. It must outlive the watch. */
void watch_add(struct watch *watch, const char *argument);

/** Fails if an argument is ambiguous, or if it has only one target and cannot record that. */
MUST_USE struct error *watch_run(struct watch *watch);

void watch_deinit(struct watch *watch);

// For the other parts of the watch.

/** Warns of @failure, which is freed, and keeps it for the summary. */
void watch_note_failure(struct watch *watch, struct error *failure);

void watch_warn_of_hidden(struct watch *watch, size_t count);

/** The recording of @process at *@path, which may change, is complete. If @fate has a kind, it tells of that end. */
void watch_keep_recording(struct watch *watch, const struct process *process, char **path, const struct fate *fate);
