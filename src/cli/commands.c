// The command table.
#include "cli/command.h"

// clang-format off
#define EACH_COMMAND(X) \
	/* diagnosis */ \
	X(why_command) \
	X(paths_command) \
	X(check_command) \
	/* questions */ \
	X(memory_command) \
	X(heap_command) \
	X(dominators_command) \
	X(refs_command) \
	X(objects_command) \
	X(object_command) \
	X(diff_command) \
	X(events_command) \
	X(threads_command) \
	X(stacks_command) \
	X(timeline_command) \
	X(sql_command) \
	X(view_command) \
	/* capture */ \
	X(ps_command) \
	X(doctor_command) \
	X(snapshot_command) \
	X(run_command) \
	X(attach_command) \
	X(watch_command) \
	X(env_command) \
	/* in place of Microsoft's tools */ \
	X(counters_command) \
	X(dump_command) \
	X(gcdump_command) \
	X(stack_command) \
	X(trace_command) \
	/* other */ \
	X(export_command) \
	X(completion_command) \
	X(help_command)
// clang-format on

int command_exit_code;

#define DECLARE(name) extern const struct command name;
EACH_COMMAND(DECLARE)

#define ADDRESS_OF(name) &(name),
const struct command *const commands[] = { EACH_COMMAND(ADDRESS_OF) NULL };
