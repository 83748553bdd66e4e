#include "base/file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/vec.h"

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

char *file_name_harmless(const char *stem)
{
	char *safe = xstrndup(stem, 100);
	for (char *at = safe; *at; at++)
		if (!isalnum((unsigned char)*at) && (at == safe || !strchr(".-", *at)))
			*at = '_';
	return safe;
}

char *file_name_for_now(const char *stem, const char *extension)
{
	AUTO(drop_memory) char *safe = file_name_harmless(stem);
	char when[32];
	struct tm parts;
	time_t now = time(NULL);
	strftime(when, sizeof(when), "%Y%m%d-%H%M%S", localtime_r(&now, &parts));
	char *name = xasprintf("%s-%s%s", safe, when, extension);
	struct stat existing;
	for (unsigned copy = 2; lstat(name, &existing) == 0; copy++) {
		free(name);
		name = xasprintf("%s-%s-%u%s", safe, when, copy, extension);
	}
	return name;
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

/** Sets *@path only if the file had to be given a name. */
static int open_unnamed(const char *folder, char **path)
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

struct error *scratch_file_create(int *ret)
{
	const char *folders[] = { getenv("TMPDIR"), "/var/tmp", "/tmp", "." };
	for (size_t i = 0; i < ARRAY_LENGTH(folders); i++) {
		AUTO(drop_memory) char *path = NULL;
		*ret = folders[i] && is_on_disk(folders[i]) ? open_unnamed(folders[i], &path) : -1;
		if (path)
			unlink(path);
		if (*ret >= 0)
			return NULL;
	}
	return error_hint(error_not_found("found no writable folder on a disk for a temporary file"),
			  "Set TMPDIR to one. A tmpfs will not do, since its files count as memory.");
}

struct diversion {
	const char *path;
	int fd, notices;
};
DEFINE_VEC(diversion_vec, struct diversion);
static struct diversion_vec diversions;

void output_file_divert(const char *path, int fd, int notices)
{
	diversion_vec_push(&diversions, (struct diversion){ path, fd, notices });
}

static const struct diversion *find_diversion(const char *path)
{
	VEC_FOR_EACH (diversion, &diversions)
		if (strcmp(diversion->path, path) == 0)
			return diversion;
	return NULL;
}

bool output_file_is_diverted(const char *path)
{
	return find_diversion(path);
}

static struct error *open_diverted(struct output_file *output, const struct diversion *diversion)
{
	*output = (struct output_file){ .fd = fcntl(diversion->fd, F_DUPFD_CLOEXEC, 0),
					.is_stream = true,
					.is_diverted = true,
					.path = xstrdup(diversion->path) };
	return output->fd < 0 ? error_os(errno, "creating %s", output->path) : NULL;
}

struct error *output_file_init(struct output_file *output, const char *path)
{
	const struct diversion *diversion = find_diversion(path);
	if (diversion)
		return open_diverted(output, diversion);
	*output = OUTPUT_FILE_NONE;
	struct stat existing;
	bool is_stdout = strcmp(path, "-") == 0;
	output->is_stream = is_stdout || (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode));
	// A symbolic link keeps pointing at the new file.
	bool is_link = !output->is_stream && lstat(path, &existing) == 0 && S_ISLNK(existing.st_mode);
	output->path = is_link ? realpath(path, NULL) : NULL;
	if (!output->path)
		output->path = xstrdup(path);

	AUTO(drop_memory) char *folder = xstrdup(output->path);
	if (is_stdout)
		output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	else if (output->is_stream)
		output->fd = open(path, O_WRONLY | O_CLOEXEC);
	else
		output->fd = open_unnamed(dirname(folder), &output->temporary_path);
	if (output->fd < 0)
		return error_hint(error_os(errno, "creating %s", path), "Name a file in a writable folder with -o.");
	return NULL;
}

static bool link_unnamed(const struct output_file *output, const char *name)
{
	AUTO(drop_memory) char *handle = xasprintf("/proc/self/fd/%d", output->fd);
	return linkat(AT_FDCWD, handle, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

/** linkat() cannot replace a file, so an unnamed one takes a name of its own first and is renamed from there. */
static struct error *give_temporary_name(struct output_file *output)
{
	AUTO(drop_memory) char *folder = xstrdup(output->path);
	AUTO(drop_memory) char *name = xasprintf("%s/.heapwhy-%d-%" PRIx64, dirname(folder), getpid(), clock_wall());
	if (!link_unnamed(output, name))
		return error_os(errno, "writing %s", output->path);
	output->temporary_path = TAKE(name);
	return NULL;
}

static int take_name(const struct output_file *output)
{
	if (output->is_new) {
		int result = renameat2(AT_FDCWD, output->temporary_path, AT_FDCWD, output->path, RENAME_NOREPLACE);
		// Not every file system knows the flag.
		if (result == 0 || errno == EEXIST)
			return result;
	}
	return rename(output->temporary_path, output->path);
}

struct error *output_file_publish(struct output_file *output)
{
	const struct diversion *diversion = output->is_diverted ? find_diversion(output->path) : NULL;
	if (diversion)
		return file_write_all(diversion->notices, &(uint8_t){ diversion - diversions.items }, 1, output->path);
	if (output->is_stream)
		return NULL;
	if (fdatasync(output->fd) < 0)
		return error_os(errno, "writing %s", output->path);
	if (!output->temporary_path && link_unnamed(output, output->path))
		return NULL;
	if (!output->temporary_path)
		TRY(give_temporary_name(output));
	if (take_name(output) < 0)
		return error_hint(error_os(errno, "writing %s", output->path), "Choose another name with -o.");
	free(TAKE(output->temporary_path));
	return NULL;
}

void output_file_deinit(struct output_file *output)
{
	if (output->temporary_path)
		unlink(output->temporary_path);
	drop_fd(&output->fd);
	free(output->temporary_path);
	free(output->path);
	*output = OUTPUT_FILE_NONE;
}

bool output_file_is_standard_output(const struct output_file *output)
{
	struct stat ours, standard;
	return output->is_stream && fstat(output->fd, &ours) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
	       ours.st_dev == standard.st_dev && ours.st_ino == standard.st_ino &&
	       (!S_ISCHR(ours.st_mode) || strcmp(output->path, "-") == 0);
}

static bool forgoes_cache;

void cache_folder_forgo(void)
{
	forgoes_cache = true;
}

char *cache_folder(void)
{
	if (forgoes_cache)
		return NULL;
	const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
	if (cache && *cache == '/')
		return xasprintf("%s/heapwhy", cache);
	return home && *home == '/' ? xasprintf("%s/.cache/heapwhy", home) : NULL;
}
