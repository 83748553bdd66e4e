#include "query/sql/storage.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>
#include <time.h>

#include "base/big_array.h"
#include "base/clock.h"
#include "base/file.h"

#define SYSTEM_NAME "heapwhy"
#define SCRATCH_NAME "a temporary file"
#define LEAST_MEMORY (8 * MIB)
#define LARGEST_SORT_BUFFER (16 * MIB)
#define SECTOR_SIZE 4096
#define JULIAN_MILLISECONDS_AT_1970 210866760000000

struct scratch {
	sqlite3_file file;
	int fd;
};

static _Thread_local struct error *failure;

struct error *sql_storage_take_failure(void)
{
	return TAKE(failure);
}

static int status_of(struct error *error)
{
	if (!error)
		return SQLITE_OK;
	error_destroy(failure);
	failure = error;
	return SQLITE_IOERR;
}

static int fd_of(sqlite3_file *file)
{
	return CONTAINER_OF(file, struct scratch, file)->fd;
}

static int close_file(sqlite3_file *file)
{
	close(fd_of(file));
	return SQLITE_OK;
}

static int read_file(sqlite3_file *file, void *data, int size, sqlite3_int64 offset)
{
	errno = 0;
	size_t got = file_read_at(fd_of(file), data, size, offset);
	if (got == (size_t)size)
		return SQLITE_OK;
	if (errno)
		return status_of(error_os(errno, "reading " SCRATCH_NAME));
	memset((char *)data + got, 0, size - got);
	return SQLITE_IOERR_SHORT_READ;
}

static int write_file(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
	if (lseek(fd_of(file), offset, SEEK_SET) < 0)
		return status_of(error_os(errno, "seeking in " SCRATCH_NAME));
	return status_of(error_hint(file_write_all(fd_of(file), data, size, SCRATCH_NAME),
				    "Set TMPDIR to a folder with more room, or sort and group fewer rows."));
}

static int truncate_file(sqlite3_file *file, sqlite3_int64 size)
{
	return ftruncate(fd_of(file), size) < 0 ? status_of(error_os(errno, "resizing " SCRATCH_NAME)) : SQLITE_OK;
}

static int measure_file(sqlite3_file *file, sqlite3_int64 *ret)
{
	*ret = lseek(fd_of(file), 0, SEEK_END);
	return *ret < 0 ? status_of(error_os(errno, "seeking in " SCRATCH_NAME)) : SQLITE_OK;
}

/** Nobody shares a scratch file, and it need not survive a crash. */
static int skip_lock_or_sync(sqlite3_file *file, int how)
{
	(void)file, (void)how;
	return SQLITE_OK;
}

static int check_lock(sqlite3_file *file, int *is_locked)
{
	(void)file;
	*is_locked = false;
	return SQLITE_OK;
}

static int control_file(sqlite3_file *file, int request, void *argument)
{
	(void)file, (void)request, (void)argument;
	return SQLITE_NOTFOUND;
}

static int tell_sector_size(sqlite3_file *file)
{
	(void)file;
	return SECTOR_SIZE;
}

static int tell_guarantees(sqlite3_file *file)
{
	(void)file;
	return 0;
}

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *granted)
{
	static const sqlite3_io_methods methods = {
		.iVersion = 1,
		.xClose = close_file,
		.xRead = read_file,
		.xWrite = write_file,
		.xTruncate = truncate_file,
		.xSync = skip_lock_or_sync,
		.xFileSize = measure_file,
		.xLock = skip_lock_or_sync,
		.xUnlock = skip_lock_or_sync,
		.xCheckReservedLock = check_lock,
		.xFileControl = control_file,
		.xSectorSize = tell_sector_size,
		.xDeviceCharacteristics = tell_guarantees,
	};
	(void)vfs;
	file->pMethods = NULL;
	if (name || status_of(scratch_file_create(&CONTAINER_OF(file, struct scratch, file)->fd)) != SQLITE_OK)
		return SQLITE_CANTOPEN;
	file->pMethods = &methods;
	if (granted)
		*granted = flags;
	return SQLITE_OK;
}

static int refuse_path(sqlite3_vfs *vfs, const char *name, int size, char *path)
{
	(void)vfs, (void)name, (void)size, (void)path;
	return SQLITE_CANTOPEN;
}

static int fill_randomly(sqlite3_vfs *vfs, int size, char *bytes)
{
	(void)vfs;
	ssize_t got = getrandom(bytes, size, GRND_NONBLOCK);
	return (int)MAX(got, 0);
}

static int tell_time(sqlite3_vfs *vfs, sqlite3_int64 *ret)
{
	(void)vfs;
	*ret = JULIAN_MILLISECONDS_AT_1970 + clock_wall() / MILLISECOND;
	return SQLITE_OK;
}

static sqlite3_vfs own_system = {
	.iVersion = 2,
	.szOsFile = sizeof(struct scratch),
	.mxPathname = 1,
	.zName = SYSTEM_NAME,
	.xOpen = open_file,
	.xFullPathname = refuse_path,
	.xRandomness = fill_randomly,
	.xCurrentTimeInt64 = tell_time,
};

// With these two defined here, a static link leaves out SQLite's Unix layer, and with it dlopen(). They are weak for
// the sake of a libsqlite3.a that is all one object.
__attribute__((weak)) int sqlite3_os_init(void)
{
	return sqlite3_vfs_register(&own_system, true);
}

__attribute__((weak)) int sqlite3_os_end(void)
{
	return SQLITE_OK;
}

struct error *sql_storage_open(sqlite3 **ret)
{
	sql_storage_fit_to_budget();
	// A query may run many sorts at once, and each fills such a buffer before it turns to a file.
	uint64_t sort_buffer = MIN(big_array_room() / 64, LARGEST_SORT_BUFFER);
	AUTO(drop_memory)
	char *settings = xasprintf("PRAGMA temp_store = FILE; PRAGMA cache_size = -%" PRIu64, sort_buffer / KIB + 1);
	int status = sqlite3_vfs_register(&own_system, false);
	if (status == SQLITE_OK)
		status = sqlite3_open_v2(":memory:", ret, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, SYSTEM_NAME);
	if (status == SQLITE_OK)
		status = sqlite3_exec(*ret, settings, NULL, NULL, NULL);
	return status == SQLITE_OK ? NULL : error_unsupported("starting SQLite: %s", sqlite3_errstr(status));
}

void sql_storage_fit_to_budget(void)
{
	// The other half is for indexes and the rows of the answer.
	uint64_t share = big_array_room() / 2;
	sqlite3_hard_heap_limit64((sqlite3_int64)MAX(share, LEAST_MEMORY));
	sqlite3_soft_heap_limit64((sqlite3_int64)MAX(share, LEAST_MEMORY) / 2);
}
