#include "analysis/waits/wait_faults.h"

const char *const wait_fault_names[FAULT_KIND_COUNT] = {
	[FAULT_DEADLOCK] = "deadlock",
	[FAULT_STARVATION] = "starvation",
	[FAULT_BLOCKED_POOL] = "blocked-pool",
	[FAULT_STUCK_THREADS] = "stuck-threads",
	[FAULT_BLOCKED_FINALIZER] = "blocked-finalizer",
	[FAULT_CONTENDED_LOCK] = "contended-lock",
	[FAULT_NEVER_RESUMES] = "never-resumes",
};

void wait_faults_deinit(struct wait_fault_vec *faults)
{
	VEC_FOR_EACH (fault, faults)
		u32_vec_deinit(&fault->threads);
	wait_fault_vec_deinit(faults);
}
