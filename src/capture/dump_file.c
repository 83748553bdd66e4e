#include "capture/dump_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/file_name.h"
#include "capture/diagnostics.h"
#include "clr/runtime.h"
#include "process/cgroup.h"
#include "process/file_root.h"
#include "process/file_user.h"

// A single-file app has createdump inside it and runs that in a fork, which at first does not exit afterwards.
#define FIRST_WITH_OWN_CREATEDUMP 7
#define FIRST_WHOSE_FORK_EXITS 10
#define SMALL_CORE_SIZE (32 * MIB)
#define NAME_START "heapwhy-core-"
#define CLEANER_PATIENCE (600 * SECOND)
#define CLEANER_CLOSES_UP_TO 1024

/** What a folder must offer. */
struct needs {
	const struct process *process;
	uid_t user;
	gid_t group;
	uint64_t size;
	uint64_t most_free; // on the disks that were too small
};

static struct needs needs_of(const struct process *process, enum ipc_dump_type type)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	error_discard(process_read_file(process, "status", &text));
	const char *status = buffer_text(&text);
	struct needs needs = { process, (uid_t)keyed_number(status, "Uid:"), (gid_t)keyed_number(status, "Gid:"),
			       .size = SMALL_CORE_SIZE };
	// A core holds all writable memory, touched or not.
	if (type == IPC_DUMP_HEAP || type == IPC_DUMP_FULL)
		needs.size += MAX(keyed_number(status, "VmData:"), keyed_number(status, "VmRSS:")) * KIB;
	if (type == IPC_DUMP_FULL)
		needs.size += keyed_number(status, "VmLib:") * KIB;
	return needs;
}

static bool may_enter(int folder, const struct needs *needs)
{
	struct stat status;
	return fstat(folder, &status) == 0 &&
	       (!needs->user || status.st_mode & (status.st_uid == needs->user    ? S_IXUSR
						  : status.st_gid == needs->group ? S_IXGRP
										  : S_IXOTH));
}

/** The target's folder @path, if its user can get there. Links are not followed: they could lead out of its root. */
static int open_folder(const char *path, const struct needs *needs)
{
	// createdump takes % for a placeholder, and some versions split its command line at quotation marks.
	if (*path != '/' || strpbrk(path, "%\""))
		return -1;
	AUTO(drop_memory) char *text = xstrdup(path);
	AUTO(drop_fd) int folder = fcntl(needs->process->root, F_DUPFD_CLOEXEC, 0);
	for (char *rest = text; rest && may_enter(folder, needs);) {
		const char *name = strsep(&rest, "/");
		AUTO(drop_fd) int parent = take_fd(&folder);
		if (strcmp(name, "..") != 0)
			folder = openat(parent, *name ? name : ".", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	}
	return may_enter(folder, needs) ? take_fd(&folder) : -1;
}

static bool fits_in_memory(const struct needs *needs)
{
	uint64_t limit = cgroup_facts_of(needs->process).memory_limit;
	return needs->size < cgroup_room(CGROUP_OF_SELF).bytes &&
	       (!limit || needs->size + process_resident_bytes(needs->process) < limit - limit / 8);
}

static bool has_room(int folder, struct needs *needs, bool may_be_memory)
{
	struct statfs system;
	if (fstatfs(folder, &system) < 0)
		return false;
	uint64_t free_bytes = system.f_bavail * (uint64_t)system.f_bsize;
	if (file_system_is_memory(&system))
		return may_be_memory && free_bytes >= needs->size && fits_in_memory(needs);
	if (free_bytes < needs->size)
		needs->most_free = MAX(needs->most_free, free_bytes);
	return free_bytes >= needs->size;
}

static bool is_our_folder(int folder, const char *path)
{
	struct stat theirs;
	struct stat ours;
	return fstat(folder, &theirs) == 0 && stat(path, &ours) == 0 && theirs.st_dev == ours.st_dev &&
	       theirs.st_ino == ours.st_ino;
}

enum folder_role {
	FOLDER_ANY,
	FOLDER_WANTED,
	FOLDER_WANTED_IN_MEMORY,
};

static bool try_folder(struct dump_file *file, const char *path, struct needs *needs, enum folder_role role)
{
	AUTO(drop_fd) int folder = path ? open_folder(path, needs) : -1;
	if (folder < 0 || (role != FOLDER_ANY && !is_our_folder(folder, path)) ||
	    !has_room(folder, needs, role == FOLDER_WANTED_IN_MEMORY))
		return false;
	uint64_t unique = 0;
	if (getrandom(&unique, sizeof(unique), GRND_NONBLOCK) < 0)
		unique = (uint64_t)clock_wall();
	AUTO(drop_memory) char *name = xasprintf(NAME_START "%016jx", (uintmax_t)unique);
	AUTO(file_user_deinit) struct file_user user = { 0 };
	AUTO(drop_fd) int fd = file_user_create(&user, needs->process, folder, name, 0600);
	if (fd < 0)
		return false;
	flock(fd, LOCK_SH | LOCK_NB); // see remove_orphans()
	if (geteuid() != needs->user && fchown(fd, needs->user, needs->group) < 0) {
		unlinkat(folder, name, 0);
		return false;
	}
	file->path = xasprintf("%s/%s", strcmp(path, "/") == 0 ? "" : path, name);
	file->name = TAKE(name);
	file->fd = take_fd(&fd);
	file->folder = take_fd(&folder);
	file->is_in_wanted = role != FOLDER_ANY;
	return true;
}

/** Lines of /proc/PID/mounts read "device folder type options". Only what has a size gets past has_room(). */
static bool try_mounts(struct dump_file *file, struct needs *needs)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	error_discard(process_read_file(needs->process, "mounts", &text));
	AUTO(drop_memory) char *lines = buffer_take_text(&text);
	for (char *rest = lines; rest;) {
		char *line = strsep(&rest, "\n");
		const char *device = strsep(&line, " ");
		const char *folder = strsep(&line, " ");
		// Local disks alone: a network share may hang, and is no place for the secrets in a core.
		if ((starts_with(device, "/dev/") || strcmp(device, "overlay") == 0) &&
		    try_folder(file, folder, needs, FOLDER_ANY))
			return true;
	}
	return false;
}

static bool try_any_disk(struct dump_file *file, struct needs *needs)
{
	char current[PATH_MAX] = "";
	bool has_current = readlinkat(needs->process->folder, "cwd", current, sizeof(current) - 1) > 0;
	AUTO(drop_memory) char *temporary = diagnostics_target_variable(needs->process, "TMPDIR");
	const char *const folders[] = { getenv("TMPDIR"), temporary, "/tmp", "/var/tmp", has_current ? current : NULL };
	for (size_t i = 0; i < ARRAY_LENGTH(folders); i++)
		if (try_folder(file, folders[i], needs, FOLDER_ANY))
			return true;
	return try_mounts(file, needs);
}

static void remove_files(const struct dump_file *file, const char *report)
{
	unlinkat(file->folder, file->name, 0);
	unlinkat(file->folder, report, 0);
}

/** If the pipe closes with nothing in it, createdump may be about to open the path, and would make the file anew. */
static _Noreturn void run_cleaner(const struct dump_file *file, int from_parent, const char *report)
{
	setsid();
	for (int fd = 0; fd < CLEANER_CLOSES_UP_TO; fd++)
		if (fd != from_parent && fd != file->fd && fd != file->folder)
			close(fd);
	char done = 0;
	if (TEMP_FAILURE_RETRY(read(from_parent, &done, 1)) == 1)
		_exit(0);
	flock(file->fd, LOCK_UN);
	struct stat status;
	for (int64_t end = clock_now() + CLEANER_PATIENCE;
	     clock_now() < end && fstat(file->fd, &status) == 0 && !status.st_size && status.st_nlink;)
		clock_sleep(50 * MILLISECOND);
	remove_files(file, report);
	_exit(0);
}

static char *report_name(const struct dump_file *file)
{
	return xasprintf("%s" CRASH_REPORT_SUFFIX, file->name);
}

static struct error *start_cleaner(struct dump_file *file)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_os(errno, "making a pipe");
	AUTO(drop_fd) int from_parent = ends[0];
	AUTO(drop_memory) char *report = report_name(file);
	file->cleaner_pipe = ends[1];
	file->cleaner = fork();
	if (!file->cleaner)
		run_cleaner(file, from_parent, report);
	return file->cleaner < 0 ? error_os(errno, "starting a process") : NULL;
}

enum ipc_dump_type dump_type_with_heap(const struct process *process)
{
	return runtime_form_of(process) == RUNTIME_LIBRARY ? IPC_DUMP_HEAP : IPC_DUMP_FULL;
}

struct error *dump_check_writer(const struct process *process)
{
	struct runtime runtime;
	if (!runtime_identify_by_files(process, &runtime) ||
	    (runtime.form == RUNTIME_IN_PROGRAM && runtime.major >= FIRST_WHOSE_FORK_EXITS))
		return NULL;
	if (runtime.form == RUNTIME_IN_PROGRAM && runtime.major >= FIRST_WITH_OWN_CREATEDUMP)
		return error_hint(
			error_unsupported(
				"after writing a core, a single-file app of .NET %u leaves a copy of its process "
				"running, which takes over its diagnostics socket",
				runtime.major),
			"Use `heapwhy snapshot`, or write the core with gdb's gcore.");
	AUTO(drop_memory) char *folder = path_folder(runtime.path);
	AUTO(drop_memory) char *path = xasprintf("%s/createdump", folder);
	AUTO(drop_fd) int program = file_root_locate(process->root, path);
	if (program >= 0)
		return NULL;
	return error_hint(
		error_not_found("the runtime has no createdump beside %s", path_file_name(runtime.path)),
		"Put that of the same build there%s.",
		runtime.form == RUNTIME_LIBRARY
			? ""
			: ": it is in the NuGet package Microsoft.NETCore.App.Runtime for the app's platform");
}

static struct error *check_type(const struct process *process, enum ipc_dump_type type)
{
	enum runtime_form form = runtime_form_of(process);
	if (form != RUNTIME_IN_PROGRAM && form != RUNTIME_NATIVE_AOT)
		return NULL;
	TRY(dump_check_writer(process));
	if (type == IPC_DUMP_FULL)
		return NULL;
	return error_hint(error_unsupported("a single-file or Native AOT program writes only full cores"),
			  "Leave out --type.");
}

struct error *dump_file_init(struct dump_file *file, const struct process *process, const char *wanted,
			     enum ipc_dump_type type)
{
	TRY(check_type(process, type));
	struct needs needs = needs_of(process, type);
	AUTO(drop_memory) char *resolved = wanted ? realpath(wanted, NULL) : NULL;
	if (try_folder(file, resolved, &needs, FOLDER_WANTED) || try_any_disk(file, &needs) ||
	    try_folder(file, resolved, &needs, FOLDER_WANTED_IN_MEMORY))
		return start_cleaner(file);
	struct error *error =
		error_not_found("process %d has no writable folder on a disk with room for its core, of about %ju MiB",
				process->pid, (uintmax_t)(needs.size / MIB));
	if (needs.most_free)
		return error_hint(error, "The most that one has free is %ju MiB. Make room, or mount a larger volume.",
				  (uintmax_t)(needs.most_free / MIB));
	return error_hint(error,
			  "Mount a volume into it. A tmpfs will not do, since its files count as the target's memory.");
}

/**
 * A cleaner can be killed too, or wait for a request that was never sent. The runtime serves one at a time, so after
 * ours no earlier one is to come.
 */
static void remove_orphans(const struct dump_file *file, const struct stat *own)
{
	AUTO(drop_fd) int folder = openat(file->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = folder < 0 ? NULL : fdopendir(take_fd(&folder));
	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		struct stat status;
		if (fnmatch(NAME_START "????????????????", entry->d_name, 0) != 0 ||
		    strcmp(entry->d_name, file->name) == 0)
			continue;
		AUTO(drop_fd) int fd = file_root_open(file->folder, entry->d_name);
		if (fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == own->st_uid &&
		    flock(fd, LOCK_EX | LOCK_NB) == 0)
			unlinkat(file->folder, entry->d_name, 0);
	}
	closedir(listing);
}

struct error *dump_file_fill(struct dump_file *file, struct ipc *ipc, enum ipc_dump_type type, unsigned flags)
{
	int64_t start = clock_now();
	struct error *error = ipc_dump(ipc, file->path, type, flags, DUMP_TIMEOUT);
	file->pause = clock_now() - start;
	file->may_be_written = error && error->os_code == EINTR;
	if (error && strstr(error->message, "ptrace("))
		error = error_hint(
			error, "The runtime's createdump has to trace the process. `heapwhy doctor` tells what forbids "
			       "that, and a snapshot with --mode events does without.");
	TRY(error_hint(error_wrap(error, "writing a core"),
		       "The runtime starts createdump, which must be beside libcoreclr.so and may say more on the "
		       "target's standard output."));
	struct stat status;
	if (fstat(file->fd, &status) == 0 && status.st_size) {
		remove_orphans(file, &status);
		return NULL;
	}
	return error_hint(error_not_found("the runtime reports a core at %s, but none is there", file->path),
			  "If heapwhy shares only a volume with the target, set TMPDIR to that volume.");
}

int dump_file_open_report(const struct dump_file *file)
{
	AUTO(drop_memory) char *name = report_name(file);
	AUTO(drop_fd) int fd = openat(file->folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat report;
	struct stat core;
	return fstat(fd, &report) == 0 && fstat(file->fd, &core) == 0 && S_ISREG(report.st_mode) &&
			       report.st_uid == core.st_uid
		       ? take_fd(&fd)
		       : -1;
}

void dump_file_deinit(struct dump_file *file)
{
	if (file->name && !file->may_be_written) {
		AUTO(drop_memory) char *report = report_name(file);
		remove_files(file, report);
		if (file->cleaner > 0 && write(file->cleaner_pipe, "", 1) == 1)
			waitpid(file->cleaner, NULL, 0);
	}
	drop_fd(&file->cleaner_pipe);
	drop_fd(&file->fd);
	drop_fd(&file->folder);
	free(file->name);
	free(file->path);
	*file = DUMP_FILE_NONE;
}
