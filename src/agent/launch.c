// How the agent starts when a process is launched with it. Every descendant of the command loads it, and the recorder
// says which of them is the app.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include "agent/hooks.h"
#include "agent/runtime.h"

#define WAIT_SLICE_MICROSECONDS 100000
#define MOST_WAIT_SLICES 50

bool is_preloaded;
static bool has_started;

/** The name of a recorder's socket begins with its pid. */
static bool is_stopped(const char *name)
{
	char path[32] = "/proc/", status[128] = "";
	size_t length = strspn(name, "0123456789") % 16;
	memcpy(path + strlen("/proc/"), name, length);
	memcpy(path + strlen("/proc/") + length, "/stat", sizeof("/stat"));
	long fd = SYSTEM_CALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	SYSTEM_CALL(SYS_read, fd, status, sizeof(status) - 1);
	SYSTEM_CALL(SYS_close, fd);
	return strstr(status, ") T ");
}

static bool recorder_accepts(const char *name, enum agent_greeting greeting)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strnlen(name, sizeof(address.sun_path) - 1);
	memcpy(address.sun_path + 1, name, length);
	long fd = SYSTEM_CALL(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return false;
	const struct timeval slice = { 0, WAIT_SLICE_MICROSECONDS };
	SYSTEM_CALL(SYS_setsockopt, fd, SOL_SOCKET, SO_RCVTIMEO, &slice, sizeof(slice));
	SYSTEM_CALL(SYS_setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &slice, sizeof(slice));
	char question = (char)greeting, answer = 0;
	bool waits = SYSTEM_CALL(SYS_connect, fd, &address, offsetof(struct sockaddr_un, sun_path) + 1 + length) == 0 &&
		     SYSTEM_CALL(SYS_sendto, fd, &question, 1, MSG_NOSIGNAL) == 1;
	for (unsigned slices = 0; waits && slices < MOST_WAIT_SLICES && !is_stopped(name); slices++) {
		long result = SYSTEM_CALL(SYS_read, fd, &answer, 1);
		waits = result == -EINTR || result == -EAGAIN;
	}
	SYSTEM_CALL(SYS_close, fd);
	return answer == question;
}

/** Without a socket to ask, only a process that runs .NET is taken for the app. */
static bool greet(enum agent_greeting greeting)
{
	const char *setting = getenv(AGENT_VARIABLE);
	if (!setting || *setting < '0' || *setting > '9')
		return false;
	// A forked child has its parent's state, but neither its thread nor its tables.
	if (shared && !switches.is_original)
		return false;
	bool has_socket = setting[1] == '@';
	bool is_app = has_socket ? recorder_accepts(setting + 2, greeting) : greeting == AGENT_GREETING_RUNTIME;
	if (!is_app || has_started)
		return is_app;
	has_started = agent_start(*setting - '0');
	if (has_started && has_socket)
		agent_await_recorder();
	return has_started;
}

static void set_variable(const char *name, const char *value)
{
	if (value)
		setenv(name, value, 1);
	else
		unsetenv(name);
	runtime_set_variable(name, value);
}

/** The recorder puts the agent first in each list. */
static void leave_list(const char *name, const char *own_path, char separator)
{
	const char *list = getenv(name);
	if (!list || strncmp(list, own_path, strlen(own_path)) != 0)
		return;
	const char *rest = strchr(list, separator);
	set_variable(name, rest && rest[1] ? rest + 1 : NULL);
}

bool launch_greet_runtime(void)
{
	if (!greet(AGENT_GREETING_RUNTIME))
		return false;
	// What the app starts is not recorded, and may outlive the agent's file.
	Dl_info self;
	if (dladdr(launch_greet_runtime, &self)) {
		leave_list("LD_PRELOAD", self.dli_fname, ':');
		leave_list("CORECLR_NOTIFICATION_PROFILERS", self.dli_fname, ';');
	}
	if (!getenv("CORECLR_NOTIFICATION_PROFILERS"))
		set_variable("CORECLR_ENABLE_NOTIFICATION_PROFILERS", NULL);
	set_variable(AGENT_VARIABLE, NULL);
	return true;
}

EXPORTED const char heapwhy_agent[] = AGENT_VERSION;

__attribute__((constructor)) static void on_load(void)
{
	int saved_errno = errno;
	is_preloaded = dlsym(dlopen(NULL, RTLD_LAZY), "heapwhy_agent") == heapwhy_agent;
	if (is_preloaded && hooks_resolve())
		greet(AGENT_GREETING_PROGRAM);
	errno = saved_errno;
}

__attribute__((destructor)) static void on_exit_of_process(void)
{
	agent_say_farewell();
}
