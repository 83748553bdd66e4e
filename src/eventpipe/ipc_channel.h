// Connections to a runtime, for the files that send commands.
#pragma once

#include "eventpipe/ipc_message.h"

/** How often a wait looks at the interrupt flag. */
#define IPC_WAIT_SLICE (100 * MILLISECOND)

struct ipc_port;

struct ipc {
	int socket_file;       // where the runtime listens, or -1
	struct ipc_port *port; // where we do, or NULL
	pid_t pid;
	bool checks_peer;
	int64_t timeout;
	const volatile sig_atomic_t *interrupt;
	sig_atomic_t handled_interrupt; // a value of the flag that does not count
};

/** A time limit that has begun to run. */
struct ipc_wait {
	const struct ipc *ipc;
	int64_t since, limit;
};

static inline struct ipc_wait ipc_wait_begin(const struct ipc *ipc, int64_t limit)
{
	return (struct ipc_wait){ ipc, clock_now(), limit };
}

/** Fails once the time is up or the user has interrupted. */
MUST_USE struct error *ipc_wait_check(const struct ipc_wait *wait);

/** poll() for input. A signal ends it early. */
bool socket_is_readable(int fd, int64_t within);
/** Gives a connection that does not block, or -1 and errno. */
int socket_connect(int socket_file);
pid_t socket_peer(int fd);

MUST_USE struct error *ipc_read_exactly(const struct ipc_wait *wait, int fd, void *bytes, size_t size);
MUST_USE struct error *ipc_write_request(const struct ipc_wait *wait, int fd, enum ipc_command command,
					 const struct buffer *payload);

/** Connects and sends. ERROR_NOT_FOUND means that the runtime is gone. */
MUST_USE struct error *ipc_send(struct ipc *ipc, enum ipc_command command, const struct buffer *payload, int *ret);

/** Reads one reply into @reply and not a byte more. @payload points into it. */
MUST_USE struct error *ipc_receive(const struct ipc_wait *wait, int fd, struct buffer *reply, struct reader *payload);

/**
 * Checks that the runtime answers at all. A request that timed out is still carried out when the runtime wakes up, so
 * this goes before any that is costly, and it keeps a long time limit from being spent on a runtime that is stuck.
 */
MUST_USE struct error *ipc_ping(struct ipc *ipc);

/** The state letter of the runtime's process: 'X' if it is gone, 0 if we cannot see it. */
char ipc_process_state(const struct ipc *ipc);
NEVER_NULL struct error *ipc_gone(const struct ipc *ipc);

// ipc_port.c
MUST_USE struct error *ipc_port_create(const char *path, struct ipc_port **ret);
void ipc_port_destroy(struct ipc_port *port);
MUST_USE struct error *ipc_port_take(struct ipc *ipc, const struct ipc_wait *wait, int *ret);
/** Other runtimes that have inherited the port's name wait at their start too. From now on they are let go. */
void ipc_port_release_others(struct ipc *ipc);
/** Attends to those that have connected. Does nothing without a port. */
void ipc_port_serve(struct ipc *ipc);
