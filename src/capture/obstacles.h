// The things that heapwhy needs of a target and of its own surroundings, each tried without harm to the target.
#pragma once

#include "capture/options.h"
#include "clr/runtime.h"
#include "process/process.h"

/** Why something is missing. Zeroed, nothing is. */
struct obstacle {
	struct error *error;             // its hint is the fix
	const char *docker, *kubernetes; // settings that lift it, or NULL
	bool is_of_target;               // those are for the target's container, and not for heapwhy's
};

enum need {
	NEED_MEMORY, // the right to read it
	NEED_PTRACE,
	NEED_DAC,
	NEED_WALK,          // a heap that this build can read from outside
	NEED_ROOM,          // for a snapshot of any mode
	NEED_SOCKET,        // that answers
	NEED_EVENT_SOURCES, // of managed code, counters among them
	NEED_HEAP_EVENTS,
	NEED_ALLOCATION_EVENTS,
	NEED_CORE_PLACE, // and a createdump that may trace the process
	NEED_AGENT,      // a way to load it, given the socket
	NEED_PDB,        // of the program's own assembly; or a Native AOT program's debug file
	NEED_COUNT
};

struct obstacles {
	struct obstacle to[NEED_COUNT];
	struct string_pool strings;
};

void obstacles_init(struct obstacles *obstacles, const struct process *process, const struct runtime *runtime,
		    const struct capture_options *options);
void obstacles_deinit(struct obstacles *obstacles);

/** Whether `auto` takes snapshots from heap events because of it. */
bool obstacle_brings_heap_events(const struct obstacle *obstacle);

/** For the @error of finding a target, which it takes over. */
struct obstacle obstacle_to_finding(struct error *error, bool is_denied);
