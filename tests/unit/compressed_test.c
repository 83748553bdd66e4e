#include <lzma.h>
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

static void append_xz(const uint8_t *bytes, size_t size, struct buffer *packed)
{
	size_t room = lzma_stream_buffer_bound(size);
	buffer_reserve(packed, room);
	assert_int_equal(lzma_easy_buffer_encode(0, LZMA_CHECK_CRC64, NULL, bytes, size, packed->data, &packed->size,
						 packed->size + room),
			 LZMA_OK);
}

static packer *const packers[] = { append_zstd, append_gzip, append_xz };

static struct error *allow_all(struct unpack_target *target, uint64_t packed, uint64_t unpacked)
{
	(void)target, (void)packed, (void)unpacked;
	return NULL;
}

/** Replaces *@fd by what comes of it. */
static struct error *unpack(int *fd)
{
	AUTO(drop_fd) int packed = *fd;
	assert_true(compressed_recognise(packed));
	*fd = memory_file_create(NULL, 0);
	return compressed_unpack(packed, &(struct unpack_target){ *fd, allow_all });
}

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
		assert_ok(unpack(&fd));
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
			assert_error_says(unpack(&fd), ERROR_CORRUPT, "it is cut short");
		}
		bytes.data[bytes.size / 2] ^= 1;
		AUTO(drop_fd) int fd = memory_file_create(bytes.data, bytes.size);
		assert_error_says(unpack(&fd), ERROR_CORRUPT, "");
	}
}

static void other_files_are_left_alone(void **state)
{
	(void)state;
	for (size_t size = 0; size <= 4; size++) {
		AUTO(drop_fd) int fd = memory_file_create("\177ELF", size);
		assert_false(compressed_recognise(fd));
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
