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
char *cgroup_meter_folder(struct cgroup_meter *meter, bool *is_v1, uint64_t *limit);
/** The same, once. */
char *cgroup_charged_folder(const struct process *process, bool *is_v1, uint64_t *limit);

/** The text of a group's file, in @text; or "". It follows no last link and waits for nothing. */
const char *cgroup_read_file(int folder, const char *path, struct buffer *text);

/** The files of a process's own memory group. They are held open, since the way to them may end with the process. */
struct cgroup_counters {
	char *path;
	int folder, events, usage;
	bool is_v1;
};
#define CGROUP_COUNTERS_NONE ((struct cgroup_counters){ .folder = -1, .events = -1, .usage = -1 })

/** Opens those of the group that @meter last found its process in, and tells whether that is another than before. */
bool cgroup_counters_follow(struct cgroup_counters *counters, const struct cgroup_meter *meter);
void cgroup_counters_deinit(struct cgroup_counters *counters);

/** How many of its processes the OOM killer has killed, for any limit or for the machine; -1 if the group is gone. */
int64_t cgroup_counters_kills(const struct cgroup_counters *counters);
/** These are 0 if unknown, and count all page cache. */
uint64_t cgroup_counters_usage(const struct cgroup_counters *counters);
uint64_t cgroup_counters_peak(const struct cgroup_counters *counters);
uint64_t cgroup_counters_limit(const struct cgroup_counters *counters);
/** Appends the pids of its processes. */
void cgroup_counters_list(const struct cgroup_counters *counters, struct u32_vec *pids);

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
