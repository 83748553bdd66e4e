#include "formats/compressed.h"

#include <errno.h>
#include <zstd.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/file.h"
#include "eventpipe/nettrace.h"

#define WINDOW_SIZE (256 * KIB)
#define HOLE_SIZE (64 * KIB)
#define GZIP_MAGIC 0x088b1fu     // with the method byte for deflate
#define GZIP_FRAMING 16          // added to zlib's window bits
#define ZSTD_MOST_WINDOW_BITS 31 // what `zstd --long=31` writes

/** One step of either decoder takes some of `in` and fills some of `out`. */
struct unpacker {
	ZSTD_inBuffer in;
	ZSTD_outBuffer out;
	bool at_frame_end, is_cut_short;
	ZSTD_DCtx *zstd; // or NULL for gzip
	z_stream gzip;
};

static void unpacker_deinit(struct unpacker *unpacker)
{
	ZSTD_freeDCtx(unpacker->zstd);
	inflateEnd(&unpacker->gzip);
}

static bool start_zstd(struct unpacker *unpacker)
{
	unpacker->zstd = ZSTD_createDCtx();
	return unpacker->zstd &&
	       !ZSTD_isError(ZSTD_DCtx_setParameter(unpacker->zstd, ZSTD_d_windowLogMax, ZSTD_MOST_WINDOW_BITS));
}

static struct error *step_zstd(struct unpacker *unpacker)
{
	size_t result = ZSTD_decompressStream(unpacker->zstd, &unpacker->out, &unpacker->in);
	unpacker->at_frame_end = result == 0;
	return ZSTD_isError(result) ? error_corrupt("%s", ZSTD_getErrorName(result)) : NULL;
}

static struct error *step_gzip(struct unpacker *unpacker)
{
	z_stream *stream = &unpacker->gzip;
	if (unpacker->at_frame_end)
		inflateReset(stream);
	stream->next_in = (const uint8_t *)unpacker->in.src + unpacker->in.pos;
	stream->avail_in = (uInt)(unpacker->in.size - unpacker->in.pos);
	stream->next_out = (uint8_t *)unpacker->out.dst + unpacker->out.pos;
	stream->avail_out = (uInt)(unpacker->out.size - unpacker->out.pos);
	int result = inflate(stream, Z_NO_FLUSH);
	unpacker->in.pos = unpacker->in.size - stream->avail_in;
	unpacker->out.pos = unpacker->out.size - stream->avail_out;
	unpacker->at_frame_end = result == Z_STREAM_END;
	if (result == Z_OK || result == Z_STREAM_END || result == Z_BUF_ERROR)
		return NULL;
	return error_corrupt("%s", stream->msg ? stream->msg : zError(result));
}

/** Much of a core is zeros, which become holes and take no disk. */
static struct error *write_sparsely(int fd, const uint8_t *bytes, size_t size)
{
	for (size_t done = 0; done < size; done += HOLE_SIZE) {
		const uint8_t *run = bytes + done;
		size_t length = MIN(size - done, HOLE_SIZE);
		if (run[0] || memcmp(run, run + 1, length - 1) != 0)
			TRY(file_write_all(fd, run, length, "a temporary file"));
		else if (lseek(fd, (off_t)length, SEEK_CUR) < 0)
			return error_os(errno, "writing a temporary file");
	}
	return NULL;
}

static struct error *unpack(struct unpacker *unpacker, int from, int to)
{
	AUTO(drop_memory) uint8_t *packed = xcalloc(WINDOW_SIZE, 1);
	AUTO(drop_memory) uint8_t *unpacked = xcalloc(WINDOW_SIZE, 1);
	unpacker->out = (ZSTD_outBuffer){ .dst = unpacked, .size = WINDOW_SIZE };
	for (uint64_t offset = 0;;) {
		if (unpacker->in.pos == unpacker->in.size) {
			unpacker->in = (ZSTD_inBuffer){ packed, file_read_at(from, packed, WINDOW_SIZE, offset), 0 };
			offset += unpacker->in.size;
		}
		if (!unpacker->in.size && unpacker->at_frame_end)
			break;
		unpacker->out.pos = 0;
		TRY(unpacker->zstd ? step_zstd(unpacker) : step_gzip(unpacker));
		unpacker->is_cut_short = !unpacker->in.size && !unpacker->out.pos && !unpacker->at_frame_end;
		if (unpacker->is_cut_short)
			return error_corrupt("it is cut short");
		TRY(write_sparsely(to, unpacked, unpacker->out.pos));
	}
	if (ftruncate(to, lseek(to, 0, SEEK_CUR)) < 0 || lseek(to, 0, SEEK_SET) < 0)
		return error_os(errno, "writing a temporary file");
	return NULL;
}

struct error *compressed_unpack(int *fd, const char *name)
{
	uint32_t magic = 0;
	file_read_at(*fd, &magic, sizeof(magic), 0);
	// pzstd begins with a skippable frame.
	bool is_zstd = magic == ZSTD_MAGICNUMBER || (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
	if (!is_zstd && (magic & 0xffffff) != GZIP_MAGIC)
		return NULL;

	AUTO(unpacker_deinit) struct unpacker unpacker = { 0 };
	if (is_zstd ? !start_zstd(&unpacker) : inflateInit2(&unpacker.gzip, MAX_WBITS + GZIP_FRAMING) != Z_OK)
		return error_os(ENOMEM, "unpacking %s", name);
	AUTO(drop_fd) int scratch = -1;
	struct error *error = scratch_file_create(&scratch);
	if (!error)
		error = unpack(&unpacker, *fd, scratch);
	// The start of a trace is of use, and its reader warns of the missing end.
	if (unpacker.is_cut_short && nettrace_recognise(scratch))
		error_destroy(TAKE(error));
	if (error && error->kind == ERROR_CORRUPT)
		error = error_hint(error, "Copy the file again from where it was made.");
	TRY(error_wrap(error, "unpacking %s", name));
	drop_fd(fd);
	*fd = take_fd(&scratch);
	return NULL;
}
