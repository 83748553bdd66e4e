#include <sys/stat.h>
#include <zstd.h>

#define ZLIB_CONST
#include <zlib.h>

#include "recording_sample.h"

#include "base/hash.h"
#include "formats/compressed.h"

typedef void packer(const uint8_t *bytes, size_t size, struct buffer *packed);

static void append_zstd(const uint8_t *bytes, size_t size, struct buffer *packed)
{
	ZSTD_CCtx *context = ZSTD_createCCtx();
	ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
	size_t room = ZSTD_compressBound(size);
	packed->size += ZSTD_compress2(context, buffer_reserve(packed, room), room, bytes, size);
	ZSTD_freeCCtx(context);
}

static void append_gzip(const uint8_t *bytes, size_t size, struct buffer *packed)
{
	z_stream stream = { .next_in = bytes, .avail_in = (uInt)size };
	assert_int_equal(deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY), Z_OK);
	stream.avail_out = (uInt)deflateBound(&stream, size);
	stream.next_out = buffer_reserve(packed, stream.avail_out);
	assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
	packed->size += stream.total_out;
	deflateEnd(&stream);
}

static packer *const packers[] = { append_zstd, append_gzip };

static void several_members_unpack_to_a_sparse_file(void **state)
{
	(void)state;
	const size_t size = 8 * MIB + 3, noisy = 600 * KIB;
	AUTO(drop_memory) uint8_t *original = xcalloc(size, 1);
	for (size_t i = 0; i < noisy; i++)
		original[i] = (uint8_t)hash_bytes(&i, sizeof(i));
	original[4 * MIB - 1] = 1;
	for (size_t i = 0; i < ARRAY_LENGTH(packers); i++) {
		AUTO(buffer_deinit) struct buffer bytes = { 0 };
		packers[i](original, MIB, &bytes);
		packers[i](original + MIB, size - MIB, &bytes);
		AUTO(drop_fd) int fd = memory_file_create(bytes.data, bytes.size);
		assert_ok(compressed_unpack(&fd, "core"));
		bytes.size = 0;
		memory_file_read(fd, &bytes);
		assert_int_equal(bytes.size, size);
		assert_memory_equal(bytes.data, original, size);
		struct stat status;
		assert_int_equal(fstat(fd, &status), 0);
		assert_true((size_t)status.st_blocks * 512 < size / 2);
	}
}

static void a_cut_or_changed_file_is_refused(void **state)
{
	(void)state;
	static const uint8_t text[] = "a line that comes twice, a line that comes twice";
	for (size_t i = 0; i < ARRAY_LENGTH(packers); i++) {
		AUTO(buffer_deinit) struct buffer bytes = { 0 };
		packers[i](text, sizeof(text), &bytes);
		for (size_t size = 4; size < bytes.size; size++) {
			AUTO(drop_fd) int fd = memory_file_create(bytes.data, size);
			assert_error_says(compressed_unpack(&fd, "core"), ERROR_CORRUPT,
					  "unpacking core: it is cut short");
		}
		bytes.data[bytes.size / 2] ^= 1;
		AUTO(drop_fd) int fd = memory_file_create(bytes.data, bytes.size);
		assert_error_says(compressed_unpack(&fd, "core"), ERROR_CORRUPT, "unpacking core: ");
	}
}

static void other_files_are_left_alone(void **state)
{
	(void)state;
	for (size_t size = 0; size <= 4; size++) {
		AUTO(drop_fd) int fd = memory_file_create("\177ELF", size);
		int before = fd;
		assert_ok(compressed_unpack(&fd, "core"));
		assert_int_equal(fd, before);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(several_members_unpack_to_a_sparse_file),
		cmocka_unit_test(a_cut_or_changed_file_is_refused),
		cmocka_unit_test(other_files_are_left_alone),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
