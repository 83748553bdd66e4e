// Time order. An event is held back until one marked as sorted, or a sequence point, shows that no earlier one follows.
// Each thread's events are in order already, so they are held in long runs, which are merged.
#include "eventpipe/nettrace_state.h"

// A runtime writes a sequence point every 10 MB or so. Past this, a stream without any is only roughly in order.
#define MOST_HELD_BYTES (256 * MIB)
#define LONGEST_RUN (48 * KIB)

/** Its payload follows it. */
struct held_event {
	struct nettrace_event event;
	size_t stack_start; // `frames` may move as it grows
};

/** Never empty. */
struct event_run {
	struct buffer events;
	size_t released; // bytes
	int64_t last_ticks;
};

static size_t held_size(const struct nettrace_event *event)
{
	return align_up(sizeof(struct held_event) + event->payload_size, _Alignof(struct held_event));
}

static struct held_event *first_of(const struct event_run *run)
{
	return (struct held_event *)(run->events.data + run->released);
}

static bool is_before(const struct event_run *a, const struct event_run *b)
{
	const struct nettrace_event *x = &first_of(a)->event, *y = &first_of(b)->event;
	return x->ticks != y->ticks ? x->ticks < y->ticks : x->offset < y->offset;
}

static void push(struct run_vec *heap, struct event_run *run)
{
	size_t place = heap->count;
	run_vec_push(heap, run);
	for (; place && is_before(run, heap->items[(place - 1) / 2]); place = (place - 1) / 2)
		heap->items[place] = heap->items[(place - 1) / 2];
	heap->items[place] = run;
}

static void sink_top(struct run_vec *heap)
{
	struct event_run *run = heap->items[0];
	size_t place = 0;
	for (size_t child; (child = 2 * place + 1) < heap->count; place = child) {
		child += child + 1 < heap->count && is_before(heap->items[child + 1], heap->items[child]);
		if (!is_before(heap->items[child], run))
			break;
		heap->items[place] = heap->items[child];
	}
	heap->items[place] = run;
}

static void destroy_run(struct event_run *run)
{
	buffer_deinit(&run->events);
	free(run);
}

static struct error *release_earliest(struct nettrace *trace)
{
	struct event_order *order = &trace->order;
	struct event_run *run = order->runs.items[0];
	struct held_event *held = first_of(run);
	held->event.payload = (const uint8_t *)(held + 1);
	if (held->event.depth)
		held->event.stack = trace->frames.items + held->stack_start;
	struct error *error = trace->sink.event(trace->sink.context, &held->event);
	run->released += held_size(&held->event);
	if (run->released == run->events.size) {
		order->held_bytes -= run->events.size;
		order->runs.items[0] = order->runs.items[--order->runs.count];
		if (order->newest == run)
			order->newest = NULL;
		destroy_run(run);
	}
	if (order->runs.count > 1)
		sink_top(&order->runs);
	return error;
}

struct error *order_release(struct nettrace *trace, int64_t up_to_ticks)
{
	const struct run_vec *runs = &trace->order.runs;
	while (runs->count && first_of(runs->items[0])->event.ticks <= up_to_ticks)
		TRY(release_earliest(trace));
	return NULL;
}

static void hold(struct nettrace *trace, const struct nettrace_event *event)
{
	struct event_order *order = &trace->order;
	struct event_run *run = order->newest;
	size_t size = held_size(event);
	bool starts_run = !run || event->ticks < run->last_ticks || run->events.size + size > LONGEST_RUN;
	if (starts_run)
		run = order->newest = xcalloc(1, sizeof(*run));
	struct held_event *held = (struct held_event *)buffer_reserve(&run->events, size);
	*held = (struct held_event){ *event, event->depth ? (size_t)(event->stack - trace->frames.items) : 0 };
	memcpy(held + 1, event->payload, event->payload_size);
	run->events.size += size;
	run->last_ticks = event->ticks;
	order->held_bytes += size;
	if (starts_run)
		push(&order->runs, run);
}

struct error *order_add(struct nettrace *trace, const struct nettrace_event *event, bool is_sorted)
{
	if (is_sorted)
		TRY(order_release(trace, event->ticks));
	if (is_sorted || event->kind->skips_order)
		return trace->sink.event(trace->sink.context, event);
	hold(trace, event);
	while (trace->order.held_bytes > MOST_HELD_BYTES)
		TRY(release_earliest(trace));
	return NULL;
}

void order_deinit(struct event_order *order)
{
	VEC_FOR_EACH (run, &order->runs)
		destroy_run(*run);
	run_vec_deinit(&order->runs);
}
