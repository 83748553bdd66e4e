#include "process/bundle.h"

#include <sys/mman.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/file.h"
#include "base/reader.h"
#include "process/cgroup.h"
#include "process/elf_image.h"

// Among the host's variables, this follows the offset of the list.
#define MARKER                                                             \
	"\x8b\x12\x02\xb9\x6a\x61\x20\x38\x72\x7b\x93\x02\x14\xd7\xa0\x32" \
	"\x13\xf5\xb9\xe6\xef\xae\x33\x18\xee\x3b\x2d\xce\x24\xb3\x6a\xae"
#define FIRST_VERSION 6 // that of .NET 6 to 10
#define SHORTCUTS_SIZE 40
#define MOST_LIST_SIZE MIB
#define LARGE_FILE_SIZE (8 * MIB)
#define MOST_FILE_SIZE (128 * MIB)
#define WINDOW_SIZE (32 * KIB)

struct entry {
	uint64_t offset, size;
	uint64_t packed_size; // 0 if it is not compressed
	const char *name;     // without an end mark
	size_t name_length;
};

struct listing {
	struct buffer bytes;
	struct reader unread;
	uint32_t entries_left;
};

static void listing_deinit(struct listing *listing)
{
	buffer_deinit(&listing->bytes);
}

/** False unless it is a host. The offset is 0 in one that has no files. */
static bool find_list(int program, uint64_t *ret)
{
	struct elf_image image;
	AUTO(buffer_deinit) struct buffer data = { 0 };
	if (elf_image_of_file(program, &image))
		elf_image_read_data(&image, &data);
	const uint8_t *marker = data.size ? memmem(data.data, data.size, MARKER, sizeof(MARKER) - 1) : NULL;
	if (!marker)
		return false;
	struct reader r = reader_over(data.data, data.size);
	reader_seek(&r, (size_t)(marker - data.data) - sizeof(uint64_t));
	*ret = reader_u64(&r);
	return true;
}

bool bundle_is_host(int program)
{
	return find_list(program, &(uint64_t){ 0 });
}

static struct listing listing_of(int program)
{
	struct listing listing = { 0 };
	uint64_t offset = 0;
	if (!find_list(program, &offset) || !offset || offset > INT64_MAX - MOST_LIST_SIZE)
		return listing;
	listing.bytes.size =
		file_read_at(program, buffer_reserve(&listing.bytes, MOST_LIST_SIZE), MOST_LIST_SIZE, offset);
	struct reader *r = &listing.unread;
	*r = reader_over(listing.bytes.data, listing.bytes.size);
	uint32_t major = reader_u32(r);
	reader_u32(r);
	uint32_t count = reader_u32(r);
	reader_bytes(r, reader_varint(r)); // the bundle's id
	reader_bytes(r, SHORTCUTS_SIZE);
	listing.entries_left = !r->failed && major >= FIRST_VERSION ? count : 0;
	return listing;
}

static bool next_entry(struct listing *listing, struct entry *entry)
{
	struct reader *r = &listing->unread;
	if (!listing->entries_left)
		return false;
	listing->entries_left--;
	entry->offset = reader_u64(r);
	entry->size = reader_u64(r);
	entry->packed_size = reader_u64(r);
	reader_u8(r); // its kind
	entry->name_length = reader_varint(r);
	entry->name = (const char *)reader_bytes(r, entry->name_length);
	return !r->failed;
}

static bool ends_in(const struct entry *entry, const char *suffix)
{
	size_t length = strlen(suffix);
	return length <= entry->name_length && memcmp(entry->name + entry->name_length - length, suffix, length) == 0;
}

static bool unpack(int program, const struct entry *entry, int copy)
{
	uint8_t packed[WINDOW_SIZE], plain[WINDOW_SIZE];
	z_stream stream = { 0 };
	int status = inflateInit2(&stream, -MAX_WBITS);
	while (status == Z_OK && stream.total_out <= entry->size) {
		if (!stream.avail_in) {
			size_t wanted = MIN(sizeof(packed), entry->packed_size - stream.total_in);
			stream.avail_in = (uInt)file_read_at(program, packed, wanted, entry->offset + stream.total_in);
			stream.next_in = packed;
		}
		stream.next_out = plain;
		stream.avail_out = sizeof(plain);
		status = inflate(&stream, Z_NO_FLUSH);
		if (error_discard(file_write_all(copy, plain, sizeof(plain) - stream.avail_out, "a file in memory")))
			status = Z_ERRNO;
	}
	bool is_whole = status == Z_STREAM_END && stream.total_out == entry->size;
	inflateEnd(&stream);
	return is_whole;
}

static int copy_out(int program, const struct entry *entry)
{
	struct stat status;
	uint64_t stored = entry->packed_size ?: entry->size;
	if (fstat(program, &status) < 0 || entry->size > MOST_FILE_SIZE || entry->offset > (uint64_t)status.st_size ||
	    stored > (uint64_t)status.st_size - entry->offset)
		return -1;
	// The copy counts as our memory, and a composite image has all of an app's code.
	if (entry->size > LARGE_FILE_SIZE && entry->size > cgroup_room(CGROUP_OF_SELF).bytes)
		return -1;
	AUTO(drop_fd) int copy = memfd_create("bundled file", MFD_CLOEXEC);
	if (copy < 0)
		return -1;
	bool is_whole = entry->packed_size ? unpack(program, entry, copy)
					   : !error_discard(file_copy_range(program, entry->offset, entry->size, copy,
									    "a file in memory"));
	return is_whole ? take_fd(&copy) : -1;
}

int bundle_extract(int program, const char *name)
{
	AUTO(listing_deinit) struct listing listing = listing_of(program);
	for (struct entry entry; next_entry(&listing, &entry);)
		if (entry.name_length == strlen(name) && ends_in(&entry, name))
			return copy_out(program, &entry);
	return -1;
}

char *bundle_find_name(int program, const char *suffix)
{
	AUTO(listing_deinit) struct listing listing = listing_of(program);
	for (struct entry entry; next_entry(&listing, &entry);)
		if (ends_in(&entry, suffix))
			return xstrndup(entry.name, entry.name_length);
	return NULL;
}
