// What is on the threads' stacks: frames, and the objects that they refer to.
//
// The DAC knows a frame's references only at the points where a GC could stop it, and leaves them out elsewhere
// without a word. So every word of a running thread that points into an object counts too, marked conservative.
#pragma once

#include "clr/heap.h"

#define METHOD_NONE UINT32_MAX

struct walked_frame {
	uint64_t place;  // see struct dac_frame
	uint32_t method; // an index into the methods
	uint32_t number; // among its thread's frames, innermost first
	bool is_runtimes;
};
DEFINE_VEC(walked_frame_vec, struct walked_frame);

struct walked_reference {
	uint64_t place; // its frame's, or for a conservative one its own; 0 in a register
	uint64_t address;
	uint32_t node;
	uint32_t method; // or METHOD_NONE
	bool conservative;
};
DEFINE_VEC(walked_reference_vec, struct walked_reference);

struct walked_thread {
	const struct dac_thread *managed;
	const struct thread *native;
	struct walked_frame_vec frames; // by place; read only if threads are wanted or it is scanned
	struct walked_reference_vec references;
	bool is_scanned, is_throwing, lacks_frames;
};
DEFINE_VEC(walked_thread_vec, struct walked_thread);

/** Zeroed, it is empty. */
struct stack_walk {
	struct walked_thread_vec threads;
	struct frame *methods;
	const char **parameters; // by method, or NULL where unknown
	// Private:
	struct heap *heap;
	struct question_vec questions;
	struct map method_indices;
	struct u32_vec asked; // the threads of the questions under way
};

MUST_USE struct error *stack_walk_init(struct stack_walk *walk, struct heap *heap);
void stack_walk_deinit(struct stack_walk *walk);

/** The frame that @place belongs to, or NULL if it lies in the native code below all of them. */
const struct walked_frame *walked_frame_at(const struct walked_thread *thread, uint64_t place);

/**
 * Moves *@place up to the next word before @end that the image holds, and reads it. A stack's bounds may be nonsense,
 * so what lies between is passed in one step.
 */
bool stack_next_word(const struct image *image, uint64_t *place, uint64_t end, uint64_t *word);

/** Fills the snapshot's threads and monitors. In threads.c. */
void threads_describe(struct heap *heap, const struct stack_walk *walk);
