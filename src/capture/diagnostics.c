#include "capture/diagnostics.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/reader.h"
#include "clr/runtime.h"
#include "process/file_root.h"

#define SOCKET_PREFIX "dotnet-diagnostic-"
#define SOCKET_SUFFIX "-socket"
#define LONGEST_SOCKET_PATH (sizeof(((struct sockaddr_un *)NULL)->sun_path) - 1)
#if UINTPTR_MAX > UINT32_MAX
#define WITHOUT_SOCKET " `heapwhy snapshot`, `why` and `threads` need no socket."
#else
#define WITHOUT_SOCKET ""
#endif

/** A socket is called dotnet-diagnostic-PID-KEY-socket, by the pid and start time that the process sees. */
struct socket_name {
	char *prefix, *whole;
};

static void socket_name_deinit(struct socket_name *name)
{
	free(name->prefix);
	free(name->whole);
}

static struct socket_name name_socket(const struct process *process)
{
	char *prefix = xasprintf(SOCKET_PREFIX "%u-", process_inner_thread_id(process, process->pid));
	int64_t key = process_stat_number(process, STAT_START_TIME);
	return (struct socket_name){ prefix, xasprintf("%s%jd" SOCKET_SUFFIX, prefix, (intmax_t)key) };
}

static char *socket_path(const char *folder, const struct socket_name *name)
{
	return xasprintf("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name->whole);
}

char *diagnostics_target_variable(const struct process *process, const char *name)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	if (error_discard(process_read_file(process, "environ", &text)))
		return NULL;
	buffer_append_u8(&text, 0);
	size_t length = strlen(name);
	for (struct reader r = reader_over(text.data, text.size); reader_left(&r);) {
		const char *entry = reader_c_string(&r);
		if (strncmp(entry, name, length) == 0 && entry[length] == '=')
			return xstrdup(entry + length + 1);
	}
	return NULL;
}

static int locate_path(const struct process *process, const char *path)
{
	if (path[0] == '/')
		return file_root_locate(process->root, path);
	AUTO(drop_fd) int current = openat(process->folder, "cwd", O_PATH | O_DIRECTORY | O_CLOEXEC);
	return current < 0 ? -1 : file_root_locate(current, path);
}

static int locate_socket(int folder, const char *name)
{
	AUTO(drop_fd) int place = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	return place >= 0 && fstat(place, &status) == 0 && S_ISSOCK(status.st_mode) ? take_fd(&place) : -1;
}

static void drop_listing(DIR **listing)
{
	if (*listing)
		closedir(*listing);
}

/** In a time namespace, or without /proc, a process makes another key. Dead ones of the same pid leave files too. */
static int locate_by_listener(int folder, const struct process *process, const struct socket_name *name)
{
	int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO(drop_listing) DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		if (!starts_with(entry->d_name, name->prefix))
			continue;
		AUTO(drop_fd) int place = locate_socket(folder, entry->d_name);
		if (place >= 0 && ipc_socket_is_of(place, process->pid))
			return take_fd(&place);
	}
	return -1;
}

static int locate_in(const struct process *process, const char *path, const struct socket_name *name)
{
	AUTO(drop_fd) int folder = locate_path(process, path);
	if (folder < 0)
		return -1;
	int place = locate_socket(folder, name->whole);
	return place >= 0 ? place : locate_by_listener(folder, process, name);
}

/** A runtime cuts a path that is too long for a socket, even inside the prefix. */
static int locate_cut_off(const struct process *process, const char *folder, const struct socket_name *name)
{
	AUTO(drop_memory) char *path = socket_path(folder, name);
	if (strlen(path) <= LONGEST_SOCKET_PATH)
		return -1;
	path[LONGEST_SOCKET_PATH] = 0;
	AUTO(drop_fd) int place = locate_path(process, path);
	return place >= 0 && ipc_socket_is_of(place, process->pid) ? take_fd(&place) : -1;
}

char *diagnostics_disabling_variable(const struct process *process)
{
	static const char *const names[] = { "DOTNET_EnableDiagnostics", "DOTNET_EnableDiagnostics_IPC",
					     "COMPlus_EnableDiagnostics", "COMPlus_EnableDiagnostics_IPC" };
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		AUTO(drop_memory) char *value = diagnostics_target_variable(process, names[i]);
		if (value && strcmp(value, "0") == 0)
			return xstrdup(names[i]);
	}
	return NULL;
}

/** The kernel remembers the path that a socket was bound to, even when the file is gone. */
static bool was_bound(const struct process *process, const struct socket_name *name)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	return !error_discard(process_read_file(process, "net/unix", &text)) && strstr(buffer_text(&text), name->whole);
}

static struct error *no_socket(const struct process *process, const char *folder, const struct socket_name *name)
{
	if (process_has_exited(process))
		return process_error(process, 0, "opening");
	struct error *error = error_not_found("process %d has no diagnostics socket in its %s", process->pid, folder);
	AUTO(drop_memory) char *variable = diagnostics_disabling_variable(process);
	if (runtime_form_of(process) == RUNTIME_NATIVE_AOT)
		return error_hint(error, "A Native AOT program makes one only if it was published with "
					 "-p:EventSourceSupport=true, has diagnostics enabled and can write there.");
	if (variable)
		return error_hint(error, "It runs with %s=0: restart it without that." WITHOUT_SOCKET, variable);
	if (was_bound(process, name))
		return error_hint(error, "It made one, but the file has been removed or hidden, as by a cleaner of "
					 "temporary files. Only a restart brings it back." WITHOUT_SOCKET);
	AUTO(drop_memory) char *path = socket_path(folder, name);
	if (strlen(path) > LONGEST_SOCKET_PATH)
		return error_hint(error,
				  "A socket's path holds 107 bytes, which that folder leaves no room for: restart "
				  "it with a shorter TMPDIR." WITHOUT_SOCKET);
	return error_hint(error, "The folder must exist and be writable when the process starts; with a read-only file "
				 "system, mount a volume there." WITHOUT_SOCKET);
}

struct error *diagnostics_open(const struct process *process, struct ipc **ret)
{
	AUTO(socket_name_deinit) struct socket_name name = name_socket(process);
	AUTO(drop_memory) char *setting = diagnostics_target_variable(process, "TMPDIR");
	const char *folder = setting && *setting ? setting : "/tmp";
	int place = locate_in(process, folder, &name);
	if (place < 0)
		place = locate_cut_off(process, folder, &name);
	// A host program can have changed its environment before it started the runtime.
	if (place < 0 && folder == setting)
		place = locate_in(process, "/tmp", &name);
	if (place < 0)
		return no_socket(process, folder, &name);
	*ret = ipc_create(place, process->pid);
	return NULL;
}
