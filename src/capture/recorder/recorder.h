// Records a process: its allocations, through the agent or else over EventPipe, and its vital signs.
//
// A thread of the recorder's own makes a tick each second and gives it to the caller's sink. The caller's thread is
// free to wait for keys and to take snapshots. All functions are for that one thread.
#pragma once

#include "capture/options.h"
#include "model/activity.h"
#include "model/block.h"
#include "process/process.h"

struct recorder_options {
	bool exact; // only for a launch
	bool no_native;
	bool track_objects;
	bool holds_exit; // an app with the agent that exits waits a few seconds for one more snapshot
	bool is_frugal;  // it is one of a node's, and shares their budget: see recorded_is_calm()
	struct capture_options capture;
};

struct recorder;

/**
 * Recording has begun when this returns. If the agent was loaded at the process's start, its own options hold.
 * @process and @sink must outlive the recorder.
 */
MUST_USE struct error *recorder_attach(struct process *process, const struct recorder_options *options,
				       struct tick_sink *sink, struct recorder **ret);

/** Whether the agent is in @process and waits for a recorder, as after `heapwhy env`. */
bool recorder_is_awaited_by(const struct process *process);

/**
 * Gets ready for a command that the caller then starts, with recorder_variables() added to its environment, and names
 * with recorder_follow(). Of it and its descendants the app is recorded: see launch.h. If a .NET app follows a native
 * program that was taken for the app, the sink gets the ticks of a second activity.
 */
MUST_USE struct error *recorder_prepare_launch(const struct recorder_options *options, struct tick_sink *sink,
					       struct recorder **ret);
/** "NAME=value", up to NULL. They last as long as the recorder. */
char *const *recorder_variables(const struct recorder *recorder);
void recorder_follow(struct recorder *recorder, pid_t child);

/**
 * For `heapwhy env`: stores the agent in @folder, and gives the variables that load it from there, as "NAME=value" in
 * @variables.
 */
MUST_USE struct error *recorder_describe_environment(const struct recorder_options *options, const char *folder,
						     struct string_pool *variables);

struct recorder_status {
	pid_t pid;         // of the process that is recorded, or 0 until a launch has one
	char name[64];     // the target's text
	bool has_runtime;  // so that a snapshot can be taken
	bool is_exit_held; // see `holds_exit`
	bool has_rival;    // a command that is not itself the app ran two .NET programs at once, so one was left out
	bool has_ended;    // the process is gone, or recording failed: call recorder_finish()
	unsigned exit_snapshots; // begun while an exit was held, which may have come about after the caller's last look
};

/** Does not wait. */
struct recorder_status recorder_status(struct recorder *recorder);

/** Takes a snapshot, with its origins and the identity of its objects where those are known, and marks it. */
MUST_USE struct error *recorder_snapshot(struct recorder *recorder, struct block_sink *sink, struct snapshot **ret);

/** Adds @text to the warnings of the process that is being recorded, if there is one. */
void recorder_warn(struct recorder *recorder, const char *text);

/**
 * Turns the agent off, and gives the sink the last tick. Returns what ended the recording early, such as the sink's
 * error. @exit_code is that of the launched command if it has ended, and else -1.
 */
MUST_USE struct error *recorder_finish(struct recorder *recorder, int exit_code);

/** What the ticks so far refer to, or NULL if no process was recorded. Only after recorder_finish(). */
const struct activity *recorder_activity(const struct recorder *recorder);

/** Turns the agent off, if it is still on. Accepts NULL. */
void recorder_destroy(struct recorder *recorder);

static inline void drop_recorder(struct recorder **recorder)
{
	recorder_destroy(*recorder);
}
