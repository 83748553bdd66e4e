// A port that we listen on. A runtime connects, says who it is and waits for one command; then it connects again.
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/file_name.h"
#include "base/map.h"
#include "base/vec.h"
#include "eventpipe/ipc_channel.h"

#define BACKLOG 64
#define PATIENCE_WITH_OTHERS SECOND

struct waiting_runtime {
	int fd;
	uint64_t instance;
};
DEFINE_VEC(waiting_vec, struct waiting_runtime);

struct ipc_port {
	char *path;
	int listener;
	bool is_bound;
	bool has_runtime; // the first to connect is ours
	uint64_t instance;
	int connection; // of our runtime, unused so far; or -1
	// Kept open, since a runtime that is turned away connects again at once.
	struct waiting_vec others;
	bool releases_others;
	struct map released;
};

/** A socket that was left by a tool that died may go; nothing else. */
static struct error *clear_path(const char *path)
{
	struct stat status;
	AUTO(drop_fd) int place = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (place < 0 || fstat(place, &status) < 0)
		return NULL;
	if (!S_ISSOCK(status.st_mode))
		return error_hint(error_unsupported("%s exists, and is not a socket", path),
				  "Give --diagnostic-port a path that is free.");
	AUTO(drop_fd) int probe = socket_connect(place);
	if (probe >= 0 || errno != ECONNREFUSED)
		return error_hint(error_unsupported("another program already listens on %s", path),
				  "If that is the runtime, use --diagnostic-port %s,connect.", path);
	return unlink(path) < 0 ? error_os(errno, "removing the old socket %s", path) : NULL;
}

static int bind_to_path(int fd, const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	AUTO(drop_fd) int folder = -1;
	size_t length = (size_t)snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	if (length >= sizeof(address.sun_path)) {
		// A runtime in a container may know the same place by a shorter path.
		AUTO(drop_memory) char *copy = xstrdup(path);
		folder = open(dirname(copy), O_PATH | O_DIRECTORY | O_CLOEXEC);
		if (folder < 0)
			return -1;
		length = (size_t)snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", folder,
					  path_file_name(path));
	}
	errno = ENAMETOOLONG;
	return length < sizeof(address.sun_path) ? bind(fd, (struct sockaddr *)&address, sizeof(address)) : -1;
}

static void drop_port(struct ipc_port **port)
{
	ipc_port_destroy(*port);
}

struct error *ipc_port_create(const char *path, struct ipc_port **ret)
{
	TRY(clear_path(path));
	AUTO(drop_port) struct ipc_port *port = xcalloc(1, sizeof(*port));
	port->path = xstrdup(path);
	port->connection = -1;
	port->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	port->is_bound = port->listener >= 0 && bind_to_path(port->listener, path) == 0;
	if (!port->is_bound || listen(port->listener, BACKLOG) < 0)
		return error_hint(error_os(errno, "creating the diagnostic port %s", path),
				  "Give a short path in a folder that you and the runtime can both write to.");
	*ret = TAKE(port);
	return NULL;
}

void ipc_port_destroy(struct ipc_port *port)
{
	if (!port)
		return;
	if (port->is_bound)
		unlink(port->path);
	drop_fd(&port->listener);
	drop_fd(&port->connection);
	VEC_FOR_EACH (other, &port->others)
		close(other->fd);
	waiting_vec_deinit(&port->others);
	map_deinit(&port->released);
	free(port->path);
	free(port);
}

const char *ipc_listening_path(const struct ipc *ipc)
{
	return ipc->port ? ipc->port->path : NULL;
}

static void accept_runtime(struct ipc *ipc)
{
	struct ipc_port *port = ipc->port;
	AUTO(drop_fd) int fd = accept4(port->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct ipc_wait wait = ipc_wait_begin(ipc, PATIENCE_WITH_OTHERS);
	uint8_t greeting[IPC_GREETING_SIZE];
	uint64_t instance;
	if (fd < 0 || error_discard(ipc_read_exactly(&wait, fd, greeting, sizeof(greeting))) ||
	    !ipc_parse_greeting(reader_over(greeting, sizeof(greeting)), &instance))
		return;
	if (port->has_runtime && instance != port->instance) {
		waiting_vec_push(&port->others, (struct waiting_runtime){ take_fd(&fd), instance });
		return;
	}
	port->has_runtime = true;
	port->instance = instance;
	ipc->pid = socket_peer(fd);
	drop_fd(&port->connection);
	port->connection = take_fd(&fd);
}

static struct error *release(const struct ipc *ipc, int fd)
{
	struct ipc_wait wait = ipc_wait_begin(ipc, PATIENCE_WITH_OTHERS);
	AUTO(buffer_deinit) struct buffer reply = { 0 };
	struct reader payload;
	TRY(ipc_write_request(&wait, fd, IPC_RESUME, NULL));
	return ipc_receive(&wait, fd, &reply, &payload);
}

static void attend_to_others(struct ipc *ipc)
{
	struct ipc_port *port = ipc->port;
	size_t kept = 0;
	VEC_FOR_EACH (other, &port->others) {
		bool is_done = socket_is_readable(other->fd, 0); // it has hung up
		if (!is_done && port->releases_others && map_add(&port->released, other->instance)) {
			error_discard(release(ipc, other->fd));
			is_done = true;
		}
		if (is_done)
			close(other->fd);
		else
			port->others.items[kept++] = *other;
	}
	port->others.count = kept;
}

static void serve(struct ipc *ipc, int64_t within)
{
	if (socket_is_readable(ipc->port->listener, within))
		accept_runtime(ipc);
	attend_to_others(ipc);
}

void ipc_port_serve(struct ipc *ipc)
{
	if (ipc->port)
		serve(ipc, 0);
}

void ipc_port_release_others(struct ipc *ipc)
{
	if (ipc->port)
		ipc->port->releases_others = true;
	ipc_port_serve(ipc);
}

static struct error *await_connection(struct ipc *ipc, const struct ipc_wait *wait)
{
	struct ipc_port *port = ipc->port;
	for (serve(ipc, 0); port->connection < 0; serve(ipc, MIN(IPC_WAIT_SLICE, wait->limit))) {
		if (ipc_process_state(ipc) == 'X')
			return ipc_gone(ipc);
		struct error *error = ipc_wait_check(wait);
		if (!error)
			continue;
		if (error->kind != ERROR_TIMEOUT || port->has_runtime)
			return error;
		error_destroy(error);
		return error_hint(error_create(ERROR_TIMEOUT, "no runtime connected to %s", port->path),
				  "Start the program with DOTNET_DiagnosticPorts=%s in its environment.", port->path);
	}
	return NULL;
}

struct error *ipc_await_runtime(struct ipc *ipc, int64_t timeout)
{
	struct ipc_wait wait = ipc_wait_begin(ipc, timeout);
	return ipc->port ? await_connection(ipc, &wait) : NULL;
}

struct error *ipc_port_take(struct ipc *ipc, const struct ipc_wait *wait, int *ret)
{
	TRY(await_connection(ipc, wait));
	*ret = take_fd(&ipc->port->connection);
	return NULL;
}
