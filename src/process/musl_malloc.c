#include "process/musl_malloc.h"

#include <sys/mman.h>

#include "base/map.h"
#include "base/reader.h"

#define AREA_SIZE 4096 // whatever the size of a page, as is the unit of a group's length
#define RECORDS_IN_AREA 101
#define MOST_AREAS (1 << 17)
#define UNIT 16
#define CLASS_LARGE 63

// clang-format off
static const uint16_t units_of_class[] = {
	1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 18, 20, 25, 31, 36, 42, 50, 63, 72, 84, 102, 127, 146, 170, 204, 255,
	292, 340, 409, 511, 584, 682, 818, 1023, 1169, 1364, 1637, 2047, 2340, 2730, 3276, 4095, 4680, 5460, 6552, 8191,
};
// clang-format on

struct group {
	uint64_t address;
	uint32_t free_slots; // a bit for each
	unsigned slot_count, size_class;
	bool is_own;     // and not a gap between libraries, which the loader donates
	uint64_t length; // 0 for one that lies in a slot of another
};

static struct group read_group(struct reader *r)
{
	reader_bytes(r, 2 * sizeof(uint64_t)); // its neighbours in a list
	struct group group = { .address = reader_u64(r) };
	group.free_slots = reader_u32(r);
	group.free_slots |= reader_u32(r);
	uint64_t bits = reader_u64(r);
	group.slot_count = (bits & 31) + 1;
	group.is_own = bits >> 5 & 1;
	group.size_class = bits >> 6 & 63;
	group.length = (bits >> 12) * AREA_SIZE;
	return group;
}

static void add_free_slots(struct malloc_arena *arena, const struct group *group, const struct resident_pages *pages)
{
	uint64_t stride = group->slot_count == 1 && group->length ? group->length - UNIT
								  : (uint64_t)UNIT * units_of_class[group->size_class];
	for (unsigned slot = 0; slot < group->slot_count; slot++) {
		if (!(group->free_slots >> slot & 1))
			continue;
		uint64_t start = group->address + UNIT + slot * stride;
		arena->free += stride;
		arena->free_chunks++;
		arena->free_resident += resident_bytes_in(pages, start, start + stride);
	}
}

static void add_group(struct musl_malloc *state, const struct group *group, const struct resident_pages *pages)
{
	if (!looks_like_pointer(group->address) || !group->is_own || group->length > MEMORY_MAP_MOST_BYTES)
		return;
	const struct address_range range = { group->address, group->address + group->length };
	if (group->size_class == CLASS_LARGE && group->length)
		address_range_vec_push(&state->large, range);
	if (group->size_class >= ARRAY_LENGTH(units_of_class))
		return;
	if (group->length)
		address_range_vec_push(&state->groups, range);
	add_free_slots(&state->arena, group, pages);
}

/** Gives their bytes. */
static uint64_t join_neighbours(struct address_range_vec *ranges)
{
	address_range_vec_sort(ranges, compare_leading_u64);
	size_t kept = 0;
	VEC_FOR_EACH (range, ranges) {
		if (kept && range->start <= ranges->items[kept - 1].end)
			ranges->items[kept - 1].end = MAX(ranges->items[kept - 1].end, range->end);
		else
			ranges->items[kept++] = *range;
	}
	ranges->count = kept;
	uint64_t bytes = 0;
	VEC_FOR_EACH (range, ranges)
		bytes += range->end - range->start;
	return bytes;
}

/** A page that cannot be touched comes before it. */
static uint64_t find_first_area(const struct mappings *mappings)
{
	VEC_FOR_EACH (mapping, &mappings->list)
		if (strcmp(mapping->path, "[heap]") == 0 && mapping->protection & PROT_WRITE)
			return mapping->start;
	return 0;
}

void musl_malloc_read(struct musl_malloc *state, struct memory *memory, const struct mappings *mappings,
		      const struct resident_pages *pages)
{
	AUTO(map_deinit) struct map seen = { 0 };
	uint64_t area = find_first_area(mappings), secret = memory_u64(memory, area);
	for (size_t count = 0; area && count < MOST_AREAS && map_add(&seen, area); count++) {
		uint8_t bytes[AREA_SIZE];
		if (!memory_read(memory, area, bytes, sizeof(bytes)))
			break;
		struct reader r = reader_over(bytes, sizeof(bytes));
		bool has_secret = reader_u64(&r) == secret;
		uint64_t next = reader_u64(&r);
		if (!has_secret || (uint32_t)reader_u64(&r) != RECORDS_IN_AREA)
			break;
		state->arena.address = state->arena.address ?: area;
		address_range_vec_push(&state->groups, (struct address_range){ area, area + AREA_SIZE });
		for (unsigned i = 0; i < RECORDS_IN_AREA; i++) {
			const struct group group = read_group(&r);
			add_group(state, &group, pages);
		}
		area = next;
	}
	state->is_cut_short = state->arena.address && area;
	state->arena.size = join_neighbours(&state->groups);
	state->arena.free = MIN(state->arena.free, state->arena.size);
	state->arena.free_resident = MIN(state->arena.free_resident, state->arena.free);
	join_neighbours(&state->large);
}

void musl_malloc_deinit(struct musl_malloc *state)
{
	address_range_vec_deinit(&state->groups);
	address_range_vec_deinit(&state->large);
}
