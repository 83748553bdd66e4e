#include "symbols/ready_to_run.h"

#define ENTRY_WITH_END (3 * sizeof(uint32_t))
#define MACHINE_X86_64 0x8664
#define MACHINE_X86_64_LINUX (MACHINE_X86_64 ^ 0x7b79)
#define MACHINE_X86_64_APPLE (MACHINE_X86_64 ^ 0x4644)
#define SIGNATURE 0x525452 // "RTR"
#define SECTION_RUNTIME_FUNCTIONS 102
#define SECTION_ENTRY_POINTS 103
#define SECTION_DEBUG_INFO 105
#define SECTION_COMPONENTS 115
#define SECTION_COMPOSITE_NAME 116
#define SECTION_COMPONENT_IDS 118
#define CORE_HEADER_AT 8 // after the signature and the version
#define COMPONENT_SIZE 16
#define COMPONENT_CORE_HEADER_AT 8
#define PACKED_BOUNDS_VERSION 16 // .NET 10
#define NEWEST_VERSION 16
#define ARRAY_BLOCK 16
#define PAGE_BITS 0xfff
#define BUNDLE_BITS 0xf
#define MOST_PADDING 32
#define MOST_FUNCLETS 64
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

/** From the section's start onwards, since its items may point past its end. @r is at a core header. */
static struct reader find_listed_section(const struct pe_file *pe, struct reader r, uint32_t type, uint32_t *size)
{
	reader_u32(&r); // flags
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

/** @size may be NULL. */
static struct reader find_section(const struct pe_file *pe, uint32_t type, uint32_t *size)
{
	struct reader r = pe->native_header;
	reader_seek(&r, CORE_HEADER_AT);
	return find_listed_section(pe, r, type, size);
}

static struct reader find_table(const struct pe_file *pe, uint32_t type)
{
	uint32_t size = 0;
	struct reader r = find_section(pe, type, &size);
	return reader_slice(r, 0, size);
}

struct ready_to_run ready_to_run_of(const struct pe_file *assembly)
{
	return (struct ready_to_run){ assembly, find_section(assembly, SECTION_ENTRY_POINTS, NULL) };
}

const char *ready_to_run_composite_name(const struct pe_file *assembly)
{
	struct reader r = find_section(assembly, SECTION_COMPOSITE_NAME, NULL);
	const char *name = reader_c_string(&r);
	return !r.failed && *name && !strchr(name, '/') ? name : NULL;
}

struct ready_to_run ready_to_run_part_of(const struct pe_file *composite, const struct metadata *assembly)
{
	const uint8_t *id = metadata_guid(assembly, metadata_cell(assembly, TABLE_MODULE, 1, MODULE_ID));
	struct reader ids = find_table(composite, SECTION_COMPONENT_IDS);
	struct reader components = find_table(composite, SECTION_COMPONENTS);
	for (size_t i = 0; id && i < ids.size / METADATA_GUID_SIZE; i++) {
		if (memcmp(ids.data + i * METADATA_GUID_SIZE, id, METADATA_GUID_SIZE) != 0)
			continue;
		reader_seek(&components, i * COMPONENT_SIZE + COMPONENT_CORE_HEADER_AT);
		struct reader header = pe_bytes_from(composite, reader_u32(&components));
		if (!components.failed)
			return (struct ready_to_run){ composite, find_listed_section(composite, header,
										     SECTION_ENTRY_POINTS, NULL) };
	}
	static const struct pe_file none;
	return ready_to_run_of(&none);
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
	return find_table(pe, SECTION_RUNTIME_FUNCTIONS);
}

/** On Arm, the lowest bit only tells that the code is Thumb. */
static uint32_t read_start(struct reader *table, size_t index, size_t entry_size)
{
	reader_seek(table, index * entry_size);
	return reader_u32(table) & (entry_size == ENTRY_WITH_END ? UINT32_MAX : ~1u);
}

/** Without an end, a function lasts until the next one, and the last is left out. */
static bool read_extent(struct reader table, size_t index, size_t entry_size, uint32_t *start, uint32_t *end)
{
	*start = read_start(&table, index, entry_size);
	*end = entry_size == ENTRY_WITH_END ? reader_u32(&table) : read_start(&table, index + 1, entry_size);
	return !table.failed;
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

/** Whether function @first, or one of the funclets that follow it, ends at @rva. */
static bool ends_at(struct reader table, size_t first, size_t entry_size, uint64_t rva)
{
	uint32_t start = 0, end = 0;
	for (size_t i = first; i - first <= MOST_FUNCLETS && read_extent(table, i, entry_size, &start, &end); i++)
		if (end >= rva)
			return end - rva < (entry_size == ENTRY_WITH_END ? 1 : MOST_PADDING);
	return false;
}

uint64_t ready_to_run_base(const struct ready_to_run *code, uint32_t row, uint64_t start, uint64_t size)
{
	uint32_t function = 0;
	if (!find_entry_point(code->entry_points, row, &function))
		return 0;
	size_t entry_size = 0;
	struct reader table = function_table(code->pe, &entry_size);
	uint32_t rva = read_start(&table, function, entry_size);
	uint64_t base = start - rva;
	// The token may be that of a stub too. An image is loaded at the start of a page, which tells the two apart.
	// One in a bundle is not, so there the size has to.
	bool is_its_own =
		!(base & PAGE_BITS) || (!(base & BUNDLE_BITS) && ends_at(table, function, entry_size, rva + size));
	return !table.failed && is_its_own ? base : 0;
}

bool ready_to_run_position(const struct ready_to_run *code, uint64_t rva, uint32_t native_offset,
			   struct code_position *ret)
{
	const struct pe_file *pe = code->pe;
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

bool ready_to_run_code_at(const struct ready_to_run *code, uint32_t row_count, uint64_t rva,
			  struct precompiled_code *ret)
{
	size_t entry_size = 0;
	struct reader table = function_table(code->pe, &entry_size);
	if (pe_bytes_from(code->pe, (uint32_t)MIN(rva, UINT32_MAX)).failed)
		return false;
	for (uint32_t row = 1, function = 0, start = 0, end = 0; row <= row_count; row++) {
		if (find_entry_point(code->entry_points, row, &function) &&
		    read_extent(table, function, entry_size, &start, &end) && rva >= start && rva < end) {
			*ret = (struct precompiled_code){ row, start, end - start };
			return true;
		}
	}
	return false;
}
