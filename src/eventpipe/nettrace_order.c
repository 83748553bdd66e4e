// Time order. An event is held back until one marked as sorted, or a sequence point, shows that no earlier one follows.
#include "eventpipe/nettrace_state.h"

// A runtime writes a sequence point every 10 MB or so. Past this, a stream without any is only roughly in order.
#define MOST_HELD_BYTES (256 * MIB)

struct held_event {
	struct nettrace_event event;
	size_t stack_start; // `frames` may move as it grows
	uint8_t payload[];
};

static bool is_before(const struct held_event *a, const struct held_event *b)
{
	return a->event.ticks != b->event.ticks ? a->event.ticks < b->event.ticks : a->event.offset < b->event.offset;
}

static void push(struct held_vec *heap, struct held_event *held)
{
	size_t place = heap->count;
	held_vec_push(heap, held);
	for (; place && is_before(held, heap->items[(place - 1) / 2]); place = (place - 1) / 2)
		heap->items[place] = heap->items[(place - 1) / 2];
	heap->items[place] = held;
}

static struct held_event *pop(struct held_vec *heap)
{
	struct held_event *earliest = heap->items[0];
	struct held_event *last = heap->items[--heap->count];
	size_t place = 0;
	for (size_t child; (child = 2 * place + 1) < heap->count; place = child) {
		child += child + 1 < heap->count && is_before(heap->items[child + 1], heap->items[child]);
		if (!is_before(heap->items[child], last))
			break;
		heap->items[place] = heap->items[child];
	}
	heap->items[place] = last;
	return earliest;
}

static struct error *release_earliest(struct nettrace *trace)
{
	AUTO(drop_memory) struct held_event *held = pop(&trace->held);
	trace->held_bytes -= sizeof(*held) + held->event.payload_size;
	if (held->event.depth)
		held->event.stack = trace->frames.items + held->stack_start;
	return trace->sink.event(trace->sink.context, &held->event);
}

struct error *order_release(struct nettrace *trace, int64_t up_to_ticks)
{
	while (trace->held.count && trace->held.items[0]->event.ticks <= up_to_ticks)
		TRY(release_earliest(trace));
	return NULL;
}

struct error *order_add(struct nettrace *trace, const struct nettrace_event *event, bool is_sorted)
{
	if (is_sorted) {
		TRY(order_release(trace, event->ticks));
		return trace->sink.event(trace->sink.context, event);
	}
	size_t size = sizeof(struct held_event) + event->payload_size;
	struct held_event *held = xreallocarray(NULL, size, 1);
	held->event = *event;
	held->event.payload = memcpy(held->payload, event->payload, event->payload_size);
	held->stack_start = event->depth ? (size_t)(event->stack - trace->frames.items) : 0;
	push(&trace->held, held);
	trace->held_bytes += size;
	while (trace->held_bytes > MOST_HELD_BYTES)
		TRY(release_earliest(trace));
	return NULL;
}
