// The agent: a CLR profiler and hooks for malloc() and mmap(), in one library that runs inside the target.
//
// It is a guest in someone's production process. The target's threads count into tables of a fixed size and wait only
// for one another. A session lasts while one recorder is there; between sessions the hooks just pass calls on.
#pragma once

#include "agent/protocol.h"
#include "agent/system.h"

/** What the hooks do. It has a page of its own, which reads as zeros in a forked child. */
struct switches {
	_Alignas(LARGEST_PAGE) _Atomic bool native;
	_Atomic bool managed;
	bool is_original; // not a forked child
};
extern struct switches switches;

/** Fixed for a session. */
struct session {
	bool exact, from_start;
};
extern struct session session;

extern struct agent_shared *shared;
extern _Atomic bool process_is_exiting;

/** What the next report will say. Each part of the agent sets its own members. */
struct tally {
	_Atomic uint32_t facts, code_generation, refusal;
	_Atomic uint32_t newest_native_frame; // outside the runtime; it is not reported
	_Atomic uint64_t managed_interval, malloc_interval;
	_Atomic uint64_t shortened_stacks, dropped[AGENT_ACCOUNT_COUNT], checked_stacks, faulty_stacks;
};
extern struct tally tally;

// session.c

/** Makes the shared memory and the agent's thread, once. With @launch_flags, or else -1, a session begins at once. */
bool agent_start(int launch_flags);

/** The runtime can now be asked to report allocations, if there is a session. */
void agent_add_runtime(void);

/** Has the agent's thread report now. */
void agent_ring_bell(void);

// waits.c

/** Waits a few seconds at most. */
void agent_await_recorder(void);

/** A library may be unloaded next. If there are native frames that have no name yet, waits a moment for that. */
void agent_await_names(void);

/** The process is exiting: gives the recorder a last report, and a moment to look at the process. */
void agent_say_farewell(void);

// report.c

void report_begin(void);

/** Whether the recorder has shown a sign of life lately. Each call counts as @milliseconds that have passed. */
bool report_recorder_lives(unsigned milliseconds);

/** Sends all that is new. False if the recorder has stopped reading. */
bool report_send(uint32_t extra_facts);

// launch.c

/** Whether LD_PRELOAD loaded the agent, so that its malloc() is the process's. */
extern bool is_preloaded;

/** The runtime is starting with the agent as a profiler. Tells whether this process is recorded. */
bool launch_greet_runtime(void);
