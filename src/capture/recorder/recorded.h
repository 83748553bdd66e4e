// One process that is being recorded: the sources of its ticks. For one thread at a time.
#pragma once

#include "capture/recorder/agent_feed.h"
#include "capture/recorder/event_sampler.h"
#include "capture/recorder/recorder.h"
#include "capture/recorder/vitals.h"
#include "process/oom_witness.h"

struct recorded {
	struct process *process;
	const struct recorder_options *options;
	struct activity *activity;
	int64_t began, next_tick; // by clock_now()
	bool runs_dotnet;         // though its runtime may still be starting
	bool has_rival;           // a warning has named another .NET program of the command
	struct mark_vec marks;    // for the next tick

	struct oom_witness *witness;
	struct vitals *vitals;
	struct agent_feed *feed;       // or NULL
	struct event_sampler *sampler; // or NULL
};

/** Takes over @process. It has only its vital signs so far. */
NEVER_NULL struct recorded *recorded_create(struct process *process, const struct recorder_options *options);
/** Accepts NULL. */
void recorded_destroy(struct recorded *recorded);

/** Connects to the agent that is in the process. Errors are those of agent_link_open(). */
MUST_USE struct error *recorded_use_agent(struct recorded *recorded);

/** Samples over EventPipe instead. @reason, which is freed, says why if it was not the user's choice. */
void recorded_use_events(struct recorded *recorded, struct error *reason);

/** Its runtime has been loaded. */
void recorded_note_runtime(struct recorded *recorded);
/** And has started. */
bool recorded_has_runtime(const struct recorded *recorded);

/** Takes in what has come. Tells whether the process is gone, or is exiting and waits for its last tick. */
bool recorded_poll(struct recorded *recorded);

/** A frugal recorder is calm after its start, while memory is far from the limit. It then polls and ticks less. */
bool recorded_is_calm(const struct recorded *recorded);

bool recorded_tick_is_due(const struct recorded *recorded);
MUST_USE struct error *recorded_tick(struct recorded *recorded, struct tick_sink *sink);

/** Gives the last tick, and lets go of the process. Only the activity and the witness are then left. */
MUST_USE struct error *recorded_finish(struct recorded *recorded, struct tick_sink *sink);

/** Adds the marks of @end to @marks, for an activity that @began then by clock_now(). */
void recorded_mark_end(const struct process_end *end, int64_t began, struct mark_vec *marks);

/** Replaces the agent's sites among the origins of @snapshot by stacks. */
void recorded_name_origins(struct recorded *recorded, struct snapshot *snapshot);
