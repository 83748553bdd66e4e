// Reads the memory group of a process over and over: its usage, and its count of kills.
#pragma once

#include "process/cgroup.h"
#include "process/cgroup_folder.h"

/** Both are 0 for a process that is in no container and under no limit. */
struct cgroup_usage {
	uint64_t bytes; // of the group with the tightest limit, or else of the container, less its idle page cache
	uint64_t limit; // 0 if there is none
};

struct cgroup_meter;

/** @process must outlive it. */
NEVER_NULL struct cgroup_meter *cgroup_meter_create(const struct process *process);
/** Accepts NULL. */
void cgroup_meter_destroy(struct cgroup_meter *meter);
struct cgroup_usage cgroup_meter_read(struct cgroup_meter *meter);

/** The group that cgroup_usage is about. It has no path if there is none, and *@limit is 0 without a limit. */
struct cgroup cgroup_meter_charged(struct cgroup_meter *meter, uint64_t *limit);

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
