#include "model/fate.h"

#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/short_text.h"

#define LAST_MOMENTS (3 * SECOND)
#define FULL_CONTAINER 0.95
#define FULL_HEAP 0.9
#define FULL_HEAP_AT_CRASH 0.8 // the GC's own tables and partly filled regions count against its limit too
// A recorder that is short of memory itself is late with its last ticks.
#define TICKS_MISSED 2

static void take_readings(struct fate_log *log, const struct activity *activity, const struct tick *tick)
{
	struct fate_readings *last = &log->marked.last;
	uint64_t *const places[READING_KIND_COUNT] = {
		[READING_RESIDENT] = &last->resident,
		[READING_ANONYMOUS] = &last->anonymous,
		[READING_CONTAINER] = &last->container,
		[READING_LIMIT] = &last->limit,
		[READING_HEAP] = &last->heap,
		[READING_HEAP_COMMITTED] = &last->heap_committed,
		[READING_HEAP_LIMIT] = &last->heap_limit,
		[READING_CONTAINER_OTHERS] = &last->others,
		[READING_CONTAINER_CACHE] = &last->cache,
		[READING_CONTAINER_TMPFS] = &last->tmpfs,
		[READING_CONTAINER_KERNEL] = &last->kernel,
		[READING_CONTAINER_SOCKETS] = &last->sockets,
	};
	VEC_FOR_EACH (reading, &tick->readings) {
		uint64_t *place = places[activity->series.items[reading->series].kind];
		if (place && reading->value >= 0 && reading->value < (double)MEMORY_MAP_MOST_BYTES)
			*place = (uint64_t)reading->value;
	}
}

uint64_t fate_pinned_bytes(const struct fate_readings *readings)
{
	// Older recordings have only the sum.
	if (!readings->cache && !readings->kernel)
		return readings->container;
	return readings->anonymous + readings->others + readings->tmpfs + readings->kernel + readings->sockets;
}

static void take_mark(struct fate_log *log, const struct mark *mark)
{
	struct fate *fate = &log->marked;
	if (mark->kind == MARK_OOM_KILL) {
		fate->kind = FATE_OOM_KILLED;
		fate->limit = (uint64_t)MAX(mark->value, 0);
		snprintf(fate->doubt, sizeof(fate->doubt), "%s", mark->text);
	} else if (mark->kind == MARK_EXIT) {
		fate->kind = fate->kind ?: FATE_EXITED;
		fate->exit_code = mark->value;
		fate->time = mark->time;
	} else if (mark->kind == MARK_SNAPSHOT) {
		if (__builtin_add_overflow(log->started_at, mark->time, &fate->snapshot_at))
			fate->snapshot_at = 0;
	} else if (mark->kind == MARK_GC && starts_with(mark->text, GC_REASON_OUT_OF)) {
		log->exhausted_at = MAX(mark->time, 1);
	}
	log->has_end |= mark->kind == MARK_END;
}

void fate_log_add(struct fate_log *log, const struct activity *activity, const struct tick *tick)
{
	if (log->started_at != activity->started_at)
		*log = (struct fate_log){ .started_at = activity->started_at };
	struct fate *fate = &log->marked;
	uint64_t before = fate_pinned_bytes(&fate->last);
	take_readings(log, activity, tick);
	uint64_t now = fate_pinned_bytes(&fate->last);
	if (tick->readings.count && fate->last.resident)
		log->outside_heap[log->tick_count++ % FATE_LAST_TICKS] =
			(int64_t)(fate->last.resident - fate_heap_bytes(&fate->last));
	if (now != before)
		log->rise = before && now > before ? now - before : 0;
	if (!fate->kind)
		fate->time = tick->time;
	VEC_FOR_EACH (mark, &tick->marks)
		take_mark(log, mark);
}

static void suspect(struct fate *fate, enum fate_kind kind, const char *doubt)
{
	fate->kind = kind;
	fate->limit = kind == FATE_OOM_KILLED ? fate->last.limit : fate->last.heap_limit;
	snprintf(fate->doubt, sizeof(fate->doubt), "%s", doubt);
}

/** The runtime's counters lag by a second or two, and the events of its last GCs die with it. */
static uint64_t estimate_heap(const struct fate_log *log)
{
	const struct fate_readings *last = &log->marked.last;
	int64_t heap = (int64_t)last->heap;
	for (size_t i = 0; i < MIN(log->tick_count, FATE_LAST_TICKS); i++)
		heap = MAX(heap, (int64_t)last->resident - log->outside_heap[i]);
	return MIN((uint64_t)heap, last->heap_limit);
}

static bool was_heap_full(const struct fate *fate)
{
	double share = fate_is_crash(fate) ? FULL_HEAP_AT_CRASH : FULL_HEAP;
	return fate->last.heap_limit && (double)fate->heap >= share * (double)fate->last.heap_limit;
}

bool fate_is_crash(const struct fate *fate)
{
	return fate->exit_code == 128 + SIGABRT || fate->exit_code == 128 + SIGSEGV;
}

/** A host that catches the exception exits with any code. */
static void judge_exit(const struct fate_log *log, struct fate *fate)
{
	bool was_exhausted =
		fate->last.heap_limit && log->exhausted_at && fate->time - log->exhausted_at < LAST_MOMENTS;
	bool is_failure = fate->exit_code && fate->exit_code < 128;
	if (was_exhausted && fate_is_crash(fate))
		suspect(fate, FATE_HEAP_EXHAUSTED, "");
	else if (was_exhausted && (is_failure || (!fate->exit_code && was_heap_full(fate))))
		suspect(fate, FATE_HEAP_EXHAUSTED, "it ended just after the GC had run out of space");
	else if (was_heap_full(fate) && (fate_is_crash(fate) || fate->exit_code < 0))
		suspect(fate, FATE_HEAP_EXHAUSTED,
			"it ended with its heap close to that limit, but the exception itself is not recorded");
}

static void judge_last_readings(const struct fate_log *log, struct fate *fate)
{
	const struct fate_readings *last = &fate->last;
	uint64_t used = fate_pinned_bytes(last);
	bool was_full = (double)used >= FULL_CONTAINER * (double)last->limit ||
			(used >= last->limit / 2 && used + TICKS_MISSED * log->rise >= last->limit);
	if (last->limit && was_full)
		suspect(fate, FATE_OOM_KILLED,
			"the recording breaks off with the container nearly full, as when heapwhy is killed too");
	else if (was_heap_full(fate))
		suspect(fate, FATE_HEAP_EXHAUSTED,
			"the recording breaks off with the heap nearly full, as when heapwhy ends with the container");
	fate->is_cut_off = fate->kind;
}

struct fate fate_of(const struct fate_log *log, const struct activity *activity)
{
	struct fate fate = log->marked;
	fate.heap = estimate_heap(log);
	if (__builtin_add_overflow(activity->started_at, fate.time, &fate.wall_time))
		fate.wall_time = 0;
	if (fate.kind == FATE_EXITED) {
		judge_exit(log, &fate);
	} else if (!fate.kind) {
		fate.exit_code = -1;
		if (!log->has_end && !activity->is_being_recorded)
			judge_last_readings(log, &fate);
	}
	return fate;
}

const char *fate_kind_name(enum fate_kind kind)
{
	return kind == FATE_OOM_KILLED ? "oom-kill" : "gc-hard-limit";
}

char *fate_describe(const struct fate *fate)
{
	char when[64] = "";
	struct tm parts;
	if (gmtime_r(&(time_t){ fate->wall_time / SECOND }, &parts))
		strftime(when, sizeof(when), "%F %T UTC", &parts);
	const char *probably = *fate->doubt ? "probably " : "", *at = fate->is_cut_off ? "soon after" : "at";
	if (fate->kind == FATE_HEAP_EXHAUSTED)
		return xasprintf("%sdied of an OutOfMemoryException %s %s, at the GC's hard limit of %s", probably, at,
				 when, text_bytes(fate->limit).text);
	if (fate->kind == FATE_OOM_KILLED && fate->limit)
		return xasprintf("was %sOOM-killed %s %s, at its limit of %s", probably, at, when,
				 text_bytes(fate->limit).text);
	if (fate->kind == FATE_OOM_KILLED)
		return xasprintf("was %sOOM-killed %s %s, when the machine ran out of memory", probably, at, when);
	if (fate->kind == FATE_UNKNOWN)
		return xstrdup("outlived the recording");
	if (fate->exit_code < 0)
		return xasprintf("ended at %s", when);
	return xasprintf("ended with exit code %jd at %s", (intmax_t)fate->exit_code, when);
}
