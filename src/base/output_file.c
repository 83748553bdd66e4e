#include "base/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/vec.h"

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
		output->fd = file_create_unnamed(dirname(folder), &output->temporary_path);
	if (output->fd < 0)
		return error_hint(error_os(errno, "creating %s", path), "Name a file in a writable folder with -o.");
	return NULL;
}

/** linkat() cannot replace a file, so an unnamed one takes a name of its own first and is renamed from there. */
static struct error *give_temporary_name(struct output_file *output)
{
	AUTO(drop_memory) char *folder = xstrdup(output->path);
	AUTO(drop_memory) char *name = xasprintf("%s/.heapwhy-%d-%" PRIx64, dirname(folder), getpid(), clock_wall());
	if (!file_give_name(output->fd, AT_FDCWD, name))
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
	if (!output->temporary_path && file_give_name(output->fd, AT_FDCWD, output->path))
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
