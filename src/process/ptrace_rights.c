#include "process/ptrace_rights.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/ptrace.h>

#include "base/file.h"

static bool has_capability(void)
{
	AUTO(buffer_deinit) struct buffer status = { 0 };
	error_discard(file_read_all("/proc/self/status", &status));
	return strtoull(keyed_text(buffer_text(&status), "CapEff:") ?: "", NULL, 16) >> CAP_SYS_PTRACE & 1;
}

/** The kernel answers this request with ESRCH, since no process traces itself. */
static bool is_filtered(void)
{
	return ptrace(PTRACE_INTERRUPT, getpid(), NULL, NULL) < 0 && errno != ESRCH;
}

enum ptrace_obstacle ptrace_obstacle_of_denial(void)
{
	if (yama_scope() == YAMA_NOBODY)
		return PTRACE_SWITCHED_OFF;
	return has_capability() ? PTRACE_CONFINED : PTRACE_NEEDS_CAPABILITY;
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
	       !has_capability();
}

enum ptrace_obstacle ptrace_obstacle_to(const struct process *process, bool can_consent)
{
	if (!may_attach(process) && !(can_consent && ptrace_needs_consent(process)))
		return ptrace_obstacle_of_denial();
	if (is_filtered())
		return PTRACE_FILTERED;
	AUTO(buffer_deinit) struct buffer status = { 0 };
	error_discard(process_read_file(process, "status", &status));
	return keyed_number(buffer_text(&status), "TracerPid:") ? PTRACE_TAKEN : PTRACE_ALLOWED;
}
