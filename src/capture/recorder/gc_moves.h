// Turns the GC's events, in order of time, into steps that each say what became of a part of the heap.
//
// A blocking GC sends, in one pause: its start, the bounds of the generations, the ranges that survive, the new bounds,
// and its end. A background GC starts in one pause, which may also hold a young GC; begins to sweep in a second; and
// in a third, made only for this purpose, sends all that is left of the heap. Young GCs run in between. But a GC
// that announces itself as a background one may also turn out to block, and compact.
#pragma once

#include "formats/gc_events.h"

struct gc_range {
	uint64_t start, end;
	uint64_t shift; // to be added to its addresses, wrapping
};
DEFINE_VEC(gc_range_vec, struct gc_range);

enum gc_step_kind {
	STEP_COLLECTION,
	STEP_SWEEP, // from now on a background GC frees objects, and their places may be used before it tells
	STEP_GAP,   // events are missing
};

/** Its ranges are in no order. */
struct gc_step {
	enum gc_step_kind kind;
	int64_t time;                  // at which the heap could not be walked, if anything moved
	bool is_full;                  // all but the frozen objects were condemned
	struct gc_range_vec condemned; // otherwise these
	struct gc_range_vec survivors;
	struct gc_range_vec youngest; // generation 0 afterwards; empty if it is as before
};
DEFINE_VEC(gc_step_vec, struct gc_step);

void gc_step_deinit(struct gc_step *step);

/** A zeroed one is ready. */
struct gc_moves {
	struct gc_step_vec steps; // for the caller to take
	struct gc_step open;      // the collection under way; its time is 0 until it has survivors
	int64_t last_start;

	// Private:
	bool is_collecting, in_background_pause;
	bool announced_background; // the GC that is collecting did
	bool no_background; // none is known to run: server GC also pauses as one does, to change its number of heaps
	bool has_ended;
	uint32_t number, generation; // of the last GC to start
	uint64_t background_thread;
};

/** @event is one of the runtime's provider. */
void gc_moves_add(struct gc_moves *moves, const struct nettrace_event *event, int64_t time);
void gc_moves_deinit(struct gc_moves *moves);
