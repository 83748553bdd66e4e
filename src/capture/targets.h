// Finds the .NET processes of this machine, also inside containers, and the one that a TARGET argument means.
#pragma once

#include "clr/runtime.h"
#include "process/cgroup.h"

struct target {
	struct process *process;
	struct runtime runtime;
	struct cgroup_facts cgroup;
};
DEFINE_VEC(target_vec, struct target);

struct target_list {
	struct target_vec targets; // by pid
	size_t hidden;             // processes that we may not look at, and that have a thread named as .NET's are
};

void target_list_init(struct target_list *list);
void target_list_deinit(struct target_list *list);

/** @argument is a pid, a process name, or a container id or its start. NULL is the only .NET process. */
MUST_USE struct error *target_find(const char *argument, struct process **ret);

/** The same, among the processes that @counts accepts. While there is none, it gives NULL; a pid must exist. */
MUST_USE struct error *target_look_for(const char *argument, bool (*counts)(const struct process *process),
				       struct process **ret);

/** Whether target_look_for() takes @argument for a pid. Any other is for target_matches(). */
bool target_is_pid(const char *argument);
bool target_matches(const struct target *target, const char *argument);

/** False if it has none. */
bool target_identify_runtime(const struct process *process, struct runtime *ret);

/** Whether @pid, for which process_open() gave that error, runs .NET as a user that heapwhy may not look into. */
bool target_is_hidden(uint32_t pid, const struct error *of_opening);

/** Whether it has not only loaded a runtime, but started it. */
bool target_has_started(const struct process *process);
