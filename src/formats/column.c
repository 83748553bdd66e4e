#include "formats/column.h"

#define RUN_LENGTH 16384

/** Distances of either sign become small numbers: 0, -1, 1, -2 are 0, 1, 2, 3. */
static uint32_t fold_sign(uint32_t distance)
{
	return distance << 1 ^ -(distance >> 31);
}

static uint32_t unfold_sign(uint32_t folded)
{
	return folded >> 1 ^ -(folded & 1);
}

static void take_distances(uint32_t *restrict to, const uint32_t *restrict from, size_t count, uint32_t before)
{
	to[0] = fold_sign(from[0] - before);
	for (size_t i = 1; i < count; i++)
		to[i] = fold_sign(from[i] - from[i - 1]);
}

static unsigned bytes_needed(const uint32_t *numbers, size_t count)
{
	uint32_t bits = 1;
	for (size_t i = 0; i < count; i++)
		bits |= numbers[i];
	return sizeof(bits) - (unsigned)__builtin_clz(bits) / 8;
}

static void split_plane(uint8_t *restrict plane, const uint32_t *restrict numbers, size_t count, unsigned shift)
{
	for (size_t i = 0; i < count; i++)
		plane[i] = (uint8_t)(numbers[i] >> shift);
}

void column_write(struct record_writer *writer, const uint32_t *numbers, size_t count, enum column_coding coding)
{
	uint32_t distances[RUN_LENGTH];
	buffer_append_u8(&writer->bytes, coding);
	for (size_t start = 0; start < count; start += RUN_LENGTH) {
		size_t length = MIN(count - start, RUN_LENGTH);
		const uint32_t *run = numbers + start;
		if (coding == COLUMN_DELTA) {
			take_distances(distances, run, length, start ? run[-1] : 0);
			run = distances;
		}
		unsigned width = bytes_needed(run, length);
		buffer_append_u8(&writer->bytes, (uint8_t)width);
		for (unsigned byte = 0; byte < width; byte++) {
			split_plane(buffer_reserve(&writer->bytes, length), run, length, 8 * byte);
			writer->bytes.size += length;
		}
		record_drain(writer);
	}
}

static void join_planes(uint32_t *restrict numbers, const uint8_t *restrict planes, size_t count, unsigned width)
{
	for (size_t i = 0; i < count; i++)
		numbers[i] = planes[i];
	for (unsigned byte = 1; byte < width; byte++)
		for (size_t i = 0; i < count; i++)
			numbers[i] |= (uint32_t)planes[byte * count + i] << (8 * byte);
}

static void add_distances(uint32_t *numbers, size_t count, uint32_t before)
{
	for (size_t i = 0; i < count; i++)
		numbers[i] = unfold_sign(numbers[i]);
	for (size_t i = 0; i < count; i++)
		numbers[i] = before += numbers[i];
}

const uint32_t *column_read(struct reader *r, size_t count, struct u32_vec *numbers)
{
	uint8_t coding = reader_u8(r);
	r->failed |= coding > COLUMN_DELTA;
	numbers->count = 0;
	u32_vec_reserve(numbers, reader_checked_count(r, count, 1));
	while (numbers->count < count) {
		size_t length = MIN(count - numbers->count, RUN_LENGTH);
		unsigned width = reader_u8(r);
		r->failed |= !width || width > sizeof(uint32_t);
		const uint8_t *planes = reader_bytes(r, width * length);
		if (r->failed)
			return NULL;
		uint32_t *run = numbers->items + numbers->count;
		join_planes(run, planes, length, width);
		if (coding == COLUMN_DELTA)
			add_distances(run, length, numbers->count ? run[-1] : 0);
		numbers->count += length;
	}
	return numbers->items;
}
