#include "source/plain_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include "base/big_array.h"
#include "base/short_text.h"
#include "eventpipe/nettrace.h"
#include "formats/compressed.h"
#include "formats/gcdump_file.h"
#include "formats/recording.h"
#include "process/core_file.h"
#include "source/foreign_file.h"

#define ENOUGH_TO_RECOGNISE (64 * KIB)
// Real traces and .gcdump files pack to about a tenth.
#define MOST_RATIO 1000
#define FREE_OF_RATIO (64 * MIB)

/** A copy in the making. */
struct spool {
	struct unpack_target target;
	const char *name;
	struct error *no_disk; // why it is in memory, or NULL
	uint64_t room;         // in memory
	bool is_recognised, is_refused;
	uint64_t core_size; // 0 until it matters
};

struct stored_pipe {
	dev_t device;
	ino_t inode;
	int fd;
};
DEFINE_VEC(stored_pipe_vec, struct stored_pipe);

static struct stored_pipe_vec pipes;
static pthread_mutex_t pipes_lock = PTHREAD_MUTEX_INITIALIZER;

static void spool_deinit(struct spool *spool)
{
	drop_fd(&spool->target.fd);
	error_destroy(spool->no_disk);
}

static struct error *check_kind(struct spool *spool, uint64_t size, bool may_be_packed)
{
	int fd = spool->target.fd;
	if (spool->is_recognised || size < ENOUGH_TO_RECOGNISE)
		return NULL;
	// It may end in a hole.
	if (ftruncate(fd, (off_t)size) < 0)
		return error_os(errno, "writing a temporary file");
	spool->is_recognised = core_file_recognise(fd) || recording_recognise(fd) || nettrace_recognise(fd) ||
			       gcdump_recognise(fd) || (may_be_packed && compressed_recognise(fd));
	spool->is_refused = !spool->is_recognised;
	return spool->is_refused ? foreign_file_error(fd, spool->name) : NULL;
}

static struct error *check_room(struct spool *spool)
{
	struct stat status;
	if (spool->no_disk && fstat(spool->target.fd, &status) == 0 && (uint64_t)status.st_blocks * 512 > spool->room)
		return error_wrap(TAKE(spool->no_disk), "it is too large for the memory that is left");
	return NULL;
}

/** A core can be all but empty, so no ratio is too high for it. But it says how long it is. */
static struct error *check_ratio(struct spool *spool, uint64_t packed, uint64_t unpacked)
{
	if (unpacked <= FREE_OF_RATIO + MOST_RATIO * packed)
		return NULL;
	if (!spool->core_size)
		spool->core_size = core_file_stated_size(spool->target.fd);
	if (unpacked - FREE_OF_RATIO <= spool->core_size)
		return NULL;
	return error_hint(error_unsupported("its first %s unpack to %s, which is over %s times as much",
					    text_bytes(packed).text, text_bytes(unpacked).text,
					    text_count(MOST_RATIO).text),
			  "If you trust it and the disk has room, unpack it yourself.");
}

static struct error *check_unpacked(struct unpack_target *target, uint64_t packed, uint64_t unpacked)
{
	struct spool *spool = CONTAINER_OF(target, struct spool, target);
	TRY(check_kind(spool, unpacked, false));
	TRY(check_ratio(spool, packed, unpacked));
	return check_room(spool);
}

/** Where no disk is writable, as in a read-only container, memory has to do. */
static struct spool spool_make(const char *name)
{
	struct spool spool = { .target = { -1, check_unpacked }, .name = name };
	spool.no_disk = scratch_file_create(&spool.target.fd);
	if (spool.no_disk) {
		spool.target.fd = memfd_create("unpacked", MFD_CLOEXEC);
		spool.room = big_array_room() / 2;
	}
	return spool;
}

static struct error *finish(struct spool *spool, struct error *error, const char *doing, int *fd)
{
	TRY(spool->is_refused ? error : error_wrap(error, "%s %s", doing, spool->name));
	drop_fd(fd);
	*fd = take_fd(&spool->target.fd);
	return NULL;
}

static struct error *copy_stream(int from, struct spool *spool)
{
	AUTO(drop_memory) uint8_t *window = xcalloc(1, MIB);
	uint64_t size = 0;
	for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(from, window, MIB)));) {
		if (got < 0)
			return error_os(errno, "waiting for more");
		TRY(file_write_all(spool->target.fd, window, (size_t)got, "a temporary file"));
		size += (uint64_t)got;
		TRY(check_kind(spool, size, true));
		TRY(check_room(spool));
	}
	return NULL;
}

static struct error *store_stream(int *fd, const char *name)
{
	AUTO(spool_deinit) struct spool spool = spool_make(name);
	return finish(&spool, copy_stream(*fd, &spool), "reading", fd);
}

static struct error *unpack(int *fd, const char *name)
{
	if (!compressed_recognise(*fd))
		return NULL;
	AUTO(spool_deinit) struct spool spool = spool_make(name);
	return finish(&spool, compressed_unpack(*fd, &spool.target), "unpacking", fd);
}

static struct error *open_error(const char *name)
{
	int code = errno;
	return error_hint(error_os(code, "opening %s", name),
			  code == EACCES ? "Run heapwhy as the file's owner, or as root." : "Check the file's name.");
}

/** /dev/stdin cannot be opened if it is a socket or another user's pipe, as it often is under ssh or sudo. */
static int open_to_read(const char *name, const struct stat *status)
{
	struct stat input;
	if (fstat(STDIN_FILENO, &input) == 0 && input.st_dev == status->st_dev && input.st_ino == status->st_ino)
		return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	return open(name, O_RDONLY | O_CLOEXEC | O_NOCTTY);
}

static struct error *open_anew(const char *name, const struct stat *status, int *ret)
{
	AUTO(drop_fd) int fd = open_to_read(name, status);
	if (fd < 0)
		return open_error(name);
	if (!S_ISREG(status->st_mode))
		TRY(store_stream(&fd, name));
	TRY(unpack(&fd, name));
	*ret = take_fd(&fd);
	return NULL;
}

static struct error *open_pipe(const char *name, const struct stat *status, int *ret)
{
	const struct stored_pipe *found = NULL;
	VEC_FOR_EACH (pipe, &pipes)
		if (pipe->device == status->st_dev && pipe->inode == status->st_ino)
			found = pipe;
	if (!found) {
		struct stored_pipe pipe = { status->st_dev, status->st_ino, -1 };
		TRY(open_anew(name, status, &pipe.fd));
		found = stored_pipe_vec_push(&pipes, pipe);
	}
	*ret = fcntl(found->fd, F_DUPFD_CLOEXEC, 0);
	return *ret < 0 ? open_error(name) : NULL;
}

struct error *plain_file_open(const char *name, int *ret, int64_t *modified_at)
{
	struct stat status;
	bool is_input = strcmp(name, PLAIN_FILE_STANDARD_INPUT) == 0;
	if ((is_input ? fstat(STDIN_FILENO, &status) : stat(name, &status)) < 0)
		return open_error(name);
	if (modified_at)
		*modified_at = file_modified_at(&status);
	if (S_ISREG(status.st_mode))
		return open_anew(name, &status, ret);
	if (is_input && S_ISCHR(status.st_mode))
		return error_hint(error_unsupported("standard input is no file or pipe"),
				  "Pipe a file into heapwhy, or give its name.");
	if (!S_ISFIFO(status.st_mode) && !S_ISSOCK(status.st_mode))
		return error_unsupported("%s is a %s, not a file", name, S_ISDIR(status.st_mode) ? "folder" : "device");
	pthread_mutex_lock(&pipes_lock);
	struct error *error = open_pipe(name, &status, ret);
	pthread_mutex_unlock(&pipes_lock);
	return error;
}
