// What the two files of the recorder share.
#pragma once

#include <pthread.h>

#include "capture/recorder/launch.h"
#include "capture/recorder/recorded.h"

struct recorder {
	struct recorder_options options;
	struct tick_sink *sink;
	struct launch launch;
	bool is_launch;
	pthread_t thread;
	bool has_thread;
	_Atomic bool is_stopping;
	_Atomic pid_t child;

	pthread_mutex_t lock; // for these:
	struct recorded *recorded;
	bool is_open;       // its last tick has not been given
	bool has_exited;    // as far as was seen
	bool is_in_capture; // so it has to stay
	bool is_exit_held, has_exit_snapshot;
	bool has_rival;
	unsigned exit_snapshots;
	struct error *failure;
	int64_t began, next_search;

	pthread_mutex_t status_lock;
	struct recorder_status status;

	// The caller's thread's:
	struct process *captured;
	struct object_tracker *tracker;
	int64_t snapshot_count;
};

// recorder.c
NEVER_NULL struct recorder *recorder_create(const struct recorder_options *options, struct tick_sink *sink);
MUST_USE struct error *recorder_start_serving(struct recorder *recorder);
/** Takes over @process, and gives the last tick of the one before. */
void recorder_turn_to(struct recorder *recorder, struct process *process);

// recorder_launch.c
/** With the lock held: turns to another process of the command, if that is more likely the app. */
void recorder_choose_app(struct recorder *recorder);
