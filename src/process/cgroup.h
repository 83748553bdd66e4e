// Control groups, versions 1 and 2: a target's limit and container, and how much heapwhy itself may use.
#pragma once

#include "process/process.h"

#define CONTAINER_ID_LENGTH 64

struct cgroup_facts {
	uint64_t memory_limit;                   // the tightest over the group and its ancestors; 0 if there is none
	char container[CONTAINER_ID_LENGTH + 1]; // "" outside a container
};

struct cgroup_facts cgroup_facts_of(const struct process *process);

/** Sets @id, which starts zeroed, if the text of a /proc/PID/cgroup names a container. */
void cgroup_find_container(const char *memberships, char id[CONTAINER_ID_LENGTH + 1]);

struct memory_room {
	uint64_t bytes;    // the least headroom over our cgroup, its ancestors and the machine, less a margin
	uint64_t to_brink; // the same without a margin, and at the cost of page cache that is in use
	uint64_t dirty;    // the most page cache, of any of the groups, that would count as free once written
	bool shared_oom;   // memory.oom.group is set: if we are killed, so is everything beside us
};

/** Where the functions below find the `cgroup` and `mountinfo` of heapwhy itself. */
#define CGROUP_OF_SELF "/proc/self"

/** Measured afresh at each call. */
struct memory_room cgroup_room(const char *proc_folder);

/** The same for the groups of @process. */
struct memory_room cgroup_room_of(const struct process *process);

/** 0 if there is none. */
uint64_t cgroup_memory_limit(const char *proc_folder);

/** The CPUs that the quota amounts to, rounded up; UINT_MAX without a quota. */
unsigned cgroup_cpus(const char *proc_folder);
