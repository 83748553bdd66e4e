#include "capture/heap_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/big_array.h"
#include "base/bitset.h"
#include "base/clock.h"
#include "base/parallel.h"
#include "process/cgroup.h"

#define CHUNK MIB
#define CHUNK_PAGES (CHUNK / MEMORY_PAGE)
#define PREFAULT_STEP (32 * MIB)
#define LEAST_SLACK (16 * MIB)
#define WRITES_IN_FLIGHT (8 * CHUNK) // to wait for each would make the pause the sum of the disk's latencies

struct copied_range {
	uint64_t position; // in the copy
	uint64_t address, size;
};

struct prefault {
	uint8_t *memory;
	uint64_t size;
};

static struct error *no_room(uint64_t needed)
{
	return error_hint(error_create(ERROR_NOMEM,
				       "a copy of the heap takes %" PRIu64
				       " MiB, and there is not that much memory to spare",
				       needed / MIB + 1),
			  "Use --mode stream, which copies it to a temporary file.");
}

/** Page faults would otherwise take up most of the pause. The target may be growing too, so the room is watched. */
static struct error *prefault_step(void *context, unsigned worker, size_t index)
{
	(void)worker;
	const struct prefault *prefault = context;
	uint64_t start = index * PREFAULT_STEP;
	uint64_t end = MIN(start + PREFAULT_STEP, prefault->size);
	if (cgroup_room(CGROUP_OF_SELF).bytes < end - start)
		return no_room(prefault->size);
	for (uint64_t offset = start; offset < end; offset += MEMORY_PAGE)
		((volatile uint8_t *)prefault->memory)[offset] = 0;
	return NULL;
}

static struct error *prepare_memory(struct heap_copy *copy, uint64_t expected, uint64_t capacity)
{
	if (capacity + MIB > big_array_room())
		return no_room(capacity);
	TRY(BIG_ARRAY_CREATE(&copy->memory, capacity));
	struct prefault prefault = { copy->memory, MIN(expected + LEAST_SLACK, capacity) };
	struct error *error =
		parallel_for((prefault.size + PREFAULT_STEP - 1) / PREFAULT_STEP, prefault_step, &prefault);
	if (error)
		drop_big_array(&copy->memory);
	copy->mode = SNAPSHOT_COPY;
	return error;
}

static struct error *prepare_file(struct heap_copy *copy, uint64_t capacity, bool is_forced)
{
	AUTO(drop_memory)
	char *shortage = xasprintf("no memory to spare for a copy of the heap (%" PRIu64 " MiB)", capacity / MIB + 1);
	TRY(error_wrap(scratch_file_create(&copy->file), "%s", is_forced ? "streaming the heap" : shortage));
	int code = posix_fallocate(copy->file, 0, (off_t)capacity);
	if (code)
		return error_os(code, "reserving %" PRIu64 " MiB for a copy of the heap in a temporary file",
				capacity / MIB + 1);
	copy->cacheable_bytes = big_array_room() / 2;
	copy->windows = xcalloc(parallel_workers(), CHUNK);
	copy->mode = SNAPSHOT_STREAM;
	return NULL;
}

struct error *heap_copy_prepare(struct heap_copy *copy, enum capture_mode mode, uint64_t expected)
{
	heap_copy_deinit(copy);
	uint64_t capacity = align_up(expected + expected / 8 + LEAST_SLACK, CHUNK);
	if (mode == CAPTURE_COPY)
		TRY(prepare_memory(copy, expected, capacity));
	else if (mode == CAPTURE_STREAM || error_discard(prepare_memory(copy, expected, capacity)))
		TRY(prepare_file(copy, capacity, mode == CAPTURE_STREAM));
	copy->capacity = capacity;
	return NULL;
}

uint64_t heap_copy_plan(struct heap_copy *copy, struct range_vec *ranges)
{
	range_vec_sort(ranges, compare_leading_u64);
	copy->ranges = xreallocarray(copy->ranges, ranges->count + 1, sizeof(*copy->ranges));
	copy->range_count = 0;
	copy->size = 0;
	uint64_t covered = 0;
	VEC_FOR_EACH (range, ranges) {
		uint64_t start = MAX(align_down(range->start, MEMORY_PAGE), covered);
		uint64_t end = align_up(range->end, MEMORY_PAGE);
		if (end <= start || !looks_like_pointer(end))
			continue;
		if (start != covered || !copy->range_count)
			copy->ranges[copy->range_count++] = (struct copied_range){ copy->size, start, 0 };
		copy->ranges[copy->range_count - 1].size += end - start;
		copy->size += end - start;
		covered = end;
	}
	return copy->size;
}

struct transfer {
	struct heap_copy *copy;
	const struct live_memory *from;
	int64_t deadline;
	uint64_t *unreadable;
	bool is_of_bodies; // the pages that were left out, and not the others
};

/** Copies the part of the plan from @position to @end, or up to a page that is no longer mapped. */
static size_t gather(const struct transfer *transfer, uint64_t position, uint64_t end, uint8_t *to)
{
	const struct heap_copy *copy = transfer->copy;
	struct iovec pieces[CHUNK_PAGES];
	size_t count = 0;
	size_t index = count_at_or_below(copy->ranges, copy->range_count, sizeof(*copy->ranges), position) - 1;
	for (; position < end; index++) {
		const struct copied_range *range = &copy->ranges[index];
		uint64_t size = MIN(range->position + range->size, end) - position;
		// NOLINTNEXTLINE(performance-no-int-to-ptr): the target's address
		pieces[count++] =
			(struct iovec){ (void *)(uintptr_t)(range->address + (position - range->position)), size };
		position += size;
	}
	return live_memory_gather(transfer->from, pieces, count, to);
}

static struct error *write_to_file(const struct heap_copy *copy, const uint8_t *data, uint64_t position, uint64_t size)
{
	if (!file_write_at(copy->file, data, size, position))
		return error_os(errno, "copying the heap to a temporary file");
	return NULL;
}

/** Cached pages count against our cgroup, and dirty ones cannot be dropped when the target needs the memory. */
static void flush_behind(const struct heap_copy *copy, uint64_t start)
{
	if (start >= copy->cacheable_bytes)
		sync_file_range(copy->file, (off_t)start, CHUNK, SYNC_FILE_RANGE_WRITE);
	if (start >= copy->cacheable_bytes + WRITES_IN_FLIGHT) {
		off_t earlier = (off_t)(start - WRITES_IN_FLIGHT);
		sync_file_range(copy->file, earlier, CHUNK, SYNC_FILE_RANGE_WRITE_AND_WAIT);
		posix_fadvise(copy->file, earlier, CHUNK, POSIX_FADV_DONTNEED);
	}
}

static struct error *copy_run(const struct transfer *transfer, unsigned worker, uint64_t start, uint64_t end)
{
	struct heap_copy *copy = transfer->copy;
	uint8_t *to = copy->memory ? copy->memory + start : copy->windows + worker * CHUNK;
	for (uint64_t position = start; position < end; position += MEMORY_PAGE) {
		position += align_down(gather(transfer, position, end, to + (position - start)), MEMORY_PAGE);
		if (position < end)
			bitset_add(transfer->unreadable, position / MEMORY_PAGE);
	}
	return copy->memory ? NULL : write_to_file(copy, to, start, end - start);
}

static bool is_due(const struct transfer *transfer, uint64_t position)
{
	return bitset_has(transfer->copy->left_out, position / MEMORY_PAGE) == transfer->is_of_bodies;
}

static struct error *copy_chunk(const struct transfer *transfer, unsigned worker, size_t index)
{
	if (clock_now() > transfer->deadline)
		return error_create(ERROR_TIMEOUT, "the copy took too long");
	uint64_t chunk_end = MIN((index + 1) * CHUNK, transfer->copy->size);
	for (uint64_t start = index * CHUNK, end; start < chunk_end; start = end + MEMORY_PAGE) {
		for (end = start; end < chunk_end && is_due(transfer, end);)
			end += MEMORY_PAGE;
		if (start < end)
			TRY(copy_run(transfer, worker, start, end));
	}
	if (!transfer->copy->memory)
		flush_behind(transfer->copy, index * CHUNK);
	return NULL;
}

/** Threads that read neighbouring chunks would fight over the lock of one page table. A file is written in order. */
static uint64_t task_size(const struct heap_copy *copy)
{
	return copy->memory ? 4 * CHUNK : CHUNK;
}

static struct error *copy_part(void *context, unsigned worker, size_t task)
{
	const struct transfer *transfer = context;
	uint64_t size = task_size(transfer->copy), end = MIN((task + 1) * size, transfer->copy->size);
	for (uint64_t position = task * size; position < end; position += CHUNK)
		TRY(copy_chunk(transfer, worker, position / CHUNK));
	return NULL;
}

static struct error *copy_chunks(struct transfer transfer)
{
	uint64_t size = task_size(transfer.copy);
	return parallel_for((transfer.copy->size + size - 1) / size, copy_part, &transfer);
}

static uint64_t *create_page_set(const struct heap_copy *copy)
{
	return xcalloc(bitset_words(copy->size / MEMORY_PAGE), sizeof(uint64_t));
}

/** Forgets any that the plan does not cover. */
static void place_bodies(struct heap_copy *copy)
{
	const struct copied_range *range = copy->ranges, *end = copy->ranges + copy->range_count;
	size_t kept = 0;
	VEC_FOR_EACH (body, &copy->bodies) {
		while (range < end && range->address + range->size < body->end)
			range++;
		if (range == end || body->start < range->address)
			continue;
		body->position = range->position + (body->start - range->address);
		copy->bodies.items[kept++] = *body;
	}
	copy->bodies.count = kept;
}

static void list_left_out(struct heap_copy *copy, bool with_free)
{
	free(copy->left_out);
	copy->left_out = create_page_set(copy);
	VEC_FOR_EACH (body, &copy->bodies) {
		uint64_t first = body->position / MEMORY_PAGE;
		for (uint64_t i = 0; (with_free || !body->is_free) && i < (body->end - body->start) / MEMORY_PAGE; i++)
			bitset_add(copy->left_out, first + i);
	}
}

struct error *heap_copy_take(struct heap_copy *copy, const struct runtime_state *state, struct live_memory *from,
			     int64_t deadline)
{
	free(copy->unreadable);
	copy->unreadable = create_page_set(copy);
	large_bodies_find(state, &from->memory, &copy->bodies);
	place_bodies(copy);
	list_left_out(copy, true);
	return copy_chunks((struct transfer){ copy, from, deadline, copy->unreadable, .is_of_bodies = false });
}

struct error *heap_copy_complete(struct heap_copy *copy, struct live_memory *from)
{
	if (!copy->bodies.count)
		return NULL;
	AUTO(drop_memory) uint64_t *unreadable = create_page_set(copy);
	list_left_out(copy, false);
	TRY(copy_chunks((struct transfer){ copy, from, INT64_MAX, unreadable, .is_of_bodies = true }));
	VEC_FOR_EACH (body, &copy->bodies) {
		if (body->is_free || large_body_remains(body, &from->memory))
			continue;
		if (copy->memory)
			memcpy(copy->memory + body->position, &body->start, sizeof(body->start));
		else
			TRY(write_to_file(copy, (const uint8_t *)&body->start, body->position, sizeof(body->start)));
	}
	return NULL;
}

struct error *heap_copy_show(struct heap_copy *copy, struct image *image)
{
	if (!copy->memory && !copy->mapped.data)
		TRY(mapped_file_init(&copy->mapped, copy->file, "the copy of the heap"));
	const uint8_t *data = copy->memory ? copy->memory : copy->mapped.data;
	for (const struct copied_range *range = copy->ranges; range < copy->ranges + copy->range_count; range++)
		for (uint64_t offset = 0; offset < range->size; offset += MEMORY_PAGE)
			if (!bitset_has(copy->unreadable, (range->position + offset) / MEMORY_PAGE))
				image_add(image, (struct extent){ range->address + offset, MEMORY_PAGE,
								  data + range->position + offset });
	return NULL;
}

void heap_copy_deinit(struct heap_copy *copy)
{
	big_array_destroy(copy->memory);
	mapped_file_deinit(&copy->mapped);
	drop_fd(&copy->file);
	free(copy->windows);
	free(copy->ranges);
	free(copy->unreadable);
	free(copy->left_out);
	large_body_vec_deinit(&copy->bodies);
	*copy = HEAP_COPY_NONE;
}
