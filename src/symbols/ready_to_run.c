#include "symbols/ready_to_run.h"

#define ENTRY_WITH_END (3 * sizeof(uint32_t))
#define MACHINE_X86_64 0x8664
#define MACHINE_X86_64_LINUX (MACHINE_X86_64 ^ 0x7b79)
#define MACHINE_X86_64_APPLE (MACHINE_X86_64 ^ 0x4644)
#define SIGNATURE 0x525452 // "RTR"
#define SECTION_RUNTIME_FUNCTIONS 102
#define SECTION_ENTRY_POINTS 103
#define SECTION_DEBUG_INFO 105
#define PACKED_BOUNDS_VERSION 16 // .NET 10
#define NEWEST_VERSION 16
#define ARRAY_BLOCK 16
#define PAGE_BITS 0xfff
#define SOURCE_BITS 2

// IL offsets are stored plus three. Below that are the marks for an epilog, a prolog and no mapping.
#define STORED_BIAS 3

/** 0 unless it is an image that we can read. */
static unsigned version_of(const struct pe_file *pe)
{
	struct reader r = pe->native_header;
	unsigned version = reader_u32(&r) == SIGNATURE ? reader_u16(&r) : 0;
	return version <= NEWEST_VERSION ? version : 0;
}

/** From the section's start onwards, since its items may point past its end. @size may be NULL. */
static struct reader find_section(const struct pe_file *pe, uint32_t type, uint32_t *size)
{
	struct reader r = pe->native_header;
	reader_seek(&r, 12); // the signature, the version and flags
	for (uint32_t count = version_of(pe) ? reader_u32(&r) : 0; count && !r.failed; count--) {
		uint32_t found = reader_u32(&r), rva = reader_u32(&r), stated_size = reader_u32(&r);
		if (found != type)
			continue;
		if (size)
			*size = stated_size;
		return pe_bytes_from(pe, rva);
	}
	return (struct reader){ .failed = true };
}

/** The first byte ends in a 1 bit for each byte that follows. */
static uint32_t read_unsigned(struct reader *r)
{
	uint32_t value = reader_u8(r);
	unsigned more = (unsigned)__builtin_ctz(~value);
	if (more >= 4)
		return reader_u32(r);
	for (unsigned i = 1; i <= more; i++)
		value |= (uint32_t)reader_u8(r) << 8 * i;
	return value >> (more + 1);
}

/** Moves from the start of a sparse array to an item. Each block of 16 items is a binary tree. */
static bool seek_item(struct reader *r, uint32_t index)
{
	uint32_t header = read_unsigned(r);
	size_t base = r->pos, width = (size_t)1 << MIN(header & 3, 2);
	uint32_t block = 0;
	reader_seek(r, base + index / ARRAY_BLOCK * width);
	reader_copy(r, &block, width);
	reader_seek(r, base + block);
	for (uint32_t bit = ARRAY_BLOCK / 2; bit && index < header >> 2; bit /= 2) {
		size_t node_at = r->pos;
		uint32_t node = read_unsigned(r);
		if (!(node & (index & bit ? 2 : 1)))
			return !r->failed && node == (index % ARRAY_BLOCK) << 2; // a lone item stands for its subtree
		if (index & bit)
			reader_seek(r, node_at + (node >> 2));
	}
	return !r->failed && index < header >> 2;
}

struct bits {
	struct reader *r;
	uint64_t held; // lowest first
	unsigned count;
};

static uint32_t read_bits(struct bits *bits, unsigned width)
{
	for (; bits->count < width; bits->count += 8)
		bits->held |= (uint64_t)reader_u8(bits->r) << bits->count;
	uint32_t value = (uint32_t)(bits->held & (((uint64_t)1 << width) - 1));
	bits->held >>= width;
	bits->count -= width;
	return value;
}

/** Three bits in each half of a byte, highest first. The fourth says that more follow. */
static uint32_t read_nibbles(struct bits *bits)
{
	uint32_t value = 0;
	for (uint32_t nibble = 8; nibble & 8; value = value << 3 | (nibble & 7))
		nibble = read_bits(bits, 4);
	return value;
}

/** The bounds are in order of their native offsets. */
static bool search_bounds(struct reader *r, bool is_packed, uint32_t native_offset, struct code_position *ret)
{
	struct bits bits = { .r = r };
	uint32_t count = read_nibbles(&bits), native_width = 0, il_width = 0;
	if (is_packed) {
		native_width = read_nibbles(&bits) % 32 + 1;
		il_width = read_nibbles(&bits) % 32 + 1;
		bits = (struct bits){ .r = r };
	}
	struct code_search search = code_search_for(native_offset);
	for (uint64_t native = 0; count && !r->failed; count--) {
		if (is_packed)
			read_bits(&bits, SOURCE_BITS);
		native += is_packed ? read_bits(&bits, native_width) : read_nibbles(&bits);
		uint32_t stored = is_packed ? read_bits(&bits, il_width) : read_nibbles(&bits);
		if (!is_packed)
			read_nibbles(&bits); // what kind of place it is
		if (native > (uint64_t)native_offset + 1 + search.position.bytes_to_next)
			break;
		code_search_add(&search, (uint32_t)native, stored - STORED_BIAS);
	}
	*ret = search.position;
	return !r->failed;
}

static struct reader function_table(const struct pe_file *pe, size_t *entry_size)
{
	// Each entry is a start, on x86-64 an end, and the unwind data.
	bool has_ends = pe->machine == MACHINE_X86_64 || pe->machine == MACHINE_X86_64_LINUX ||
			pe->machine == MACHINE_X86_64_APPLE;
	*entry_size = ENTRY_WITH_END - (has_ends ? 0 : sizeof(uint32_t));
	uint32_t size = 0;
	struct reader r = find_section(pe, SECTION_RUNTIME_FUNCTIONS, &size);
	return metadata_slice(r, 0, size);
}

/** On Arm, the lowest bit only tells that the code is Thumb. */
static uint32_t read_start(struct reader *table, size_t index, size_t entry_size)
{
	reader_seek(table, index * entry_size);
	return reader_u32(table) & (entry_size == ENTRY_WITH_END ? UINT32_MAX : ~1u);
}

/** The index of the function that starts at @rva. The table is in order of addresses. */
static bool find_function(const struct pe_file *pe, uint64_t rva, uint32_t *ret)
{
	size_t entry_size = 0;
	struct reader r = function_table(pe, &entry_size);
	for (size_t low = 0, high = reader_left(&r) / entry_size; low < high;) {
		*ret = (uint32_t)((low + high) / 2);
		uint32_t start = read_start(&r, *ret, entry_size);
		if (start == rva)
			return true;
		if (start < rva)
			low = *ret + 1;
		else
			high = *ret;
	}
	return false;
}

/** The index of the function of MethodDef @row, from the section of entry points. */
static bool find_entry_point(struct reader r, uint32_t row, uint32_t *ret)
{
	if (!row || !seek_item(&r, row - 1))
		return false;
	uint32_t entry = read_unsigned(&r);
	*ret = entry >> (entry & 1 ? 2 : 1);
	return !r.failed;
}

uint64_t ready_to_run_base(const struct pe_file *pe, uint32_t row, uint64_t start)
{
	uint32_t function = 0;
	if (!find_entry_point(find_section(pe, SECTION_ENTRY_POINTS, NULL), row, &function))
		return 0;
	size_t entry_size = 0;
	struct reader table = function_table(pe, &entry_size);
	uint64_t base = start - read_start(&table, function, entry_size);
	// An image is loaded at the start of a page, which tells the method's own code from a stub under its token.
	return table.failed || base & PAGE_BITS ? 0 : base;
}

bool ready_to_run_position(const struct pe_file *pe, uint64_t rva, uint32_t native_offset, struct code_position *ret)
{
	uint32_t function = 0;
	struct reader r = find_section(pe, SECTION_DEBUG_INFO, NULL);
	if (!find_function(pe, rva, &function) || !seek_item(&r, function))
		return false;
	size_t item_at = r.pos;
	uint32_t distance_to_twin = read_unsigned(&r);
	if (distance_to_twin)
		reader_seek(&r, item_at - distance_to_twin);
	struct bits sizes = { .r = &r };
	bool has_bounds = read_nibbles(&sizes);
	read_nibbles(&sizes); // of the variables
	return has_bounds && search_bounds(&r, version_of(pe) >= PACKED_BOUNDS_VERSION, native_offset, ret);
}

bool ready_to_run_code_at(const struct pe_file *pe, uint32_t row_count, uint64_t rva, struct precompiled_code *ret)
{
	size_t entry_size = 0;
	struct reader table = function_table(pe, &entry_size),
		      entry_points = find_section(pe, SECTION_ENTRY_POINTS, NULL);
	if (pe_bytes_from(pe, (uint32_t)MIN(rva, UINT32_MAX)).failed)
		return false;
	for (uint32_t row = 1, function = 0; row <= row_count; row++) {
		if (!find_entry_point(entry_points, row, &function))
			continue;
		// Without an end, a function lasts until the next one, and the last is left out.
		if (entry_size != ENTRY_WITH_END && function + (size_t)1 >= table.size / entry_size)
			continue;
		uint32_t start = read_start(&table, function, entry_size);
		uint32_t end = entry_size == ENTRY_WITH_END ? reader_u32(&table)
							    : read_start(&table, function + 1, entry_size);
		if (!table.failed && rva >= start && rva < end) {
			*ret = (struct precompiled_code){ row, start, end - start };
			return true;
		}
	}
	return false;
}
