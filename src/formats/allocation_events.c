#include "formats/allocation_events.h"

#include <math.h>

#include "base/hash.h"
#include "eventpipe/nettrace_fields.h"
#include "formats/gc_events.h"
#include "symbols/event_names.h"

#define FIRST_TICK_WITH_SIZE 4
#define LARGEST_WEIGHT ((uint64_t)1 << 40)

bool allocation_is_sample_kind(const struct nettrace_kind *kind)
{
	return gc_is_runtime_kind(kind) && (kind->id == EVENT_ALLOCATION_TICK || kind->id == EVENT_ALLOCATION_SAMPLED);
}

bool allocation_sample_read(const struct nettrace_event *event, struct allocation_sample *ret)
{
	struct reader r = nettrace_payload(event);
	bool is_tick = event->kind->id == EVENT_ALLOCATION_TICK;
	if (is_tick)
		reader_u32(&r); // the amount, in too few bits
	reader_u32(&r);         // which heap
	reader_u16(&r);         // the runtime's instance
	uint64_t since_last = is_tick ? reader_u64(&r) : 0;
	uint64_t table = nettrace_read_pointer(event, &r);
	struct reader name = r;
	nettrace_read_string(&r, NULL);
	if (r.failed || since_last > LARGEST_WEIGHT)
		return false;
	*ret = (struct allocation_sample){ table, table ^ hash_bytes(r.data + name.pos, r.pos - name.pos), name,
					   .bytes = (double)since_last };
	if (is_tick && event->version < FIRST_TICK_WITH_SIZE)
		return true;
	if (is_tick)
		reader_u32(&r); // the heap's number
	nettrace_read_pointer(event, &r);
	uint64_t size = reader_u64(&r);
	if (r.failed || !size || size > LARGEST_WEIGHT)
		return false;
	size = align_up(size, event->trace->pointer_size);
	// Each byte has the same chance of being drawn, and an object is sampled if any of its bytes is.
	if (!is_tick)
		ret->bytes = (double)size / -expm1(-(double)size / ALLOCATION_SAMPLE_INTERVAL);
	ret->count = ret->bytes / (double)size;
	return true;
}

const char *allocation_sample_type(const struct allocation_sample *sample, struct string_pool *strings)
{
	AUTO(buffer_deinit) struct buffer raw = { 0 }, text = { 0 };
	struct reader name = sample->name;
	nettrace_read_string(&name, &raw);
	event_names_append_type(&text, buffer_text(&raw), "");
	return string_pool_add(strings, buffer_text(&text));
}

bool allocation_type_may_be_nested(const char *name)
{
	return name[strcspn(name, ".<[")] != '.';
}

void allocation_add_change(struct tick *tick, struct map *places, uint32_t site, double bytes, double count)
{
	uint32_t *place = map_entry(places, site);
	if (*place == MAP_ABSENT) {
		*place = (uint32_t)tick->changes.count;
		site_change_vec_push(&tick->changes, (struct site_change){ .site = site });
	}
	int64_t *values = tick->changes.items[*place].values;
	values[MEASURE_ALLOCATED_BYTES] += llround(bytes);
	values[MEASURE_ALLOCATED_COUNT] += llround(count * COUNT_ONE);
}
