// The client of a runtime's diagnostics socket (ipc-protocol.md of dotnet/diagnostics). Each command takes a connection
// of its own, and every wait has a limit. capture/diagnostics.h finds the socket of a process.
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "base/clock.h"
#include "base/error.h"

#define IPC_DEFAULT_TIMEOUT (10 * SECOND)
#define IPC_FOREVER INT64_MAX

/** A way to reach one runtime. */
struct ipc;

/** Takes over @socket_file, an O_PATH descriptor of a socket that process @pid listens on. */
NEVER_NULL struct ipc *ipc_create(int socket_file, pid_t pid);

/** Whether process @pid listens on that socket. It connects, and sends nothing. */
bool ipc_socket_is_of(int socket_file, pid_t pid);

/**
 * For --diagnostic-port. "PATH" and "PATH,listen" make a socket for a runtime that was started with
 * DOTNET_DiagnosticPorts=PATH to connect to; "PATH,connect" uses one that a runtime listens on.
 */
MUST_USE struct error *ipc_open_port(const char *argument, struct ipc **ret);

/** Removes a socket that it made. Accepts NULL. */
void ipc_destroy(struct ipc *ipc);

static inline void drop_ipc(struct ipc **ipc)
{
	ipc_destroy(*ipc);
}

/** The path at which we listen, or NULL if the runtime does. */
const char *ipc_listening_path(const struct ipc *ipc);

/** Waits up to @timeout for a runtime to connect to a listening port; ERROR_TIMEOUT if none did. Else does nothing. */
MUST_USE struct error *ipc_await_runtime(struct ipc *ipc, int64_t timeout);

/** The runtime's pid as we see it, once there was a connection; 0 if it is in a pid namespace that we cannot see. */
pid_t ipc_pid(const struct ipc *ipc);

/** How long a runtime may stay silent. It starts as IPC_DEFAULT_TIMEOUT, or $HEAPWHY_IPC_TIMEOUT seconds. */
void ipc_set_timeout(struct ipc *ipc, int64_t timeout);

/** Any wait fails, with os_code EINTR, while *@flag is not 0; session_stop() only if it changes. NULL ends that. */
void ipc_set_interrupt(struct ipc *ipc, const volatile sig_atomic_t *flag);

/** No text is NULL; what an old runtime does not tell is "". */
struct ipc_process_info {
	uint64_t pid; // in its own namespace
	char *command_line, *os, *architecture, *assembly, *version;
};

MUST_USE struct error *ipc_process_info(struct ipc *ipc, struct ipc_process_info *info);
void ipc_process_info_deinit(struct ipc_process_info *info);

/** Lets a runtime that waits at its start go on. It does no harm to one that runs. */
MUST_USE struct error *ipc_resume(struct ipc *ipc);

enum ipc_dump_type {
	IPC_DUMP_MINI = 1,
	IPC_DUMP_HEAP,
	IPC_DUMP_TRIAGE,
	IPC_DUMP_FULL
};
enum ipc_dump_flags {
	IPC_DUMP_LOG = 1,
	IPC_DUMP_VERBOSE_LOG = 2,
	IPC_DUMP_CRASH_REPORT = 4
};

/** Has the runtime write a core to @path, which is in its own file system. Waits up to @timeout for it to finish. */
MUST_USE struct error *ipc_dump(struct ipc *ipc, const char *path, enum ipc_dump_type type, unsigned flags,
				int64_t timeout);

#define IPC_CLASS_ID_SIZE 16

/** Has the runtime load the profiler at @path, which is in its own file system. */
MUST_USE struct error *ipc_attach_profiler(struct ipc *ipc, const char class_id[IPC_CLASS_ID_SIZE], const char *path);
