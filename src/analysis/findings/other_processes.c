// Other processes of the container, which share its limit.
#include "analysis/findings/container_charges.h"

#define LIMIT_FRACTION 4

static struct error *measure(struct inspection *inspection, uint64_t notes[INSPECTOR_NOTES])
{
	notes[0] = charge_of_other_processes(&inspection->snapshot->memory.container);
	return NULL;
}

/** The processes of one name, such as the workers that a service starts. */
struct program {
	const struct container_process *largest;
	uint64_t bytes, count;
};
DEFINE_VEC(program_vec, struct program);

static struct program find_largest_program(const struct container_memory *container)
{
	AUTO(program_vec_deinit) struct program_vec programs = { 0 };
	AUTO(string_pool_deinit) struct string_pool names = { 0 };
	struct program largest = { 0 };
	VEC_FOR_EACH (other, &container->others) {
		if (process_is_heapwhys(other))
			continue;
		uint32_t id = string_pool_id(&names, other->name, SIZE_MAX);
		struct program *program = id < programs.count
						  ? &programs.items[id]
						  : program_vec_push(&programs, (struct program){ .largest = other });
		program->largest = other->anonymous > program->largest->anonymous ? other : program->largest;
		program->bytes += other->anonymous;
		program->count++;
		largest = program->bytes > largest.bytes ? *program : largest;
	}
	return largest;
}

static struct error *inspect(struct inspection *inspection)
{
	const struct container_memory *container = &inspection->snapshot->memory.container;
	uint64_t bytes = charge_of_other_processes(container), least = container->limit / LIMIT_FRACTION;
	struct program program = find_largest_program(container);
	// Without a limit to share, they do the process no harm.
	if (!container->limit || !program.largest || program.bytes < least || bytes < least)
		return NULL;
	struct trend trend = trend_of_note(inspection);
	bool leaks = note_keeps_growing(&trend);
	if (!leaks && (lasting_note(inspection) < least || bytes < container->charges[CHARGE_OWN_PRIVATE]))
		return NULL;
	struct finding *finding = report_charge(inspection, "other-process", "container", bytes, &trend);
	const struct container_process *largest = program.largest;
	finding->name = program.count == 1 ? inspection_text(inspection, "%s (pid %u)", largest->name, largest->pid)
					   : inspection_text(inspection, "%s processes named %s",
							     text_count(program.count).text, largest->name);
	finding->title = inspection_text(inspection, "Other processes take %s of the container's memory, above all %s",
					 leaks ? "more and more" : text_bytes(bytes).text, finding->name);
	finding->advice = "They share one limit, and the kernel may kill any of them when it is reached. Bound that "
			  "program's memory, or give it a container of its own.";
	inspection_add_evidence(inspection, finding, "%s take%s %s.", finding->name, program.count == 1 ? "s" : "",
				text_bytes(program.bytes).text);
	finding_add_text(finding, "process", inspection_text(inspection, "%s", largest->name));
	finding_add_integer(finding, "pid", largest->pid);
	return NULL;
}

const struct inspector other_processes_inspector = { "other processes in the container", NEED_LEDGER,
						     .measure = measure, .inspect = inspect };
