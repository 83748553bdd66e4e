// Which process a tool's command line means.
#include <errno.h>
#include <limits.h>

#include "base/file_name.h"
#include "capture/diagnostics.h"
#include "capture/targets.h"
#include "cli/tool.h"

#define PORTS_VARIABLE "DOTNET_DiagnosticPorts"
#define LONGEST_PORT_PARENT 80
#define TIME_FOR_CHILD_TO_CONNECT (60 * SECOND)
#define TIME_FOR_CHILD_TO_EXIT (5 * SECOND)

static struct error *check_choice(const struct arguments *arguments)
{
	if (arguments->dsrouter)
		return error_hint(error_usage("heapwhy does not start dotnet-dsrouter"),
				  "Start it yourself, and give its socket to --diagnostic-port.");
	bool by_pid = arguments_given(arguments, "process-id");
	if (by_pid + !!arguments->process_name + !!arguments->diagnostic_port + !!arguments->launch > 1)
		return error_usage("give only one of --process-id, --name, --diagnostic-port and -- COMMAND");
	if (by_pid && (!arguments->process_id || arguments->process_id > INT_MAX))
		return error_hint(error_usage("%ju is not a process id", (uintmax_t)arguments->process_id),
				  "Run `heapwhy ps` to see the .NET processes.");
	return NULL;
}

/** The only .NET process whose executable is called @name, or NULL. */
static struct process *find_by_program(const char *name)
{
	AUTO(target_list_deinit) struct target_list list;
	AUTO(string_pool_deinit) struct string_pool paths = { 0 };
	target_list_init(&list);
	struct target *found = NULL;
	VEC_FOR_EACH (target, &list.targets) {
		if (strcmp(path_file_name(tool_program_path(&paths, target->process)), name) != 0)
			continue;
		if (found)
			return NULL;
		found = target;
	}
	return found ? TAKE(found->process) : NULL;
}

static struct error *find_by_name(const char *name, struct process **ret)
{
	struct error *error = target_find(name, ret);
	if (!error || error->kind != ERROR_NOT_FOUND)
		return error;
	*ret = name ? find_by_program(name) : NULL;
	if (*ret)
		error_destroy(TAKE(error));
	else
		error->kind = ERROR_USAGE; // as Microsoft's exit codes have it
	return error;
}

struct error *tool_target_find(struct tool_target *target, const struct arguments *arguments)
{
	TRY(check_choice(arguments));
	if (arguments->launch || arguments->diagnostic_port)
		return NULL;
	AUTO(drop_memory) char *pid = xasprintf("%ju", (uintmax_t)arguments->process_id);
	TRY(arguments->process_id ? target_find(pid, &target->process)
				  : find_by_name(arguments->process_name, &target->process));
	target->pid = target->process->pid;
	target->name = xstrdup(target->process->name);
	return NULL;
}

/** A folder of our own, so that no other user can pose as the runtime. */
static struct error *make_port(struct tool_target *target)
{
	// A socket's path has 107 bytes at most, and the runtime splits its variable at commas and semicolons.
	const char *temporary = getenv("TMPDIR");
	if (!temporary || *temporary != '/' || strlen(temporary) > LONGEST_PORT_PARENT || strpbrk(temporary, ",;"))
		temporary = "/tmp";
	AUTO(drop_memory) char *folder = xasprintf("%s/heapwhy-XXXXXX", temporary);
	if (!mkdtemp(folder))
		return error_hint(error_os(errno, "making a folder in %s", temporary),
				  "Set TMPDIR to a folder that heapwhy may write to.");
	target->port_folder = TAKE(folder);
	AUTO(drop_memory) char *path = xasprintf("%s/port", target->port_folder);
	return ipc_open_port(path, &target->ipc);
}

static struct error *launch(struct tool_target *target, const struct arguments *arguments)
{
	TRY(make_port(target));
	const char *others = getenv(PORTS_VARIABLE);
	AUTO(drop_memory)
	char *variable = xasprintf(PORTS_VARIABLE "=%s%s%s", ipc_listening_path(target->ipc), others ? ";" : "",
				   others ? others : "");
	return child_start(&target->child, arguments->launch, variable, arguments->show_child_io);
}

static struct error *await_runtime(struct tool_target *target, const struct arguments *arguments)
{
	static const char hint[] =
		"The program must run on .NET, with diagnostics on. --show-child-io shows what it prints.";
	int64_t deadline = clock_now() + TIME_FOR_CHILD_TO_CONNECT;
	for (;;) {
		AUTO(drop_error) struct error *error = ipc_await_runtime(target->ipc, 100 * MILLISECOND);
		if (!error || error->kind != ERROR_TIMEOUT)
			return TAKE(error);
		if (arguments->launch && child_wait(&target->child, 0))
			return error_hint(error_not_found("%s exited with code %d before a .NET runtime started",
							  *arguments->launch, target->child.exit_code),
					  hint);
		if (arguments->launch && clock_now() > deadline)
			return error_hint(error_create(ERROR_TIMEOUT, "%s started no .NET runtime in %s",
						       *arguments->launch,
						       text_duration(TIME_FOR_CHILD_TO_CONNECT).text),
					  hint);
	}
}

static struct error *identify_runtime(struct tool_target *target)
{
	// Who listens at a socket shows only once it has been called.
	AUTO(ipc_process_info_deinit) struct ipc_process_info info = { 0 };
	if (!ipc_pid(target->ipc))
		TRY(ipc_process_info(target->ipc, &info));
	pid_t pid = ipc_pid(target->ipc);
	if (pid && !error_discard(process_open(pid, &target->process))) {
		target->pid = pid;
		target->name = xstrdup(target->process->name);
		return NULL;
	}
	target->pid = pid ? pid : (pid_t)info.pid;
	target->name = xstrdup(info.assembly && *info.assembly ? info.assembly : "dotnet");
	return NULL;
}

struct error *tool_target_connect(struct tool_target *target, const struct arguments *arguments)
{
	TRY(tool_target_find(target, arguments));
	stop_catch_signals();
	if (target->process)
		TRY(diagnostics_open(target->process, &target->ipc));
	else
		TRY(arguments->launch ? launch(target, arguments)
				      : ipc_open_port(arguments->diagnostic_port, &target->ipc));
	ipc_set_interrupt(target->ipc, &stop_interrupt);
	if (target->process)
		return NULL;
	const char *port = ipc_listening_path(target->ipc);
	if (port && !arguments->launch) {
		AUTO(buffer_deinit) struct buffer word = { 0 };
		text_append_shell_word(&word, port);
		tool_say(arguments, "Waiting for connection on %s", port);
		tool_say(arguments,
			 "Start an application with the following environment variable: " PORTS_VARIABLE "=%s",
			 buffer_text(&word));
	}
	TRY(await_runtime(target, arguments));
	return identify_runtime(target);
}

const char *tool_target_program(struct string_pool *pool, const struct tool_target *target)
{
	const char *path = target->process ? tool_program_path(pool, target->process) : "";
	return *path ? path : target->name;
}

struct error *tool_target_begin(struct tool_target *target, const struct arguments *arguments)
{
	if (arguments->resume_runtime)
		TRY(ipc_resume(target->ipc));
	stop_begin(arguments->duration, !(arguments->launch && arguments->show_child_io));
	return NULL;
}

bool tool_target_await_exit(struct tool_target *target)
{
	return child_wait(&target->child, TIME_FOR_CHILD_TO_EXIT);
}

void tool_target_pass_on_exit(struct tool_target *target)
{
	if (tool_target_await_exit(target))
		command_exit_code = target->child.exit_code;
}

void tool_target_deinit(struct tool_target *target)
{
	stop_end();
	child_deinit(&target->child);
	ipc_destroy(target->ipc);
	if (target->port_folder)
		rmdir(target->port_folder);
	process_destroy(target->process);
	free(target->port_folder);
	free(target->name);
	*target = (struct tool_target){ 0 };
}
