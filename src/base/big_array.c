#include "base/big_array.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "base/file.h"

#define HEADER_SIZE BIG_ARRAY_MARGIN
// Smaller arrays come from malloc(): they are not worth a look at the budget, and sanitizers can watch them.
#define SMALLEST_MAPPED (256 * KIB)

enum backing {
	BACKING_MALLOC,
	BACKING_MEMORY,
	BACKING_FILE,
	BACKING_GIVEN_FILE,
};

struct header {
	size_t size;
	enum backing backing;
	int file; // kept open, so that its dirty pages can be found and written
};

static uint64_t (*measure_room)(void);
static _Atomic uint64_t promised, room_without_promises;

void big_array_set_budget(uint64_t (*room)(void))
{
	measure_room = room;
}

uint64_t big_array_room(void)
{
	if (!measure_room)
		return UINT64_MAX;
	// Pages promised but not yet touched show in no measurement, and the target's growth shows only in a fresh one.
	uint64_t in_use = atomic_load(&promised);
	uint64_t measured = measure_room();
	if (!in_use)
		atomic_store(&room_without_promises, measured);
	uint64_t whole = atomic_load(&room_without_promises);
	return MIN(whole - MIN(in_use, whole), measured);
}

static struct error *map_scratch_file(struct header *header, void **ret)
{
	size_t size = header->size;
	AUTO(drop_fd) int fd = -1;
	TRY(error_wrap(scratch_file_create(&fd), "short of memory for %" PRIu64 " MiB more", size / MIB + 1));
	// Reserved now, so that a full disk is an error here and no SIGBUS later.
	int code = posix_fallocate(fd, 0, (off_t)size);
	if (code)
		return error_os(code, "reserving %" PRIu64 " MiB in a temporary file", size / MIB + 1);
	*ret = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (*ret == MAP_FAILED)
		return error_hint(error_os(errno, "mapping %" PRIu64 " MiB", size / MIB + 1),
				  "Raise the address space limit (ulimit -v).");
	header->file = take_fd(&fd);
	return NULL;
}

static bool map_memory(size_t size, void **ret)
{
	if (size > big_array_room())
		return false;
	*ret = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (*ret == MAP_FAILED)
		return false;
	madvise(*ret, size, MADV_HUGEPAGE);
	atomic_fetch_add(&promised, size);
	return true;
}

struct error *big_array_create(void *variable, uint64_t count, size_t item_size)
{
	struct header header = { .backing = BACKING_MALLOC };
	if (__builtin_mul_overflow(count, item_size, &header.size) || header.size > SIZE_MAX / 2)
		return error_create(ERROR_NOMEM, "an array of %" PRIu64 " items is beyond any memory", count);
	header.size += HEADER_SIZE + BIG_ARRAY_MARGIN;

	void *start = NULL;
	if (header.size < SMALLEST_MAPPED) {
		start = xcalloc(1, header.size);
	} else if (map_memory(header.size, &start)) {
		header.backing = BACKING_MEMORY;
	} else {
		header.backing = BACKING_FILE;
		TRY(map_scratch_file(&header, &start));
	}
	*(struct header *)start = header;
	// Children, such as the tracer, have no use for it, and sharing would slow down both fork() and our writes.
	if (header.backing != BACKING_MALLOC)
		madvise(start, header.size, MADV_DONTFORK);
	*(void **)variable = (uint8_t *)start + HEADER_SIZE;
	return NULL;
}

void *big_array_map(int fd, uint64_t offset, uint64_t size)
{
	struct stat status;
	if (fstat(fd, &status) < 0 || size > SIZE_MAX / 2 || offset > (uint64_t)status.st_size ||
	    HEADER_SIZE + size + BIG_ARRAY_MARGIN > (uint64_t)status.st_size - offset)
		return NULL;
	const struct header header = { HEADER_SIZE + (size_t)size + BIG_ARRAY_MARGIN, BACKING_GIVEN_FILE, -1 };
	struct header *start = mmap(NULL, header.size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, (off_t)offset);
	if (start == MAP_FAILED)
		return NULL;
	madvise(start, header.size, MADV_DONTFORK);
	*start = header;
	return (uint8_t *)start + HEADER_SIZE;
}

void big_array_set_aside(void *array, uint64_t bytes_needed)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	struct header *header = (struct header *)((uint8_t *)array - HEADER_SIZE);
	pthread_mutex_lock(&lock);
	struct header moved = { header->size, BACKING_FILE, -1 };
	void *copy = NULL;
	if (header->backing == BACKING_MEMORY && big_array_room() < bytes_needed &&
	    !error_discard(map_scratch_file(&moved, &copy))) {
		memcpy(copy, header, moved.size);
		*(struct header *)copy = moved;
		madvise(copy, moved.size, MADV_DONTFORK);
		if (mremap(copy, moved.size, moved.size, MREMAP_MAYMOVE | MREMAP_FIXED, header) == MAP_FAILED)
			big_array_destroy((uint8_t *)copy + HEADER_SIZE);
		else
			atomic_fetch_sub(&promised, moved.size);
	}
	pthread_mutex_unlock(&lock);
}

uint64_t big_array_size(const void *array)
{
	return ((const struct header *)((const uint8_t *)array - HEADER_SIZE))->size - HEADER_SIZE - BIG_ARRAY_MARGIN;
}

void big_array_destroy(void *array)
{
	if (!array)
		return;
	struct header *header = (struct header *)((uint8_t *)array - HEADER_SIZE);
	if (header->backing == BACKING_MEMORY)
		atomic_fetch_sub(&promised, header->size);
	if (header->backing == BACKING_FILE)
		close(header->file);
	if (header->backing == BACKING_MALLOC)
		free(header);
	else
		munmap(header, header->size);
}

void drop_big_array(void *variable)
{
	big_array_destroy(TAKE(*(void **)variable));
}
