#include "formats/compressed.h"

#include <errno.h>
#include <lzma.h>
#include <zstd.h>
#include <zstd_errors.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/big_array.h"
#include "base/file.h"
#include "eventpipe/nettrace.h"

#define WINDOW_SIZE (256 * KIB)
#define HOLE_SIZE (64 * KIB)
#define GZIP_MAGIC 0x088b1fu // with the method byte for deflate
#define GZIP_FRAMING 16      // added to zlib's window bits
#define XZ_MAGIC 0x587a37fdu
// Of the bytes that a decoder may have to keep at hand.
#define MOST_HISTORY_BITS 31  // what `zstd --long=31` writes
#define LEAST_HISTORY_BITS 23 // enough for what both tools write by default

enum packing {
	PACKING_NONE,
	PACKING_GZIP,
	PACKING_ZSTD,
	PACKING_XZ,
};

/** One step of any decoder takes some of `in` and fills some of `out`. */
struct unpacker {
	ZSTD_inBuffer in;
	ZSTD_outBuffer out;
	bool at_frame_end, is_cut_short;
	struct error *(*step)(struct unpacker *unpacker);
	ZSTD_DCtx *zstd;
	z_stream gzip;
	lzma_stream xz;
};

static void unpacker_deinit(struct unpacker *unpacker)
{
	ZSTD_freeDCtx(unpacker->zstd);
	inflateEnd(&unpacker->gzip);
	lzma_end(&unpacker->xz);
}

static struct error *lack_of_memory(void)
{
	return error_hint(error_create(ERROR_NOMEM, "it was packed with a window that takes more memory than there is"),
			  "Unpack it yourself where there is more, or raise the memory limit.");
}

static struct error *step_zstd(struct unpacker *unpacker)
{
	size_t result = ZSTD_decompressStream(unpacker->zstd, &unpacker->out, &unpacker->in);
	unpacker->at_frame_end = result == 0;
	ZSTD_ErrorCode code = ZSTD_getErrorCode(result);
	if (code == ZSTD_error_frameParameter_windowTooLarge || code == ZSTD_error_memory_allocation)
		return lack_of_memory();
	return ZSTD_isError(result) ? error_corrupt("%s", ZSTD_getErrorName(result)) : NULL;
}

static struct error *step_xz(struct unpacker *unpacker)
{
	lzma_stream *stream = &unpacker->xz;
	stream->next_in = (const uint8_t *)unpacker->in.src + unpacker->in.pos;
	stream->avail_in = unpacker->in.size - unpacker->in.pos;
	stream->next_out = (uint8_t *)unpacker->out.dst + unpacker->out.pos;
	stream->avail_out = unpacker->out.size - unpacker->out.pos;
	lzma_ret result = lzma_code(stream, unpacker->in.size ? LZMA_RUN : LZMA_FINISH);
	unpacker->in.pos = unpacker->in.size - stream->avail_in;
	unpacker->out.pos = unpacker->out.size - stream->avail_out;
	unpacker->at_frame_end = result == LZMA_STREAM_END;
	if (result == LZMA_OK || result == LZMA_STREAM_END || result == LZMA_BUF_ERROR)
		return NULL;
	if (result == LZMA_MEM_ERROR || result == LZMA_MEMLIMIT_ERROR)
		return lack_of_memory();
	return error_corrupt("it is damaged");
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

static struct error *unpack(struct unpacker *unpacker, int from, struct unpack_target *to)
{
	AUTO(drop_memory) uint8_t *packed = xcalloc(WINDOW_SIZE, 1);
	AUTO(drop_memory) uint8_t *unpacked = xcalloc(WINDOW_SIZE, 1);
	unpacker->out = (ZSTD_outBuffer){ .dst = unpacked, .size = WINDOW_SIZE };
	uint64_t size = 0;
	for (uint64_t offset = 0;;) {
		if (unpacker->in.pos == unpacker->in.size) {
			unpacker->in = (ZSTD_inBuffer){ packed, file_read_at(from, packed, WINDOW_SIZE, offset), 0 };
			offset += unpacker->in.size;
		}
		if (!unpacker->in.size && unpacker->at_frame_end)
			break;
		unpacker->out.pos = 0;
		TRY(unpacker->step(unpacker));
		unpacker->is_cut_short = !unpacker->in.size && !unpacker->out.pos && !unpacker->at_frame_end;
		if (unpacker->is_cut_short)
			return error_corrupt("it is cut short");
		TRY(write_sparsely(to->fd, unpacked, unpacker->out.pos));
		size += unpacker->out.pos;
		TRY(to->check(to, offset - (unpacker->in.size - unpacker->in.pos), size));
	}
	return ftruncate(to->fd, (off_t)size) < 0 ? error_os(errno, "writing a temporary file") : NULL;
}

static enum packing packing_of(int fd)
{
	uint32_t magic = 0;
	file_read_at(fd, &magic, sizeof(magic), 0);
	// pzstd begins with a skippable frame.
	if (magic == ZSTD_MAGICNUMBER || (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START)
		return PACKING_ZSTD;
	return (magic & 0xffffff) == GZIP_MAGIC ? PACKING_GZIP : magic == XZ_MAGIC ? PACKING_XZ : PACKING_NONE;
}

bool compressed_recognise(int fd)
{
	return packing_of(fd) != PACKING_NONE;
}

static bool start(struct unpacker *unpacker, enum packing packing)
{
	int bits = MOST_HISTORY_BITS;
	for (uint64_t room = big_array_room(); bits > LEAST_HISTORY_BITS && (uint64_t)1 << bits > room;)
		bits--;
	unpacker->step = packing == PACKING_GZIP ? step_gzip : packing == PACKING_XZ ? step_xz : step_zstd;
	if (packing == PACKING_GZIP)
		return inflateInit2(&unpacker->gzip, MAX_WBITS + GZIP_FRAMING) == Z_OK;
	if (packing == PACKING_XZ)
		return lzma_stream_decoder(&unpacker->xz, ((uint64_t)1 << bits) + MIB, LZMA_CONCATENATED) == LZMA_OK;
	unpacker->zstd = ZSTD_createDCtx();
	bits = MIN(bits, ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
	return unpacker->zstd && !ZSTD_isError(ZSTD_DCtx_setParameter(unpacker->zstd, ZSTD_d_windowLogMax, bits));
}

struct error *compressed_unpack(int from, struct unpack_target *to)
{
	AUTO(unpacker_deinit) struct unpacker unpacker = { 0 };
	struct error *error = start(&unpacker, packing_of(from)) ? unpack(&unpacker, from, to) : lack_of_memory();
	// The start of a trace is of use, and its reader warns of the missing end.
	if (unpacker.is_cut_short && nettrace_recognise(to->fd))
		error_destroy(TAKE(error));
	if (error && error->kind == ERROR_CORRUPT)
		error = error_hint(error, "Copy the file again from where it was made.");
	return error;
}
