// New objects go into logs. When a GC ends, those of the generations that it collected are looked up in its surviving
// ranges, and are either counted as freed or filed under their new address and generation.
// The ledger's lock guards everything but adding to a log that has room: a GC cannot begin while a thread does that.
#include "agent/ledger.h"
#include "agent/runtime.h"
#include "agent/walker.h"

enum event {
	EVENT_GC_START = 1,
	EVENT_GC_END = 2,
	EVENT_RESTART_BEGIN = 7,
	EVENT_SURVIVING_RANGES = 21,
	EVENT_MOVED_RANGES = 22,
	EVENT_GENERATION_RANGE = 23,
	EVENT_MARK = 202,
};
#define OLDEST 2
#define RANGES_AT 10
#define FIRST_CAPACITY 256

struct range {
	uint64_t start, end;
	uint64_t value; // where the start has moved to, or the generation
};

struct ranges {
	struct range *items;
	size_t count, capacity;
	size_t last_found;
};

enum {
	FIRST_GENERATION = WALKER_COUNT,
	SPARE = FIRST_GENERATION + OLDEST + 1,
};
static struct agent_object_list lists[SPARE + 1];

static struct {
	struct ranges surviving, before, after; // the last two are the generations
	bool is_open;                           // a GC that stops all threads
	bool is_in_background;                  // one that does not is under way
	bool has_marked, is_incomplete;
	uint32_t number;
} gc;

static struct agent_object *items_of(const struct agent_object_list *list)
{
	return (struct agent_object *)(uintptr_t)list->items;
}

void survivors_begin(void)
{
	shared->lists = (uintptr_t)lists;
	shared->lists_have_handles = false;
	shared->list_count = SPARE;
}

static void ranges_end(struct ranges *ranges)
{
	pages_destroy(ranges->items, ranges->capacity * sizeof(*ranges->items));
}

void survivors_end(void)
{
	shared->list_count = 0;
	shared->unsettled = 0;
	for (size_t i = 0; i < LENGTH(lists); i++) {
		pages_destroy(items_of(&lists[i]), lists[i].capacity * sizeof(struct agent_object));
		lists[i] = (struct agent_object_list){ 0 };
	}
	ranges_end(&gc.surviving);
	ranges_end(&gc.before);
	ranges_end(&gc.after);
	memset(&gc, 0, sizeof(gc));
}

static bool grow(struct agent_object_list *list)
{
	size_t size = sizeof(struct agent_object), capacity = list->capacity ? list->capacity * 2 : FIRST_CAPACITY;
	shared->unsettled++;
	void *items = pages_resize(items_of(list), list->capacity * size, capacity * size);
	if (items) {
		list->items = (uintptr_t)items;
		list->capacity = capacity;
	}
	shared->unsettled--;
	return items;
}

static void append(struct agent_object_list *list, struct agent_object object)
{
	uint64_t count = LOAD(list->count);
	items_of(list)[count] = object;
	STORE(list->count, count + 1);
}

void survivors_add(unsigned log, uintptr_t object, uint32_t site, struct agent_amount weight)
{
	struct agent_object_list *list = &lists[log];
	if (UNLIKELY(LOAD(list->count) == list->capacity)) {
		if (!lock_take(&managed_ledger.lock))
			return;
		bool has_room = grow(list);
		if (!has_room) {
			ledger_allocate(&managed_ledger, site, weight, false);
			tally.dropped[AGENT_MANAGED]++;
		}
		lock_release(&managed_ledger.lock);
		if (!has_room)
			return;
	}
	append(list, object_record(object, site, weight));
}

static void count_logs(void)
{
	for (struct agent_object_list *log = lists; log < lists + WALKER_COUNT; log++) {
		for (uint64_t end = LOAD(log->count); log->counted < end; log->counted++) {
			struct agent_object object = items_of(log)[log->counted];
			ledger_allocate(&managed_ledger, object.site, object_weight(object), true);
		}
	}
}

void survivors_settle(void)
{
	if (!lock_take(&managed_ledger.lock))
		return;
	count_logs();
	lock_release(&managed_ledger.lock);
}

static void ranges_add(struct ranges *ranges, uint64_t start, uint64_t size, uint64_t value)
{
	if (ranges->count == ranges->capacity) {
		size_t item = sizeof(struct range), capacity = ranges->capacity ? ranges->capacity * 2 : FIRST_CAPACITY;
		void *items = pages_resize(ranges->items, ranges->capacity * item, capacity * item);
		gc.is_incomplete |= !items;
		if (!items)
			return;
		ranges->items = items;
		ranges->capacity = capacity;
	}
	if (size)
		ranges->items[ranges->count++] = (struct range){ start, start + size, value };
}

static void sift_down(struct range *items, size_t root, size_t count)
{
	struct range sinking = items[root];
	for (size_t child; (child = 2 * root + 1) < count; root = child) {
		child += child + 1 < count && items[child + 1].start > items[child].start;
		if (items[child].start <= sinking.start)
			break;
		items[root] = items[child];
	}
	items[root] = sinking;
}

/** A heap sort, since qsort() allocates. */
static void ranges_sort(struct ranges *ranges)
{
	struct range *items = ranges->items;
	size_t in_order = 1;
	ranges->last_found = 0;
	while (in_order < ranges->count && items[in_order - 1].start <= items[in_order].start)
		in_order++;
	if (in_order >= ranges->count)
		return;
	for (size_t root = ranges->count / 2; root--;)
		sift_down(items, root, ranges->count);
	for (size_t count = ranges->count; --count;) {
		struct range largest = items[0];
		items[0] = items[count];
		items[count] = largest;
		sift_down(items, 0, count);
	}
}

/** Objects come mostly in order of address, so the last answer is tried first. */
static const struct range *ranges_find(struct ranges *ranges, uint64_t address)
{
	const struct range *items = ranges->items;
	size_t low = ranges->last_found; // how many start at or before the address
	if ((low && items[low - 1].start > address) || (low < ranges->count && items[low].start <= address)) {
		low = 0;
		for (size_t high = ranges->count; low < high;) {
			size_t middle = low + (high - low) / 2;
			if (items[middle].start <= address)
				low = middle + 1;
			else
				high = middle;
		}
		ranges->last_found = low;
	}
	return low && address < items[low - 1].end ? &items[low - 1] : NULL;
}

static void file(struct agent_object_list *list, struct agent_object object)
{
	if (LOAD(list->count) < list->capacity || grow(list)) {
		append(list, object);
	} else {
		ledger_free(&managed_ledger, object.site, object_weight(object), false);
		tally.dropped[AGENT_MANAGED]++;
	}
}

static struct agent_object_list *list_for(struct ranges *generations, uint64_t address)
{
	const struct range *home = ranges_find(generations, address);
	return &lists[FIRST_GENERATION + (home ? MIN(home->value, OLDEST) : OLDEST)];
}

/** Gives @object its new address, or counts it as freed. */
static bool follow(struct agent_object *object, bool is_new)
{
	const struct range *survived = ranges_find(&gc.surviving, object_address(*object));
	if (survived)
		object->word = (object_address(*object) + survived->value - survived->start) / WORD;
	else
		ledger_free(&managed_ledger, object->site, object_weight(*object), is_new);
	return survived;
}

/** Survivors that belong in another list now go to the spare one, so that none is followed twice. */
static void sweep(struct agent_object_list *list, unsigned collected)
{
	bool is_log = list < lists + WALKER_COUNT;
	uint64_t kept = 0;
	for (uint64_t i = 0, count = list->count; i < count; i++) {
		struct agent_object object = items_of(list)[i];
		// A list does not tell the generation: an object may be large, or promoted by a background GC.
		const struct range *home = ranges_find(&gc.before, object_address(object));
		if (!home && is_log) // frozen, so it never dies
			continue;
		if (collected < OLDEST && home && home->value > collected) {
			struct agent_object_list *older = list_for(&gc.before, object_address(object));
			file(older == &lists[FIRST_GENERATION + OLDEST] ? older : &lists[SPARE], object);
		} else if (!follow(&object, is_log)) {
			continue;
		} else if (list_for(&gc.after, object_address(object)) == list) {
			items_of(list)[kept++] = object;
		} else {
			file(&lists[SPARE], object);
		}
	}
	list->count = kept;
	list->counted = 0;
}

/** A background GC frees memory before it says what has survived. What lay where objects have now moved to is dead. */
static void free_overwritten(void)
{
	size_t moved = 0;
	for (size_t i = 0; i < gc.surviving.count; i++) {
		struct range range = gc.surviving.items[i];
		if (range.value != range.start)
			gc.surviving.items[moved++] =
				(struct range){ range.value, range.value + range.end - range.start, 0 };
	}
	gc.surviving.count = moved;
	ranges_sort(&gc.surviving);
	struct agent_object_list *list = &lists[FIRST_GENERATION + OLDEST];
	uint64_t kept = 0;
	for (uint64_t i = 0; i < list->count; i++) {
		struct agent_object object = items_of(list)[i];
		if (ranges_find(&gc.surviving, object_address(object)))
			ledger_free(&managed_ledger, object.site, object_weight(object), false);
		else
			items_of(list)[kept++] = object;
	}
	list->count = kept;
}

static void finish_gc(unsigned collected)
{
	tally.dropped[AGENT_MANAGED] += gc.is_incomplete;
	ranges_sort(&gc.surviving);
	ranges_sort(&gc.before);
	ranges_sort(&gc.after);
	count_logs();
	for (unsigned list = 0; list <= FIRST_GENERATION + collected; list++)
		sweep(&lists[list], collected);
	if (gc.is_in_background && collected < OLDEST)
		free_overwritten();
	for (uint64_t i = 0; i < lists[SPARE].count; i++) {
		struct agent_object object = items_of(&lists[SPARE])[i];
		file(list_for(&gc.after, object_address(object)), object);
	}
	lists[SPARE].count = 0;
}

/** At its end a background GC stops the threads once more, and lists all that is left. It has moved nothing. */
static void finish_background_gc(void)
{
	shared->unsettled++;
	ranges_sort(&gc.surviving);
	count_logs();
	for (struct agent_object_list *list = lists; list < lists + SPARE; list++) {
		uint64_t kept = 0;
		for (uint64_t i = 0; i < list->count; i++)
			if (follow(&items_of(list)[i], list < lists + WALKER_COUNT))
				items_of(list)[kept++] = items_of(list)[i];
		list->count = list->counted = kept;
	}
	gc.surviving.count = 0;
	gc.is_in_background = false;
	shared->unsettled--;
}

static void take_ranges(const uint8_t *payload, size_t size, bool have_moved)
{
	size_t item = (have_moved ? 2 : 1) * WORD + 8;
	uint64_t count = payload_number(payload, size, 4, 4);
	for (size_t at = RANGES_AT; count-- && at + item <= size; at += item) {
		uint64_t start = payload_number(payload, size, at, WORD);
		ranges_add(&gc.surviving, start, payload_number(payload, size, at + item - 8, 8),
			   have_moved ? payload_number(payload, size, at + WORD, WORD) : start);
	}
}

static void take_generation(const uint8_t *payload, size_t size)
{
	// The end of the newest objects is not up to date before a GC, so the reserved size counts. Where that overlaps
	// the next generation's, the one that starts later wins.
	ranges_add(gc.has_marked ? &gc.after : &gc.before, payload_number(payload, size, 1, WORD),
		   payload_number(payload, size, 1 + WORD + 8, 8), payload_number(payload, size, 0, 1));
}

static void set_open(bool is_open)
{
	shared->unsettled += (uint32_t)(is_open - gc.is_open);
	gc.is_open = is_open;
	gc.has_marked = gc.is_incomplete = false;
	gc.surviving.count = gc.before.count = gc.after.count = 0;
}

/** A GC is a background one if it is still open when another starts or the threads resume, whatever it announced. */
static void take_event(uint32_t id, const uint8_t *payload, size_t size)
{
	uint32_t number = (uint32_t)payload_number(payload, size, 0, 4);
	if (id == EVENT_RESTART_BEGIN && !gc.is_open && gc.surviving.count) {
		finish_background_gc();
	} else if (id == EVENT_GC_START || id == EVENT_RESTART_BEGIN) {
		gc.is_in_background |= gc.is_open;
		set_open(id == EVENT_GC_START);
		gc.number = number;
	} else if (id == EVENT_GC_END && gc.is_open && number == gc.number) {
		finish_gc((unsigned)MIN(payload_number(payload, size, 4, 4), OLDEST));
		set_open(false);
	} else if (id == EVENT_SURVIVING_RANGES || id == EVENT_MOVED_RANGES) {
		take_ranges(payload, size, id == EVENT_MOVED_RANGES);
	} else if (id == EVENT_GENERATION_RANGE && gc.is_open) {
		take_generation(payload, size);
	}
	gc.has_marked |= id == EVENT_MARK || id == EVENT_SURVIVING_RANGES || id == EVENT_MOVED_RANGES;
}

void survivors_take_event(uint32_t id, const uint8_t *payload, size_t size)
{
	if (!lock_take(&managed_ledger.lock))
		return;
	take_event(id, payload, size);
	lock_release(&managed_ledger.lock);
}
