#include "process/live_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/hash.h"
#include "process/file_root.h"

#define PAGEMAP_PRESENT_OR_SWAPPED ((uint64_t)3 << 62)
#define PAGEMAP_BATCH 256

static int file_of(struct live_memory *memory, const struct mapping *mapping)
{
	uint64_t id = hash_bytes(mapping->path, strlen(mapping->path)) ^ mapping->inode;
	if (memory->open_id == id)
		return memory->open_file;
	drop_fd(&memory->open_file);
	memory->open_id = id;
	memory->open_file = file_root_open(memory->process->root, mapping->path);
	struct stat status;
	if (memory->open_file >= 0 && (fstat(memory->open_file, &status) < 0 || status.st_ino != mapping->inode))
		drop_fd(&memory->open_file);
	return memory->open_file;
}

/** Shortens *@size to a run of pages that are all untouched or all not, and tells which. */
static bool is_untouched(const struct live_memory *memory, uint64_t address, size_t *size)
{
	uint64_t page_size = (uint64_t)getpagesize();
	uint64_t first = address / page_size;
	uint64_t entries[PAGEMAP_BATCH];
	size_t count = MIN((address + *size - 1) / page_size - first + 1, PAGEMAP_BATCH);
	count = file_read_at(memory->pagemap, entries, count * sizeof(*entries), first * sizeof(*entries));
	count /= sizeof(*entries);
	if (!count)
		return false;
	bool untouched = !(entries[0] & PAGEMAP_PRESENT_OR_SWAPPED);
	size_t run = 1;
	while (run < count && !(entries[run] & PAGEMAP_PRESENT_OR_SWAPPED) == untouched)
		run++;
	*size = MIN(*size, (first + run) * page_size - address);
	return untouched;
}

/** Since the map was read, another file may have taken that place. */
static bool is_still_mapped(const struct live_memory *memory, const struct mapping *mapping)
{
	char name[64], path[PATH_MAX];
	snprintf(name, sizeof(name), "map_files/%jx-%jx", (uintmax_t)mapping->start, (uintmax_t)mapping->end);
	ssize_t length = readlinkat(memory->process->folder, name, path, sizeof(path));
	if (length < 0)
		return errno != ENOENT;
	return (size_t)length == strlen(mapping->path) && memcmp(path, mapping->path, (size_t)length) == 0;
}

static size_t read_run(struct live_memory *memory, uint64_t address, void *data, size_t size)
{
	const struct mapping *mapping = mappings_at(&memory->process->mappings, address);
	if (mapping && *mapping->path == '/' && !mapping->deleted) {
		size = MIN(size, mapping->end - address);
		bool is_in_file = is_untouched(memory, address, &size) && is_still_mapped(memory, mapping);
		int file = is_in_file ? file_of(memory, mapping) : -1;
		size_t got = file_read_at(file, data, size, mapping->offset + (address - mapping->start));
		if (got)
			return got;
	}
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the target's address
	struct iovec range = { (void *)(uintptr_t)address, size };
	return (uintptr_t)address != address ? 0 : live_memory_gather(memory, &range, 1, data);
}

static size_t read_live(struct memory *base, uint64_t address, void *data, size_t size)
{
	struct live_memory *memory = CONTAINER_OF(base, struct live_memory, memory);
	size_t done = 0;
	for (size_t got = 1; got && done < size; done += got)
		got = read_run(memory, address + done, (uint8_t *)data + done, size - done);
	return done;
}

size_t live_memory_gather(const struct live_memory *memory, const struct iovec *ranges, size_t count, void *data)
{
	struct iovec local = { data, 0 };
	if (memory->has_vm_readv) {
		for (size_t i = 0; i < count; i++)
			local.iov_len += ranges[i].iov_len;
		ssize_t got = process_vm_readv(memory->process->pid, &local, 1, ranges, count, 0);
		if (got >= 0 || errno != EPERM)
			return got < 0 ? 0 : (size_t)got;
	}
	size_t done = 0;
	for (size_t i = 0; i < count; i++) {
		size_t size = ranges[i].iov_len;
		size_t got = file_read_at(memory->mem, (uint8_t *)data + done, size, (uintptr_t)ranges[i].iov_base);
		done += got;
		if (got < size)
			break;
	}
	return done;
}

struct error *live_memory_init(struct live_memory *memory, const struct process *process)
{
	*memory = LIVE_MEMORY_NONE;
	memory->memory.read = read_live;
	memory->process = process;
	// A seccomp profile may forbid process_vm_readv(). /proc/PID/mem then serves, at less than half the speed.
	char byte;
	struct iovec local = { &byte, 1 };
	struct iovec nowhere = { NULL, 1 };
	memory->has_vm_readv = process_vm_readv(process->pid, &local, 1, &nowhere, 1, 0) >= 0 || errno == EFAULT;
	// Once open, it also stays readable if Yama's consent passes to another heapwhy.
	memory->mem = openat(process->folder, "mem", O_RDONLY | O_CLOEXEC);
	if (!memory->has_vm_readv && memory->mem < 0)
		return process_error(process, errno, "reading the memory of");
	memory->pagemap = openat(process->folder, "pagemap", O_RDONLY | O_CLOEXEC);
	return NULL;
}

void live_memory_deinit(struct live_memory *memory)
{
	drop_fd(&memory->mem);
	drop_fd(&memory->pagemap);
	drop_fd(&memory->open_file);
}
