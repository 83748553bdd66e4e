#include "capture/recorder/mapping_tracker.h"

#include <fnmatch.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file_name.h"
#include "base/short_text.h"
#include "capture/recorder/mapping_ledger.h"
#include "capture/recorder/range_map.h"

#define LEAST_REST_PER_WORK 400 // so that readings take 0.25% of a processor at most
#define MOST_REST_PER_WORK 2000
#define FRUGAL_COST_FACTOR 4
#define STEADY_MARGIN (64 * KIB)
#define LEAP_FRACTION 32 // of the resident size
#define LEAST_LEAP (4 * MIB)
#define READINGS_PER_TREND 12 // over the whole recording
#define ADDRESS_LIMIT ((uint64_t)1 << 57)
#define NO_BLOCK UINT32_MAX
#define TAG_UNSEEN 0 // a range's tag tells what the process's map showed there, from the first reading on

enum block_state {
	BLOCK_CALLED,  // a call made it
	BLOCK_NOTICED, // the latest reading found it, and a call may yet claim it
	BLOCK_FOUND,   // no call did
	BLOCK_CLOSED,  // it was made inaccessible, which does not free its pages
};

/** What one call allocated, or one reading found in one place. It owns ranges, and lasts as long as any of them. */
struct block {
	uint64_t bytes;
	uint32_t row; // in the ledger
	enum block_state state;
};
DEFINE_VEC(block_vec, struct block);

struct mapping_tracker {
	const struct process *process;
	struct activity *activity;
	struct range_map ranges; // without reservations
	struct block_vec blocks;
	struct u32_vec unused_blocks;
	struct mapping_ledger ledger;

	struct mappings mappings; // at the latest reading. Its paths are pooled, so their addresses serve as keys
	struct map row_of_path;
	struct map libraries; // by path
	struct mark_vec marks;
	bool is_frugal, has_read;
	int64_t began, read_at, reading_cost;
	uint64_t resident, most_resident; // at that time, and since
};

struct mapping_tracker *mapping_tracker_create(const struct process *process, struct activity *activity, bool is_frugal)
{
	struct mapping_tracker *tracker = xcalloc(1, sizeof(*tracker));
	tracker->process = process;
	tracker->activity = activity;
	tracker->is_frugal = is_frugal;
	tracker->began = clock_now();
	return tracker;
}

void mapping_tracker_destroy(struct mapping_tracker *tracker)
{
	if (!tracker)
		return;
	range_map_deinit(&tracker->ranges);
	block_vec_deinit(&tracker->blocks);
	u32_vec_deinit(&tracker->unused_blocks);
	mapping_ledger_deinit(&tracker->ledger);
	mappings_deinit(&tracker->mappings);
	map_deinit(&tracker->row_of_path);
	map_deinit(&tracker->libraries);
	mark_vec_deinit(&tracker->marks);
	free(tracker);
}

static bool is_live(const struct block *block)
{
	return block->state == BLOCK_CALLED || block->state == BLOCK_FOUND;
}

static struct block *block_of(const struct mapping_tracker *tracker, const struct range *range)
{
	return &tracker->blocks.items[range->owner];
}

/** It must be given a range next. */
static uint32_t make_block(struct mapping_tracker *tracker, uint32_t row, enum block_state state)
{
	if (!tracker->unused_blocks.count) {
		u32_vec_push(&tracker->unused_blocks, (uint32_t)tracker->blocks.count);
		block_vec_push(&tracker->blocks, (struct block){ 0 });
	}
	uint32_t index = tracker->unused_blocks.items[--tracker->unused_blocks.count];
	tracker->blocks.items[index] = (struct block){ .row = row, .state = state };
	return index;
}

static void put_range(struct mapping_tracker *tracker, struct range range)
{
	struct block *block = block_of(tracker, &range);
	if (is_live(block))
		mapping_ledger_change(&tracker->ledger, block->row, (int64_t)(range.end - range.start), !block->bytes);
	block->bytes += range.end - range.start;
	range_map_add(&tracker->ranges, range);
}

static void release(struct mapping_tracker *tracker, uint64_t start, uint64_t end)
{
	for (struct range part; range_map_take(&tracker->ranges, start, end, &part);) {
		struct block *block = block_of(tracker, &part);
		block->bytes -= part.end - part.start;
		if (is_live(block))
			mapping_ledger_change(&tracker->ledger, block->row, -(int64_t)(part.end - part.start),
					      block->bytes ? 0 : -1);
		if (!block->bytes)
			u32_vec_push(&tracker->unused_blocks, part.owner);
	}
}

/** The stretch from @start, up to @end at most, that has one block or else NO_BLOCK. */
static struct range stretch_at(const struct mapping_tracker *tracker, uint64_t start, uint64_t end)
{
	const struct range *next = range_map_next(&tracker->ranges, start);
	if (next && next->start <= start)
		return (struct range){ start, MIN(next->end, end), next->owner, next->tag };
	return (struct range){ start, next ? MIN(next->start, end) : end, NO_BLOCK, TAG_UNSEEN };
}

/** Gives @stretch to a block of its own. */
static void replace(struct mapping_tracker *tracker, struct range stretch, uint32_t row, enum block_state state)
{
	release(tracker, stretch.start, stretch.end);
	stretch.owner = make_block(tracker, row, state);
	put_range(tracker, stretch);
}

/** What is accessible already keeps its site. */
static void open_space(struct mapping_tracker *tracker, uint64_t start, uint64_t end, uint32_t site)
{
	uint32_t block = NO_BLOCK;
	for (struct range stretch; start < end; start = stretch.end) {
		stretch = stretch_at(tracker, start, end);
		if (stretch.owner != NO_BLOCK && is_live(block_of(tracker, &stretch)))
			continue;
		release(tracker, stretch.start, stretch.end);
		if (block == NO_BLOCK)
			block = make_block(tracker, mapping_ledger_row(&tracker->ledger, site), BLOCK_CALLED);
		put_range(tracker, (struct range){ stretch.start, stretch.end, block, TAG_UNSEEN });
	}
}

static void close_space(struct mapping_tracker *tracker, uint64_t start, uint64_t end)
{
	for (struct range stretch; start < end; start = stretch.end) {
		stretch = stretch_at(tracker, start, end);
		if (stretch.owner != NO_BLOCK && block_of(tracker, &stretch)->state != BLOCK_CLOSED)
			replace(tracker, stretch, block_of(tracker, &stretch)->row, BLOCK_CLOSED);
	}
}

void mapping_tracker_add(struct mapping_tracker *tracker, const struct mapping_call *call)
{
	if (call->address > ADDRESS_LIMIT || call->size > ADDRESS_LIMIT - call->address)
		return;
	// Only sbrk() can start inside a page, and that page is then mapped already.
	uint64_t start = align_up(call->address, (uint64_t)getpagesize());
	uint64_t end = align_up(call->address + call->size, (uint64_t)getpagesize());
	if (call->kind != MAPPING_PROTECT)
		release(tracker, start, end);
	if (call->kind != MAPPING_UNMAP && call->accessible)
		open_space(tracker, start, end, call->site);
	else if (call->kind == MAPPING_PROTECT)
		close_space(tracker, start, end);
	mapping_ledger_note_peak(&tracker->ledger);
}

static uint32_t stack_for_path(struct activity *activity, const char *path)
{
	if (!*path || strcmp(path, "/dev/zero") == 0)
		return activity_add_named_frame(activity, STACK_NONE, FRAME_UNTRACKED);
	if (*path != '/')
		return activity_add_named_frame(activity, STACK_NONE, path);
	return activity_add_named_frame(activity, activity_add_named_frame(activity, STACK_NONE, FRAME_FILES),
					path_file_name(path));
}

static uint32_t row_for_path(struct mapping_tracker *tracker, const char *path)
{
	uint32_t *row = map_entry(&tracker->row_of_path, (uintptr_t)path);
	if (*row == MAP_ABSENT) {
		uint32_t stack = stack_for_path(tracker->activity, path);
		*row = mapping_ledger_row(&tracker->ledger,
					  activity_add_site(tracker->activity, ACCOUNT_MMAP, stack, ""));
	}
	return *row;
}

static uint32_t tag_of(const struct mapping *mapping)
{
	return (uint32_t)mapping->inode << 1 | 1;
}

static bool explains(struct mapping_tracker *tracker, const struct range *stretch, const struct mapping *mapping)
{
	if (stretch->owner == NO_BLOCK || (stretch->tag != TAG_UNSEEN && stretch->tag != tag_of(mapping)))
		return false;
	const struct block *block = block_of(tracker, stretch);
	return block->state == BLOCK_CALLED ||
	       (block->state != BLOCK_CLOSED && block->row == row_for_path(tracker, mapping->path));
}

static void reconcile_mapping(struct mapping_tracker *tracker, const struct mapping *mapping)
{
	if (!mapping->protection) {
		close_space(tracker, mapping->start, mapping->end);
		return;
	}
	struct range stretch;
	for (uint64_t start = mapping->start; start < mapping->end; start = stretch.end) {
		stretch = stretch_at(tracker, start, mapping->end);
		struct range seen = { stretch.start, stretch.end, stretch.owner, tag_of(mapping) };
		if (!explains(tracker, &stretch, mapping))
			replace(tracker, seen, row_for_path(tracker, mapping->path), BLOCK_NOTICED);
		else if (block_of(tracker, &stretch)->state == BLOCK_NOTICED)
			replace(tracker, seen, block_of(tracker, &stretch)->row, BLOCK_FOUND);
		else if (stretch.tag == TAG_UNSEEN && range_map_take(&tracker->ranges, seen.start, seen.end, &stretch))
			range_map_add(&tracker->ranges, seen);
	}
}

static void reconcile(struct mapping_tracker *tracker)
{
	uint64_t done = 0;
	VEC_FOR_EACH (mapping, &tracker->mappings.list) {
		// The map is read a piece at a time while it changes, so mappings can overlap.
		mapping->start = MIN(MAX(mapping->start, done), mapping->end);
		release(tracker, done, mapping->start);
		reconcile_mapping(tracker, mapping);
		done = MAX(done, mapping->end);
	}
	release(tracker, done, UINT64_MAX);
	mapping_ledger_note_peak(&tracker->ledger);
}

static void count_pages(struct mapping_tracker *tracker, struct pagemap *pagemap, const struct mapping *mapping)
{
	if (mapping->protection && pagemap_is_too_large(pagemap, mapping)) {
		activity_warn(tracker->activity, "The resident pages of a vast mapping are not counted: that takes too "
						 "long before Linux 6.7.");
		return;
	}
	struct range stretch;
	for (uint64_t start = mapping->start; start < mapping->end; start = stretch.end) {
		stretch = stretch_at(tracker, start, mapping->end);
		if (stretch.owner == NO_BLOCK)
			continue;
		const struct block *block = block_of(tracker, &stretch);
		struct residency *sum = &tracker->ledger.rows.items[block->row].reading;
		if (!pagemap_count(pagemap, mapping, stretch.start, stretch.end, sum) && block->state == BLOCK_CLOSED)
			release(tracker, stretch.start, stretch.end);
	}
}

static bool is_library(const struct mapping *mapping)
{
	// An assembly without precompiled code has no executable part.
	return *mapping->path == '/' && fnmatch("/memfd:*", mapping->path, 0) != 0 &&
	       ((mapping->protection & PROT_EXEC && !mapping->is_shared) || fnmatch("*.dll", mapping->path, 0) == 0);
}

static void add_mark(struct mapping_tracker *tracker, enum mark_kind kind, const char *path)
{
	const char *text = string_pool_add(&tracker->activity->stacks->strings, path);
	mark_vec_push(&tracker->marks, (struct mark){ .kind = kind, .text = text });
}

static void notice_libraries(struct mapping_tracker *tracker)
{
	bool knows_earlier = tracker->has_read || tracker->activity->accounts[ACCOUNT_MMAP].from_start;
	struct map present = { 0 };
	VEC_FOR_EACH (mapping, &tracker->mappings.list)
		if (is_library(mapping) && map_add(&present, (uintptr_t)mapping->path) && knows_earlier &&
		    map_get(&tracker->libraries, (uintptr_t)mapping->path) == MAP_ABSENT)
			add_mark(tracker, MARK_LIBRARY_LOADED, mapping->path);
	VEC_FOR_EACH (path, &tracker->mappings.paths.strings)
		if (map_get(&tracker->libraries, (uintptr_t)*path) != MAP_ABSENT &&
		    map_get(&present, (uintptr_t)*path) == MAP_ABSENT)
			add_mark(tracker, MARK_LIBRARY_UNLOADED, *path);
	map_deinit(&tracker->libraries);
	tracker->libraries = present;
}

static bool read_mappings(struct mapping_tracker *tracker)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	if (error_discard(process_read_file(tracker->process, "maps", &text)))
		return false;
	AUTO(drop_memory) char *lines = buffer_take_text(&text);
	struct mapping_vec *list = &tracker->mappings.list;
	mappings_parse(&tracker->mappings, lines);
	// [vsyscall] is the kernel's.
	while (list->count && list->items[list->count - 1].end > ADDRESS_LIMIT)
		list->count--;
	return list->count > 0;
}

/** False if the process is gone. */
static bool take_reading(struct mapping_tracker *tracker, bool the_last)
{
	AUTO(drop_pagemap) struct pagemap *pagemap = NULL;
	AUTO(drop_error) struct error *error = pagemap_open(tracker->process, &pagemap);
	// The map of a process that ends while it is read breaks off without an error.
	if (!read_mappings(tracker) || (pagemap ? pagemap_is_gone(pagemap) : process_has_exited(tracker->process)))
		return false;
	reconcile(tracker);
	if (the_last)
		reconcile(tracker); // no call will claim what was just noticed
	notice_libraries(tracker);
	tracker->has_read = true;
	if (error) {
		activity_warn(tracker->activity, "The resident pages of mappings are not known: %s.", error->message);
		return true;
	}

	mapping_ledger_clear_readings(&tracker->ledger);
	VEC_FOR_EACH (mapping, &tracker->mappings.list)
		count_pages(tracker, pagemap, mapping);
	double share_of_real = pagemap_share_of_real(pagemap);
	if (pagemap_is_gone(pagemap))
		return false;
	mapping_ledger_accept_readings(&tracker->ledger, share_of_real);
	return true;
}

static bool is_leap(uint64_t change, uint64_t resident)
{
	return change > MAX(resident / LEAP_FRACTION, LEAST_LEAP);
}

int64_t mapping_rest(int64_t cost, int64_t age, uint64_t resident_then, uint64_t resident_now)
{
	uint64_t change = MAX(resident_now, resident_then) - MIN(resident_now, resident_then);
	int64_t least = cost * LEAST_REST_PER_WORK, most = cost * MOST_REST_PER_WORK;
	if (change < STEADY_MARGIN)
		return most;
	return is_leap(change, resident_then) ? least : MIN(MAX(age / READINGS_PER_TREND, least), most);
}

static void warn_of_unread_growth(const struct mapping_tracker *tracker)
{
	uint64_t growth = tracker->most_resident - tracker->resident;
	if (tracker->has_read && is_leap(growth, tracker->resident))
		activity_warn(tracker->activity,
			      "The process grew by %s after its pages were last read, and then ended: the resident "
			      "bytes of mappings lack that.",
			      text_bytes(growth).text);
}

void mapping_tracker_read(struct mapping_tracker *tracker, bool the_last)
{
	int64_t now = clock_now(), age = tracker->read_at - tracker->began;
	uint64_t resident = process_resident_bytes(tracker->process);
	tracker->most_resident = MAX(tracker->most_resident, resident);
	if (!the_last && now - tracker->read_at < mapping_rest(tracker->reading_cost, age, tracker->resident, resident))
		return;
	int64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
	if (take_reading(tracker, the_last))
		tracker->resident = tracker->most_resident = resident;
	else if (the_last)
		warn_of_unread_growth(tracker);
	tracker->reading_cost =
		(clock_read(CLOCK_THREAD_CPUTIME_ID) - began) * (tracker->is_frugal ? FRUGAL_COST_FACTOR : 1);
	tracker->read_at = now;
}

void mapping_tracker_hurry(struct mapping_tracker *tracker)
{
	tracker->reading_cost = 0;
}

void mapping_tracker_report(struct mapping_tracker *tracker, struct tick *tick)
{
	mapping_ledger_report(&tracker->ledger, &tick->changes);
	VEC_FOR_EACH (mark, &tracker->marks) {
		mark->time = tick->time;
		mark_vec_push(&tick->marks, *mark);
	}
	tracker->marks.count = 0;
}
