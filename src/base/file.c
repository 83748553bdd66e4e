#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>

#include "base/clock.h"

#define COPY_STEP (256 * KIB)

struct error *file_read_all(const char *path, struct buffer *contents)
{
	return file_read_all_at(AT_FDCWD, path, contents);
}

struct error *file_read_all_at(int folder, const char *path, struct buffer *contents)
{
	AUTO(drop_fd) int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_os(errno, "opening %s", path);
	contents->size = 0;
	for (;;) {
		uint8_t *space = buffer_reserve(contents, 4 * KIB);
		ssize_t got = read(fd, space, contents->capacity - contents->size);
		if (got == 0)
			return NULL;
		if (got > 0)
			contents->size += (size_t)got;
		else if (errno != EINTR)
			return error_os(errno, "reading %s", path);
	}
}

size_t file_read_at(int fd, void *data, size_t size, uint64_t offset)
{
	size_t done = 0;
	while (done < size) {
		ssize_t got = pread(fd, (uint8_t *)data + done, size - done, (off_t)(offset + done));
		if (got > 0)
			done += (size_t)got;
		else if (got == 0 || errno != EINTR)
			break;
	}
	return done;
}

bool file_write_at(int fd, const void *data, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t put = pwrite(fd, (const uint8_t *)data + done, size - done, (off_t)(offset + done));
		if (put >= 0)
			done += (size_t)put;
		else if (errno != EINTR)
			return false;
	}
	return true;
}

struct error *file_write_all(int fd, const void *data, size_t size, const char *name)
{
	for (size_t done = 0; done < size;) {
		ssize_t put = write(fd, (const uint8_t *)data + done, size - done);
		if (put >= 0)
			done += (size_t)put;
		else if (errno != EINTR)
			return error_os(errno, "writing %s", name);
	}
	return NULL;
}

struct error *file_copy_range(int from, uint64_t offset, uint64_t size, int to, const char *name)
{
	AUTO(drop_memory) uint8_t *window = xreallocarray(NULL, COPY_STEP, 1);
	for (uint64_t done = 0; done < size; done += COPY_STEP) {
		size_t step = MIN(size - done, COPY_STEP);
		if (file_read_at(from, window, step, offset + done) != step)
			return error_corrupt("reading %s: it is shorter than it was written", name);
		TRY(file_write_all(to, window, step, name));
	}
	return NULL;
}

struct error *folder_create(const char *path, mode_t mode)
{
	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');
		AUTO(drop_memory) char *part = xstrndup(path, (size_t)(end - path));
		if (access(part, F_OK) < 0 && mkdir(part, mode) < 0 && errno != EEXIST)
			return error_os(errno, "making the folder %s", part);
	}
	return NULL;
}

int64_t file_modified_at(const struct stat *status)
{
	return status->st_mtim.tv_sec * SECOND + status->st_mtim.tv_nsec;
}

struct error *mapped_file_init(struct mapped_file *file, int fd, const char *name)
{
	*file = (struct mapped_file){ 0 };
	struct stat status;
	if (fstat(fd, &status) < 0)
		return error_os(errno, "reading %s", name);
	if (!status.st_size)
		return NULL;
	if ((uint64_t)status.st_size != (size_t)status.st_size)
		return error_hint(error_os(EFBIG, "mapping %s", name), "Open it on a 64-bit machine.");
	void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (data == MAP_FAILED)
		return error_os(errno, "mapping %s", name);
	*file = (struct mapped_file){ data, (size_t)status.st_size };
	return NULL;
}

void mapped_file_deinit(struct mapped_file *file)
{
	if (file->data)
		munmap((void *)file->data, file->size);
	*file = (struct mapped_file){ 0 };
}

void file_mark_being_written(int fd)
{
	// A read lock, so that it bars nothing where locks are mandatory.
	fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK });
}

bool file_is_being_written(int fd)
{
	struct flock lock = { .l_type = F_WRLCK };
	return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool file_system_is_memory(const struct statfs *file_system)
{
	return file_system->f_type == TMPFS_MAGIC || (uint32_t)file_system->f_type == RAMFS_MAGIC;
}

bool file_is_in_memory(int fd)
{
	struct statfs file_system;
	struct stat status;
	return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && fstatfs(fd, &file_system) == 0 &&
	       file_system_is_memory(&file_system);
}

static bool is_on_disk(const char *folder)
{
	struct statfs file_system;
	return statfs(folder, &file_system) == 0 && !file_system_is_memory(&file_system);
}

int file_create_unnamed(const char *folder, char **path)
{
	int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (fd >= 0 || (errno != EOPNOTSUPP && errno != EISDIR))
		return fd;
	AUTO(drop_memory) char *name = xasprintf("%s/.heapwhy-XXXXXX", folder);
	fd = mkostemp(name, O_CLOEXEC);
	if (fd >= 0)
		*path = TAKE(name);
	return fd;
}

bool file_give_name(int fd, int folder, const char *name)
{
	AUTO(drop_memory) char *handle = xasprintf("/proc/self/fd/%d", fd);
	return linkat(AT_FDCWD, handle, folder, name, AT_SYMLINK_FOLLOW) == 0;
}

struct error *scratch_file_create(int *ret)
{
	const char *folders[] = { getenv("TMPDIR"), "/var/tmp", "/tmp", "." };
	for (size_t i = 0; i < ARRAY_LENGTH(folders); i++) {
		AUTO(drop_memory) char *path = NULL;
		*ret = folders[i] && is_on_disk(folders[i]) ? file_create_unnamed(folders[i], &path) : -1;
		if (path)
			unlink(path);
		if (*ret >= 0)
			return NULL;
	}
	return error_hint(error_not_found("found no writable folder on a disk for a temporary file"),
			  "Set TMPDIR to one. A tmpfs will not do, since its files count as memory.");
}
