#include "formats/gc_log.h"

#define MOST_REQUESTING_THREADS 4096

/** gc_reason of the runtime's gc.h. */
static const char *reason_name(uint32_t reason)
{
	static const char *const names[] = {
		"allocation",        GC_REASON_INDUCED,      "low memory",       "empty",      GC_REASON_LARGE,
		"out of space",      GC_REASON_OUT_OF_LARGE, GC_REASON_INDUCED,  "stress",     "low memory",
		GC_REASON_INDUCED,   "low memory",           "high memory load", "low memory", "background tuning",
		"background tuning", "background tuning",    GC_REASON_INDUCED,
	};
	return reason < ARRAY_LENGTH(names) ? names[reason] : "unknown";
}

/** Several threads can ask at once, and then get their turns one by one. A time of 0 is a request for no GC. */
static void note_request(struct gc_log *log, uint64_t thread, int64_t time)
{
	if (log->request_times.count >= MOST_REQUESTING_THREADS) {
		map_deinit(&log->requests);
		log->request_times.count = 0;
	}
	uint32_t *index = map_entry(&log->requests, thread);
	if (*index == MAP_ABSENT) {
		*index = (uint32_t)log->request_times.count;
		u64_vec_push(&log->request_times, 0);
	}
	log->request_times.items[*index] = (uint64_t)time;
}

static void begin_pause(struct gc_log *log, uint64_t thread)
{
	uint32_t index = map_get(&log->requests, thread);
	int64_t asked_at = index == MAP_ABSENT ? 0 : (int64_t)log->request_times.items[index];
	log->is_paused = asked_at != 0;
	log->counted_until = MAX(log->counted_until, asked_at);
}

static void charge(struct gc_log *log, struct logged_gc *gc, int64_t time)
{
	if (log->is_paused && gc->exists && time > log->counted_until) {
		gc->mark.duration += time - log->counted_until;
		log->counted_until = time;
	}
}

static void finish(struct gc_log *log, struct logged_gc *gc)
{
	if (gc->exists)
		mark_vec_push(&log->finished, gc->mark);
	gc->exists = false;
}

static void start_gc(struct gc_log *log, struct gc_start start, int64_t time)
{
	log->first_number = log->first_number ?: start.number;
	// One pause can hold two blocking GCs.
	charge(log, &log->blocking, time);
	finish(log, &log->blocking);
	bool in_background = start.type == GC_BACKGROUND;
	struct logged_gc *gc = in_background ? &log->background : &log->blocking;
	if (in_background)
		finish(log, gc);
	*gc = (struct logged_gc){
		.mark = { .kind = in_background ? MARK_BACKGROUND_GC : MARK_GC,
			  .time = time,
			  .value = start.generation,
			  .text = reason_name(start.reason) },
		.number = start.number,
		.exists = true,
	};
	charge(log, gc, time);
}

static void end_gc(struct gc_log *log, uint32_t number, int64_t time)
{
	struct logged_gc *blocking = &log->blocking, *background = &log->background;
	if (!blocking->exists || blocking->has_ended || blocking->number != number) {
		background->has_ended = true;
		if (!background->has_resumed) // it was announced as a background GC, and then blocked
			background->mark.kind = MARK_GC;
		if (!log->is_paused)
			finish(log, background);
		return;
	}
	blocking->has_ended = true;
	charge(log, blocking, time);
	bool opens_background_gc = background->exists && background->number + 1 == number;
	if (opens_background_gc || !log->is_paused)
		finish(log, blocking);
}

static void end_pause(struct gc_log *log, int64_t time)
{
	charge(log, log->blocking.exists ? &log->blocking : &log->background, time);
	log->is_paused = false;
	log->background.has_resumed = true;
	log->counted_until = time;
	finish(log, &log->blocking);
	if (log->background.has_ended)
		finish(log, &log->background);
}

void gc_log_add(struct gc_log *log, const struct nettrace_event *event, int64_t time)
{
	struct reader r = nettrace_payload(event);
	switch (event->kind->id) {
	case GC_EVENT_SUSPENDING: {
		uint32_t reason = reader_u32(&r);
		bool is_for_gc = reason == SUSPENSION_FOR_GC || reason == SUSPENSION_IN_BACKGROUND_GC;
		note_request(log, event->thread, is_for_gc ? time : 0);
		break;
	}
	case GC_EVENT_SUSPENDED:
		begin_pause(log, event->thread);
		break;
	case GC_EVENT_START: {
		struct gc_start start = gc_read_start(&r);
		if (!r.failed)
			start_gc(log, start, time);
		break;
	}
	case GC_EVENT_END:
		end_gc(log, reader_u32(&r), time);
		break;
	case GC_EVENT_RESUMING:
		end_pause(log, time);
		break;
	default:
		break;
	}
}

void gc_log_deinit(struct gc_log *log)
{
	mark_vec_deinit(&log->finished);
	map_deinit(&log->requests);
	u64_vec_deinit(&log->request_times);
	*log = (struct gc_log){ 0 };
}
