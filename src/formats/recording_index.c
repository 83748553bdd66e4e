#include "formats/recording_index.h"

#include <inttypes.h>

#include "formats/record.h"

#define MOST_LOSSES_NAMED 8

struct scan {
	struct recording_index *index;
	int fd;
	uint64_t file_size;
	struct record_reader reader;
	struct header_window window;
	size_t unnamed_losses;
	bool has_late_damage; // since the last commit

	// Of the current segment:
	struct chunk_group_vec groups;
	struct map group_by_id;
	bool too_new;
};

static PRINTF_LIKE(2) void note_loss(struct scan *scan, const char *format, ...)
{
	AUTO(drop_memory) char *text = FORMATTED(format);
	if (scan->index->losses.strings.count < MOST_LOSSES_NAMED)
		string_pool_add(&scan->index->losses, text);
	else
		scan->unnamed_losses++;
}

static uint64_t record_key(enum chunk_kind kind, uint32_t index)
{
	return (uint64_t)kind << 32 | index;
}

static int compare_chunks(const void *first, const void *second)
{
	const struct chunk *a = first, *b = second;
	int order = COMPARE(record_key(a->kind, a->index), record_key(b->kind, b->index));
	return order ? order : COMPARE(a->piece, b->piece);
}

const struct chunk *chunk_group_find(const struct chunk_group *group, enum chunk_kind kind, uint32_t index)
{
	const struct chunk first = { .kind = kind, .index = index };
	if (!group->chunks.count)
		return NULL;
	return bsearch(&first, group->chunks.items, group->chunks.count, sizeof(first), compare_chunks);
}

static void end_segment(struct scan *scan)
{
	VEC_FOR_EACH (group, &scan->groups) {
		group->too_new |= scan->too_new;
		scan->index->too_new |= group->too_new;
		if (group->committed) {
			chunk_vec_sort(&group->chunks, compare_chunks);
			chunk_group_vec_push(&scan->index->snapshots, *group);
			scan->index->lost_last_snapshot = false;
			continue;
		}
		if (group->chunks.count && !group->abandoned) {
			note_loss(scan, "the snapshot that starts at byte %" PRIu64 " is incomplete and is left out",
				  group->offset);
			scan->index->lost_last_snapshot = true;
		}
		chunk_vec_deinit(&group->chunks);
	}
	scan->index->too_new |= scan->too_new;
	scan->groups.count = 0;
	map_deinit(&scan->group_by_id);
	scan->too_new = false;
}

static struct chunk_group *group_of(struct scan *scan, const struct chunk *chunk)
{
	uint32_t *position = map_entry(&scan->group_by_id, chunk->group);
	if (*position == MAP_ABSENT) {
		*position = (uint32_t)scan->groups.count;
		chunk_group_vec_push(&scan->groups, (struct chunk_group){ .offset = chunk->offset });
	}
	return &scan->groups.items[*position];
}

static bool commit_holds(struct scan *scan, const struct chunk_group *group, const struct chunk *commit)
{
	if (!chunk_is_known(commit))
		return group->too_new;
	struct reader r = { 0 };
	if (error_discard(record_read(&scan->reader, scan->fd, commit, commit + 1, &r)))
		return false;
	return reader_varint(&r) == group->required_chunks && !r.failed;
}

static void add_tick_chunk(struct scan *scan, const struct chunk *chunk)
{
	struct chunk_vec *ticks = &scan->index->ticks;
	if (ticks->count && ticks->items[0].group != chunk->group)
		ticks->count = 0;
	if (chunk_is_known(chunk) && !scan->too_new)
		chunk_vec_push(ticks, *chunk);
	else
		scan->index->too_new = true;
}

static void add_chunk(struct scan *scan, const struct chunk *chunk)
{
	bool required = chunk->flags & CHUNK_MUST_UNDERSTAND;
	bool too_new = required && !chunk_is_known(chunk);
	if (chunk->kind == CHUNK_SEGMENT && !chunk->piece)
		end_segment(scan);
	if (!chunk->group) {
		scan->too_new |= too_new;
		return;
	}
	if (chunk_is_of_activity(chunk)) {
		add_tick_chunk(scan, chunk);
		return;
	}

	struct chunk_group *group = group_of(scan, chunk);
	group->too_new |= too_new;
	if (chunk->kind == CHUNK_COMMIT || chunk->kind == CHUNK_ABANDON) {
		group->abandoned = chunk->kind == CHUNK_ABANDON;
		group->committed = !group->abandoned && commit_holds(scan, group, chunk);
		scan->has_late_damage &= !group->committed;
		map_put(&scan->group_by_id, chunk->group, MAP_ABSENT);
		return;
	}
	group->required_chunks += required;
	group->has_newer_part |= chunk->kind < CHUNK_KIND_END && chunk->version > chunk_newest_version(chunk->kind);
	if (chunk_is_known(chunk))
		chunk_vec_push(&group->chunks, *chunk);
}

/** Passes over the damage that starts at @start, looking for a header from @search_from on. False at the end. */
static bool resynchronise(struct scan *scan, uint64_t start, uint64_t search_from, struct chunk *ret)
{
	if (start == scan->file_size)
		return false;
	scan->has_late_damage = true;
	if (!chunk_find_header(scan->fd, search_from, scan->file_size, ret)) {
		note_loss(scan, "it is cut short or damaged from byte %" PRIu64 " on", start);
		return false;
	}
	note_loss(scan, "it is damaged between bytes %" PRIu64 " and %" PRIu64, start, ret->offset);
	return true;
}

/** Takes in *@chunk and replaces it by the next. False at the end. */
static bool advance(struct scan *scan, struct chunk *chunk)
{
	struct chunk current = *chunk;
	uint64_t end = chunk_end(&current);
	bool followed = chunk_read_next_header(scan->fd, &current, &scan->window, chunk) && end < scan->file_size;
	// A body that was cut short may have the next header inside the length that it claims.
	bool whole = followed || end == scan->file_size ||
		     (end < scan->file_size && chunk_read_body(scan->fd, &current, &scan->reader.packed));
	if (!whole)
		return resynchronise(scan, current.offset, current.offset + 1, chunk);
	add_chunk(scan, &current);
	return followed || resynchronise(scan, end, end, chunk);
}

void recording_index_init(struct recording_index *index, int fd, uint64_t file_size)
{
	*index = (struct recording_index){ 0 };
	struct scan scan = { .index = index, .fd = fd, .file_size = file_size };
	struct chunk chunk;
	bool more = chunk_read_header(fd, 0, &chunk) || resynchronise(&scan, 0, 0, &chunk);
	while (more)
		more = advance(&scan, &chunk);
	end_segment(&scan);
	index->lost_last_snapshot |= scan.has_late_damage;
	if (scan.unnamed_losses)
		string_pool_format(&index->losses, "it has %zu more faults of these kinds", scan.unnamed_losses);
	chunk_group_vec_deinit(&scan.groups);
	record_reader_deinit(&scan.reader);
}

void recording_index_deinit(struct recording_index *index)
{
	VEC_FOR_EACH (group, &index->snapshots)
		chunk_vec_deinit(&group->chunks);
	chunk_group_vec_deinit(&index->snapshots);
	chunk_vec_deinit(&index->ticks);
	string_pool_deinit(&index->losses);
}
