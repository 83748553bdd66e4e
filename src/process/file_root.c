#include "process/file_root.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/file_name.h"
#include "base/vec.h"
#include "process/bundle.h"
#include "process/mappings.h"

#define MAX_LINKS 40

DEFINE_VEC(fd_vec, int);

static void close_down_to(struct fd_vec *folders, size_t count)
{
	while (folders->count > count)
		close(folders->items[--folders->count]);
}

static void drop_folders(struct fd_vec *folders)
{
	close_down_to(folders, 0);
	fd_vec_deinit(folders);
}

/** What openat2() does with RESOLVE_IN_ROOT, which old kernels and many seccomp profiles lack. */
int file_root_locate(int root, const char *path)
{
	AUTO(drop_folders) struct fd_vec walked = { 0 };
	AUTO(drop_memory) char *text = xstrdup(path);
	char *rest = text;
	for (unsigned links = 0; rest;) {
		const char *name = strsep(&rest, "/");
		if (strcmp(name, "..") == 0 && walked.count)
			close_down_to(&walked, walked.count - 1);
		if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
			continue;
		int folder = walked.count ? walked.items[walked.count - 1] : root;
		AUTO(drop_fd) int fd = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		if (fd < 0)
			return -1;
		char link[PATH_MAX];
		ssize_t length = readlinkat(fd, "", link, sizeof(link));
		if (length <= 0) {
			fd_vec_push(&walked, take_fd(&fd));
			continue;
		}
		if (++links > MAX_LINKS) {
			errno = ELOOP;
			return -1;
		}
		if (link[0] == '/')
			close_down_to(&walked, 0);
		rest = xasprintf("%.*s/%s", (int)length, link, rest ? rest : "");
		free(text);
		text = rest;
	}
	errno = EISDIR;
	return walked.count ? walked.items[--walked.count] : -1;
}

int file_root_open(int root, const char *path)
{
	AUTO(drop_fd) int place = root == FILE_ROOT_OWN ? open(path, O_PATH | O_CLOEXEC) : file_root_locate(root, path);
	struct stat status;
	if (place < 0 || fstat(place, &status) < 0)
		return -1;
	if (!S_ISREG(status.st_mode)) {
		errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
		return -1;
	}
	AUTO(drop_memory) char *handle = xasprintf("/proc/self/fd/%d", place);
	return open(handle, O_RDONLY | O_CLOEXEC);
}

static int open_on_disk(const struct target_files *files, const char *path)
{
	int fd = file_root_open(files->root, path);
	return fd < 0 && files->also_own_root ? file_root_open(FILE_ROOT_OWN, path) : fd;
}

int target_files_open(const struct target_files *files, const char *path)
{
	if (!files->program)
		return open_on_disk(files, path);
	int folder_length = (int)(path_file_name(files->program) - files->program);
	AUTO(drop_memory) char *whole = xasprintf("%.*s%s", *path == '/' ? 0 : folder_length, files->program, path);
	int fd = open_on_disk(files, whole);
	if (fd >= 0 || errno != ENOENT || strncmp(whole, files->program, (size_t)folder_length) != 0)
		return fd;
	AUTO(drop_fd) int program = open_on_disk(files, files->program);
	fd = bundle_extract(program, whole + folder_length);
	errno = ENOENT;
	return fd;
}
