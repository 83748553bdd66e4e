// Control groups, versions 1 and 2: a target's limit and container, and how much heapwhy itself may use.
#pragma once

#include "process/process.h"

#define CONTAINER_ID_LENGTH 64

struct cgroup_facts {
	uint64_t memory_limit;                   // the tightest over the group and its ancestors; 0 if there is none
	char container[CONTAINER_ID_LENGTH + 1]; // "" outside a container
};

struct cgroup_facts cgroup_facts_of(const struct process *process);

/** Both are 0 for a process that is in no container and under no limit. */
struct cgroup_usage {
	uint64_t bytes; // of the group with the tightest limit, or else of the container, less its idle page cache
	uint64_t limit; // 0 if there is none
};

/** For reading a process's usage over and over. */
struct cgroup_meter;

/** @process must outlive it. */
NEVER_NULL struct cgroup_meter *cgroup_meter_create(const struct process *process);
/** Accepts NULL. */
void cgroup_meter_destroy(struct cgroup_meter *meter);
struct cgroup_usage cgroup_meter_read(struct cgroup_meter *meter);

/** The folder of the group that cgroup_usage is about, to free(); or NULL. *@limit is 0 if there is none. */
char *cgroup_charged_folder(const struct process *process, bool *is_v1, uint64_t *limit);

struct memory_room {
	uint64_t bytes;    // the least headroom over our cgroup, its ancestors and the machine, less a margin
	uint64_t to_brink; // the same without a margin, and at the cost of page cache that is in use
	bool shared_oom;   // memory.oom.group is set: if we are killed, so is everything beside us
};

/** Where the two functions below find the `cgroup` and `mountinfo` of heapwhy itself. */
#define CGROUP_OF_SELF "/proc/self"

/** Measured afresh at each call. */
struct memory_room cgroup_room(const char *proc_folder);

/** The same for the groups of @process. */
struct memory_room cgroup_room_of(const struct process *process);

/** The CPUs that the quota amounts to, rounded up; UINT_MAX without a quota. */
unsigned cgroup_cpus(const char *proc_folder);
