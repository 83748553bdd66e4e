#include "process/glibc_malloc.h"

#include <sys/mman.h>

#define FAST_BINS 10
#define BINS 127
#define HEAP_ALIGNMENT (64 * MIB)
#define CHUNK_ALIGNMENT 16
#define SMALLEST_CHUNK 32
#define CHUNK_FLAGS 7
#define CHUNK_IS_MAPPED 2
#define SAFE_LINK_SHIFT 12

#define MOST_ARENAS 8192
#define MOST_HEAPS 65536
#define MOST_LIBRARY_DATA MIB
#define MOST_TRIES 4
// Each takes about a microsecond. This bounds what a snapshot spends on free chunks, and again on mapped ones.
#define MOST_READS 400000

struct links {
	uint64_t forward, back;
};

struct malloc_chunk {
	uint64_t previous_size, size;
	struct links links;
};

/** struct malloc_state from `top` on. What comes before differs between versions. */
struct arena_tail {
	uint64_t top, last_remainder;
	struct links bins[BINS];
	uint32_t bin_map[4];
	uint64_t next, next_free, attached_threads, system_memory;
};

/** At the start of each heap, but for the main arena's. */
struct heap_info {
	uint64_t arena, previous, size, accessible_size;
};

struct free_sum {
	uint64_t bytes, resident, chunks;
};

/** A bin's list begins and ends at a chunk that would have the bin as its links. */
static uint64_t bin_head(uint64_t tail, unsigned bin)
{
	return tail + offsetof(struct arena_tail, bins) + bin * sizeof(struct links) -
	       offsetof(struct malloc_chunk, links);
}

/** Lists all arenas, if their ring leads from @first back to it. */
static bool follow_ring(struct glibc_malloc *state, uint64_t first, uint64_t tail_offset)
{
	uint64_t address = first;
	do {
		malloc_arena_vec_push(&state->arenas, (struct malloc_arena){ .address = address });
		address = memory_u64(state->memory, address + tail_offset + offsetof(struct arena_tail, next));
	} while (address != first && address && state->arenas.count < MOST_ARENAS &&
		 memory_u64(state->memory, align_down(address, HEAP_ALIGNMENT)) == address);
	if (address != first)
		state->arenas.count = 0;
	return address == first;
}

/** main_arena is not exported. Its last bin is never used and so points at itself, and it is part of the ring. */
static uint64_t find_arenas_in(struct glibc_malloc *state, const struct mapping *data)
{
	// With fast bins and the flag for them (from 2.27), without the flag, and without both.
	static const uint64_t tail_offsets[] = { 96, 88, 8 };
	size_t size = MIN(data->end - data->start, MOST_LIBRARY_DATA);
	AUTO(drop_memory) uint8_t *bytes = xcalloc(1, size);
	size = state->memory->read(state->memory, data->start, bytes, size);
	for (size_t at = 0; at + sizeof(struct arena_tail) <= size; at += sizeof(uint64_t)) {
		const struct links *last = &((const struct arena_tail *)(bytes + at))->bins[BINS - 1];
		if (last->forward != bin_head(data->start + at, BINS - 1) || last->back != last->forward)
			continue;
		for (size_t i = 0; i < ARRAY_LENGTH(tail_offsets); i++)
			if (follow_ring(state, data->start + at - tail_offsets[i], tail_offsets[i]))
				return tail_offsets[i];
	}
	return 0;
}

/** Returns the offset of an arena's tail, or 0 if there are none. */
static uint64_t find_arenas(struct glibc_malloc *state)
{
	const struct mapping *libc =
		mappings_find_file(state->mappings, "libc.so.6") ?: mappings_find_file(state->mappings, "libc-2.*.so");
	uint64_t tail_offset = 0;
	VEC_FOR_EACH (mapping, &state->mappings->list)
		if (libc && !tail_offset && mapping->path == libc->path && mapping->protection & PROT_WRITE)
			tail_offset = find_arenas_in(state, mapping);
	return tail_offset;
}

static void list_main_heap(struct glibc_malloc *state, const struct arena_tail *tail)
{
	VEC_FOR_EACH (mapping, &state->mappings->list)
		if (strcmp(mapping->path, "[heap]") == 0)
			arena_heap_vec_push(&state->heaps, (struct arena_heap){ mapping->start, mapping->end, 0 });
	// Once brk() has failed, the arena goes on in mappings that nothing lists.
	const struct mapping *last = mappings_at(state->mappings, tail->top);
	state->missed_heaps |= last && strcmp(last->path, "[heap]") != 0;
}

static void list_heaps(struct glibc_malloc *state, uint32_t index, const struct arena_tail *tail)
{
	struct heap_info heap = { .previous = align_down(tail->top, HEAP_ALIGNMENT) };
	for (uint64_t start; (start = heap.previous);) {
		if (state->heaps.count >= MOST_HEAPS || !memory_read(state->memory, start, &heap, sizeof(heap)) ||
		    heap.arena != state->arenas.items[index].address || heap.accessible_size > HEAP_ALIGNMENT) {
			state->missed_heaps = true;
			return;
		}
		arena_heap_vec_push(&state->heaps, (struct arena_heap){ start, start + heap.accessible_size, index });
	}
}

static bool read_chunk(struct glibc_malloc *state, uint64_t address, struct malloc_chunk *chunk)
{
	if (++state->reads > MOST_READS || address % CHUNK_ALIGNMENT ||
	    !memory_read(state->memory, address, chunk, sizeof(*chunk)))
		return false;
	chunk->size &= ~(uint64_t)CHUNK_FLAGS;
	return chunk->size >= SMALLEST_CHUNK && looks_like_pointer(address + chunk->size) &&
	       address + chunk->size > address;
}

static void add_chunk(const struct glibc_malloc *state, struct free_sum *sum, uint64_t address, uint64_t size)
{
	sum->bytes += size;
	sum->resident += resident_bytes_in(state->pages, address, address + size);
	sum->chunks++;
}

/** Each walk tells whether it reached the end of its list. */
static bool walk_bin(struct glibc_malloc *state, uint64_t tail, unsigned bin, struct free_sum *sum)
{
	uint64_t head = bin_head(tail, bin);
	uint64_t address = memory_u64(state->memory, head + offsetof(struct malloc_chunk, links));
	for (uint64_t previous = head; address != head;) {
		struct malloc_chunk chunk;
		if (!read_chunk(state, address, &chunk) || chunk.links.back != previous)
			return false;
		add_chunk(state, sum, address, chunk.size);
		previous = address;
		address = chunk.links.forward;
	}
	return true;
}

static bool walk_fast_bin(struct glibc_malloc *state, uint64_t tail, unsigned bin, struct free_sum *sum)
{
	for (uint64_t address = memory_u64(state->memory, tail - (FAST_BINS - bin) * sizeof(address)); address;) {
		struct malloc_chunk chunk;
		if (!read_chunk(state, address, &chunk) || chunk.size != SMALLEST_CHUNK + bin * CHUNK_ALIGNMENT)
			return false;
		add_chunk(state, sum, address, chunk.size);
		// From 2.32 on, a link is mixed with its own address.
		uint64_t link = chunk.links.forward;
		uint64_t unmixed = link ^ (address + offsetof(struct malloc_chunk, links)) >> SAFE_LINK_SHIFT;
		bool is_plain = !link || (!(link % CHUNK_ALIGNMENT) && mappings_at(state->mappings, link) &&
					  (unmixed % CHUNK_ALIGNMENT || !mappings_at(state->mappings, unmixed)));
		address = is_plain ? link : unmixed;
	}
	return true;
}

typedef bool bin_walk(struct glibc_malloc *state, uint64_t tail, unsigned bin, struct free_sum *sum);

/** The process goes on using the list. If no walk gets to its end, the longest counts. */
static void count_bin(struct glibc_malloc *state, bin_walk *walk, uint64_t tail_offset, unsigned bin)
{
	VEC_FOR_EACH (arena, &state->arenas) {
		struct free_sum best = { 0 };
		bool whole = false;
		for (unsigned tries = 0; tries < MOST_TRIES && !whole; tries++) {
			struct free_sum sum = { 0 };
			whole = walk(state, arena->address + tail_offset, bin, &sum);
			if (whole || sum.bytes > best.bytes)
				best = sum;
		}
		state->missed_free |= !whole;
		arena->free += best.bytes;
		arena->free_resident += best.resident;
		arena->free_chunks += best.chunks;
	}
}

static void read_arena(struct glibc_malloc *state, uint32_t index, uint64_t tail_offset)
{
	struct malloc_arena *arena = &state->arenas.items[index];
	struct arena_tail tail;
	if (!memory_read(state->memory, arena->address + tail_offset, &tail, sizeof(tail))) {
		state->missed_heaps = true;
		return;
	}
	arena->threads = (uint32_t)tail.attached_threads;
	arena->size = MIN(tail.system_memory, MEMORY_MAP_MOST_BYTES);
	if (index)
		list_heaps(state, index, &tail);
	else
		list_main_heap(state, &tail);
	struct malloc_chunk top;
	if (read_chunk(state, tail.top, &top) && top.size <= arena->size) {
		arena->free = top.size;
		arena->free_resident = resident_bytes_in(state->pages, tail.top, tail.top + top.size);
		arena->top_resident = arena->free_resident;
		arena->free_chunks = 1;
	}
}

void glibc_malloc_read_arenas(struct glibc_malloc *state)
{
	uint64_t tail_offset = find_arenas(state);
	for (uint32_t i = 0; i < state->arenas.count; i++)
		read_arena(state, i, tail_offset);
	// The largest chunks first, in case not all can be read. Bin 0 has those of any size that are not yet sorted.
	for (unsigned bin = BINS; bin-- > 0;)
		count_bin(state, walk_bin, tail_offset, bin == BINS - 1 ? 0 : bin + 1);
	for (unsigned bin = FAST_BINS; tail_offset > FAST_BINS * sizeof(uint64_t) && bin-- > 0;)
		count_bin(state, walk_fast_bin, tail_offset, bin);
	VEC_FOR_EACH (arena, &state->arenas)
		arena->free = MIN(arena->free, arena->size);
	state->reads = 0;
}

void glibc_malloc_find_mapped(struct glibc_malloc *state, uint64_t start, uint64_t end,
			      struct address_range_vec *blocks)
{
	uint64_t page = (uint64_t)getpagesize();
	// A header was written to, so pages that are not resident need not be read.
	for (uint64_t address = align_up(start, page); address < end && state->reads < MOST_READS; state->reads++) {
		address = resident_run_in(state->pages, address, end).start;
		struct malloc_chunk chunk = { 0 };
		if (address < end)
			memory_read(state->memory, address, &chunk, sizeof(chunk));
		uint64_t size = chunk.size ^ CHUNK_IS_MAPPED;
		bool is_block = !chunk.previous_size && size && !(size % page) && size <= end - address;
		if (is_block)
			address_range_vec_push(blocks, (struct address_range){ address, address + size });
		address += is_block ? size : page;
	}
}

void glibc_malloc_deinit(struct glibc_malloc *state)
{
	malloc_arena_vec_deinit(&state->arenas);
	arena_heap_vec_deinit(&state->heaps);
}
