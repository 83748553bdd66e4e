#include "capture/obstacles.h"
#include "capture/recorder/agent_link.h"
#include "capture/targets.h"
#include "cli/command.h"
#include "cli/output.h"

#define FIRST_WITH_LIFETIMES_AFTER_ATTACH 7
#define INDENT "         "

enum state {
	WORKS,
	LIMITED,
	FAILS
};

struct outlook {
	enum state state;
	const char *left;                // what a limited feature still gives
	const struct obstacle *obstacle; // NULL if it works
};

static struct outlook outlook_for_snapshots(const struct obstacle *to)
{
	bool has_socket = !to[NEED_SOCKET].error;
	const struct obstacle *to_reading = &to[to[NEED_WALK].error ? NEED_WALK : NEED_DAC];
	const struct obstacle *obstacle = to_reading->error ? to_reading : &to[NEED_PTRACE];
	if (!obstacle->error)
		return to[NEED_ROOM].error ? (struct outlook){ FAILS, NULL, &to[NEED_ROOM] }
					   : (struct outlook){ WORKS };
	if (has_socket && !to_reading->error && !to[NEED_CORE_PLACE].error)
		return (struct outlook){ LIMITED, "with --mode dump, which pauses the process for longer", obstacle };
	if (to[NEED_HEAP_EVENTS].error)
		return (struct outlook){ FAILS, NULL, &to[NEED_HEAP_EVENTS] };
	if (has_socket && obstacle_brings_heap_events(to_reading))
		return (struct outlook){ LIMITED,
					 "from heap events, which force a GC and give no field names or threads",
					 obstacle };
	if (has_socket)
		return (struct outlook){ LIMITED, "with --mode events, which forces a GC and gives no field names",
					 obstacle };
	return (struct outlook){ FAILS, NULL, obstacle };
}

static struct outlook outlook_for_allocations(const struct obstacle *to, const struct runtime *runtime, bool has_agent,
					      const struct obstacle *of_age)
{
	if (!has_agent && to[NEED_SOCKET].error)
		return (struct outlook){ FAILS, NULL, &to[NEED_SOCKET] };
	if (to[NEED_ALLOCATION_EVENTS].error)
		return (struct outlook){ FAILS, NULL, &to[NEED_ALLOCATION_EVENTS] };
	if (runtime->form == RUNTIME_NATIVE_AOT)
		return (struct outlook){ LIMITED, "only the types that are allocated, without stacks",
					 &to[NEED_AGENT] };
	const struct obstacle *to_agent = &to[has_agent || to[NEED_MEMORY].error ? NEED_MEMORY : NEED_AGENT];
	if (to_agent->error)
		return (struct outlook){ LIMITED, "from the runtime's events, without lifetimes or native memory",
					 to_agent };
	if (to[NEED_DAC].error)
		return (struct outlook){ LIMITED, "managed frames may lack their names", &to[NEED_DAC] };
	if (of_age->error)
		return (struct outlook){ LIMITED, "managed allocations have no lifetimes", of_age };
	return (struct outlook){ WORKS };
}

static struct outlook needing(const struct obstacle *obstacle)
{
	return obstacle->error ? (struct outlook){ FAILS, NULL, obstacle } : (struct outlook){ WORKS };
}

static struct outlook outlook_for_events(const struct obstacle *to, const struct runtime *runtime)
{
	if (!to[NEED_SOCKET].error && to[NEED_EVENT_SOURCES].error)
		return (struct outlook){ LIMITED, "only the runtime's own events, and no counters",
					 &to[NEED_EVENT_SOURCES] };
	if (!to[NEED_SOCKET].error && runtime->form == RUNTIME_NATIVE_AOT)
		return (struct outlook){ LIMITED, "the frames of a trace have no names", &to[NEED_DAC] };
	return needing(&to[NEED_SOCKET]);
}

static struct outlook outlook_for_cores(const struct obstacle *to, const struct runtime *runtime)
{
	struct outlook outlook = needing(&to[to[NEED_SOCKET].error ? NEED_SOCKET : NEED_CORE_PLACE]);
	const struct obstacle *to_reading = &to[runtime->form == RUNTIME_NATIVE_AOT ? NEED_DAC : NEED_WALK];
	if (outlook.state == WORKS && to_reading->error)
		return (struct outlook){ LIMITED, "for a debugger, since heapwhy cannot read them", to_reading };
	return outlook;
}

static void store_obstacle(json_t *row, const struct obstacle *obstacle)
{
	json_object_set_new(row, "reason", json_text(obstacle->error->message));
	json_object_set_new(row, "fix", json_text(obstacle->error->hint));
	if (!obstacle->docker)
		return;
	json_object_set_new(row, "container", json_text(obstacle->is_of_target ? "target" : "heapwhy"));
	json_object_set_new(row, "docker", json_text(obstacle->docker));
	json_object_set_new(row, "kubernetes", json_text(obstacle->kubernetes));
}

static bool repeats_a_reason(const json_t *rows, const json_t *last)
{
	for (size_t i = 0; i + 1 < json_array_size(rows); i++)
		if (json_equal(json_object_get(json_array_get(rows, i), "reason"), json_object_get(last, "reason")))
			return true;
	return false;
}

static void show_fix(struct answer *answer, const struct obstacle *obstacle)
{
	if (obstacle->error->hint)
		answer_line(answer, STYLE_PLAIN, INDENT "Fix: %s", obstacle->error->hint);
	if (!obstacle->docker)
		return;
	answer_line(answer, STYLE_PLAIN,
		    INDENT "For %s's container:", obstacle->is_of_target ? "the target" : "heapwhy");
	answer_say(answer, STYLE_PLAIN, INDENT "  docker      ");
	answer_line(answer, STYLE_COMMAND, "%s", obstacle->docker);
	answer_say(answer, STYLE_PLAIN, INDENT "  Kubernetes  ");
	answer_line(answer, STYLE_COMMAND, "%s", obstacle->kubernetes);
}

static void add_feature(struct answer *answer, const char *name, const char *title, struct outlook outlook)
{
	static const char *const states[] = { "works", "limited", "fails" };
	static const enum text_style styles[] = { STYLE_GOOD, STYLE_STRONG, STYLE_BAD };
	json_t *row = json_pack("{ssss}", "name", name, "state", states[outlook.state]);
	json_t *rows = json_object_get(answer->json, "features");
	json_array_append_new(rows, row);
	answer_say(answer, styles[outlook.state], "%-*s", (int)strlen(INDENT), states[outlook.state]);
	answer_line(answer, STYLE_PLAIN, "%s%s%s", title, outlook.left ? ": " : "", outlook.left ?: "");
	if (outlook.left)
		json_object_set_new(row, "limit", json_text(outlook.left));
	if (!outlook.obstacle)
		return;
	store_obstacle(row, outlook.obstacle);
	answer_line(answer, STYLE_PLAIN, INDENT "Why: %s.", outlook.obstacle->error->message);
	if (!repeats_a_reason(rows, row))
		show_fix(answer, outlook.obstacle);
}

static struct error *examine(struct answer *answer, const struct process *process,
			     const struct capture_options *options)
{
	struct runtime runtime;
	if (!target_identify_runtime(process, &runtime))
		return process_error(process, 0, "opening");
	AUTO(obstacles_deinit) struct obstacles obstacles;
	obstacles_init(&obstacles, process, &runtime, options);
	AUTO(drop_error) struct error *of_age = NULL;
	if (runtime.major && runtime.major < FIRST_WITH_LIFETIMES_AFTER_ATTACH && !agent_link_is_awaited(process))
		of_age = error_hint(error_unsupported(".NET %u cannot follow them after an attach", runtime.major),
				    "Start it with `heapwhy run`, or with the variables of `heapwhy env`.");
	if (process_has_exited(process))
		return process_error(process, 0, "opening");

	answer_set(answer, "pid", json_integer(process->pid));
	answer_set(answer, "name", json_text(process->name));
	answer_set(answer, "runtime", json_text(*runtime.version ? runtime.version : NULL));
	static const char *const keys[] = {
		[RUNTIME_LIBRARY] = "library", [RUNTIME_IN_PROGRAM] = "single-file", [RUNTIME_NATIVE_AOT] = "native-aot"
	};
	answer_set(answer, "runtime_form", json_text(keys[runtime.form]));
	answer_set(answer, "libc", json_text(runtime.on_musl ? "musl" : "glibc"));
	const char *version = runtime.form == RUNTIME_NATIVE_AOT ? "Native AOT" : "of an unknown version";
	answer_line(answer, STYLE_STRONG, "%s (pid %d), .NET %s%s%s", process->name, process->pid,
		    *runtime.version ? runtime.version : version,
		    runtime.form == RUNTIME_IN_PROGRAM ? " in a single file" : "", runtime.on_musl ? " on musl" : "");
	answer_blank_line(answer);
	const struct obstacle *to = obstacles.to;
	add_feature(answer, "snapshots", "Snapshots (why, heap, threads)", outlook_for_snapshots(to));
	add_feature(answer, "allocations", "Allocation stacks (attach, watch)",
		    outlook_for_allocations(to, &runtime,
					    runtime.form != RUNTIME_NATIVE_AOT && !agent_link_is_gone_from(process),
					    &(struct obstacle){ .error = of_age }));
	add_feature(answer, "lines", "Source lines", needing(&to[NEED_PDB]));
	add_feature(answer, "events", "Counters and traces", outlook_for_events(to, &runtime));
	add_feature(answer, "cores", "Cores (dump collect)", outlook_for_cores(to, &runtime));
	return NULL;
}

/** A process that cannot be seen or opened is a diagnosis too. Any other @error, which it takes over, is passed on. */
static struct error *explain_not_found(struct answer *answer, const char *argument, struct error *error)
{
	AUTO(target_list_deinit) struct target_list list;
	target_list_init(&list);
	bool is_denied = error_is_denial(error);
	bool is_matched = false;
	VEC_FOR_EACH (target, &list.targets)
		is_matched |= target_matches(target, argument);
	is_denied |= !target_is_pid(argument) && !is_matched && list.hidden;
	if (!is_denied && (error->kind != ERROR_NOT_FOUND || list.targets.count))
		return error;
	struct obstacle obstacle = obstacle_to_finding(error, is_denied);
	add_feature(answer, "process", "Finding the process", needing(&obstacle));
	error_destroy(obstacle.error);
	return NULL;
}

static struct error *run(const struct arguments *arguments)
{
	TRY(proc_check());
	AUTO(answer_deinit) struct answer answer = { 0 };
	answer_set(&answer, "features", json_array());
	const char *argument = arguments_operand(arguments, 0);
	AUTO(drop_process) struct process *process = NULL;
	struct error *error = target_find(argument, &process);
	TRY(error ? explain_not_found(&answer, argument, error) : examine(&answer, process, &arguments->capture));
	return command_print(arguments, &answer);
}

const struct command doctor_command = {
	.name = "doctor",
	.usage = "[TARGET]",
	.summary = "Tell what will work on a process, what will not, and the fix",
	.details = "It neither pauses the process nor loads anything into it.\n",
	.options = "dac symbols" OPTIONS_ANSWER OPTIONS_VIA,
	.most_operands = 1,
	.run = run,
};
