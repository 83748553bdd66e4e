#include "capture/fleet/tap_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/packet.h"
#include "process/descriptors.h"
#include "process/process.h"

#define LOOK_MILLISECONDS 1500
#define LOOKS_BEFORE_CUT 2

DEFINE_VEC(pollfd_vec, struct pollfd);

/** False once heapwhy has closed the channel. */
static bool receive(int channel, struct pollfd_vec *waits)
{
	char byte;
	int socket = -1;
	if (packet_receive(channel, &byte, 1, &socket) <= 0)
		return false;
	if (socket >= 0)
		pollfd_vec_push(waits, (struct pollfd){ .fd = socket });
	return true;
}

static _Noreturn void keep_watch(int channel, pid_t parent)
{
	// Out of reach of Ctrl-Z, and of a signal to all that are called heapwhy.
	setsid();
	prctl(PR_SET_NAME, "hw-guard");
	descriptors_close_all_but(0, &channel, 1);
	char stat_path[32];
	snprintf(stat_path, sizeof(stat_path), "/proc/%d/stat", parent);
	struct pollfd_vec waits = { 0 };
	pollfd_vec_push(&waits, (struct pollfd){ channel, POLLIN, 0 });
	for (unsigned looks = 0;;) {
		if (poll(waits.items, waits.count, LOOK_MILLISECONDS) == 0) {
			char state = process_state(AT_FDCWD, stat_path);
			looks = state == 'T' || state == 't' ? looks + 1 : 0;
		}
		for (size_t i = waits.count; i-- > 1;) {
			if (!waits.items[i].revents && looks < LOOKS_BEFORE_CUT)
				continue;
			shutdown(waits.items[i].fd, SHUT_RDWR);
			close(waits.items[i].fd);
			waits.items[i] = waits.items[--waits.count];
		}
		looks %= LOOKS_BEFORE_CUT;
		if (waits.items->revents && !receive(channel, &waits))
			_exit(EXIT_SUCCESS);
	}
}

struct error *tap_guard_init(struct tap_guard *guard)
{
	*guard = TAP_GUARD_NONE;
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_hint(error_os(errno, "starting a guard"), "Raise the limit on open files.");
	guard->channel = ends[0];
	AUTO(drop_fd) int its_end = ends[1];
	pid_t parent = getpid(), child = fork();
	if (!child)
		keep_watch(its_end, parent);
	guard->pid = MAX(child, 0);
	return child > 0 ? NULL : error_hint(error_os(errno, "starting a guard"), "Raise the limit on processes.");
}

void tap_guard_deinit(struct tap_guard *guard)
{
	drop_fd(&guard->channel);
	if (!guard->pid)
		return;
	kill(guard->pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(guard->pid, NULL, 0));
	guard->pid = 0;
}

bool tap_guard_add(const struct tap_guard *guard, int socket)
{
	return packet_send(guard->channel, "", 1, socket, MSG_DONTWAIT);
}
