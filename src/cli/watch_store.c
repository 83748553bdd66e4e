#include "cli/watch_store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/file_name.h"
#include "base/output_file.h"
#include "cli/terminal.h"
#include "formats/recording.h"

#define EXTENSION ".heapwhy"
#define OWN_EXTENSION ".watch" EXTENSION // no file without it is ever removed
#define FLEET_EXTENSION ".all" OWN_EXTENSION
#define NEXT_EXTENSION ".next" EXTENSION
#define MOST_COPY_DIGITS 3
#define LONGEST_RESERVATION (60 * SECOND)
#define MOST_KEPT 100 // for each target: one that fails at its start leaves a small file every few seconds
#define MOST_KEPT_OF_FLEET 1000

struct kept_file {
	const char *path;
	uint64_t size;
	int64_t modified_at;
	enum worth worth;
};
DEFINE_VEC(kept_file_vec, struct kept_file);

/** NULL if it is no recording. */
static struct recording *open_recording(int fd, const char *path)
{
	struct recording *recording = NULL;
	return fd < 0 || !recording_recognise(fd) || error_discard(recording_open(fd, path, &recording)) ? NULL
													 : recording;
}

struct fate watch_store_read_fate(const char *path)
{
	AUTO(drop_fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	AUTO(drop_recording) struct recording *recording = open_recording(fd, path);
	return recording ? recording_read_fate(recording) : (struct fate){ 0 };
}

static bool has_snapshots(const char *path)
{
	AUTO(drop_fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	AUTO(drop_recording) struct recording *recording = open_recording(fd, path);
	return recording && recording_snapshot_count(recording);
}

static enum worth worth_of(const struct fate *fate)
{
	if (fate_is_out_of_memory(fate))
		return WORTH_MOST;
	bool is_orderly = !fate->exit_code || fate->exit_code == 128 + SIGTERM || fate->exit_code == 128 + SIGINT;
	return fate->kind == FATE_EXITED && !is_orderly ? WORTH_SOME : WORTH_LITTLE;
}

static char *next_path(const char *file)
{
	size_t length = strlen(file), extension = strlen(EXTENSION);
	if (length > extension && strcmp(file + length - extension, EXTENSION) == 0)
		length -= extension;
	return xasprintf("%.*s" NEXT_EXTENSION, (int)length, file);
}

static bool is_in_use(const char *path)
{
	AUTO(drop_fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return fd >= 0 && file_is_being_written(fd);
}

/** The container that was killed may have held an earlier watch too, which then could not put its files in order. */
static void take_over_files(struct watch_store *store)
{
	AUTO(drop_memory) char *next = next_path(store->file);
	struct fate of_file = watch_store_read_fate(store->file), of_next = watch_store_read_fate(next);
	store->worth_of_file = fate_is_out_of_memory(&of_file) ? WORTH_MOST : WORTH_LITTLE;
	bool is_later = !store->worth_of_file || of_next.wall_time > of_file.wall_time;
	if (fate_is_out_of_memory(&of_next) && is_later && !is_in_use(next) && !is_in_use(store->file))
		watch_store_keep(store, 0, &next, &of_next);
}

struct error *watch_store_prepare(struct watch_store *store)
{
	if (store->folder)
		TRY(error_hint(folder_create(store->folder, 0700), "Name a writable folder with --dir."));
	AUTO(drop_memory)
	char *path = store->file ? xstrdup(store->file) : xasprintf("%s/" OWN_EXTENSION, store->folder);
	AUTO(output_file_deinit) struct output_file trial = OUTPUT_FILE_NONE;
	AUTO(drop_error) struct error *error = output_file_init(&trial, path);
	if (error && store->folder)
		return error_hint(error_os(error->os_code, "writing to %s", store->folder),
				  "Name a writable folder with --dir.");
	if (error)
		return TAKE(error);
	if (trial.is_stream)
		return error_hint(error_usage("a rolling recording needs a file, and %s is none", path),
				  "Name one with -o, or a folder with --dir. `heapwhy attach -o -` writes to a pipe.");
	store->is_in_memory = file_is_in_memory(trial.fd);
	if (store->is_in_memory)
		terminal_warn("%s is on a tmpfs, so the recordings count as memory, and may end with the container",
			      store->file ?: store->folder);
	if (store->file)
		take_over_files(store);
	return NULL;
}

/** False if the name is taken. Any other failure is left to the recorder to meet and tell. */
static bool reserve(const char *path)
{
	AUTO(drop_fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return fd >= 0 || errno != EEXIST;
}

char *watch_store_path_for(struct watch_store *store, const struct process *process)
{
	if (store->file && access(store->file, F_OK) < 0)
		store->worth_of_file = WORTH_LITTLE;
	if (store->unfinished && (store->unfinished != process->pid || !has_snapshots(store->file)))
		store->unfinished = 0;
	if (store->file)
		return store->worth_of_file || store->unfinished ? next_path(store->file) : xstrdup(store->file);
	// It may have been cleaned away since the watch began.
	error_discard(folder_create(store->folder, 0700));
	AUTO(drop_memory) char *stem = xasprintf("%.64s-%d", process->name, process->pid);
	const char *extension = store->is_of_fleet ? FLEET_EXTENSION : OWN_EXTENSION;
	AUTO(drop_memory) char *name = file_name_for_now(stem, extension);
	AUTO(drop_memory) char *path = xasprintf("%s/%s", store->folder, name);
	// Containers that share the folder may each have a process of this name and pid.
	for (unsigned copy = 2; !reserve(path); copy++) {
		free(path);
		path = xasprintf("%s/%.*s-%u%s", store->folder, (int)(strlen(name) - strlen(extension)), name, copy,
				 extension);
	}
	return TAKE(path);
}

void watch_store_release(const struct watch_store *store, const char *path)
{
	struct stat status;
	if (store->folder && lstat(path, &status) == 0 && !status.st_size)
		unlink(path);
}

/** Joined recordings are one, with the snapshots of both and the ticks of the later. */
static bool join_sequel(const struct watch_store *store, const char *sequel)
{
	AUTO(drop_fd) int from = open(sequel, O_RDONLY | O_CLOEXEC);
	AUTO(drop_fd) int to = open(store->file, O_WRONLY | O_CLOEXEC);
	off_t size = lseek(from, 0, SEEK_END), start = lseek(to, 0, SEEK_END);
	if (size < 0 || start < 0 || has_snapshots(sequel) || (uint64_t)(start + size) > watch_store_file_size(store))
		return false;
	if (error_discard(file_copy_range(from, 0, (uint64_t)size, to, store->file)) || fdatasync(to) < 0)
		return false;
	unlink(sequel);
	return true;
}

void watch_store_keep(struct watch_store *store, pid_t pid, char **path, const struct fate *fate)
{
	enum worth worth = worth_of(fate);
	if (!store->file || worth < store->worth_of_file || access(*path, F_OK) < 0)
		return;
	// A symbolic link keeps pointing at the file.
	AUTO(drop_memory) char *real = realpath(store->file, NULL);
	bool is_in_place = strcmp(*path, store->file) == 0 || (store->unfinished && join_sequel(store, *path));
	if (!is_in_place && rename(*path, real ?: store->file) < 0) {
		terminal_warn("%s could not take the place of %s: %s", *path, store->file, strerror(errno));
		return;
	}
	store->worth_of_file = worth;
	store->unfinished = fate->kind ? 0 : pid;
	free(*path);
	*path = xstrdup(store->file);
}

/** Moves *@at past a hyphen and from @least to @most digits, if it has those. */
static bool skip_number(const char **at, size_t least, size_t most)
{
	size_t count = **at == '-' ? strspn(*at + 1, "0123456789") : 0;
	bool fits = count >= least && count <= most;
	*at += fits ? 1 + count : 0;
	return fits;
}

/** Whether @rest is exactly "-PID-DATE-TIME[-COPY]@extension". A file that was renamed is the user's. */
static bool is_own_ending(const char *rest, const char *extension)
{
	if (!skip_number(&rest, 1, strlen("4194304")) || !skip_number(&rest, strlen("YYYYMMDD"), strlen("YYYYMMDD")) ||
	    !skip_number(&rest, strlen("HHMMSS"), strlen("HHMMSS")))
		return false;
	skip_number(&rest, 1, MOST_COPY_DIGITS);
	return strcmp(rest, extension) == 0;
}

static bool is_recording_of(const char *file, const char *stem)
{
	return starts_with(file, stem) && is_own_ending(file + strlen(stem), OWN_EXTENSION);
}

static bool is_recording_of_fleet(const char *file)
{
	for (const char *at = file; (at = strchr(at, '-')); at++)
		if (is_own_ending(at, FLEET_EXTENSION))
			return true;
	return false;
}

/** An empty file that has stayed so is what a killed watch has left. */
static bool is_reserved(const struct stat *status)
{
	return !status->st_size && clock_wall() - file_modified_at(status) < LONGEST_RESERVATION;
}

static void list_ended(const struct watch_store *store, const char *name, struct string_pool *paths,
		       struct kept_file_vec *files)
{
	AUTO(drop_memory) char *short_name = xstrndup(name, 64);
	AUTO(drop_memory) char *stem = file_name_harmless(short_name);
	const char *folder = store->folder;
	DIR *listing = opendir(folder);
	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		if (store->is_of_fleet ? !is_recording_of_fleet(entry->d_name) : !is_recording_of(entry->d_name, stem))
			continue;
		AUTO(drop_fd)
		int fd = openat(dirfd(listing), entry->d_name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
		struct stat status;
		if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && !is_reserved(&status) &&
		    !file_is_being_written(fd))
			kept_file_vec_push(
				files, (struct kept_file){ string_pool_format(paths, "%s/%s", folder, entry->d_name),
							   (uint64_t)status.st_size, file_modified_at(&status),
							   WORTH_LITTLE });
	}
	closedir(listing);
}

static int compare_files(const void *left, const void *right)
{
	const struct kept_file *a = left, *b = right;
	return COMPARE(b->worth, a->worth) ?: COMPARE(b->modified_at, a->modified_at) ?: strcmp(b->path, a->path);
}

void watch_store_make_room(const struct watch_store *store, const char *name, size_t targets)
{
	AUTO(string_pool_deinit) struct string_pool paths = { 0 };
	AUTO(kept_file_vec_deinit) struct kept_file_vec files = { 0 };
	if (store->folder)
		list_ended(store, name, &paths, &files);
	uint64_t room = MIN(store->max_size - watch_store_file_size(store), UINT64_MAX / targets) * targets, total = 0;
	size_t places = store->is_of_fleet ? MOST_KEPT_OF_FLEET : MOST_KEPT * targets;
	VEC_FOR_EACH (file, &files)
		total += file->size;
	if (total <= room && files.count <= places)
		return;
	VEC_FOR_EACH (file, &files) {
		struct fate fate = watch_store_read_fate(file->path);
		file->worth = worth_of(&fate);
	}
	kept_file_vec_sort(&files, compare_files);
	VEC_FOR_EACH (file, &files) {
		// The best stays in any case, though a watch with a larger size may have left it.
		if (file == files.items || (places && file->size <= room)) {
			room -= MIN(file->size, room);
			places--;
		} else if (unlink(file->path) == 0) {
			terminal_note("removed %s, to keep within --max-size", file->path);
		}
	}
}
