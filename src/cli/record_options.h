// The options that `run`, `attach`, `watch`, `view` and `env` share, and the plan of a recording that they amount to.
#pragma once

#include "base/clock.h"
#include "capture/recorder/recorder.h"
#include "capture/recorder/triggers.h"
#include "cli/command.h"

#define TIME_TO_BEGIN (60 * SECOND) // for a launched command, however short the duration: `dotnet run` may build first
#define TIME_TO_FINISH_STARTING (100 * MILLISECOND) // until then, a runtime refuses a profiler

/** A command's `own` values. */
struct record_options {
	bool exact, no_native, track_objects;
	int64_t duration, snapshot_every;
	const char *snapshot_at, *snapshot_on_growth;
	uint64_t max_size;
	bool no_keys, no_live;

	bool keys;          // run
	const char *folder; // run, env, watch
	bool wait;          // attach
};

extern const struct record_options record_defaults;

#define RECORD_OPTION(name, value_name, kind, member, help)                              \
	{                                                                                \
		name, value_name, kind, offsetof(struct record_options, member), help, 0 \
	}

// clang-format off
#define RECORD_NO_NATIVE_ROW RECORD_OPTION("no-native", NULL, OPTION_FLAG, no_native, "leave out malloc and mmap")

#define RECORD_PLAN_ROWS \
	RECORD_NO_NATIVE_ROW, \
	RECORD_OPTION("track-objects", NULL, OPTION_FLAG, track_objects, "follow objects between snapshots, for diff --only"), \
	RECORD_OPTION("duration", "D", OPTION_DURATION, duration, "end the recording after this long"), \
	RECORD_OPTION("snapshot-every", "D", OPTION_DURATION, snapshot_every, "take a snapshot this often"), \
	RECORD_OPTION("snapshot-at", "SIZE|PERCENT", OPTION_TEXT, snapshot_at, "take one at this resident size, or share of the limit"), \
	RECORD_OPTION("snapshot-on-growth", "PERCENT", OPTION_TEXT, snapshot_on_growth, "take one whenever resident memory has grown so much"), \
	RECORD_OPTION("max-size", "SIZE", OPTION_SIZE, max_size, "drop the oldest part of a larger file; on a pipe, stop")

#define RECORD_ROWS \
	RECORD_PLAN_ROWS, \
	RECORD_OPTION("no-keys", NULL, OPTION_FLAG, no_keys, "do not listen for the keys s and q"), \
	RECORD_OPTION("no-live", NULL, OPTION_FLAG, no_live, "show no live summary")
// clang-format on

#define RECORD_EXACT_ROW RECORD_OPTION("exact", NULL, OPTION_FLAG, exact, "count every allocation, instead of a sample")

struct record_plan {
	struct recorder_options recorder;
	struct trigger_rules triggers;
	const char *output; // or NULL for a name from the process and the time
	uint64_t max_size;  // or 0
	int64_t duration;   // or 0
	bool shows_live;
};

/** For a command whose `own` is a struct record_options. */
MUST_USE struct error *record_plan_init(struct record_plan *plan, const struct arguments *arguments);
