#include "capture/recorder/agent_objects.h"

#include "base/big_array.h"

#define MOST_LISTS 256
#define MOST_OBJECTS ((uint64_t)1 << 32)
#define HANDLE_SPAN (16 * MEMORY_PAGE)

_Static_assert(sizeof(struct agent_object) == sizeof(struct object_tag), "they are converted in place");

/** Handles lie close together, so in order they take few reads. */
static void follow_handles(struct object_tags *tags, struct memory *memory)
{
	qsort(tags->list, tags->count, sizeof(*tags->list), object_tag_compare);
	AUTO(drop_memory) uint64_t *span = xcalloc(1, HANDLE_SPAN);
	uint64_t start = 0, size = 0;
	for (struct object_tag *tag = tags->list; tag < tags->list + tags->count; tag++) {
		uint64_t handle = (uint64_t)tag->word * 8;
		if (handle - start >= size) {
			start = align_down(handle, MEMORY_PAGE);
			size = memory->read(memory, start, span, HANDLE_SPAN);
		}
		tag->word = handle - start < size ? span[(handle - start) / 8] / 8 : 0;
	}
}

static struct error *read_tags(struct object_tags *tags, struct memory *memory, bool *is_good_moment)
{
	const struct agent_lists place = agent_link_lists(CONTAINER_OF(tags, struct agent_objects, tags)->link);
	struct agent_object_list lists[MOST_LISTS];
	drop_big_array(&tags->list);
	tags->count = 0;
	*is_good_moment = place.are_settled;
	if (!place.are_settled || place.count > MOST_LISTS ||
	    !memory_read(memory, place.address, lists, place.count * sizeof(*lists)))
		return NULL;
	uint64_t total = 0;
	for (uint32_t i = 0; i < place.count; i++) {
		// What ends in readable memory is no larger than the process.
		uint64_t count = lists[i].count, last;
		if (count > MOST_OBJECTS - total ||
		    !memory_read(memory, lists[i].items + count * sizeof(struct agent_object) - 8, &last, sizeof(last)))
			lists[i].count = 0;
		total += lists[i].count;
	}
	TRY(BIG_ARRAY_CREATE(&tags->list, total + 1));
	for (uint32_t i = 0; i < place.count; i++) {
		struct object_tag *first = tags->list + tags->count;
		size_t count =
			memory->read(memory, lists[i].items, first, lists[i].count * sizeof(*first)) / sizeof(*first);
		for (const struct object_tag *tag = first; tag < first + count; tag++) {
			struct agent_object object;
			memcpy(&object, tag, sizeof(object));
			if (object.word)
				tags->list[tags->count++] =
					(struct object_tag){ object.word, object.site, object.bytes };
		}
	}
	if (place.have_handles)
		follow_handles(tags, memory);
	return NULL;
}

struct agent_objects agent_objects_make(const struct agent_link *link)
{
	return (struct agent_objects){ { .read = read_tags }, link };
}

void agent_objects_deinit(struct agent_objects *objects)
{
	drop_big_array(&objects->tags.list);
}
