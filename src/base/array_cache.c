#include "base/array_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/statvfs.h>

#include "base/big_array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "base/thread.h"
#include "base/vec.h"

#define PIECE MIB
#define SECTION_ALIGNMENT (2 * MIB) // so that a file system with large pages can map them whole
#define LONGEST_DISUSE (7 * 24 * 3600 * SECOND)
#define FREE_SPACE_DIVISOR 4

/** At the start of a file. A section for each array follows, which has the room around it that big arrays have. */
struct contents {
	uint64_t checksum; // of the rest of this
	uint64_t key, count;
	struct {
		uint64_t offset, size, checksum;
	} arrays[ARRAY_SET_MOST];
};

struct array_cache {
	int folder;
	uint64_t key, most_bytes;
	bool has_writer;
	pthread_t writer;
	struct array_set pending; // what that stores
};

struct stored_file {
	int64_t used_at;
	uint64_t size;
	char name[64];
};
DEFINE_VEC(stored_file_vec, struct stored_file);

/** Under sudo the home may be another user's, who could put anything there, and could not use what root made. */
static bool create_own_folder(const char *folder)
{
	AUTO(drop_memory) char *existing = xstrdup(folder);
	AUTO(drop_memory) char *parent = xstrdup(folder);
	struct stat status = { 0 };
	for (char *at = existing; stat(at, &status) < 0 && strlen(at) > 1;)
		at = dirname(at);
	return status.st_uid == geteuid() && !error_discard(folder_create(dirname(parent), 0755)) &&
	       !error_discard(folder_create(folder, 0700));
}

struct array_cache *array_cache_open(const char *folder, uint64_t key, uint64_t most_bytes)
{
	if (!create_own_folder(folder))
		return NULL;
	AUTO(drop_fd) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0 || status.st_uid != geteuid() || status.st_mode & (S_IWGRP | S_IWOTH))
		return NULL;
	struct array_cache *cache = xcalloc(1, sizeof(*cache));
	*cache = (struct array_cache){ take_fd(&fd), key, most_bytes, .has_writer = false };
	return cache;
}

void array_cache_close(struct array_cache *cache)
{
	if (!cache)
		return;
	if (cache->has_writer)
		pthread_join(cache->writer, NULL);
	close(cache->folder);
	free(cache);
}

static char *file_name_of(const struct array_cache *cache, const struct array_set *set)
{
	return xasprintf("%016" PRIx64 "-%s", cache->key, set->name);
}

static size_t array_count(const struct array_set *set)
{
	size_t count = 0;
	while (count < ARRAY_SET_MOST && set->variables[count])
		count++;
	return count;
}

static uint64_t checksum_of_contents(const struct contents *contents)
{
	return hash_bytes(&contents->key, sizeof(*contents) - sizeof(contents->checksum));
}

/** An array's checksum is the sum of these, so that its pieces can be checked in any order. */
static uint64_t checksum_of_piece(const uint8_t *array, uint64_t size, uint64_t offset)
{
	const uint64_t both[] = { hash_bytes(array + offset, MIN(size - offset, PIECE)), offset };
	return hash_bytes(both, sizeof(both));
}

struct check {
	const uint8_t *array;
	uint64_t size, sums[PARALLEL_MAX_WORKERS];
};

static struct error *check_piece(void *context, unsigned worker, size_t index)
{
	struct check *check = context;
	check->sums[worker] += checksum_of_piece(check->array, check->size, index * PIECE);
	return NULL;
}

static bool is_intact(const void *array, uint64_t size, uint64_t checksum)
{
	struct check check = { array, size, { 0 } };
	if (error_discard(parallel_for((size + PIECE - 1) / PIECE, check_piece, &check)))
		return false;
	for (size_t i = 0; i < ARRAY_LENGTH(check.sums); i++)
		checksum -= check.sums[i];
	return !checksum;
}

bool array_cache_load(const struct array_cache *cache, const struct array_set *set)
{
	if (!cache)
		return false;
	AUTO(drop_memory) char *name = file_name_of(cache, set);
	AUTO(drop_fd) int fd = openat(cache->folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	struct contents contents;
	if (fd < 0 || file_read_at(fd, &contents, sizeof(contents), 0) != sizeof(contents) ||
	    contents.checksum != checksum_of_contents(&contents) || contents.key != cache->key)
		return false;
	void *arrays[ARRAY_SET_MOST] = { NULL };
	size_t count = array_count(set);
	bool is_whole = true;
	for (size_t i = 0; i < count && is_whole; i++) {
		arrays[i] = big_array_map(fd, contents.arrays[i].offset, contents.arrays[i].size);
		is_whole = arrays[i] && is_intact(arrays[i], contents.arrays[i].size, contents.arrays[i].checksum);
	}
	for (size_t i = 0; i < count; i++) {
		if (is_whole)
			*(void **)set->variables[i] = arrays[i];
		else
			big_array_destroy(arrays[i]);
	}
	if (is_whole && set->count)
		*set->count = (uint32_t)contents.count;
	if (is_whole)
		futimens(fd, NULL);
	return is_whole;
}

static int compare_use(const void *a, const void *b)
{
	return COMPARE(((const struct stored_file *)a)->used_at, ((const struct stored_file *)b)->used_at);
}

/** Those that were used longest ago come first. */
static uint64_t list_files(const struct array_cache *cache, struct stored_file_vec *files)
{
	int fd = openat(cache->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	uint64_t total = 0;
	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		struct stored_file file = { 0 };
		struct stat status;
		if (strlen(entry->d_name) >= sizeof(file.name) ||
		    fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
			continue;
		memcpy(file.name, entry->d_name, strlen(entry->d_name));
		file.used_at = file_modified_at(&status);
		total += file.size = (uint64_t)status.st_size;
		stored_file_vec_push(files, file);
	}
	if (listing)
		closedir(listing);
	stored_file_vec_sort(files, compare_use);
	return total;
}

/** Files of the same key stay, or a set would push out the one that it is used with. */
static bool make_room(const struct array_cache *cache, uint64_t needed)
{
	AUTO(stored_file_vec_deinit) struct stored_file_vec files = { 0 };
	uint64_t total = list_files(cache, &files), own = 0;
	struct statvfs disk;
	if (fstatvfs(cache->folder, &disk) < 0)
		return false;
	uint64_t most = MIN(cache->most_bytes, (total + (uint64_t)disk.f_bavail * disk.f_frsize) / FREE_SPACE_DIVISOR);
	VEC_FOR_EACH (file, &files)
		own += strtoull(file->name, NULL, 16) == cache->key ? file->size : 0;
	bool fits = own + needed <= most;
	VEC_FOR_EACH (file, &files) {
		bool is_in_the_way = fits && total + needed > most && strtoull(file->name, NULL, 16) != cache->key;
		if ((is_in_the_way || clock_wall() - file->used_at > LONGEST_DISUSE) &&
		    unlinkat(cache->folder, file->name, 0) == 0)
			total -= file->size;
	}
	return fits && total + needed <= most;
}

static bool write_array(int fd, const uint8_t *array, uint64_t size, uint64_t position, uint64_t *checksum)
{
	for (uint64_t offset = 0; offset < size; offset += PIECE) {
		*checksum += checksum_of_piece(array, size, offset);
		if (!file_write_at(fd, array + offset, MIN(size - offset, PIECE), position + offset))
			return false;
	}
	return true;
}

void array_cache_store(const struct array_cache *cache, const struct array_set *set)
{
	if (!cache)
		return;
	struct contents contents = { .key = cache->key, .count = set->count ? *set->count : 0 };
	uint64_t end = sizeof(contents);
	for (size_t i = 0; i < array_count(set); i++) {
		contents.arrays[i].offset = align_up(end, SECTION_ALIGNMENT);
		contents.arrays[i].size = big_array_size(*(void **)set->variables[i]);
		end = contents.arrays[i].offset + contents.arrays[i].size + 2 * BIG_ARRAY_MARGIN;
	}
	// It has no name until it is whole, so a heapwhy that is killed leaves nothing.
	AUTO(drop_fd) int fd = openat(cache->folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (fd < 0 || file_is_in_memory(fd) || end > big_array_room() || !make_room(cache, end) ||
	    ftruncate(fd, (off_t)end) < 0)
		return;
	for (size_t i = 0; i < array_count(set); i++)
		if (!write_array(fd, *(void **)set->variables[i], contents.arrays[i].size,
				 contents.arrays[i].offset + BIG_ARRAY_MARGIN, &contents.arrays[i].checksum))
			return;
	contents.checksum = checksum_of_contents(&contents);
	if (!file_write_at(fd, &contents, sizeof(contents), 0))
		return;
	AUTO(drop_memory) char *name = file_name_of(cache, set);
	unlinkat(cache->folder, name, 0);
	file_give_name(fd, cache->folder, name);
}

static void *store_pending(void *context)
{
	const struct array_cache *cache = context;
	array_cache_store(cache, &cache->pending);
	return NULL;
}

void array_cache_store_in_background(struct array_cache *cache, const struct array_set *set)
{
	if (!cache)
		return;
	cache->pending = *set;
	cache->has_writer = !error_discard(thread_start(&cache->writer, store_pending, cache));
}
