#include "capture/recorder/gc_moves.h"

// No address is this high, so sums of two do not wrap.
#define BEYOND_MEMORY ((uint64_t)1 << 62)

void gc_step_deinit(struct gc_step *step)
{
	gc_range_vec_deinit(&step->condemned);
	gc_range_vec_deinit(&step->survivors);
	gc_range_vec_deinit(&step->youngest);
}

static void add_step(struct gc_moves *moves, enum gc_step_kind kind, int64_t time)
{
	gc_step_vec_push(&moves->steps, (struct gc_step){ .kind = kind, .time = time });
}

static void close_step(struct gc_moves *moves, int64_t time)
{
	struct gc_step *step = &moves->open;
	if (step->time || (moves->is_collecting && !moves->announced_background)) {
		step->is_full |= moves->in_background_pause;
		moves->no_background |= step->is_full;
		step->time = step->time ?: time;
		bool is_whole = moves->is_collecting ? moves->has_ended : moves->in_background_pause;
		if (!is_whole)
			add_step(moves, STEP_GAP, step->time);
		gc_step_vec_push(&moves->steps, *step);
	} else if (moves->in_background_pause && !moves->no_background) {
		add_step(moves, STEP_SWEEP, time);
	}
	*step = (struct gc_step){ 0 };
	moves->is_collecting = moves->announced_background = moves->in_background_pause = false;
}

static void read_start(struct gc_moves *moves, struct reader *r, int64_t time)
{
	struct gc_start start = gc_read_start(r);
	bool opens_background_gc = moves->announced_background && !moves->open.time;
	close_step(moves, time);
	if (r->failed)
		return;
	// The stream cannot show the loss of a thread's last events, but this does.
	if (moves->last_start && start.number != moves->number + 1)
		add_step(moves, STEP_GAP, time);
	moves->last_start = time;
	moves->number = start.number;
	moves->is_collecting = true;
	moves->has_ended = false;
	moves->announced_background = start.type == GC_BACKGROUND;
	moves->no_background = start.type == GC_BLOCKING && !opens_background_gc;
	moves->generation = start.generation;
	moves->open.is_full = start.generation >= GC_OLDEST_GENERATION;
}

static void add_range(struct gc_range_vec *ranges, struct reader *r, uint64_t start, uint64_t size, uint64_t to)
{
	r->failed |= (start | size | to) >= BEYOND_MEMORY;
	if (!r->failed && size)
		gc_range_vec_push(ranges, (struct gc_range){ start, start + size, to - start });
}

static void read_bounds(struct gc_moves *moves, const struct nettrace_event *event, struct reader *r)
{
	uint8_t generation = reader_u8(r);
	uint64_t start = nettrace_read_pointer(event, r);
	uint64_t used = reader_u64(r), reserved = reader_u64(r);
	struct gc_step *step = &moves->open;
	if (!moves->is_collecting)
		return;
	if (!step->time && !step->is_full && generation <= moves->generation)
		add_range(&step->condemned, r, start, MAX(used, reserved), start);
	else if (step->time && generation == 0)
		add_range(&step->youngest, r, start, MAX(used, reserved), start);
}

static void read_survivors(struct gc_moves *moves, const struct nettrace_event *event, struct reader *r, int64_t time)
{
	reader_u32(r); // the event's index
	uint32_t count = reader_u32(r);
	reader_u16(r); // the runtime's instance
	moves->open.time = moves->open.time ?: time;
	for (; count && !r->failed; count--) {
		uint64_t start = nettrace_read_pointer(event, r);
		uint64_t to = event->kind->id == GC_EVENT_MOVES ? nettrace_read_pointer(event, r) : start;
		add_range(&moves->open.survivors, r, start, reader_u64(r), to);
	}
}

void gc_moves_add(struct gc_moves *moves, const struct nettrace_event *event, int64_t time)
{
	struct reader r = nettrace_payload(event);
	switch (event->kind->id) {
	case GC_EVENT_SUSPENDING:
		if (reader_u32(&r) == SUSPENSION_IN_BACKGROUND_GC)
			moves->background_thread = event->thread;
		break;
	case GC_EVENT_SUSPENDED:
		close_step(moves, time);
		moves->in_background_pause = moves->background_thread == event->thread;
		if (moves->in_background_pause)
			moves->background_thread = 0;
		break;
	case GC_EVENT_START:
		read_start(moves, &r, time);
		break;
	case GC_EVENT_END:
		moves->has_ended |= reader_u32(&r) == moves->number;
		break;
	case GC_EVENT_BOUNDS:
		read_bounds(moves, event, &r);
		break;
	case GC_EVENT_SURVIVORS:
	case GC_EVENT_MOVES:
		read_survivors(moves, event, &r, time);
		break;
	case GC_EVENT_RESUMING:
		close_step(moves, time);
		break;
	default:
		break;
	}
	if (r.failed)
		add_step(moves, STEP_GAP, time);
}

void gc_moves_deinit(struct gc_moves *moves)
{
	VEC_FOR_EACH (step, &moves->steps)
		gc_step_deinit(step);
	gc_step_vec_deinit(&moves->steps);
	gc_step_deinit(&moves->open);
	*moves = (struct gc_moves){ 0 };
}
