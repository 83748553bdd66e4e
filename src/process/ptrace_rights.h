// What stands between heapwhy and pausing a process, found without stopping it.
#pragma once

#include "process/process.h"

enum ptrace_obstacle {
	PTRACE_ALLOWED,
	PTRACE_NEEDS_CAPABILITY, // the process is another user's, or Yama is at 1 or 2
	PTRACE_FILTERED,         // by seccomp
	PTRACE_CONFINED,         // by AppArmor or SELinux, since nothing else explains it
	PTRACE_SWITCHED_OFF,     // Yama is at 3
	PTRACE_TAKEN,            // it has a tracer
};

/** Whether a seccomp filter forbids heapwhy all use of ptrace. */
bool ptrace_is_filtered(void);

/** Of a process that heapwhy may not even open. */
enum ptrace_obstacle ptrace_obstacle_of_denial(void);

/** Whether we could trace @process if it named us as its ptracer, and not otherwise. */
bool ptrace_needs_consent(const struct process *process);

enum ptrace_obstacle ptrace_obstacle_to(const struct process *process, bool can_consent);

/** What would keep a child of @process, such as createdump, from tracing it. PTRACE_FILTERED is only likely. */
enum ptrace_obstacle ptrace_obstacle_to_its_child(const struct process *process);
