#include "analysis/findings/container_charges.h"

struct finding *report_charge(struct inspection *inspection, const char *kind, const char *memory, uint64_t bytes,
			      const struct trend *trend)
{
	const struct moment *now = inspection_now(inspection);
	struct finding *finding = inspection_report(inspection, kind, CLASS_CAUSE, bytes);
	if (note_keeps_growing(trend))
		finding_make_leak(finding, trend);
	FINDING_SET_NEXT(finding, "memory");
	finding_add_text(finding, "memory", memory);
	inspection_add_evidence(inspection, finding, "The container uses %s%s%s, and the process itself %s.",
				text_bytes(now->container_used).text, now->limit_bytes ? " of " : "",
				now->limit_bytes ? text_bytes(now->limit_bytes).text : "",
				text_bytes(now->charges[CHARGE_OWN_PRIVATE] + now->charges[CHARGE_OWN_SHARED]).text);
	return finding;
}

bool process_is_heapwhys(const struct container_process *process)
{
	return starts_with(process->name, "heapwhy") || starts_with(process->name, "hw-");
}

uint64_t charge_of_other_processes(const struct container_memory *container)
{
	uint64_t bytes = container->charges[CHARGE_OTHER_PROCESSES];
	VEC_FOR_EACH (other, &container->others)
		bytes -= process_is_heapwhys(other) ? MIN(other->anonymous, bytes) : 0;
	return bytes;
}
