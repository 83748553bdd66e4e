#include "capture/recorder/feed_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "eventpipe/ipc_channel.h"
#include "process/descriptors.h"

#define LOOK_INTERVAL SECOND
#define LOOKS_BEFORE_CUT 3

// Another thread may have held malloc's lock at the fork, so the child uses only system calls.
static bool is_stopped(const char *stat_path)
{
	char text[128] = "";
	AUTO(drop_fd) int fd = open(stat_path, O_RDONLY | O_CLOEXEC);
	const char *name_end = read(fd, text, sizeof(text) - 1) > 0 ? strrchr(text, ')') : NULL;
	return name_end && name_end[1] && (name_end[2] == 'T' || name_end[2] == 't');
}

static _Noreturn void keep_watch(int socket, pid_t parent, const char *stat_path)
{
	// Out of reach of Ctrl-Z, and of `pkill -STOP heapwhy`.
	setsid();
	prctl(PR_SET_NAME, "hw-guard");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent || dup2(socket, 0) < 0)
		_exit(1);
	descriptors_close_from(1);
	for (unsigned looks = 0; looks < LOOKS_BEFORE_CUT;) {
		clock_sleep(LOOK_INTERVAL);
		looks = socket_is_readable(0, 0) && is_stopped(stat_path) ? looks + 1 : 0;
	}
	shutdown(0, SHUT_RDWR);
	_exit(0);
}

pid_t feed_guard_start(int socket)
{
	pid_t parent = getpid();
	char stat_path[32];
	snprintf(stat_path, sizeof(stat_path), "/proc/%d/stat", parent);
	pid_t child = fork();
	if (!child)
		keep_watch(socket, parent, stat_path);
	return MAX(child, 0);
}

void drop_feed_guard(pid_t *guard)
{
	if (!*guard)
		return;
	kill(*guard, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(*guard, NULL, 0));
	*guard = 0;
}
