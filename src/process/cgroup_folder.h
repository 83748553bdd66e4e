// The folder of a control group, of version 1 or 2: finds it, goes up through its ancestors, and reads its files.
#pragma once

#include "process/process.h"

#define CGROUP_UNLIMITED UINT64_MAX

struct cgroup {
	char *path; // NULL if it is not mounted here
	size_t mount_length;
	bool is_v1;
	struct buffer text;
};

/** The group of @controller that the process with @proc_folder is in, by that process's own mounts. */
struct cgroup cgroup_find_at(const char *proc_folder, const char *controller);
/** The memory group of @process, by our mounts or else through its root. */
struct cgroup cgroup_of_memory(const struct process *process);
void cgroup_deinit(struct cgroup *group);

/** Moves to its parent. Above the mount it has no path. */
void cgroup_step_up(struct cgroup *group);

/** The text of a file of the group, until the next call; "" if there is none. */
const char *cgroup_text(struct cgroup *group, const char *name);
/** The number in it, or 0. */
uint64_t cgroup_number(const struct cgroup *group, const char *name);
/** The limit in it, or CGROUP_UNLIMITED. */
uint64_t cgroup_limit(struct cgroup *group, const char *name);

// Of a memory group:
/** Or CGROUP_UNLIMITED. That of an ancestor may be tighter. */
uint64_t cgroup_own_limit(struct cgroup *group);
/** With all page cache. */
uint64_t cgroup_used(const struct cgroup *group);
/** @stat is the text of its memory.stat. */
uint64_t cgroup_idle_cache(const struct cgroup *group, const char *stat);

// For a group's file at @path below @folder. These follow no last link and wait for nothing.
int cgroup_open_file(int folder, const char *path);
/** Its text, in @text; or "". */
const char *cgroup_read_file(int folder, const char *path, struct buffer *text);
/** Or 0. */
uint64_t cgroup_read_number(int folder, const char *path);
/** Appends those of a cgroup.procs that our pid namespace shows. */
void cgroup_read_pids(int folder, const char *path, struct u32_vec *pids);
