#include "capture/recorder/agent_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

#include "agent/protocol.h"
#include "base/embed.h"
#include "base/file.h"
#include "base/file_name.h"
#include "base/hash.h"
#include "base/output_file.h"
#include "capture/diagnostics.h"
#include "process/file_root.h"
#include "process/file_user.h"

#define READABLE_BY_ALL 0555

EMBED_FILE(embedded_agent, AGENT_FILE);

static struct error *fill(int fd, const char *name)
{
	TRY(file_write_all(fd, embedded_agent().data, embedded_agent().size, name));
	return fchmod(fd, READABLE_BY_ALL) < 0 ? error_os(errno, "writing %s", name) : NULL;
}

static struct error *share(int *fd, char **path)
{
	*fd = memfd_create("libheapwhy.so", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (*fd < 0)
		return error_os(errno, "creating a file in memory");
	TRY(fill(*fd, "a file in memory"));
	fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE);
	*path = xasprintf("/proc/%d/fd/%d", getpid(), *fd);
	return NULL;
}

struct error *agent_file_store(const char *folder, char **path)
{
	AUTO(drop_memory) char *absolute = realpath(folder, NULL);
	if (!absolute)
		return error_os(errno, "opening %s", folder);
	if (strpbrk(absolute, " \t\n:;="))
		return error_unsupported("%s has a space, colon, semicolon or equals sign, which LD_PRELOAD or .NET "
					 "would take for the end of the path",
					 absolute);
	*path = xasprintf("%s/libheapwhy-%016" PRIx64 ".so", absolute,
			  hash_bytes(embedded_agent().data, embedded_agent().size));
	AUTO(buffer_deinit) struct buffer stored = { 0 };
	if (!error_discard(file_read_all(*path, &stored)) && stored.size == embedded_agent().size &&
	    memcmp(stored.data, embedded_agent().data, stored.size) == 0)
		return NULL;
	AUTO(output_file_deinit) struct output_file output = OUTPUT_FILE_NONE;
	TRY(output_file_init(&output, *path));
	TRY(fill(output.fd, *path));
	return output_file_publish(&output);
}

static bool can_hold_code(int folder)
{
	struct statvfs mount;
	return folder >= 0 && fstatvfs(folder, &mount) == 0 && !(mount.f_flag & (ST_NOEXEC | ST_RDONLY));
}

/** A file is better: a script that outlives us goes on starting programs that load it. */
struct error *agent_file_offer(int *fd, char **path)
{
	AUTO(drop_memory) char *cache = cache_folder();
	AUTO(drop_fd)
	int folder = cache && !error_discard(folder_create(cache, 0755)) ? open(cache, O_PATH | O_CLOEXEC) : -1;
	struct stat status;
	// Under sudo, the home may be that of a user who could swap the file.
	if (can_hold_code(folder) && fstat(folder, &status) == 0 && status.st_uid == geteuid() &&
	    !error_discard(agent_file_store(cache, path)))
		return NULL;
	free(TAKE(*path));
	return share(fd, path);
}

/** Only where the target's /proc shows us under the same number, or it would load some other process's file. */
static bool sees_descriptor(const struct process *process, int fd, const char *path)
{
	struct stat ours, theirs;
	return !process->in_pid_namespace && fstat(fd, &ours) == 0 &&
	       fstatat(process->root, path + 1, &theirs, 0) == 0 && ours.st_ino == theirs.st_ino &&
	       ours.st_dev == theirs.st_dev;
}

static struct error *load_from_descriptor(const struct process *process, struct ipc *ipc)
{
	AUTO(drop_fd) int fd = -1;
	AUTO(drop_memory) char *path = NULL;
	TRY(share(&fd, &path));
	if (!sees_descriptor(process, fd, path))
		return error_not_found("it has no folder that is both writable and executable");
	return ipc_attach_profiler(ipc, AGENT_CLSID_BYTES, path);
}

/** Leaves *@error as it is if no file can be put there. */
static void load_from_folder(const struct process *process, struct ipc *ipc, const char *folder, struct error **error)
{
	AUTO(drop_fd) int place = file_root_locate(process->root, folder);
	if (!can_hold_code(place))
		return;
	AUTO(drop_memory) char *name = xasprintf("libheapwhy-%" PRIx64 ".so", (uint64_t)clock_wall());
	AUTO(drop_memory) char *path = xasprintf("%s/%s", folder, name);
	AUTO(file_user_deinit) struct file_user user = { 0 };
	AUTO(drop_fd) int fd = file_user_create(&user, process, place, name, 0);
	if (fd < 0)
		return;
	if (!error_discard(fill(fd, path))) {
		error_destroy(*error);
		*error = ipc_attach_profiler(ipc, AGENT_CLSID_BYTES, path);
	}
	unlinkat(place, name, 0);
}

/** Where a copy may go, in the order to try. */
static void list_folders(const struct process *process, struct string_pool *folders)
{
	static const char *const usual[] = { "/tmp", "/var/tmp", "/dev/shm", "/run" };
	AUTO(drop_memory) char *setting = diagnostics_target_variable(process, "TMPDIR");
	if (setting && *setting == '/')
		string_pool_add(folders, setting);
	for (size_t i = 0; i < ARRAY_LENGTH(usual); i++)
		string_pool_add(folders, usual[i]);
}

struct error *agent_file_load(const struct process *process)
{
	AUTO(drop_ipc) struct ipc *ipc = NULL;
	TRY(diagnostics_open(process, &ipc));
	AUTO(string_pool_deinit) struct string_pool folders = { 0 };
	list_folders(process, &folders);
	struct error *error = load_from_descriptor(process, ipc);
	VEC_FOR_EACH (folder, &folders.strings)
		if (error && error->kind != ERROR_TIMEOUT)
			load_from_folder(process, ipc, *folder, &error);
	return error;
}

bool agent_file_has_place(const struct process *process)
{
	AUTO(drop_fd) int fd = -1;
	AUTO(drop_memory) char *path = NULL;
	if (!error_discard(share(&fd, &path)) && sees_descriptor(process, fd, path))
		return true;
	AUTO(string_pool_deinit) struct string_pool folders = { 0 };
	list_folders(process, &folders);
	VEC_FOR_EACH (folder, &folders.strings) {
		AUTO(drop_fd) int place = file_root_locate(process->root, *folder);
		if (can_hold_code(place) && faccessat(place, ".", W_OK, 0) == 0)
			return true;
	}
	return false;
}
