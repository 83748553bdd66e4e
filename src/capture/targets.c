#include "capture/targets.h"

#include <fcntl.h>
#include <limits.h>

#include "base/clock.h"
#include "base/file.h"
#include "process/live_memory.h"

#define SHORTEST_CONTAINER_PREFIX 3
#define LONGEST_PID 7
#define MOST_LISTED 10

/** The names of threads are open to all, unlike the memory map. */
static bool has_thread(uint32_t pid, const char *prefix)
{
	AUTO(drop_memory) char *tasks = xasprintf("/proc/%u/task", pid);
	AUTO(u32_vec_deinit) struct u32_vec threads = { 0 };
	AUTO(buffer_deinit) struct buffer name = { 0 };
	proc_list_ids(AT_FDCWD, tasks, &threads);
	VEC_FOR_EACH (thread, &threads) {
		AUTO(drop_memory) char *path = xasprintf("%s/%u/comm", tasks, *thread);
		if (!error_discard(file_read_all(path, &name)) && starts_with(buffer_text(&name), prefix))
			return true;
	}
	return false;
}

static bool has_runtime_thread(uint32_t pid)
{
	return has_thread(pid, ".NET ");
}

bool target_is_hidden(uint32_t pid, const struct error *of_opening)
{
	// A process that is ending cannot be opened either.
	return error_is_denial(of_opening) && has_runtime_thread(pid);
}

static bool has_runtime(const struct process *process)
{
	return runtime_form_of(process) != RUNTIME_ABSENT;
}

bool target_has_started(const struct process *process)
{
	// Every runtime makes this thread late in its start, after the heap and the diagnostics socket.
	// Native AOT of .NET 8 gives it no name.
	enum runtime_form form = runtime_form_of(process);
	return form != RUNTIME_ABSENT && (has_thread((uint32_t)process->pid, ".NET Finalizer") ||
					  (form == RUNTIME_NATIVE_AOT && process_age(process) > SECOND));
}

bool target_identify_runtime(const struct process *process, struct runtime *ret)
{
	if (!runtime_identify_by_files(process, ret))
		return false;
	AUTO(live_memory_deinit) struct live_memory memory = LIVE_MEMORY_NONE;
	if (!*ret->version && !error_discard(live_memory_init(&memory, process)))
		runtime_identify(&process->mappings, &memory.memory, ret);
	return true;
}

static struct target describe(struct process *process)
{
	struct target target = { .process = process, .cgroup = cgroup_facts_of(process) };
	target_identify_runtime(process, &target.runtime);
	return target;
}

static void list_processes(struct target_list *list, bool (*counts)(const struct process *process))
{
	*list = (struct target_list){ 0 };
	AUTO(u32_vec_deinit) struct u32_vec pids = { 0 };
	proc_list_ids(AT_FDCWD, "/proc", &pids);
	VEC_FOR_EACH (pid, &pids) {
		AUTO(drop_process) struct process *process = NULL;
		AUTO(drop_error) struct error *error = process_open((pid_t)*pid, &process);
		if (error)
			list->hidden += target_is_hidden(*pid, error);
		else if (counts(process))
			target_vec_push(&list->targets, describe(TAKE(process)));
	}
}

void target_list_init(struct target_list *list)
{
	list_processes(list, has_runtime);
}

void target_list_deinit(struct target_list *list)
{
	VEC_FOR_EACH (target, &list->targets)
		process_destroy(target->process);
	target_vec_deinit(&list->targets);
}

static struct error *open_by_pid(pid_t pid, struct process **ret)
{
	AUTO(drop_process) struct process *process = NULL;
	TRY(process_open(pid, &process));
	if (has_runtime(process)) {
		*ret = TAKE(process);
		return NULL;
	}
	if (process_has_exited(process))
		return process_error(process, 0, "opening");
	struct error *error = error_unsupported(
		"process %d (%s) is not a .NET process: it has not loaded libcoreclr.so", process->pid, process->name);
	if (has_runtime_thread((uint32_t)process->pid))
		return error_hint(error, "It has threads of .NET, so it may have loaded a Native AOT library, or be a "
					 "Native AOT program that was published with DebuggerSupport=false. "
					 "`heapwhy run` records its native memory.");
	return error_hint(error, "Run `heapwhy ps` to see the .NET processes.");
}

bool target_matches(const struct target *target, const char *argument)
{
	size_t length = argument ? strlen(argument) : 0;
	size_t name_length = strlen(target->process->name);
	return !argument ||
	       (strncmp(argument, target->process->name, name_length) == 0 &&
		(!argument[name_length] || strcmp(argument + name_length, ".dll") == 0)) ||
	       (length >= SHORTEST_CONTAINER_PREFIX && strncmp(target->cgroup.container, argument, length) == 0);
}

static struct error *none_found(const struct target_list *list, const char *argument)
{
	struct error *error =
		argument ? error_not_found("there is no file, .NET process or container called %s", argument)
			 : error_not_found("no .NET process is running");
	struct stat status;
	if (argument && stat(argument, &status) == 0 && S_ISDIR(status.st_mode))
		return error_hint(error, "That is a folder: name a file in it.");
	if (list->hidden)
		return error_hint(error, "Another user runs %zu, which only that user or root can see. Try sudo.",
				  list->hidden);
	return error_hint(error, "Run `heapwhy ps` to see the .NET processes. In a container, heapwhy sees only those "
				 "of its own pid namespace.");
}

/** Leaves *@ret as it is if none matches. */
static struct error *take_match(struct target_list *list, const char *argument, struct process **ret)
{
	AUTO(buffer_deinit) struct buffer listing = { 0 };
	struct target *found = NULL;
	size_t count = 0;
	VEC_FOR_EACH (target, &list->targets) {
		if (!target_matches(target, argument))
			continue;
		found = target;
		if (++count <= MOST_LISTED)
			buffer_printf(&listing, "%s%d (%s)", count > 1 ? ", " : "", target->process->pid,
				      target->process->name);
	}
	if (!found)
		return NULL;
	if (count > 1)
		return error_hint(error_not_found("%zu .NET processes %s%s: %s%s", count,
						  argument ? "match " : "are running", argument ? argument : "",
						  buffer_text(&listing), count > MOST_LISTED ? ", ..." : ""),
				  "Name one by its pid. `heapwhy ps` tells more about each.");
	*ret = TAKE(found->process);
	return NULL;
}

static struct error *open_by_name(const char *argument, struct process **ret)
{
	AUTO(target_list_deinit) struct target_list list;
	target_list_init(&list);
	*ret = NULL;
	TRY(take_match(&list, argument, ret));
	return *ret ? NULL : none_found(&list, argument);
}

/** Or 0. */
static pid_t pid_in(const char *argument)
{
	bool is_number = argument && *argument && !argument[strspn(argument, "0123456789")];
	unsigned long pid = is_number ? strtoul(argument, NULL, 10) : 0;
	return pid > INT_MAX ? 0 : (pid_t)pid;
}

bool target_is_pid(const char *argument)
{
	return pid_in(argument) && strlen(argument) <= LONGEST_PID;
}

struct error *target_look_for(const char *argument, bool (*counts)(const struct process *process), struct process **ret)
{
	*ret = NULL;
	TRY(proc_check());
	if (!target_is_pid(argument)) {
		AUTO(target_list_deinit) struct target_list list;
		list_processes(&list, counts);
		return take_match(&list, argument, ret);
	}
	AUTO(drop_process) struct process *process = NULL;
	TRY(process_open(pid_in(argument), &process));
	if (counts(process))
		*ret = TAKE(process);
	return !process || process_state(process->folder, "stat") != 'Z' ? NULL : process_error(process, 0, "opening");
}

struct error *target_find(const char *argument, struct process **ret)
{
	TRY(proc_check());
	pid_t pid = pid_in(argument);
	if (!pid)
		return open_by_name(argument, ret);
	struct error *error = open_by_pid(pid, ret);
	// The start of a container's id can be all digits, but one that short is more likely a mistyped pid.
	if (error && error->kind == ERROR_NOT_FOUND && strlen(argument) > LONGEST_PID &&
	    !error_discard(open_by_name(argument, ret)))
		error_destroy(TAKE(error));
	return error;
}
