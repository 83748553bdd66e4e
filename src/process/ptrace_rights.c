#include "process/ptrace_rights.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/ptrace.h>

#include "base/file.h"

struct standing {
	bool has_capability, is_traced, has_filter;
	uint64_t filter_count; // 0 before Linux 5.9
};

/** Of heapwhy itself if @process is NULL. */
static struct standing standing_of(const struct process *process)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	error_discard(process ? process_read_file(process, "status", &text)
			      : file_read_all("/proc/self/status", &text));
	const char *status = buffer_text(&text);
	return (struct standing){
		.has_capability = strtoull(keyed_text(status, "CapEff:") ?: "", NULL, 16) >> CAP_SYS_PTRACE & 1,
		.is_traced = keyed_number(status, "TracerPid:"),
		.has_filter = keyed_number(status, "Seccomp:"),
		.filter_count = keyed_number(status, "Seccomp_filters:"),
	};
}

/** The kernel answers this request with ESRCH, since no process traces itself. */
bool ptrace_is_filtered(void)
{
	return ptrace(PTRACE_INTERRUPT, getpid(), NULL, NULL) < 0 && errno != ESRCH;
}

enum ptrace_obstacle ptrace_obstacle_of_denial(void)
{
	if (yama_scope() == YAMA_NOBODY)
		return PTRACE_SWITCHED_OFF;
	return standing_of(NULL).has_capability ? PTRACE_CONFINED : PTRACE_NEEDS_CAPABILITY;
}

/** Opening this file takes the same rights as attaching. */
static bool may_attach(const struct process *process)
{
	AUTO(drop_fd) int memory = openat(process->folder, "mem", O_RDONLY | O_CLOEXEC);
	return memory >= 0;
}

/** That the process could be opened shows that it is our user's. From a pid namespace below ours it cannot name us. */
bool ptrace_needs_consent(const struct process *process)
{
	return !may_attach(process) && yama_scope() == YAMA_BY_CONSENT && !process->in_pid_namespace &&
	       !standing_of(NULL).has_capability;
}

enum ptrace_obstacle ptrace_obstacle_to(const struct process *process, bool can_consent)
{
	if (!may_attach(process) && !(can_consent && ptrace_needs_consent(process)))
		return ptrace_obstacle_of_denial();
	if (ptrace_is_filtered())
		return PTRACE_FILTERED;
	return standing_of(process).is_traced ? PTRACE_TAKEN : PTRACE_ALLOWED;
}

enum ptrace_obstacle ptrace_obstacle_to_its_child(const struct process *process)
{
	struct standing its = standing_of(process);
	if (yama_scope() == YAMA_NOBODY)
		return PTRACE_SWITCHED_OFF;
	if (yama_scope() == YAMA_CAPABLE && !its.has_capability)
		return PTRACE_NEEDS_CAPABILITY;
	// Its filters cannot be read without stopping it. In one container or pod, they are ours.
	if (ptrace_is_filtered() && its.has_filter && its.filter_count >= standing_of(NULL).filter_count)
		return PTRACE_FILTERED;
	return its.is_traced ? PTRACE_TAKEN : PTRACE_ALLOWED;
}
