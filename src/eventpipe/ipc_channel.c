#include "eventpipe/ipc_channel.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <strings.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/file.h"

// So that a command which a sound runtime is about to answer is not left half done.
#define GRACE_AFTER_INTERRUPT (500 * MILLISECOND)

static int64_t default_timeout(void)
{
	const char *setting = getenv("HEAPWHY_IPC_TIMEOUT");
	double seconds = setting ? strtod(setting, NULL) : 0;
	return seconds > 0 ? (int64_t)(MIN(seconds, 1e6) * (double)SECOND) : IPC_DEFAULT_TIMEOUT;
}

struct ipc *ipc_create(int socket_file, pid_t pid)
{
	struct ipc *ipc = xcalloc(1, sizeof(*ipc));
	*ipc = (struct ipc){ .socket_file = socket_file, .pid = pid, .checks_peer = pid, .timeout = default_timeout() };
	return ipc;
}

static struct error *locate_socket(const char *path, int *ret)
{
	*ret = open(path, O_PATH | O_CLOEXEC);
	struct stat status;
	struct error *error = NULL;
	if (*ret < 0 || fstat(*ret, &status) < 0)
		error = error_os(errno, "opening the diagnostic port %s", path);
	else if (!S_ISSOCK(status.st_mode))
		error = error_unsupported("the diagnostic port %s is not a socket", path);
	return error_hint(error, "With `,connect`, name a socket that a runtime listens on, such as "
				 "/tmp/dotnet-diagnostic-PID-KEY-socket.");
}

struct error *ipc_open_port(const char *argument, struct ipc **ret)
{
	size_t length = strcspn(argument, ",");
	const char *form = argument[length] ? argument + length + 1 : "listen";
	bool listens = strcasecmp(form, "listen") == 0;
	if (!length || (!listens && strcasecmp(form, "connect") != 0))
		return error_hint(error_usage("`%s` is no diagnostic port", argument),
				  "Give PATH, PATH,listen or PATH,connect.");
	AUTO(drop_memory) char *path = xstrndup(argument, length);
	AUTO(drop_ipc) struct ipc *ipc = ipc_create(-1, 0);
	TRY(listens ? ipc_port_create(path, &ipc->port) : locate_socket(path, &ipc->socket_file));
	*ret = TAKE(ipc);
	return NULL;
}

void ipc_destroy(struct ipc *ipc)
{
	if (!ipc)
		return;
	drop_fd(&ipc->socket_file);
	ipc_port_destroy(ipc->port);
	free(ipc);
}

pid_t ipc_pid(const struct ipc *ipc)
{
	return ipc->pid;
}

void ipc_set_timeout(struct ipc *ipc, int64_t timeout)
{
	ipc->timeout = timeout;
}

void ipc_set_interrupt(struct ipc *ipc, const volatile sig_atomic_t *flag)
{
	ipc->interrupt = flag;
}

char ipc_process_state(const struct ipc *ipc)
{
	if (!ipc->pid)
		return 0;
	if (kill(ipc->pid, 0) < 0 && errno == ESRCH)
		return 'X';
	AUTO(drop_memory) char *path = xasprintf("/proc/%d/stat", ipc->pid);
	AUTO(buffer_deinit) struct buffer text = { 0 };
	const char *name_end = error_discard(file_read_all(path, &text)) ? NULL : strrchr(buffer_text(&text), ')');
	if (!name_end || !name_end[1])
		return 0;
	return name_end[2] == 'Z' ? 'X' : name_end[2];
}

static char *runtime_name(const struct ipc *ipc)
{
	return ipc->pid ? xasprintf("the runtime of process %d", ipc->pid) : xstrdup("the runtime");
}

struct error *ipc_gone(const struct ipc *ipc)
{
	AUTO(drop_memory) char *name = runtime_name(ipc);
	return error_hint(error_not_found("%s has exited, or has closed its diagnostics socket", name),
			  "Run `heapwhy ps` to see what is running now.");
}

static struct error *timed_out(const struct ipc_wait *wait)
{
	const struct ipc *ipc = wait->ipc;
	AUTO(drop_memory) char *name = runtime_name(ipc);
	struct error *error = error_create(ERROR_TIMEOUT, "%s did not answer within %g s", name,
					   (double)wait->limit / (double)SECOND);
	char state = ipc_process_state(ipc);
	if (state == 'T')
		return error_hint(error, "The process is stopped. Let it go on with `kill -CONT %d`.", ipc->pid);
	if (state == 't')
		return error_hint(error, "A debugger has stopped the process. Let it go on, or detach the debugger.");
	return error_hint(error,
			  "It may be hung, paused with its container, or busy with another tool. `heapwhy threads` and "
			  "`heapwhy snapshot` need no answer from it. To wait longer, set HEAPWHY_IPC_TIMEOUT to a "
			  "number of seconds.");
}

static struct error *interrupted(void)
{
	struct error *error = error_create(ERROR_OS, "interrupted while waiting for the runtime");
	error->os_code = EINTR;
	return error;
}

struct error *ipc_wait_check(const struct ipc_wait *wait)
{
	const struct ipc *ipc = wait->ipc;
	sig_atomic_t interrupt = ipc->interrupt ? *ipc->interrupt : 0;
	int64_t waited = clock_now() - wait->since;
	if (interrupt && interrupt != ipc->handled_interrupt && waited >= MIN(GRACE_AFTER_INTERRUPT, wait->limit))
		return interrupted();
	return waited >= wait->limit ? timed_out(wait) : NULL;
}

bool socket_is_readable(int fd, int64_t within)
{
	struct timespec span = clock_timespec(MAX(within, 0));
	return ppoll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, &span, NULL) > 0;
}

int socket_connect(int socket_file)
{
	// An address holds 108 bytes. This one is short however long the socket's own path is.
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", socket_file);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return fd;
	int code = errno;
	close(fd);
	errno = code;
	return -1;
}

pid_t socket_peer(int fd)
{
	struct ucred peer = { 0 };
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	return peer.pid;
}

bool ipc_socket_is_of(int socket_file, pid_t pid)
{
	AUTO(drop_fd) int fd = socket_connect(socket_file);
	return fd >= 0 && socket_peer(fd) == pid;
}

static struct error *connect_to_runtime(struct ipc *ipc, const struct ipc_wait *wait, int *ret)
{
	while ((*ret = socket_connect(ipc->socket_file)) < 0) {
		if (errno == ECONNREFUSED)
			return ipc_gone(ipc);
		if (errno != EAGAIN) // which means a full backlog
			return error_hint(error_os(errno, "connecting to the runtime's diagnostics socket"),
					  "Run heapwhy as the same user as the process, or as root.");
		TRY(ipc_wait_check(wait));
		clock_sleep(IPC_WAIT_SLICE);
	}
	pid_t peer = socket_peer(*ret);
	if (ipc->checks_peer && peer != ipc->pid)
		return error_hint(
			error_unsupported("another process listens on the diagnostics socket of process %d", ipc->pid),
			"If you trust it, name the socket with --diagnostic-port PATH,connect.");
	ipc->pid = peer;
	return NULL;
}

struct error *ipc_read_exactly(const struct ipc_wait *wait, int fd, void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = read(fd, (uint8_t *)bytes + done, size - done);
		if (got > 0) {
			done += (size_t)got;
			continue;
		}
		if (!got || (errno != EAGAIN && errno != EINTR))
			return ipc_gone(wait->ipc);
		TRY(ipc_wait_check(wait));
		socket_is_readable(fd, IPC_WAIT_SLICE);
	}
	return NULL;
}

struct error *ipc_write_request(const struct ipc_wait *wait, int fd, enum ipc_command command,
				const struct buffer *payload)
{
	AUTO(buffer_deinit) struct buffer message = { 0 };
	TRY(ipc_make_request(command, payload, &message));
	for (size_t done = 0; done < message.size;) {
		ssize_t put = send(fd, message.data + done, message.size - done, MSG_NOSIGNAL);
		if (put >= 0) {
			done += (size_t)put;
			continue;
		}
		if (errno != EAGAIN && errno != EINTR)
			return ipc_gone(wait->ipc);
		TRY(ipc_wait_check(wait));
		clock_sleep(MILLISECOND);
	}
	return NULL;
}

struct error *ipc_send(struct ipc *ipc, enum ipc_command command, const struct buffer *payload, int *ret)
{
	struct ipc_wait wait = ipc_wait_begin(ipc, ipc->timeout);
	AUTO(drop_fd) int fd = -1;
	TRY(ipc->port ? ipc_port_take(ipc, &wait, &fd) : connect_to_runtime(ipc, &wait, &fd));
	TRY(ipc_write_request(&wait, fd, command, payload));
	*ret = take_fd(&fd);
	return NULL;
}

struct error *ipc_receive(const struct ipc_wait *wait, int fd, struct buffer *reply, struct reader *payload)
{
	reply->size = 0;
	size_t size;
	TRY(ipc_read_exactly(wait, fd, buffer_reserve(reply, IPC_HEADER_SIZE), IPC_HEADER_SIZE));
	TRY(ipc_reply_size(reply->data, &size));
	reply->size = IPC_HEADER_SIZE;
	TRY(ipc_read_exactly(wait, fd, buffer_reserve(reply, size), size - IPC_HEADER_SIZE));
	reply->size = size;
	return ipc_open_reply(reply, payload);
}
