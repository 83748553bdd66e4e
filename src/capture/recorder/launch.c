#include "capture/recorder/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/file_name.h"
#include "capture/recorder/agent_file.h"
#include "capture/targets.h"

#define MOST_ANCESTORS 64
#define GREETING_MILLISECONDS 1000

static void add_to_list(struct string_pool *variables, const char *name, const char *own, const char *separator,
			bool keeps_others)
{
	const char *others = keeps_others ? getenv(name) : NULL;
	bool has_others = others && *others;
	string_pool_format(variables, "%s=%s%s%s", name, own, has_others ? separator : "", has_others ? others : "");
}

void launch_list_variables(const char *path, const char *setting, bool keeps_others, struct string_pool *variables)
{
	AUTO(drop_memory) char *profiler = xasprintf("%s=" AGENT_CLSID ";", path);
	string_pool_format(variables, AGENT_VARIABLE "=%s", setting);
	string_pool_add(variables, "CORECLR_ENABLE_NOTIFICATION_PROFILERS=1");
	add_to_list(variables, "CORECLR_NOTIFICATION_PROFILERS", profiler, "", keeps_others);
	// Each object's end is known only from a GC that stops all threads.
	if ((*setting - '0') & AGENT_EXACT)
		string_pool_add(variables, "DOTNET_gcConcurrent=0");
	if ((*setting - '0') & AGENT_NATIVE)
		add_to_list(variables, "LD_PRELOAD", path, ":", keeps_others);
}

struct error *launch_init(struct launch *launch, uint32_t agent_flags)
{
	AUTO(drop_memory) char *path = NULL;
	TRY(agent_file_offer(&launch->agent_file, &path));
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	char *name = address.sun_path + 1;
	snprintf(name, sizeof(address.sun_path) - 1, "%d-heapwhy-%" PRIx64, getpid(), (uint64_t)clock_wall());
	launch->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name));
	if (launch->socket < 0 || bind(launch->socket, (struct sockaddr *)&address, size) < 0 ||
	    listen(launch->socket, SOMAXCONN) < 0)
		return error_os(errno, "creating a socket for the agent");
	AUTO(drop_memory) char *setting = xasprintf("%u@%s", agent_flags, name);
	launch_list_variables(path, setting, true, &launch->strings);
	for (size_t i = 0; i < launch->strings.strings.count; i++)
		launch->variables[i] = (char *)launch->strings.strings.items[i];
	return NULL;
}

void launch_deinit(struct launch *launch)
{
	drop_fd(&launch->socket);
	drop_fd(&launch->agent_file);
	string_pool_deinit(&launch->strings);
}

/** 1 for our child, 2 for its child, and so on; 0 for a stranger. */
static unsigned generation_of(pid_t pid)
{
	AUTO(buffer_deinit) struct buffer status = { 0 };
	for (unsigned generation = 1; generation < MOST_ANCESTORS && pid > 0; generation++) {
		AUTO(drop_memory) char *path = xasprintf("/proc/%d/status", pid);
		if (error_discard(file_read_all(path, &status)))
			return 0;
		pid = (pid_t)keyed_number(buffer_text(&status), "PPid:");
		if (pid == getpid())
			return generation;
	}
	return 0;
}

static bool is_among(const char *word, const char *words)
{
	AUTO(drop_memory) char *spaced = xasprintf(" %s ", word);
	return strstr(words, spaced);
}

/** Whether @path lies in the folder sdk/VERSION of a .NET installation. */
static bool is_in_sdk(const char *path)
{
	const char *folder = strstr(path, "/sdk/");
	return folder && folder[5] >= '0' && folder[5] <= '9';
}

/** `dotnet` runs the SDK unless it is given an assembly, and that may be the SDK's too. */
static bool is_sdk_tool(const struct process *process, const char *program)
{
	AUTO(buffer_deinit) struct buffer words = { 0 };
	if (strcmp(path_file_name(program), "dotnet") != 0 ||
	    error_discard(process_read_file(process, "cmdline", &words)))
		return is_in_sdk(program);
	const char *start = buffer_text(&words), *end = start + words.size;
	const char *first = start + strlen(start) + 1;
	for (const char *word = first; word < end; word += strlen(word) + 1) {
		const char *suffix = strrchr(word, '.');
		if (suffix && (strcasecmp(suffix, ".dll") == 0 || strcasecmp(suffix, ".exe") == 0))
			return is_in_sdk(word);
		if (word == first && *word != '-' && strcmp(word, "exec") != 0)
			break;
	}
	return true;
}

/** As a .NET tool, `pwsh` is a small .NET program that starts the real one. */
static bool is_powershell_shim(const struct process *process, const char *program)
{
	AUTO(drop_memory) char *assembly = xasprintf("root%s.dll", program);
	return strcmp(path_file_name(program), "pwsh") == 0 && faccessat(process->folder, assembly, F_OK, 0) < 0;
}

static bool could_be_app(const struct process *process, bool runs_dotnet)
{
	static const char launchers[] =
		" sh bash dash ash zsh ksh fish busybox env timeout nice nohup setsid stdbuf time "
		"taskset chrt ionice prlimit setpriv flock make sudo su runuser gosu su-exec tini "
		"dumb-init unshare nsenter chroot bwrap ";
	char program[PATH_MAX] = "";
	unsigned generation = generation_of(process->pid);
	if (!generation || readlinkat(process->folder, "exe", program, sizeof(program) - 1) < 0 ||
	    is_sdk_tool(process, program) || is_powershell_shim(process, program))
		return false;
	AUTO(drop_memory) char *folder = path_folder(program);
	return runs_dotnet || (!is_among(path_file_name(program), launchers) &&
			       (generation == 1 || !is_among(folder, " /bin /sbin /usr/bin /usr/sbin ")));
}

bool launch_take_greeting(struct launch *launch, struct greeting *greeting)
{
	for (;; greeting_deinit(greeting)) {
		greeting->connection = accept4(launch->socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
		if (greeting->connection < 0)
			return false;
		struct ucred peer;
		socklen_t size = sizeof(peer);
		struct pollfd input = { greeting->connection, POLLIN, 0 };
		char kind = 0;
		if (getsockopt(greeting->connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
		    !generation_of(peer.pid) || poll(&input, 1, GREETING_MILLISECONDS) < 1 ||
		    read(greeting->connection, &kind, 1) != 1 ||
		    error_discard(process_open(peer.pid, &greeting->process)))
			continue;
		greeting->is_runtime = kind == AGENT_GREETING_RUNTIME;
		if (could_be_app(greeting->process, greeting->is_runtime))
			return true;
	}
}

void greeting_accept(struct greeting *greeting)
{
	char kind = greeting->is_runtime ? AGENT_GREETING_RUNTIME : AGENT_GREETING_PROGRAM;
	send(greeting->connection, &kind, 1, MSG_NOSIGNAL);
}

void greeting_deinit(struct greeting *greeting)
{
	// A child of ours may have a copy of the descriptor for a moment.
	if (greeting->connection >= 0)
		shutdown(greeting->connection, SHUT_RDWR);
	drop_fd(&greeting->connection);
	process_destroy(TAKE(greeting->process));
}

struct process *launch_find_app(void)
{
	AUTO(target_list_deinit) struct target_list list;
	target_list_init(&list);
	VEC_FOR_EACH (target, &list.targets)
		if (could_be_app(target->process, true))
			return TAKE(target->process);
	return NULL;
}

struct process *launch_find_child_app(const struct process *parent)
{
	AUTO(u32_vec_deinit) struct u32_vec threads = { 0 };
	AUTO(buffer_deinit) struct buffer children = { 0 };
	proc_list_ids(parent->folder, "task", &threads);
	VEC_FOR_EACH (thread, &threads) {
		AUTO(drop_memory) char *name = xasprintf("task/%u/children", *thread);
		if (error_discard(file_read_all_at(parent->folder, name, &children)))
			continue;
		char *rest = NULL;
		for (long pid = strtol(buffer_text(&children), &rest, 10); pid > 0; pid = strtol(rest, &rest, 10)) {
			AUTO(drop_process) struct process *child = NULL;
			if (!error_discard(process_open((pid_t)pid, &child)) && target_has_started(child) &&
			    could_be_app(child, true))
				return TAKE(child);
		}
	}
	return NULL;
}
