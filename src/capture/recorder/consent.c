#include "capture/recorder/consent.h"

#include "capture/recorder/agent_file.h"
#include "capture/recorder/agent_link.h"
#include "process/ptrace_rights.h"

void consent_obtain(const struct process *process)
{
	if (ptrace_needs_consent(process) && !agent_link_name_ptracer(process) &&
	    !error_discard(agent_file_load(process)))
		agent_link_name_ptracer(process);
}
